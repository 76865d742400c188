"""Adds up postings a block of documents at a time, so that their scores stay in the CPU's cache.

The commonest terms have most of the postings and add the least. Once the bar is high enough, they are only
looked up, for the few documents that come close without them.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import float32, int64, uint64

from searchenv.backends.local.postings.kernels import heap
from searchenv.backends.local.postings.kernels.candidates import Candidates, Postings, keep, settle
from searchenv.backends.local.postings.kernels.lanes import GROUP, above, prefetch
from searchenv.backends.local.postings.layout import TIERS
from searchenv.core.compiled import Array, allocating, inner

BLOCK = 1 << 13  # documents
LOOKED_UP = float32(0.3)  # the share of the bar that may be left to terms which are only looked up
AHEAD = 96  # postings that are fetched before they are added
BATCH = 32  # candidates that are finished together

_NO_BOUNDS = np.zeros(TIERS + 1, float32)


@allocating
def dense(
    postings: Postings, terms: Array, weights: Array, allowed: Array, candidates: Candidates, best: Array
) -> None:
    count = added = len(terms)
    scores, cursors = np.zeros(BLOCK, float32), np.empty((count, TIERS + 1), uint64)
    rest = np.zeros(count + 1, float32)  # the most that the terms from each on can add
    for t in range(count - 1, -1, -1):
        rest[t] = rest[t + 1] + weights[t] * terms[t].peaks[TIERS]
    for t in range(count):
        for tier in range(1, TIERS + 1):
            cursors[t, tier] = start = terms[t].edges[tier]
            for posting in range(start, min(start + AHEAD, terms[t].edges[tier - 1]), 16):
                prefetch(postings.ranks, posting)
                prefetch(postings.saturations, posting)

    for first in range(0, postings.documents, BLOCK):
        while added and rest[added - 1] < LOOKED_UP * heap.bar(best):
            added -= 1
        for t in range(added):
            for tier in range(1, TIERS + 1):
                end = uint64(terms[t].edges[tier - 1])
                cursors[t, tier] = _add(postings, weights[t], cursors[t, tier], end, scores, first)
        place = 0
        while place < BLOCK:
            place, alive = _collect(scores, first, place, heap.bar(best) - rest[added], allowed, candidates)
            _finish(postings, terms[added:], weights[added:], rest[added:], candidates, alive, best)


@inner
def _add(postings: Postings, weight: float, at: Any, end: Any, scores: Array, first: int) -> Any:
    """Adds a tier's postings in the block from `first`, and returns where it stopped. Eight take one test."""
    ranks, saturations = postings.ranks, postings.saturations
    for run in (uint64(8), uint64(1)):
        while at + run <= end and uint64(ranks[at + run - uint64(1)]) < uint64(first + BLOCK):
            prefetch(ranks, int64(at) + AHEAD)
            prefetch(saturations, int64(at) + AHEAD)
            for posting in range(at, at + run):
                scores[uint64(ranks[posting]) - uint64(first)] += weight * saturations[posting]
            at += run
    return at


@inner
def _collect(
    scores: Array, first: int, place: int, needed: float, allowed: Array, candidates: Candidates
) -> tuple[int, int]:
    """Takes a batch of candidates from `place` on, and clears the scores. Returns how far, and how many."""
    alive = 0
    while place < BLOCK and alive < BATCH:
        close: Any = above(scores, place, needed)
        while close:
            at = place + int64(trailing_zeros(close))
            candidates.ranks[alive], candidates.hopes[alive] = first + at, scores[at]
            alive += len(allowed) == 0 or allowed[first + at]
            close &= close - uint64(1)
        for lane in range(uint64(GROUP)):
            scores[uint64(place) + lane] = 0
        place += GROUP
    return place, alive


@inner
def _finish(
    postings: Postings,
    terms: Array,
    weights: Array,
    rest: Array,
    candidates: Candidates,
    alive: int,
    best: Array,
) -> None:
    """Adds the terms that are only looked up. What is left then has its score for a hope."""
    for t in range(len(terms)):
        settle(postings, terms[t], weights[t], TIERS, _NO_BOUNDS, candidates, alive)
        alive = keep(candidates, alive, heap.bar(best) - rest[t + 1])
    for i in range(alive):
        heap.offer(best, heap.key_of(candidates.hopes[i], candidates.ranks[i]))
