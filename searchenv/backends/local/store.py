"""Documents in memory-mapped columns, so that any number of processes share one copy.

Each column is UTF-8 values end to end plus 64-bit offsets, which is Arrow's large-string layout. A document
has a row, its place in the source, and a rank, its place in the order of id hashes. Indexes are built by
rank, so that no tie can reveal the source order.
"""

import mmap
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import xxhash

from searchenv.core.data import Document
from searchenv.core.errors import DataError
from searchenv.core.hashing import id_hash
from searchenv.core.text import well_formed

COLUMNS = ("id", "text", "title", "metadata")

Ranked = list[tuple[int, float]]  # (rank, score), best first


def best_first(hit: tuple[int, float]) -> tuple[float, int]:
    return -hit[1], hit[0]


def write_store(documents: Iterable[Document], folder: Path) -> str:
    """Stream documents into `folder`. Returns a digest of their content that ignores their order."""
    folder.mkdir()
    hashes, digest = array("Q"), 0
    with ExitStack() as files:
        values = [files.enter_context(open(folder / f"{name}.values", "wb")) for name in COLUMNS]
        offsets = [files.enter_context(open(folder / f"{name}.offsets", "wb")) for name in COLUMNS]
        ends = [0] * len(COLUMNS)
        for file in offsets:
            file.write(bytes(8))
        for document in documents:
            cells = _cells(document)
            for column, cell in enumerate(cells):
                ends[column] += values[column].write(cell)
                offsets[column].write(ends[column].to_bytes(8, "little"))
            hashes.append(xxhash.xxh3_64_intdigest(cells[0]))
            digest += xxhash.xxh3_128_intdigest(b"\xff".join(cells))  # no UTF-8 text holds this byte
    by_row = np.frombuffer(hashes, np.uint64)
    rows = np.argsort(by_row, kind="stable")
    by_rank = by_row[rows]
    rows.astype("<u8").tofile(folder / "rank.rows")
    by_rank.astype("<u8").tofile(folder / "rank.hashes")
    store = Store(folder)
    for rank in np.flatnonzero(by_rank[1:] == by_rank[:-1]).tolist():
        if (id := store.at(rank).id) == store.at(rank + 1).id:
            first, second = rows[rank] + 1, rows[rank + 1] + 1
            raise DataError(f"field 'id': documents number {first} and {second} are both {id!r}")
    return f"{digest % 2**128:032x}"


def _cells(document: Document) -> list[bytes]:
    try:
        metadata = orjson.dumps(document.metadata, option=orjson.OPT_SORT_KEYS) if document.metadata else b""
    except TypeError as error:
        raise DataError(
            f"document {document.id!r}: its metadata cannot be stored as JSON ({error})"
        ) from None
    return [well_formed(text).encode() for text in (document.id, document.text, document.title)] + [metadata]


class Store:
    """Read-only access by row (`store[row]`), by rank (`at`) and by id (`get`)."""

    def __init__(self, folder: Path) -> None:
        self.columns = {
            name: (_map(folder / f"{name}.values"), _integers(folder / f"{name}.offsets")) for name in COLUMNS
        }
        self._flat: tuple[Any, ...] = tuple(part for column in self.columns.values() for part in column)
        self.rows = _integers(folder / "rank.rows")
        self._hashes = _integers(folder / "rank.hashes")

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> Document:
        return self.read((row,))[0]

    def __iter__(self) -> Iterator[Document]:
        return map(self.__getitem__, range(len(self)))

    def at(self, rank: int) -> Document:
        return self.read((self.rows[rank],))[0]

    def read(self, rows: Iterable[int]) -> list[Document]:
        ids, id_at, texts, text_at, titles, title_at, metadata, metadata_at = self._flat
        documents = []
        for row in rows:
            after = row + 1
            id = ids[id_at[row] : id_at[after]].decode()
            text = texts[text_at[row] : text_at[after]].decode()
            title = titles[title_at[row] : title_at[after]].decode()
            fields = metadata and metadata[metadata_at[row] : metadata_at[after]]
            documents.append(Document(id, text, title, orjson.loads(fields) if fields else {}))
        return documents

    def arrow(self, column: str) -> Any:
        """A whole column by row, as an Arrow array over the mapped files."""
        import pyarrow as pa

        data, ends = self.columns[column]
        return pa.LargeStringArray.from_buffers(len(self), pa.py_buffer(ends), pa.py_buffer(data))

    def sizes(self, rows: np.ndarray, columns: Iterable[str] = ("title", "text")) -> np.ndarray:
        """Each of these rows' bytes."""
        each = (np.asarray(self.columns[name][1]).view(np.int64) for name in columns)
        return np.sum([ends[rows + 1] - ends[rows] for ends in each], axis=0)

    def get(self, id: str) -> Document | None:
        key = id_hash(id)
        rank = bisect_left(self._hashes, key)
        while rank < len(self) and self._hashes[rank] == key:
            if (document := self.at(rank)).id == id:
                return document
            rank += 1
        return None


def _map(path: Path) -> mmap.mmap | bytes:
    with open(path, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""


def _integers(path: Path) -> memoryview:
    return memoryview(_map(path)).cast("Q")
