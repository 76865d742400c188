"""A back end over a service's index, less the service's own queries. Ties go by the hash of the id."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from searchenv.backends.fusion import fuse, fusion_depth
from searchenv.backends.labels import names_of
from searchenv.backends.patterns import Pattern, check_pattern
from searchenv.backends.protocol import Capabilities, Hit, Mode, Query
from searchenv.backends.services.layout import Clause, Layout, Row
from searchenv.core.concurrency import each
from searchenv.core.config import FieldKind
from searchenv.core.data import Document
from searchenv.core.errors import BackendError, ConfigError, DataError, describe
from searchenv.core.sync import run_sync
from searchenv.core.text import shorten

MAX_ROWS = 10_000  # in one answer, at both services
SPARE_ROWS = 4  # asked for beyond the limit, to see whether a tie crosses it
TIE_ROWS = 1000  # ids asked for when one does
BATCH_KEYS = 500  # ids or names in one query
LOOKUPS = 8  # in flight


class Found(NamedTuple):
    key: Any
    score: float
    row: Row | None = None  # where it came with the document's attributes


class ServiceBackend(ABC):
    """In the methods that a service supplies, `whole` asks for rows with their documents, and not keys alone.

    `model` has the options of a folder's embedder.
    """

    def __init__(self, address: object, layout: Layout, model: Mapping[str, Any], **declared: Any) -> None:
        self.address, self._layout, self._metadata_fields = address, layout, layout.metadata_fields()
        offered: dict[Mode, Any] = {"bm25": layout.words, "regex": layout.patterns, "semantic": layout.vector}
        offered["hybrid"] = layout.words and layout.vector
        modes = frozenset(mode for mode, indexed in offered.items() if indexed)
        self.capabilities = Capabilities(
            modes, True, layout.language, layout.fingerprint, analysis=layout.analysis, **declared
        )
        if layout.embedder:
            from searchenv.backends.models.embedder import query_embedder

            self._embedder = query_embedder(layout.embedder, **model)
        elif model["location"]:
            raise ConfigError(f"{address} has no vectors, so it takes no embedder")

    async def search(self, query: Query) -> list[Hit]:
        mode, limit = self.capabilities.choose_mode(query.mode), min(query.limit, MAX_ROWS - SPARE_ROWS)
        conditions = [self._layout.condition(filter) for filter in query.filters]
        where = [condition for condition in conditions if condition]
        if limit < 1 or len(where) < len(conditions):
            return []
        if mode == "regex":
            found = await self._grep(check_pattern(query.text), where, limit)
        elif mode == "hybrid":
            found = await self._hybrid(query.text, where, limit)
        else:
            rank = self._by_words if mode == "bm25" else self._by_meaning
            found = await rank(query.text, where, limit, True)
        rows = await self._rows_by_key(keys := [key for key, _, row in found if row is None])
        if self.capabilities.fingerprint and len(rows) < len(keys):
            raise BackendError(f"{self.address} ranked a document that it then did not have", retryable=False)
        return [Hit(self._document(row), score) for key, score, own in found if (row := own or rows.get(key))]

    async def fetch(self, ids: Sequence[str]) -> list[Document | None]:
        keys = [self._layout.key_for(id) for id in ids]
        rows = await self._rows_by_key([key for key in dict.fromkeys(keys) if key is not None])
        return [self._document(rows[key]) if key in rows else None for key in keys]

    async def documents_named(self, names: Sequence[str]) -> dict[str, list[Document]]:
        found: dict[str, list[Document]] = {}

        async def look_up(some: Sequence[str]) -> None:
            condition, wanted = self._layout.naming(some), set(some)
            rows = await self._select([condition], MAX_ROWS, True) if condition else []
            if len(rows) < MAX_ROWS:
                for document in map(self._document, sorted(rows, key=self._layout.place)):
                    for name in wanted.intersection(names_of(document)):
                        found.setdefault(name, []).append(document)
            elif half := len(some) // 2:
                await look_up(some[:half])
                await look_up(some[half:])
            else:
                raise DataError(f"label {shorten(some[0])!r} fits {MAX_ROWS:,} documents or more; give ids")

        await each(_pieces(list(dict.fromkeys(names)), BATCH_KEYS), look_up, limit=LOOKUPS)
        return found

    def check_filters(self, fields: Mapping[str, FieldKind]) -> None:
        for field, kind in fields.items():
            self._layout.column(field, kind)

    def repeated_ids(self, sample: int = 1000) -> list[Any]:
        """The ids that more than one of the first rows have."""
        keys = Counter(map(self._layout.key_of, run_sync(self._select([], sample, False))))
        return [key for key, count in keys.items() if count > 1 and key is not None]

    @abstractmethod
    async def _by_words(self, text: str, where: list[Clause], limit: int, whole: bool) -> list[Found]: ...

    @abstractmethod
    async def _by_vector(
        self, vector: np.ndarray, where: list[Clause], limit: int, whole: bool
    ) -> list[Found]: ...

    @abstractmethod
    async def _select(self, where: list[Clause], limit: int, whole: bool) -> list[Row]:
        """Rows that meet every condition, in any order."""

    async def _grep(self, pattern: Pattern, where: list[Clause], limit: int) -> list[Found]:
        """Needed where the layout has `patterns`."""
        raise NotImplementedError

    async def _by_meaning(self, text: str, where: list[Clause], limit: int, whole: bool) -> list[Found]:
        if not text.strip() or not (vector := await self._embedder.embed_query(text)).any():
            return []
        return await self._by_vector(vector, where, limit, whole)

    async def _hybrid(self, text: str, where: list[Clause], limit: int) -> list[Found]:
        """Two rankings of keys, fused here as a folder's are."""
        sides = [rank(text, where, fusion_depth(limit), False) for rank in (self._by_words, self._by_meaning)]
        keys = [[found.key for found in ranking] for ranking in await asyncio.gather(*sides)]
        return [Found(key, score) for key, score in fuse(keys, limit, self._layout.tie)]

    async def _rows_by_key(self, keys: list[Any]) -> dict[Any, Row]:
        rows: dict[Any, Row] = {}
        for some in _pieces(keys, BATCH_KEYS):
            limit = len(some) if self._layout.ids_are_hashes else MAX_ROWS  # someone else's may repeat
            found = await self._select([self._layout.keyed(some)], limit, True)
            with self._reading():
                rows |= {self._layout.key_of(row): row for row in reversed(found)}
        return rows

    def _in_order(self, rows: list[Row], score: Callable[[Row], float], whole: bool) -> list[Found]:
        layout, found = self._layout, {}
        with self._reading():
            for row in rows:
                if (key := layout.key_of(row)) is not None and key not in found:
                    found[key] = Found(key, score(row), row if whole else None)
            return sorted(found.values(), key=lambda one: (-one.score, layout.tie(one.key)))

    def _document(self, row: Any) -> Document:
        with self._reading():
            return self._layout.document(row)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            message = f"{self.address} returned a row that we cannot read: {describe(error)}"
            raise BackendError(message, retryable=False) from error


async def with_ties_settled(
    ask: Callable[[int, bool], Awaitable[list[Found]]], limit: int, whole: bool
) -> list[Found]:
    """The top of a ranking whose service cuts a tie where it likes. `ask` takes a limit and `whole`."""
    found = await ask(limit + SPARE_ROWS, whole)
    # One spare may have gone to the row that describes a pushed namespace.
    if len(found) >= limit + SPARE_ROWS - 1 and found[-1].score == found[limit - 1].score:
        rows = {key: row for key, _, row in found}
        wider = await ask(min(limit + TIE_ROWS, MAX_ROWS), False)
        found = [Found(key, score, rows.get(key)) for key, score, _ in wider]
    return found[:limit]


def _pieces(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
