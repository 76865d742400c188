"""Writes a corpus's vectors: unit length, float32, one row for each rank.

A vector is known by the hash of its text. Whatever an interrupted run or an earlier version of the corpus
embedded with the same model is copied, so no text is embedded twice.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson

from searchenv.backends.local.manifest import read_manifest
from searchenv.backends.local.store import Store
from searchenv.backends.models.embedder import Embedder, passage
from searchenv.backends.models.spec import EmbedderSpec
from searchenv.core.errors import ConfigError
from searchenv.core.extras import require
from searchenv.core.files import write_whole
from searchenv.core.hashing import id_hash

FOLDER, MATRIX, TEXT_HASHES, GRAPH = "vectors", "vectors.f32", "texts.hashes", "hnsw.faiss"

ANN_DOCUMENTS = 25_000  # up to here, exact search costs less than embedding the query
GRAPH_LINKS, GRAPH_EF = 32, 80
SAVE_EVERY = 512  # documents
COPY_ROWS = 16_384


class Embedded(NamedTuple):
    manifest: dict[str, Any]  # the manifest's `vectors` entry
    fingerprint: str  # to mix into the corpus's
    reused: int  # documents whose vector was already known


def _needs_ann(documents: int, ann: bool | None) -> bool:
    """Whether to build a graph. Raises where that needs a library which is missing."""
    wanted = documents > ANN_DOCUMENTS if ann is None else ann and documents > 0
    if wanted:
        try:
            require("faiss", extra="vectors")
        except ConfigError as error:
            raise ConfigError(f"{error}; or search exactly, with the embedder option ann=false") from error
    return wanted


def write_vectors(
    store: Store,
    staging: Path,
    embedder: Embedder,
    *,
    work: Path,
    previous: Path | None = None,
    ann: bool | None = None,
    advance: Callable[[int], None] = lambda count: None,
) -> Embedded:
    """Embed `store` into the corpus folder `staging`.

    Args:
        work: Keeps finished vectors for the next attempt. Remove it once the corpus is in place.
        previous: An earlier corpus folder, whose vectors are reused for unchanged texts.
        ann: Whether to build the ANN index; by default, where exact search would be slow.
        advance: Told of each batch of documents that is done.
    """
    ann, spec, folder = _needs_ann(len(store), ann), embedder.spec, staging / FOLDER
    folder.mkdir()
    keys = np.fromiter((id_hash(passage(store.at(rank))) for rank in range(len(store))), "<u8", len(store))
    keys.tofile(folder / TEXT_HASHES)
    matrix = _mapped(folder / MATRIX, "<f4", (len(store), spec.dimensions), "w+")
    missing = np.ones(len(store), bool)

    def copy(known_keys: np.ndarray, known: np.ndarray) -> None:
        for ranks, rows in _matches(keys, np.flatnonzero(missing), known_keys):
            matrix[ranks], missing[ranks] = known[rows], False
            advance(len(ranks))

    if previous and (entry := read_manifest(previous).get("vectors")) and _same(spec, entry["embedder"]):
        copy(np.fromfile(previous / FOLDER / TEXT_HASHES, "<u8"), read_vectors(previous, entry))
    journal = _Journal(work, spec)
    copy(*journal.read())
    reused = len(store) - int(missing.sum())

    todo = np.flatnonzero(missing)
    todo = todo[np.unique(keys[todo], return_index=True)[1]]  # the first of each text's copies
    for start in range(0, len(todo), SAVE_EVERY):
        ranks = todo[start : start + SAVE_EVERY]
        vectors = embedder.embed_documents([passage(store.at(rank)) for rank in ranks.tolist()])
        journal.append(keys[ranks], vectors)
        matrix[ranks], missing[ranks] = vectors, False
        advance(len(ranks))
    copy(*journal.read())

    if ann:
        _write_graph(matrix, folder / GRAPH)
    return Embedded({"embedder": spec.to_json(), "ann": ann}, spec.fingerprint, reused)


def read_vectors(corpus: Path, entry: Mapping[str, Any]) -> np.ndarray:
    """The mapped matrix, given the manifest's `vectors` entry. Row `rank` belongs to `store.at(rank)`."""
    path, dimensions = corpus / FOLDER / MATRIX, entry["embedder"]["dimensions"]
    return _mapped(path, "<f4", (path.stat().st_size // (4 * dimensions), dimensions), "r")


class _Journal:
    """Finished vectors as (text hash, vector) records, only ever appended to."""

    def __init__(self, work: Path, spec: EmbedderSpec) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self._record = np.dtype([("key", "<u8"), ("vector", "<f4", (spec.dimensions,))])
        self._path, about = work / f"{spec.fingerprint}.vectors", work / f"{spec.fingerprint}.json"
        if not (about.is_file() and self._path.is_file() and _same(spec, orjson.loads(about.read_bytes()))):
            self._path.write_bytes(b"")
            write_whole(about, orjson.dumps(spec.to_json()))
        os.truncate(self._path, self._count() * self._record.itemsize)  # a kill may have torn the last one

    def read(self) -> tuple[np.ndarray, np.ndarray]:
        records = _mapped(self._path, self._record, (self._count(),), "r")
        return np.array(records["key"]), records["vector"]

    def append(self, keys: np.ndarray, vectors: np.ndarray) -> None:
        records = np.empty(len(keys), self._record)
        records["key"], records["vector"] = keys, vectors
        with open(self._path, "ab") as file:
            file.write(records.tobytes())
            file.flush()
            os.fsync(file.fileno())

    def _count(self) -> int:
        return self._path.stat().st_size // self._record.itemsize


def _same(spec: EmbedderSpec, entry: Mapping[str, Any]) -> bool:
    other = EmbedderSpec.from_json(entry)
    return spec.fingerprint == other.fingerprint and spec.agrees_with(other)


def _matches(keys: np.ndarray, ranks: np.ndarray, known: np.ndarray) -> Iterator[tuple[Any, Any]]:
    """In batches: those of `ranks` whose key is in `known`, and its positions there."""
    if not len(known) or not len(ranks):
        return
    order = np.argsort(known)
    for start in range(0, len(ranks), COPY_ROWS):
        batch = ranks[start : start + COPY_ROWS]
        rows = order[np.searchsorted(known, keys[batch], sorter=order) % len(known)]
        found = known[rows] == keys[batch]
        yield batch[found], rows[found]


def _mapped(path: Path, dtype: Any, shape: tuple[int, ...], mode: Any) -> np.ndarray:
    if mode == "w+":
        with open(path, "wb") as file:  # a full disk must be an error here, not a signal on a later write
            if shape[0] and hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, int(np.prod(shape)) * np.dtype(dtype).itemsize)
        mode = "r+"
    return np.asarray(np.memmap(path, dtype, mode, shape=shape)) if shape[0] else np.empty(shape, dtype)


def _write_graph(matrix: np.ndarray, path: Path) -> None:
    """HNSW over one byte a dimension. It only proposes candidates; the matrix scores them."""
    faiss = require("faiss", extra="vectors")
    quantiser, metric = faiss.ScalarQuantizer.QT_8bit, faiss.METRIC_INNER_PRODUCT
    graph = faiss.IndexHNSWSQ(matrix.shape[1], quantiser, GRAPH_LINKS, metric)
    graph.hnsw.efConstruction = GRAPH_EF
    graph.train(matrix[:100_000])  # ranks are in hash order, so this is a random sample
    graph.add(matrix)
    faiss.write_index(graph, str(path))
