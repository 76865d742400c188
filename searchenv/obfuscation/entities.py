"""One episode's disguise for names: a seeded shuffle of stand-ins, which has no state to lose.

Tools work on real text. What they show passes through `show`, and what the policy types through `reveal`.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel

from searchenv.core.data import Document
from searchenv.obfuscation.names import WORDS, Names, split

NOBODY = "Xqzx"  # what a real name turns into when the policy types it: a word that matches nothing

_BROKEN_WORD = re.compile(r"(?<![^\W_])[^\W_]++(?:(?:[^\w\s]|_)++[^\W_]++)++")
_CUT_WORD = re.compile(r"(?<![^\W_])[^\W_]++\.\.\.")
_ESCAPE = re.compile(r"(\\(?:x\w{2}|u\w{4}|U\w{8}|[nrt]))")


class Disguise:
    """With no names, it changes nothing."""

    def __init__(self, names: Names | None = None, seed: int = 0) -> None:
        self._names = names
        self._size = len(names.stand_ins) if names else 2
        self._shift, self._stride = seed % self._size, 1 + seed // self._size % (self._size - 1)
        self._inverse_stride = pow(self._stride, -1, self._size)

    def __bool__(self) -> bool:
        return self._names is not None

    @property
    def fingerprint(self) -> str | None:
        """Changes with anything but the seed that decides the stand-ins."""
        return self._names.fingerprint if self._names else None

    def show(self, text: str) -> str:
        return self._names.replace([text], self._stride, self._shift)[0] if self._names else text

    def documents(self, documents: Sequence[Document], fields: Sequence[str]) -> list[Document]:
        """The documents as shown, with those of their metadata fields that can be."""
        assert self._names is not None
        texts = [text for document in documents for text in (document.text, document.title)]
        shown = self._names.replace(texts, self._stride, self._shift)
        return [
            Document(real.id, text, title, self._metadata(real, fields) if fields else {})
            for real, text, title in zip(documents, shown[::2], shown[1::2], strict=True)
        ]

    def show_message(self, text: str) -> str:
        """`show` for an error, in which a name may have been cut short or run into an escape such as \\n."""
        if self._names is None:
            return text
        pieces = _ESCAPE.split(_CUT_WORD.sub("...", text))
        pieces[::2] = map(self.show, pieces[::2])
        return "".join(pieces)

    def reveal(self, text: str, was_shown: Callable[[str], bool] = lambda word: False) -> str:
        """Stand-ins become real again, and real names become nobody's: knowing one gains nothing.

        So does what search or a scorer would take for a name ("Einsteins", "Ein.stein"), unless the policy
        `was_shown` it: "July" has the stem of "Julie", and must still be an answer.
        """
        if (names := self._names) is None:
            return text

        def mended(broken: re.Match[str]) -> str:
            return NOBODY if names.resembles_a_name(broken[0]) and not was_shown(broken[0]) else broken[0]

        pieces = split(_BROKEN_WORD.sub(mended, text))
        typed = set(names.find(pieces))
        for at in range(1, len(pieces), 2):
            word = pieces[at]
            if word.lower() in names.stand_in_numbers and (real := self._real(word)):
                pieces[at] = real
            elif at in typed or (names.resembles_a_name(word) and not was_shown(word)):
                pieces[at] = NOBODY
        return "".join(pieces)

    def key(self, texts: Iterable[str]) -> dict[str, str]:
        """The real word for each stand-in in these texts."""
        words = {word for text in texts for word in WORDS.findall(text)} if self else set()
        return {word: real for word in sorted(words) if (real := self._real(word))}

    def _metadata(self, document: Document, fields: Sequence[str]) -> dict[str, Any]:
        return {name: map_strings(self.show, document.metadata.get(name)) for name in fields}

    def _real(self, word: str) -> str | None:
        assert self._names is not None
        if (place := self._names.stand_in_numbers.get(word.lower())) is None:
            return None
        number = (place - self._shift) * self._inverse_stride % self._size
        if number >= len(self._names.words):
            return None
        real = self._names.words[number]
        return real.lower() if word.islower() else real.upper() if word.isupper() else real


def map_strings(change: Callable[[str], str], value: Any) -> Any:
    """Apply `change` to every plain string in JSON-like data, models and dataclasses."""
    if type(value) is str:
        return change(value)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map_strings(change, item) for item in value)
    if isinstance(value, dict):
        return {map_strings(change, key): map_strings(change, item) for key, item in value.items()}
    if fields := _fields_of(value):
        value = copy(value)
        for name, item in fields.items():
            object.__setattr__(value, name, map_strings(change, item))  # it may be frozen
    return value


def _fields_of(value: Any) -> dict[str, Any]:
    """What a pydantic model or a dataclass holds. Empty for anything else."""
    if isinstance(value, BaseModel):
        return dict(vars(value))
    if is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclass_fields(value)}
    return {}
