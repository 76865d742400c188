"""Finds the windows of a search's results in one compiled call, or else by the plain rules."""

import re
import sys
from array import array
from collections.abc import Sequence
from functools import cache

import numpy as np

from searchenv.backends.text.contract import LONGEST_SPELLING, Analysis
from searchenv.backends.text.languages import UNSPACED
from searchenv.core import compiled
from searchenv.tools.snippets import plain

KERNELS = "searchenv.tools.snippets.kernels"
MAX_NEEDLES = 32

_IS_UNSPACED = re.compile(f"[{UNSPACED}]").match


class Finder:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self.kernels = analysis, compiled.kernels(KERNELS)
        # What the kernel knows of each character, filled in as they are met. Untouched pages cost nothing.
        self._characters = np.zeros((sys.maxunicode + 1, 1 + LONGEST_SPELLING), np.int32)

    def windows(self, texts: Sequence[str], query: str, words: int) -> list[tuple[int, int]]:
        needles = sorted(self._analysis.needles(query)[:MAX_NEEDLES], key=lambda needle: len(needle.text))
        texts = self._analysis.prepare(texts)
        if self.kernels is None:
            return [plain.best_window(text, needles, words, self._analysis.spell) for text in texts]
        spellings, rules = zip(*needles, strict=True) if needles else ((), ())
        pieces = *texts, *spellings
        sizes = array("q", [*map(len, pieces), *rules]).tobytes()
        arguments = compiled.code_points("".join(pieces)), sizes, len(texts), min(words, 1 << 40)
        found = self.kernels.windows(self._characters, *arguments)
        if len(found) < len(texts):
            self._learn(texts)
            found = self.kernels.windows(self._characters, *arguments)
        return found

    def _learn(self, texts: Sequence[str]) -> None:
        for character in set().union(*texts):
            row = self._characters[ord(character)]
            if not row[0]:
                spelled, kind = self._analysis.spell(character)
                row[1 : 1 + len(spelled)] = [*map(ord, spelled)]
                # Last, since another thread's kernel may be reading.
                row[0] = self.kernels.describe(
                    kind, len(spelled), character.isspace(), _IS_UNSPACED(character)
                )


@cache
def finder_for(analysis: Analysis) -> Finder:
    return Finder(analysis)
