"""Reads tiers until no unread document could reach the results.

Every document of a tier that has been read is scored, or shown to be under the bar. So the others need be
looked for only in unread tiers: those up to `unread[t]`, where term t can add `bounds[t, tier]` at most.
"""

import numpy as np
from numpy import float32, int64, uint64

from searchenv.backends.local.postings.kernels import heap
from searchenv.backends.local.postings.kernels.candidates import (
    MOST,
    Candidates,
    Postings,
    keep,
    saturation,
    settle,
    sift,
)
from searchenv.backends.local.postings.kernels.lanes import prefetch
from searchenv.backends.local.postings.layout import TIERS
from searchenv.core.compiled import Array, allocating, inner

FIRST_CHUNK = 16  # postings; each chunk is twice the last, since a low bar lets nearly all through
PROBE, LOOK_UP = 1, 40  # what they cost, in the time that the dense kernel takes for a posting


@allocating
def pruned(
    postings: Postings,
    terms: Array,
    weights: Array,
    allowed: Array,
    candidates: Candidates,
    best: Array,
    budget: int,
) -> bool:
    """False if it would cost over `budget`."""
    count, chunk = len(terms), FIRST_CHUNK
    unread, others = np.empty(count, int64), np.empty(count, int64)
    bounds, rest = np.empty((count, TIERS + 1), float32), np.empty(count, float32)
    for t in range(count):
        _leave_unread(terms, weights, t, int64(TIERS), unread, bounds)
    lead = _best_to_read(terms, unread, bounds)
    while lead >= 0:
        active = _by_bound(lead, unread, bounds, others, rest)
        at, end = terms[lead].edges[unread[lead]], terms[lead].edges[unread[lead] - 1]
        while at < end:
            bar, size = heap.bar(best), min(end - at, chunk)
            if bounds[lead, TIERS] + rest[0] < bar:
                return True
            if budget < 0:
                return False
            _read(postings, weights[lead], at, size, end, candidates)
            at, budget, chunk = at + size, budget - size, min(2 * chunk, MOST)
            alive = keep(candidates, size, bar - rest[0])
            for place in range(active):
                t, budget = others[place], budget - PROBE * alive
                alive = sift(postings, terms[t], bounds[t], candidates, alive, bar - rest[place + 1])
                if not alive:
                    break
            alive = _filter(candidates, alive, allowed)
            for place in range(active):
                if not alive:
                    break
                t = others[place]
                budget -= LOOK_UP * settle(
                    postings, terms[t], weights[t], unread[t], bounds[t], candidates, alive
                )
                alive = keep(candidates, alive, bar)
            _score(postings, terms, weights, candidates, alive, best)
        _leave_unread(terms, weights, lead, unread[lead] - 1, unread, bounds)
        lead = _best_to_read(terms, unread, bounds)
    return True


@inner
def _read(postings: Postings, weight: float, at: int, size: int, end: int, candidates: Candidates) -> None:
    """Makes a chunk of postings the candidates, and starts to fetch the next."""
    for i in range(uint64(size)):
        candidates.ranks[i] = postings.ranks[uint64(at) + i]
    for i in range(uint64(size)):
        candidates.hopes[i] = weight * postings.saturations[uint64(at) + i]
    for posting in range(at + size, min(at + 2 * size, end), 16):
        prefetch(postings.ranks, posting)
        prefetch(postings.saturations, posting)


@inner
def _filter(candidates: Candidates, alive: int, allowed: Array) -> int:
    if len(allowed) == 0:
        return alive
    for i in range(alive):
        candidates.hopes[i] = candidates.hopes[i] if allowed[candidates.ranks[i]] else -np.inf
    return keep(candidates, alive, float32(0))


@inner
def _score(
    postings: Postings, terms: Array, weights: Array, candidates: Candidates, alive: int, best: Array
) -> None:
    """A hope is added up in another order than a score. And a result may be met again, in another tier."""
    for i in range(alive):
        rank = candidates.ranks[i]
        if candidates.hopes[i] >= heap.bar(best) and not heap.has(best, rank):
            score = float32(0)
            for t in range(len(terms)):
                score += weights[t] * saturation(postings, terms[t], TIERS, rank)
            heap.offer(best, heap.key_of(score, rank))


@inner
def _leave_unread(terms: Array, weights: Array, t: int, top: int, unread: Array, bounds: Array) -> None:
    while top and terms[t].edges[top] == terms[t].edges[top - 1]:
        top -= 1
    unread[t] = top
    for tier in range(TIERS + 1):
        bounds[t, tier] = weights[t] * terms[t].peaks[min(tier, top)]


@inner
def _best_to_read(terms: Array, unread: Array, bounds: Array) -> int:
    """The term whose bound can fall the most for each posting read, or -1 if all are read."""
    lead, most = -1, -1.0
    for t in range(len(terms)):
        for tier in range(unread[t]):
            gain = (bounds[t, TIERS] - bounds[t, tier]) / (terms[t].edges[tier] - terms[t].edges[unread[t]])
            if gain > most:
                lead, most = t, gain
    return lead


@inner
def _by_bound(lead: int, unread: Array, bounds: Array, others: Array, rest: Array) -> int:
    """Lists the other unread terms, highest bound first, and in `rest` what they can add from each on."""
    active = 0
    for t in range(len(unread)):
        if t != lead and unread[t]:
            place = active
            while place and bounds[others[place - 1], TIERS] < bounds[t, TIERS]:
                others[place] = others[place - 1]
                place -= 1
            others[place] = t
            active += 1
    rest[active] = 0
    for place in range(active - 1, -1, -1):
        rest[place] = rest[place + 1] + bounds[others[place], TIERS]
    return active
