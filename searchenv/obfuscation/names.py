"""A list of names, prepared so that finding them in a document costs little.

Names are disguised word by word, which is what makes a surname alone, a possessive and any case come out
consistently. A word that the corpus also uses in lower case ("County") is ordinary, and is left alone unless
the name has no other kind ("United States").
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import compress

from searchenv.backends.text import analysis_of
from searchenv.backends.text.contract import Analysis
from searchenv.backends.text.v2 import LONGEST_KEPT, WORDS_KEPT
from searchenv.core import compiled
from searchenv.core.hashing import derive_seed
from searchenv.core.text import well_formed
from searchenv.obfuscation.matcher import KERNELS, Matcher
from searchenv.obfuscation.pseudowords import pseudowords

ORDINARY_DOCUMENTS = 3  # a word is ordinary if this many documents have it in lower case,
ORDINARY_SHARE = 0.1  # and they are this share of those that have it at all
VERDICTS = {"yes", "no", "true", "false"}  # answers that no document need show, so never names

WORDS = re.compile(r"([^\W_]+)")
_REMARK = re.compile(r"\s*\([^()]*\)\s*$")  # as in "Mercury (planet)"
_JOINER = re.compile(r"[^\w\n]{1,3}|_")


class Names:
    """Shared by all episodes of a process.

    Args:
        sample: Texts from the corpus, which show what words are ordinary.
        trusted: Take every capitalised word of a name as a name word, whatever the sample shows.

    Attributes:
        words: The name words as listed. A word's number is its place here.
        stand_ins: Pseudo-words, in lower case. There are more of them than of name words.
    """

    def __init__(
        self, names: Iterable[str], sample: Iterable[str], analysis: Analysis, *, trusted: bool = False
    ) -> None:
        # What is a name is decided by whole words, whatever else the corpus's analysis finds in them.
        self._analysis, self._whole_words = analysis, analysis_of(analysis.language, 1)
        in_lower_case, in_any_case = _count_words(sample)
        ordinary = {
            word
            for word, count in in_lower_case.items()
            if count >= max(ORDINARY_DOCUMENTS, ORDINARY_SHARE * in_any_case[word]) and not trusted
        }
        self.words: list[str] = []
        self._numbers: dict[str, int] = {}
        self._alone: set[str] = set()  # words that are a name wherever they stand
        self._phrases: dict[str, list[tuple[str, ...]]] = {}  # names of ordinary words, by their last word
        for name in sorted(set(names)):
            self._add(WORDS.findall(_REMARK.sub("", _composed(name))), ordinary)
        self._triggers = self._alone | self._phrases.keys()
        self._stems = self._terms([*self._alone, *filter(self._is_alone, self.words)]) - self._terms(
            ordinary | VERDICTS
        )
        self._resembles = lru_cache(WORDS_KEPT)(self._has_a_names_term)
        self.stand_ins = pseudowords(2 * len(self.words), avoid=in_any_case.keys() | self._numbers.keys())
        self.stand_in_numbers = {word: number for number, word in enumerate(self.stand_ins)}
        self.fingerprint = f"{derive_seed(*self.words, *self.stand_ins):016x}"
        kernels = compiled.kernels(KERNELS)
        self.matcher = kernels and Matcher(kernels, self._numbers, self._alone, self._phrases, self.stand_ins)

    def replace(self, texts: Sequence[str], stride: int, shift: int) -> list[str]:
        """The texts with stand-in number n * stride + shift in place of each name word number n."""
        texts = [*map(_composed, texts)]
        if self.matcher and (shown := self.matcher.replace(texts, stride, shift)) is not None:
            return shown
        if self.matcher and len(texts) > 1:
            return [self.replace([text], stride, shift)[0] for text in texts]
        return [self._replace(text, stride, shift) for text in texts]

    def resembles_a_name(self, word: str) -> bool:
        """Whether search would match this word to a name, as it would a plural or a form without accents."""
        return self._resembles(word) if len(word) <= LONGEST_KEPT else self._has_a_names_term(word)

    def find(self, pieces: list[str]) -> Iterator[int]:
        """Which of a text's words belong to names, in order. `pieces` is the text split by `WORDS`."""
        lower, found = " ".join(pieces[1::2]).lower().split(" "), set()
        for at in compress(range(len(lower)), map(self._triggers.__contains__, lower)):
            if lower[at] in self._alone:
                found.add(at)
                continue
            for phrase in self._phrases[lower[at]]:
                first = at + 1 - len(phrase)
                if first < 0 or tuple(lower[first : at + 1]) != phrase:
                    continue
                # One ordinary word is a name only with its capital; several in a row are in any case.
                joined = all(map(_JOINER.fullmatch, pieces[2 * first + 2 : 2 * at + 1 : 2]))
                if joined and (len(phrase) > 1 or not pieces[2 * at + 1].islower()):
                    found.update(range(first, at + 1))
        return (2 * at + 1 for at in sorted(found))

    def _replace(self, text: str, stride: int, shift: int) -> str:
        pieces = split(text)
        for at in self.find(pieces):
            word = pieces[at]
            stand_in = self.stand_ins[(self._numbers[word.lower()] * stride + shift) % len(self.stand_ins)]
            if not word.islower():
                stand_in = stand_in.upper() if word.isupper() and len(word) > 1 else stand_in.capitalize()
            pieces[at] = stand_in
        return "".join(pieces)

    def _has_a_names_term(self, word: str) -> bool:
        spellings = word if word.isalnum() else f"{word} {''.join(WORDS.findall(word))}"
        return not self._stems.isdisjoint(self._analysis.all_terms(spellings))

    def _is_alone(self, word: str) -> bool:
        return word.lower() in self._alone

    def _add(self, words: list[str], ordinary: set[str]) -> None:
        telling = [word for word in words if not word.isdigit() and self._whole_words.query_terms(word)]
        telling = [word for word in telling if word.lower() not in VERDICTS]
        capitals = [word for word in telling if not word.islower()] or telling
        distinctive = [word for word in capitals if len(word) > 1 and word.lower() not in ordinary]
        if not distinctive and len(words) < 2 and not any(len(word) > 1 for word in telling):
            return  # a number, a letter, a stop word or a verdict is not a name
        for word in distinctive or words:
            if word.lower() not in self._numbers:
                self.words.append(word)
                self._numbers[word.lower()] = len(self.words) - 1
        for word in map(str.lower, distinctive):
            self._numbers.setdefault(_without_accents(word), self._numbers[word])
            self._alone |= {word, _without_accents(word)}
        if not distinctive:
            self._phrases.setdefault(words[-1].lower(), []).append(tuple(map(str.lower, words)))

    def _terms(self, words: Iterable[str]) -> set[str]:
        """Their terms, and those of parts that could give a name away: "Caprio", but not the 2 of U2."""
        text = " ".join(words)
        parts = {term for term in self._analysis.all_terms(text) if len(term) > 2 and not term.isdigit()}
        return parts.union(self._whole_words.all_terms(text))


def split(text: str) -> list[str]:
    """Words at the odd places, and what is between them at the even ones."""
    return WORDS.split(_composed(text))


def _composed(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFC", well_formed(text))


def _without_accents(word: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFD", word) if not unicodedata.combining(c))
    return plain if plain.isascii() and len(plain) > 3 else word  # short ones turn into ordinary words


def _count_words(texts: Iterable[str]) -> tuple[Counter[str], Counter[str]]:
    in_lower_case, in_any_case = Counter[str](), Counter[str]()
    for text in texts:
        words = set(WORDS.findall(_composed(text)))
        in_lower_case.update(filter(str.islower, words))
        in_any_case.update(set(map(str.lower, words)))
    return in_lower_case, in_any_case
