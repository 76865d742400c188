"""Sends a corpus folder in the order of its ids' hashes, so that one count says where to resume."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from searchenv.backends.local.manifest import TASKS, read_manifest
from searchenv.backends.local.store import Store
from searchenv.backends.local.vectors import read_vectors
from searchenv.backends.services.pushed import Record, columns_of, pack_tasks
from searchenv.core.data import Document
from searchenv.core.errors import CorpusError

T = TypeVar("T")

IN_FLIGHT = 4
FOREIGN = "rows that `searchenv push` did not write"


class Folder:
    """A corpus folder that is being pushed. `tasks` are packed."""

    def __init__(self, path: Path) -> None:
        self.manifest, self.store = read_manifest(path), Store(path / "documents")
        vectors = self.manifest.get("vectors")
        self._vectors = read_vectors(path, vectors) if vectors else None
        self.tasks = pack_tasks((path / TASKS).read_bytes()) if (path / TASKS).is_file() else None

    def described(self, filters: Sequence[str] | None, check: Callable[[Document], None]) -> dict[str, Any]:
        """The fields of its record. `check` can refuse a document here, before anything is sent."""

        def metadata() -> Iterator[Any]:
            for document in self.store:
                check(document)
                yield document.metadata

        return {
            **{name: self.manifest[name] for name in ("fingerprint", "documents", "language", "analysis")},
            "embedder": (self.manifest.get("vectors") or {}).get("embedder"),
            "columns": columns_of(metadata(), filters),
        }

    def entries(self, start: int) -> Iterator[tuple[Document, int, np.ndarray | None]]:
        """From this rank on: each document, its place in the source, and its vector."""
        for rank in range(start, len(self.store)):
            vector = None if self._vectors is None else self._vectors[rank]
            yield self.store.at(rank), self.store.rows[rank], vector


def batched(rows: Iterable[T], size_of: Callable[[T], int], most: int, most_bytes: int) -> Iterator[list[T]]:
    batch, size = [], 0
    for row in rows:
        batch.append(row)
        size += size_of(row)
        if len(batch) == most or size >= most_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


async def send(
    batches: Iterable[list[T]],
    write: Callable[[list[T]], Coroutine[Any, Any, None]],
    arrived: Callable[[int], Awaitable[None]],
) -> None:
    """Several batches travel at once. `arrived` hears of each one's rows only after all before it."""
    sending: deque[tuple[asyncio.Task[None], int]] = deque()

    async def land() -> None:
        await sending[0][0]
        await arrived(sending.popleft()[1])

    try:
        for rows in batches:
            if len(sending) == IN_FLIGHT:
                await land()
            sending.append((asyncio.create_task(write(rows)), len(rows)))
            await asyncio.sleep(0)
        while sending:
            await land()
    finally:
        for task, _ in sending:
            task.cancel()
        await asyncio.gather(*(task for task, _ in sending), return_exceptions=True)


def occupied(address: object, holds: str) -> CorpusError:
    return CorpusError(f"{address} holds {holds}; choose another name, or delete it with --replace")


def figures(address: object, record: Record, start: int, has_tasks: bool) -> dict[str, Any]:
    """What a push did, given how many documents were there before it."""
    return {
        "corpus": str(address),
        "documents": record.documents,
        "uploaded": record.documents - start,
        "tasks": has_tasks,
        "fingerprint": record.fingerprint,
    }
