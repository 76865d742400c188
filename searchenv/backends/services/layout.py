"""What the query path needs to know of a service's index: which attributes hold what."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from searchenv.backends.filters import Value, bound_of
from searchenv.backends.protocol import Filter
from searchenv.core.config import FieldKind
from searchenv.core.data import Document

Row = dict[str, Any]
Clause = Any  # in the service's own query language


class Layout(ABC):
    """A row's key is the attribute by which it is fetched.

    Attributes:
        words: The attributes that BM25 searches.
        patterns: The attributes that a regex search needs.
        analysis: The version of the text analysis.
        ids_are_hashes: Whether the index's own order of ids is our order of ties.
    """

    ids_are_hashes = False
    words: list[str]
    patterns: list[str]
    vector: str | None
    embedder: Mapping[str, Any] | None
    language: str
    analysis: int
    fingerprint: str | None

    @abstractmethod
    def key_for(self, id: str) -> Any:
        """The key of a document id, or None where no row can have it."""

    @abstractmethod
    def key_of(self, row: Row) -> Any:
        """None for a row that is no document."""

    @abstractmethod
    def tie(self, key: Any) -> int:
        """The hash of the document's id."""

    @abstractmethod
    def place(self, row: Row) -> int:
        """Orders the documents that share a parent or a title."""

    @abstractmethod
    def document(self, row: Row) -> Document: ...

    @abstractmethod
    def column(self, field: str, kind: FieldKind) -> str:
        """The attribute that holds a metadata field. Raises `ConfigError` if it cannot be filtered on."""

    def metadata_fields(self) -> list[str] | None:
        """The only fields that documents come back with, or None if they come with all that they have."""
        return None

    @abstractmethod
    def condition(self, filter: Filter) -> Clause | None:
        """None where no document can pass the filter."""

    @abstractmethod
    def keyed(self, keys: Sequence[Any]) -> Clause:
        """Keeps the rows with these keys."""

    @abstractmethod
    def naming(self, names: Sequence[str]) -> Clause | None:
        """Keeps at least the rows that have one of these parents or titles. None where no row can."""


def bounds_of(filter: Filter) -> tuple[Value | None, Value | None]:
    bound = bound_of(filter)
    return None if filter.op == "lte" else bound, None if filter.op == "gte" else bound
