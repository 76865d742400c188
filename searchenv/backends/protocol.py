"""What a search back end is: `search` and `fetch`. Everything else is optional.

A back end answers or raises. An empty list always means that nothing matched, never that something broke.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from searchenv.backends.text import analysis_of
from searchenv.backends.text.contract import Analysis
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError
from searchenv.core.scope import Filter as Filter

Mode = Literal["bm25", "semantic", "hybrid", "regex"]


@dataclass(frozen=True, slots=True)
class Query:
    """`text` is any string, never query syntax. In `regex` mode it is a pattern, and a bad one raises
    `ToolError`."""

    text: str
    limit: int = 10
    mode: Mode = "bm25"
    filters: tuple[Filter, ...] = ()


class Hit(NamedTuple):
    """A document that a search found, with its score. Higher is better."""

    document: Document
    score: float


@dataclass(frozen=True, slots=True)
class Capabilities:
    """What a back end declares about itself, as its `capabilities` attribute.

    Attributes:
        modes: The query modes that it answers.
        filters: Whether it honours `Query.filters`.
        language: The language of its documents, which snippets stem by.
        fingerprint: Names the corpus version, where the back end knows it.
        billed: Whether queries cost money.
        analysis: The version of searchenv's text analysis that its snippets are matched by.
        scorer: What ranks its BM25 and, if that is the slow way, why. `doctor` and `bench` print it.
    """

    modes: frozenset[Mode] = frozenset({"bm25"})
    filters: bool = False
    language: str = "english"
    fingerprint: str | None = None
    billed: bool = False
    analysis: int = 1
    scorer: str | None = None

    @property
    def text_analysis(self) -> Analysis:
        return analysis_of(self.language, self.analysis)

    @property
    def best_mode(self) -> Mode:
        return "semantic" if "semantic" in self.modes else "bm25"

    def choose_mode(self, mode: str | None = None) -> Mode:
        """`mode` if it is offered, and by default the best."""
        mode = mode or self.best_mode
        if mode not in self.modes:
            raise ConfigError(
                f"this corpus has no {mode!r} search; choose from {', '.join(sorted(self.modes))}"
            )
        return mode


class Backend(Protocol):
    """What searches a corpus and fetches its documents."""

    async def search(self, query: Query) -> list[Hit]:
        """At most `query.limit` hits, best first, with equal scores ordered by a hash of the id."""
        ...

    async def fetch(self, ids: Sequence[str]) -> list[Document | None]:
        """One entry for each id: its document, or None if the corpus has none."""
        ...


class Wrapper:
    """A back end around another. Its capabilities, and whatever else it lacks, are the wrapped one's."""

    answers_at_once = False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "backend"), name)


def capabilities_of(backend: Backend) -> Capabilities:
    return getattr(backend, "capabilities", None) or Capabilities()


def metadata_fields_of(backend: Backend) -> list[str] | None:
    """For an attached index, the only fields that its documents come back with."""
    return getattr(backend, "_metadata_fields", None)


def usage_of(backend: Backend) -> dict[str, int]:
    """What a back end has counted in this process, such as billed bytes, if it has a `usage` method."""
    return backend.usage() if hasattr(backend, "usage") else {}
