"""The forms that one word can be found by, in version 2. A word is whatever stands between white space.

A name of several parts has a form for each part, one for the parts run together, and one as it is written.
Whoever types it exactly matches them all, so the exact form ranks first.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import regex
from tantivy import Filter, Tokenizer

from searchenv.backends.text import languages

EXACT = "="  # begins a term that is not stemmed, which keeps it apart from any stem
EXTRA = 0.25  # the weight in a query of a form that only restates a word
PARTS_KEPT = 1 << 14
MOST_PARTS = 8  # a run with more is a hash, not an identifier

UNSPACED = rf"[[{languages.UNSPACED}々]&&[\p{{L}}\p{{M}}\p{{N}}]]"
# Marks that a reader can do without. Indic vowel signs and viramas are not: they spell other words.
ACCENT = r"[[\p{M}--[\p{ccc=0}\p{ccc=9}]]\p{Me}\p{Variation_Selector}\u034f\u0640]"

_RUN = rf"[[\p{{L}}\p{{N}}]--{UNSPACED}][[\p{{L}}\p{{M}}\p{{N}}]--{UNSPACED}]*+"
_JOINER = r"(?!(?<=\d).\d)(?:_++|[-\u2010.&])"  # between digits, it belongs to a number
_BEFORE = r"(?<![\w.#@$])(?:[.#@$](?=\p{L})|_++)"  # .NET, #tag, __init__
_AFTER = r"\+\+(?!\p{L})|[+#](?!\w)|(?<=\b\p{Lu})\*|_++(?!\w)"  # C++, CD4+, C#, A*
_PIECES = regex.compile(
    rf"(?V1)(?P<unspaced>{UNSPACED}[{UNSPACED}\p{{M}}]*+)"
    rf"|(?:{_BEFORE})?(?P<run>{_RUN})(?:{_JOINER}(?P<run>{_RUN}))*+(?P<after>{_AFTER})?"
)
# fetch|Invoice, HTTP|Server and sha|256, but not UR|Ls.
_BOUNDARY = regex.compile(
    r"(?V1)(?<=\p{Ll}\p{M}?)(?=\p{Lu})|(?<=\p{Lu})(?=\p{Lu}\p{Ll}\p{Ll})|(?<=\p{L})(?=\d)|(?<=\d)(?=\p{L})"
)
_ACCENTS = regex.compile(f"(?V1){ACCENT}")
_FOREIGN_MARKS = regex.compile(rf"(?V1)[\p{{M}}--{UNSPACED}]")
_NUMBER = regex.compile(r"(?<!\d)\d++(?:[.,'’_]\d++)+")  # 44,000 and 3.11.2
_DATE_OR_RANGE = regex.compile(r"(?<!\d)\d++(?:[-/:–]\d++)+")
_THOUSANDS = regex.compile(r"[1-9]\d{0,2}([.,'’_])(?:\d{2,3}\1)*\d{3}(?!\d|\1)")
_HAS_NUMBERS = re.compile(r"\d\D\d").search
_ONE_PART = "[A-Z]{2,40}+|[A-Za-z][a-z]{0,40}+|[0-9]{1,40}+"
_PLAIN_WORD = re.compile(rf"""[-("'`\[]*+({_ONE_PART})[-)"'`\].,;:?!]*+""").fullmatch
_IS_ONE_PART = re.compile(_ONE_PART).fullmatch
_SEPARATOR = regex.compile(r"\D")


class Form(NamedTuple):
    term: str
    weight: float = 1.0
    is_stop_word: bool = False
    is_capitals: bool = False  # a stop word in capitals, which may be a name: vitamin A, the WHO


class Speller:
    def __init__(self, language: str) -> None:
        self._language = language
        self.stems = languages.analyzer(Tokenizer.raw(), languages.stem_filters(language)).analyze
        self._unless_stop_word = languages.analyzer(Tokenizer.raw(), languages.stop_filters(language)).analyze
        both = languages.stop_filters(language) + languages.stem_filters(language)
        self.stems_unless_stop_word = languages.analyzer(Tokenizer.raw(), both).analyze
        self._word = lru_cache(PARTS_KEPT)(self._forms_of_part)

    def forms(self, word: str) -> Sequence[Form]:
        if (plain := plain_word(word)) is not None:
            return self._forms_of_part(plain)
        word = languages.normal(word)
        forms: list[Form] = []
        for piece in _PIECES.finditer(word):
            if _IS_ONE_PART(piece[0]):
                forms += self._word(piece[0])
            else:
                forms += _unspaced(piece[0]) if piece["unspaced"] else self._name(piece)
        if _HAS_NUMBERS(word):
            for number in _NUMBER.findall(word):
                forms += _number(number)
            forms += [Form(_SEPARATOR.sub("-", numbers), EXTRA) for numbers in _DATE_OR_RANGE.findall(word)]
        return [form for form in forms if 0 < len(form.term.encode()) < languages.LONGEST_TERM_BYTES]

    def _name(self, piece: regex.Match[str]) -> Iterator[Form]:
        written, runs = piece[0], piece.captures("run")
        joined = "".join(runs)
        if len(joined) == 1 and piece["after"] and joined.isalpha():  # C++ is not C
            yield Form(EXACT + fold(written.lower()))
            return
        is_identifier = False
        for run in runs:
            yield from self._word(run)
            parts = [run] if _IS_ONE_PART(run) else _BOUNDARY.split(run)
            if 1 < len(parts) <= MOST_PARTS:
                is_identifier |= run.isalpha()
                for part in parts:
                    yield from self._word(part, EXTRA) if len(part) > 1 or part.isdigit() else ()
        if len(runs) > 1 and "_" not in written:  # e-mail, Node.js and U.S., as they are also written
            yield from self._word(joined, EXTRA)
        has_symbols = written.replace("-", "").replace(".", "") != joined or written[0] == "."
        if is_identifier or has_symbols:
            yield Form(EXACT + fold(written.lower()), EXTRA)

    def _forms_of_part(self, written: str, weight: float = 1.0) -> list[Form]:
        if written.isascii() and (stems := self.stems_unless_stop_word(written.lower())):
            return [Form(fold(stems[0]), weight)]
        lower = written.lower().replace("ς", "σ")
        is_stop_word = not self._unless_stop_word(lower)
        is_capitals = is_stop_word and written.isupper()
        # A stemmer needs a word's accents, and people leave them out: such a word is stemmed both ways.
        bare = self._stem(fold(lower))
        stem = bare if self._language == "english" or lower.isascii() else self._stem(lower)
        forms = [Form(stem, weight, is_stop_word, is_capitals)]
        if bare != stem:
            forms.append(Form(bare, weight * EXTRA, is_stop_word, is_capitals))
        if is_capitals:
            forms.append(Form(EXACT + fold(written), weight, is_stop_word, is_capitals))
        return forms

    def _stem(self, word: str) -> str:
        return fold("".join(self.stems(word)))


def plain_word(word: str) -> str | None:
    """Nearly every word is one plain word or number, within punctuation, and needs none of the rules."""
    match = _PLAIN_WORD(word)
    return match[1] if match else None


def fold(text: str) -> str:
    if text.isascii():
        return text
    bare = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text)))
    return "".join(_latin_folding().analyze(bare))  # for the letters that have no accent to take off: ø, ß


@cache
def _latin_folding() -> languages.TextAnalyzer:
    return languages.analyzer(Tokenizer.raw(), [Filter.ascii_fold()])


def _unspaced(run: str) -> list[Form]:
    """Without a dictionary, any character or pair of them may be a word."""
    run = _FOREIGN_MARKS.sub("", run)
    weight = EXTRA if len(run) > 1 else 1.0
    return [*map(Form, languages.pairs(run)), *(Form(character, weight) for character in run)]


def _number(number: str) -> list[Form]:
    if grouped := _THOUSANDS.match(number):
        return [Form(grouped[0].replace(grouped[1], "") + number[grouped.end() :].replace(",", "."), EXTRA)]
    # 3.11 and 3.11.2 share the term "3.11.", which 2.11.3 lacks.
    levels = number.split(".")[:MOST_PARTS]
    family = [".".join(levels[:depth]) + "." for depth in range(2, len(levels) + 1)]
    return [Form(term, EXTRA) for term in (number, *family)]
