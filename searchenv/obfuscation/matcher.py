"""Puts stand-ins in place of names, in all of a result's texts with one compiled call."""

import sys
from array import array
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from searchenv.core.compiled import code_points

KERNELS = "searchenv.obfuscation.kernels"
UNMATCHABLE = "İΣ"  # their lower case is longer, or depends on the letters around


class Matcher:
    """Args:
    numbers: Each lower-case word of a name, and the number that chooses its stand-in.
    alone: The words that are a name wherever they stand.
    phrases: Names of ordinary words, by their last word.
    stand_ins: In lower case, and ASCII.
    """

    def __init__(
        self,
        kernels: Any,
        numbers: Mapping[str, int],
        alone: Collection[str],
        phrases: Mapping[str, Sequence[Sequence[str]]],
        stand_ins: Sequence[str],
    ) -> None:
        self._kernels, self._longest = kernels, max(map(len, stand_ins))
        self._characters = np.zeros(sys.maxunicode + 1, np.uint32)  # filled in as they are met
        places = {word: place for place, word in enumerate(numbers)}
        # For each word, the phrases that end with it: each as its length, and then its words' places.
        endings = [
            [
                value
                for phrase in phrases.get(word, ())
                for value in (len(phrase), *map(places.__getitem__, phrase))
            ]
            for word in numbers
        ]
        words = np.zeros((len(numbers) + 1, kernels.COLUMNS), np.int64)
        words[:, kernels.LETTERS], words[:, kernels.PHRASES] = _edges(numbers), _edges(endings)
        words[:-1, kernels.NUMBER] = [*numbers.values()]
        words[:-1, kernels.ALONE] = [word in alone for word in numbers]
        letters = np.frombuffer(code_points("".join(numbers)), np.uint32)
        self._tables = (
            *kernels.tables_of(words, letters),
            words,
            letters,
            np.array([*chain(*endings)], np.int64),
            np.frombuffer(code_points("".join(stand_ins)), np.uint32),
            _edges(stand_ins),
        )

    def replace(self, texts: Sequence[str], stride: int, shift: int) -> list[str] | None:
        """Name word n becomes stand-in n * stride + shift. None if a text has an `UNMATCHABLE` letter."""
        joined = "".join(texts)
        if any(map(joined.__contains__, UNMATCHABLE)):
            return None
        arguments = code_points(joined), array("q", map(len, texts)).tobytes(), stride, shift
        shown, ends = self._kernels.replace(self._characters, *self._tables, *arguments, self._longest)
        if len(ends) <= len(texts):
            for character in set(joined):
                self._characters[ord(character)] = self._kernels.describe(character)
            return self.replace(texts, stride, shift)
        joined = str(shown.data, "utf-32-le")
        return [joined[start:end] for start, end in pairwise(ends)]


def _edges(pieces: Iterable[Collection[Any]]) -> np.ndarray:
    return np.array([0, *accumulate(map(len, pieces))], np.int64)
