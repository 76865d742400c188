"""Version 2: a word has several forms, so that it is found however it is typed.

A word's forms depend on nothing around it, so they can be remembered.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import regex

from searchenv.backends.text import contract, languages
from searchenv.backends.text.contract import Needle, Weights
from searchenv.backends.text.forms import ACCENT, EXACT, UNSPACED, Speller, fold, plain_word

WORDS_KEPT = 1 << 14
LONGEST_KEPT = 40  # characters; in an unspaced script a "word" may be a page

_OPERATORS = frozenset(("AND", "OR", "NOT"))
# A snippet reads past them, so that "44000" is found in "44,000".
_JOINERS, _THOUSANDS_SPACES = frozenset("-\u2010–.,'’_/:"), "\u00a0\u2009\u202f"
_THOUSANDS_SPACE = re.compile(rf"[{_THOUSANDS_SPACES}](?<=\d.)(?=\d{{3}}(?!\d))")
_IS_UNSPACED = regex.compile(f"(?V1){UNSPACED}").match
_IS_ACCENT = regex.compile(f"(?V1)[{ACCENT}--{UNSPACED}]").match


Terms = tuple[tuple[str, float], ...]
# What a word adds to a query and to the search for a snippet, and what instead if its capitals are meant.
Asked = tuple[Terms, tuple[Needle, ...], "Asked | None"]


class SecondAnalysis:
    version = 2

    def __init__(self, language: str) -> None:
        self.language = language
        self._speller = Speller(language)
        self._kept = lru_cache(WORDS_KEPT)(self._ask)
        self._read = lru_cache(1)(self._read_afresh)  # a query is read for its terms, then for its needles

    def index_terms(self, text: str) -> list[str]:
        if (word := plain_word(text)) is not None and not word.isupper():
            return self._speller.stems(word.lower())
        return [form.term for word in _words(text) for form in self._speller.forms(word)]

    def query_terms(self, text: str) -> Weights:
        terms, _ = self._read(text)
        if len(weights := dict(terms)) < len(terms):
            weights = dict.fromkeys(weights, 0.0)
            for term, weight in terms:
                weights[term] += weight
        return weights

    def all_terms(self, text: str) -> list[str]:
        return self.index_terms(text)

    def needles(self, query: str) -> list[Needle]:
        needles = dict.fromkeys(self._read(query)[1] or map(_needle, self.all_terms(query)))
        return [needle for needle in needles if needle.text]

    def prepare(self, texts: Sequence[str]) -> Sequence[str]:
        return texts

    def spell(self, character: str) -> tuple[str, int]:
        return _spell(character)

    def _read_afresh(self, query: str) -> tuple[list[tuple[str, float]], list[Needle]]:
        all_terms: list[tuple[str, float]] = []
        all_needles: list[Needle] = []
        words = _words(query)
        for at, word in enumerate(words):
            terms, needles, as_a_name = self._kept(word) if len(word) <= LONGEST_KEPT else self._ask(word)
            if as_a_name and _means_its_capitals(query, words, at, follows_terms=bool(all_terms)):
                terms, needles, _ = as_a_name
            all_terms += terms
            all_needles += needles
        return all_terms, all_needles

    def _ask(self, word: str) -> Asked:
        plain = plain_word(word)
        if plain and (stems := self._speller.stems_unless_stop_word(plain.lower())):
            return ((stems[0], 1.0),), (Needle(languages.as_prefix(stems[0])),), None
        forms = self._speller.forms(word)
        terms = tuple([(form.term, form.weight) for form in forms if not form.is_stop_word])
        needles = tuple([_needle(term) for term, _ in terms])
        if not (capitals := tuple([(form.term, form.weight) for form in forms if form.is_capitals])):
            return terms, needles, None
        exact = [term[1:].lower() for term, _ in capitals if term.startswith(EXACT)]
        more = tuple(Needle(text, contract.AS_CAPITALS) for text in exact)
        return terms, needles, (terms + capitals, needles + more, None)


def _needle(term: str) -> Needle:
    text = term[1:] if term.startswith(EXACT) else languages.as_prefix(term)
    if text.isascii() and text.isalnum():
        return Needle(text.lower())
    spelled = "".join([_spell(character)[0] for character in text])
    return Needle(spelled, contract.ANYWHERE if _IS_UNSPACED(text) else contract.AT_WORD_START)


@lru_cache(1 << 14)
def _spell(character: str) -> tuple[str, int]:
    written = languages.normal(character)
    if not written or _IS_ACCENT(character):
        return "", contract.IN_WORD
    if _IS_UNSPACED(written):
        return _decomposed(written), 0
    if written in _JOINERS or character in _THOUSANDS_SPACES:
        return "", 0
    spelled = _decomposed(fold(written.lower()))
    if character.isdigit():
        return spelled, contract.IN_WORD + contract.DIGIT
    if unicodedata.category(character)[0] not in "LMN":
        return spelled, 0
    case = contract.UPPER if character.isupper() else contract.LOWER if character.islower() else 0
    return spelled, contract.IN_WORD + case


def _words(text: str) -> list[str]:
    return (text if text.isascii() else _THOUSANDS_SPACE.sub(",", text)).split()


def _means_its_capitals(query: str, words: list[str], at: int, *, follows_terms: bool) -> bool:
    """Not in a query that shouts, nor for an operator between terms, nor for a sentence's first "A"."""
    if query.isupper() and sum(map(str.isupper, words)) > 2:
        return False
    if at == len(words) - 1:
        return True
    if words[at] in _OPERATORS:
        return not follows_terms
    return len(words[at]) > 1 or (at > 0 and not words[at - 1].endswith((".", "?", "!")))


def _decomposed(text: str) -> str:
    """So that a syllable matches whether or not it was saved in pieces."""
    return unicodedata.normalize("NFD", text)[: contract.LONGEST_SPELLING]
