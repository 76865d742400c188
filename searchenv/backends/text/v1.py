"""Version 1: a word is a run of letters and digits, and has one term."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from tantivy import Filter, TextAnalyzer, Tokenizer

from searchenv.backends.text import languages
from searchenv.backends.text.contract import ANYWHERE, AT_WORD_START, IN_WORD, Needle, Weights

_UNSPACED_RUN = re.compile(f"[{languages.UNSPACED}]+")


class FirstAnalysis:
    version = 1

    def __init__(self, language: str) -> None:
        self.language = language

    def index_terms(self, text: str) -> list[str]:
        if not text.isascii():
            text = _UNSPACED_RUN.sub(_characters_and_pairs, languages.normal(text))
        return _analyzer(self.language, False, True).analyze(text)

    def query_terms(self, text: str) -> Weights:
        return dict(Counter(self._terms(text, drop_stop_words=True)))

    def all_terms(self, text: str) -> list[str]:
        return self._terms(text)

    def needles(self, query: str) -> list[Needle]:
        stems = self._terms(query, drop_stop_words=True, fold=False) or self._terms(query, fold=False)
        prefixes = dict.fromkeys(map(languages.as_prefix, filter(None, stems)))
        return [Needle(text, ANYWHERE if text >= "\u0e00" else AT_WORD_START) for text in prefixes]

    def prepare(self, texts: Sequence[str]) -> Sequence[str]:
        return [text.replace("İ", "i").lower() for text in texts]  # the one letter whose lower case is longer

    def spell(self, character: str) -> tuple[str, int]:
        return character, IN_WORD if character.isalnum() else 0

    def _terms(self, text: str, *, drop_stop_words: bool = False, fold: bool = True) -> list[str]:
        if not text.isascii():
            text = _UNSPACED_RUN.sub(_pairs_alone, languages.normal(text))
        return _analyzer(self.language, drop_stop_words, fold).analyze(text)


@cache
def _analyzer(language: str, drop_stop_words: bool, fold: bool) -> TextAnalyzer:
    filters = [Filter.remove_long(languages.LONGEST_TERM_BYTES), Filter.lowercase()]
    filters += languages.stop_filters(language) if drop_stop_words else []
    stemming, folding = languages.stem_filters(language), [Filter.ascii_fold()] if fold else []
    # English stems know no accents, so folding comes first; other stemmers need theirs.
    filters += folding + stemming if language == "english" else stemming + folding
    return languages.analyzer(Tokenizer.simple(), filters)


def _characters_and_pairs(run: re.Match[str]) -> str:
    return f" {' '.join([*run[0], *languages.pairs(run[0])])} "


def _pairs_alone(run: re.Match[str]) -> str:
    return f" {' '.join(languages.pairs(run[0])) or run[0]} "
