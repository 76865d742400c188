"""Filters over any metadata field, with nothing declared at indexing time.

A field's first use reads its values into a sorted column. For a large corpus the column is saved in the
user's cache, under the corpus's fingerprint, and mapped by every process. The corpus folder is never touched.
"""

import math
import os
import threading
from array import array
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np
import orjson

from searchenv.backends.filters import EXPECTED, Value, bound_of, values_of
from searchenv.backends.local.store import Store
from searchenv.backends.protocol import Filter
from searchenv.core.config import FieldKind
from searchenv.core.errors import ConfigError
from searchenv.core.files import cache_folder, writing_whole
from searchenv.core.hashing import id_hash
from searchenv.core.log import logger
from searchenv.core.text import plain_name, shorten

COLUMN_VERSION = 2  # raise it when the layout, or the meaning of a value, changes
SHARED_DOCUMENTS = 20_000  # a smaller corpus is read again in a moment


class Fields:
    def __init__(self, store: Store, fingerprint: str) -> None:
        self._store, self._fingerprint = store, fingerprint
        self._columns: dict[tuple[str, FieldKind], np.ndarray] = {}
        self._locks: dict[int, threading.Lock] = {}  # by process: a fork may copy a lock while it is held

    def allowed(self, filters: tuple[Filter, ...]) -> np.ndarray | None:
        """For each rank, whether it passes every filter. None stands for all."""
        mask = None
        for filter in filters:
            key = _key(bound_of(filter), filter.kind)
            keys, ranks = self._column(filter.field, filter.kind)
            start = 0 if filter.op == "lte" else np.searchsorted(keys, key, side="left")
            end = len(keys) if filter.op == "gte" else np.searchsorted(keys, key, side="right")
            passing = np.zeros(len(self._store), bool)
            passing[ranks[start:end].view(np.int64)] = True
            mask = passing if mask is None else mask & passing
        return mask

    def check(self, fields: Mapping[str, FieldKind]) -> None:
        for name, kind in fields.items():
            if self._column(name, kind).size:
                continue
            samples: dict[str, Any] = {}
            for metadata in islice(self._metadata(), 10_000):
                samples |= {key: value for key, value in metadata.items() if value is not None}
            cause = (
                f"its values are like {shorten(repr(samples[name]))}, not {EXPECTED[kind]}"
                if name in samples
                else f"the documents' fields are: {shorten(', '.join(sorted(samples)), 200) or '(none)'}"
            )
            raise ConfigError(f"filter {name!r}: no document has a {kind} there; {cause}")

    def _column(self, name: str, kind: FieldKind) -> np.ndarray:
        """Two rows of 8 bytes a value: keys in ascending order, and the bits of their documents' ranks."""
        if (name, kind) not in self._columns:
            with self._locks.setdefault(os.getpid(), threading.Lock()):
                if (name, kind) not in self._columns:
                    load = self._shared if len(self._store) > SHARED_DOCUMENTS else self._read
                    self._columns[name, kind] = self._readable(load(name, kind), name, kind)
        return self._columns[name, kind]

    def _readable(self, column: np.ndarray, name: str, kind: FieldKind) -> np.ndarray:
        """A value that cannot be read has the key NaN, which sorts last. The user is told of those."""
        count = int(np.searchsorted(column[0], math.inf))
        if 0 < count < column.shape[1]:
            document = self._store.at(int(column[1].view(np.int64)[count]))
            is_named = document.metadata.get(name) is not None
            field = name if is_named else _other_spelling(name, document.metadata)
            logger.warning(
                "filter %r: %d documents never pass it, since they lack %s under that name; %r has %s: %s",
                *(name, column.shape[1] - count, EXPECTED[kind], document.id, field),
                shorten(repr(document.metadata[field or name])),
            )
        return column[:, :count]

    def _shared(self, name: str, kind: FieldKind) -> np.ndarray:
        cache = cache_folder("filters")
        path = cache / f"v{COLUMN_VERSION}-{id_hash(self._fingerprint):016x}-{kind}-{id_hash(name):016x}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path, mmap_mode="r"))
        column = self._read(name, kind)
        with suppress(OSError):  # without a cache, this process keeps its own copy
            cache.mkdir(parents=True, exist_ok=True)
            with writing_whole(path) as file:
                np.save(file, column)
            return np.asarray(np.load(path, mmap_mode="r"))
        return column

    def _read(self, name: str, kind: FieldKind) -> np.ndarray:
        def keys_of(raw: Any) -> list[float]:
            is_empty = raw in (None, [], {}) or not str(raw).strip()
            return [_key(value, kind) for value in values_of(raw, kind)] or [math.nan] * (not is_empty)

        keys, ranks, remembered = array("d"), array("q"), lru_cache(1 << 16, typed=True)(keys_of)
        for rank, metadata in enumerate(self._metadata()):
            raw = metadata.get(name)
            found = keys_of(raw) if isinstance(raw, list | dict) else remembered(raw)
            for key in [math.nan] if raw is None and _other_spelling(name, metadata) else found:
                keys.append(key)
                ranks.append(rank)
        order = np.argsort(keys, kind="stable")
        return np.stack([np.asarray(keys)[order], np.asarray(ranks)[order].view(np.float64)])

    def _metadata(self) -> Iterator[dict[str, Any]]:
        data, ends = self._store.columns["metadata"]
        return (orjson.loads(data[ends[row] : ends[row + 1]] or b"{}") for row in self._store.rows)


def _other_spelling(name: str, metadata: Mapping[str, Any]) -> str | None:
    """Such as `Due Date` for `due_date`, in a corpus made from several files."""
    return next((key for key in _spellings(name, tuple(metadata)) if metadata[key] is not None), None)


@lru_cache(256)
def _spellings(name: str, keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if plain_name(key) == plain_name(name)]


def _key(value: Value, kind: FieldKind) -> float:
    """A float that orders as the value does. For a category it is 53 bits of a hash."""
    if not isinstance(value, str):
        return value
    return float(value.replace("-", "") if kind == "date" else id_hash(value) >> 11)
