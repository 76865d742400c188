"""Documents that may yet be results, each with a hope: the most that it can score by what is known of it.

A search mostly waits for memory. So each step here is taken for all candidates before the next, in a loop
whose cache misses overlap. The first `alive` of them count, and each function returns how many then do.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int64, uint8, uint32, uint64

from searchenv.backends.local.postings.kernels import lanes
from searchenv.backends.local.postings.kernels.lanes import LANES, prefetch
from searchenv.core.compiled import Array, allocating, inner

MOST = 1024
_PROBE = np.dtype([("candidate", "i4"), ("tier", "i4"), ("guess", "i8")])


class Postings(NamedTuple):
    ranks: Array
    saturations: Array
    cells: Array
    documents: int


class Candidates(NamedTuple):
    ranks: Array
    hopes: Array
    cells: Array  # this and `probes` are room to work in
    probes: Array


@allocating
def no_candidates() -> Candidates:
    room = MOST + LANES
    return Candidates(
        np.empty(room, uint32), np.empty(room, float32), np.empty(room, uint8), np.empty(room, _PROBE)
    )


@inner
def keep(candidates: Candidates, alive: int, needed: float) -> int:
    """Drops those whose hope is under `needed`."""
    _pad(candidates, alive)
    kept = 0
    for at in range(0, alive, LANES):
        kept += lanes.keep(candidates.ranks, candidates.hopes, at, kept, needed)
    return kept


@inner
def sift(
    postings: Postings, term: Any, bounds: Array, candidates: Candidates, alive: int, needed: float
) -> int:
    """Adds what the term's cells allow it to add, by its `bounds` for each tier, and then does as `keep`."""
    ranks, hopes, cells, _ = candidates
    own, to_byte = postings.cells[term.cells :], uint64(term.shift + 2)
    for i in range(uint64(alive)):
        cells[i] = own[uint64(ranks[i]) >> to_byte]
    _pad(candidates, alive)
    kept, shift, by_tier = 0, uint32(term.shift), (bounds[1], bounds[2], bounds[3])
    for at in range(0, alive, LANES):
        lanes.add_bounds(ranks, hopes, cells, at, shift, by_tier)
        kept += lanes.keep(ranks, hopes, at, kept, needed)
    return kept


@inner
def settle(
    postings: Postings, term: Any, weight: float, top: int, bounds: Array, candidates: Candidates, alive: int
) -> int:
    """Adds what the term does add from its tiers up to `top`, less the `bounds` that `sift` added for it.

    Returns how many candidates it had to be looked up for.
    """
    ranks, hopes, _, probes = candidates
    count = uint64(0)
    for i in range(uint64(alive)):
        tier = min(_highest_tier(postings, term, ranks[i]), top)
        probes[count].candidate, probes[count].tier = i, tier
        count += uint64(tier > 0)
    for probe in probes[:count]:
        probe.guess = _guess(postings, term, probe.tier, term.edges[probe.tier], ranks[probe.candidate])
        prefetch(postings.ranks, probe.guess)
    for probe in probes[:count]:
        probe.guess = _better(postings, term, probe.tier, probe.guess, ranks[probe.candidate])
        prefetch(postings.ranks, probe.guess)
        prefetch(postings.saturations, probe.guess)
    for probe in probes[:count]:
        rank = ranks[probe.candidate]
        hit = _find(postings, term, probe.tier, probe.guess, rank)
        part = postings.saturations[hit] if hit >= 0 else saturation(postings, term, probe.tier - 1, rank)
        hopes[probe.candidate] += weight * part - bounds[probe.tier]
    return int64(count)


@inner
def saturation(postings: Postings, term: Any, top: int, rank: int) -> Any:
    """0 if the term's tiers up to `top` lack the document."""
    for tier in range(min(_highest_tier(postings, term, rank), top), 0, -1):
        if term.edges[tier] < term.edges[tier - 1]:
            guess = _better(postings, term, tier, _guess(postings, term, tier, term.edges[tier], rank), rank)
            hit = _find(postings, term, tier, guess, rank)
            if hit >= 0:
                return postings.saturations[hit]
    return float32(0)


@inner
def _pad(candidates: Candidates, alive: int) -> None:
    """Fills the last vector with candidates that have no hope."""
    for lane in range(uint64(LANES)):
        candidates.hopes[uint64(alive) + lane] = -np.inf


@inner
def _highest_tier(postings: Postings, term: Any, rank: int) -> int:
    cell = int64(rank) >> term.shift
    return postings.cells[uint64(term.cells + (cell >> 2))] >> (2 * (cell & 3)) & 3


@inner
def _guess(postings: Postings, term: Any, tier: int, start: int, distance: int) -> int:
    """Where the tier's rank is `distance` more than at `start`. Ranks follow a hash, and spread evenly."""
    first, end = term.edges[tier], term.edges[tier - 1]
    return min(max(start + int(distance * ((end - first) / postings.documents)), first), end - 1)


@inner
def _better(postings: Postings, term: Any, tier: int, guess: int, rank: int) -> int:
    """A second guess lands within a few postings."""
    return _guess(postings, term, tier, guess, int64(rank) - int64(postings.ranks[uint64(guess)]))


@inner
def _find(postings: Postings, term: Any, tier: int, guess: int, rank: int) -> int:
    """Where the tier has this rank, or -1."""
    ranks, start, end = postings.ranks, term.edges[tier], term.edges[tier - 1]
    low, high, step = max(guess - 8, start), min(guess + 8, end - 1), 16
    while low > start and ranks[uint64(low)] > rank:
        low, high, step = max(low - step, start), low, 2 * step
    while high < end - 1 and ranks[uint64(high)] < rank:
        low, high, step = high, min(high + step, end - 1), 2 * step
    at = low
    for other in range(uint64(low), uint64(high)):  # counting has no branch to mispredict
        at += ranks[other] < rank
    return at if ranks[uint64(at)] == rank else -1
