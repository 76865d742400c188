"""Writes postings from a stream of documents. Beyond a few bytes for each document, its memory is bounded.

Documents are inverted a batch at a time, into runs on disk that are sorted by the terms' hashes. The runs are
then merged, one range of hashes at a time.
"""

import shutil
from array import array
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from searchenv.backends.local.batches import Batch
from searchenv.backends.local.postings import layout

MERGED_POSTINGS = 4_000_000  # on average, in one range of hashes
FEWEST_FOR_TIERS = 64
TIER_SHARES = 32, 4  # tier 3 has at most a 32nd of a term's postings, and with tier 2 a quarter
CELLS_PER_POSTING = 8  # to 16. Half as many make searches twice as slow, and twice as many gain little

K1, B = np.float32(1.2), np.float32(0.75)

_RUN_TERM = np.dtype([("high", "<u8"), ("low", "<u8"), ("count", "<i8")])
_RUN_POSTING = np.dtype([("rank", "<u4"), ("frequency", "<u4")])
_SLICES = 4096  # of the hashes. A run notes where each begins, so that a range is read with no search


class _Run(NamedTuple):
    field: int
    path: Path
    first_terms: np.ndarray  # of each slice
    first_postings: np.ndarray

    def read(self, start: int, end: int) -> tuple[np.ndarray, np.ndarray]:
        """The terms and the postings of these slices."""
        (a, b), (c, d) = self.first_terms[[start, end]], self.first_postings[[start, end]]
        postings_at = self.first_terms[-1] * _RUN_TERM.itemsize + c * _RUN_POSTING.itemsize
        return (
            np.fromfile(self.path, _RUN_TERM, b - a, offset=a * _RUN_TERM.itemsize),
            np.fromfile(self.path, _RUN_POSTING, d - c, offset=postings_at),
        )


