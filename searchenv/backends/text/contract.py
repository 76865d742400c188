"""What every version of the text analysis answers."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

Weights = dict[str, float]  # a query's terms, and how many times each counts

# What a character is, for a snippet to tell where words begin. They add up.
IN_WORD, UPPER, LOWER, DIGIT = 1, 2, 4, 8
# Where a needle counts.
AT_WORD_START, ANYWHERE, AS_CAPITALS = range(3)

LONGEST_SPELLING = 3  # characters that one character can be spelled with


class Needle(NamedTuple):
    """What a snippet looks for, in text that has been spelled by `Analysis.spell`."""

    text: str
    counts: int = AT_WORD_START


class Analysis(Hashable, Protocol):
    language: str
    version: int

    def index_terms(self, text: str) -> list[str]:
        """A document's terms. Cutting the text at an ASCII space changes none of them."""
        ...

    def query_terms(self, text: str) -> Weights:
        """Without stop words, so it is empty for a query of nothing else."""
        ...

    def all_terms(self, text: str) -> list[str]:
        """Every term that the text could search for, stop words included."""
        ...

    def needles(self, query: str) -> list[Needle]:
        """What to look for in a snippet, in the query's order. None is empty."""
        ...

    def prepare(self, texts: Sequence[str]) -> Sequence[str]:
        """Documents as their snippets are searched. Every character stays in its place."""
        ...

    def spell(self, character: str) -> tuple[str, int]:
        """A prepared character as needles spell it, and what it is."""
        ...