class PostingsWriter:
    def __init__(self, folder: Path, fields: int) -> None:
        self._folder, self._scratch = folder, folder / "runs"
        self._scratch.mkdir(parents=True)
        self._lengths, self._runs = [array("I") for _ in range(fields)], list[_Run]()

    def add(self, field: int, batch: Batch) -> None:
        """One field of the next documents by rank."""
        lengths = self._lengths[field]
        if batch.terms:
            self._runs.append(_write_run(self._scratch / str(len(self._runs)), field, batch, len(lengths)))
        lengths.frombytes(batch.lengths.astype(np.uint32).tobytes())

    def finish(self) -> None:
        norms = [_norms(np.frombuffer(lengths, np.uint32)) for lengths in self._lengths]
        runs = self._runs
        ranges = min(_SLICES, 1 + sum(run.first_postings[-1] for run in runs) // MERGED_POSTINGS)
        with ExitStack() as opened:
            files = {name: opened.enter_context(open(self._folder / name, "wb")) for name in layout.FILES}
            files["cells"].write(layout.ANYWHERE_CELLS)
            for start, end in pairwise(np.linspace(0, _SLICES, ranges + 1, dtype=int)) if runs else ():
                _append(*_merged(runs, start, end, norms), len(norms[0]), files)
        shutil.rmtree(self._scratch)


def _write_run(path: Path, field: int, batch: Batch, first_rank: int) -> _Run:
    hashes = np.frombuffer(layout.hashes_of(batch.terms, field), "<u8").reshape(-1, 2)
    order = np.argsort(hashes[:, 0])
    keys = np.argsort(order)[batch.occurrences] << 32
    keys |= np.repeat(first_rank + np.arange(len(batch.lengths)), batch.lengths)
    keys, frequencies = np.unique(keys, return_counts=True)

    terms, postings = np.empty(len(order), _RUN_TERM), np.empty(len(keys), _RUN_POSTING)
    terms["high"], terms["low"] = hashes[order].T
    terms["count"] = np.bincount(keys >> 32)
    postings["rank"], postings["frequency"] = keys, frequencies
    with open(path, "wb") as file:
        file.writelines([terms.data, postings.data])
    slices = terms["high"] // np.uint64(2**64 // _SLICES)
    first_terms = np.searchsorted(slices, np.arange(_SLICES + 1, dtype=np.uint64))
    return _Run(field, path, first_terms, _starts(terms["count"])[first_terms])


def _norms(lengths: np.ndarray) -> np.ndarray:
    """As Tantivy has them, to the last bit: above 24, a length keeps only four significant bits."""
    excess = np.maximum(lengths.astype(np.int64) - 24, 0)
    lost_bits = np.maximum(np.frexp(excess)[1] - 4, 0)
    rounded = (lengths - excess % 2**lost_bits).astype(np.float32)
    mean = np.float32(max(lengths.sum(), 1)) / np.float32(len(lengths))
    return K1 * (np.float32(1) - B + B * rounded / mean)


def _merged(
    runs: list[_Run], start: int, end: int, norms: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct terms of these slices, and the ranks and saturations of each in turn, by rank."""
    read = []
    for run in runs:
        own_terms, postings = run.read(start, end)
        frequencies = postings["frequency"].astype(np.float32)
        read.append(
            (own_terms, postings["rank"], frequencies / (frequencies + norms[run.field][postings["rank"]]))
        )
    terms, ranks, saturations = map(np.concatenate, zip(*read, strict=True))
    del read
    order = np.lexsort((terms["low"], terms["high"]))  # stable, and the runs are in the order of ranks
    sources, terms = _starts(terms["count"])[order], terms[order]
    targets = _starts(terms["count"])
    moved = np.repeat(sources - targets[:-1], terms["count"]) + np.arange(len(ranks))
    is_new = np.ones(len(terms), bool)
    is_new[1:] = (terms["high"][1:] != terms["high"][:-1]) | (terms["low"][1:] != terms["low"][:-1])
    distinct = terms[is_new]
    distinct["count"] = np.diff(targets[:-1][is_new], append=len(ranks))
    return distinct, ranks[moved], saturations[moved]


def _append(
    merged: np.ndarray,
    ranks: np.ndarray,
    saturations: np.ndarray,
    documents: int,
    files: Mapping[str, BinaryIO],
) -> None:
    starts, terms = _starts(merged["count"]), np.zeros(len(merged), layout.TERM)
    terms["high"], terms["low"], terms["shift"] = merged["high"], merged["low"], layout.ANYWHERE_SHIFT
    terms["edges"][:, 0], terms["edges"][:, 1:] = starts[1:], starts[:-1, None]
    terms["peaks"][:, 1:] = np.maximum.reduceat(saturations, starts[:-1])[:, None]
    for number in np.flatnonzero(merged["count"] >= FEWEST_FOR_TIERS):
        term, own = terms[number], slice(starts[number], starts[number + 1])
        term["cells"] = files["cells"].tell()
        files["cells"].write(_cut_into_tiers(term, ranks[own], saturations[own], documents).data)
    terms["edges"] += files["ranks"].tell() // ranks.itemsize
    for name, values in {"terms": terms, "ranks": ranks, "saturations": saturations}.items():
        files[name].write(values.data)


def _cut_into_tiers(term: np.void, ranks: np.ndarray, saturations: np.ndarray, documents: int) -> np.ndarray:
    """Rearranges one term's postings in place, and notes its tiers. Returns its cells."""
    size = len(ranks)
    second, first = np.sort(saturations)[[size - 1 - size // share for share in TIER_SHARES]]
    tiers = 1 + (saturations > first).view(np.uint8) + (saturations > second)
    order = np.argsort(layout.TIERS - tiers, kind="stable")
    ranks[:], saturations[:] = ranks[order], saturations[order]
    edges = [np.count_nonzero(tiers > tier) for tier in range(layout.TIERS + 1)]
    term["edges"] += [0, *edges[1:]]
    term["peaks"][1:3] = first, second
    term["shift"] = shift = max(0, (documents // (CELLS_PER_POSTING * size)).bit_length() - 1)

    cells = np.zeros((documents >> shift >> 2) + 1, "<u4")
    for tier in range(1, layout.TIERS + 1):
        cells.view(np.uint8)[ranks[edges[tier] : edges[tier - 1]] >> shift] = tier
    return (cells | cells >> 6 | cells >> 12 | cells >> 18).astype(np.uint8)  # four bytes into one


def _starts(counts: np.ndarray) -> np.ndarray:
    """With the end of the last."""
    return np.concatenate([[0], np.cumsum(counts)])
