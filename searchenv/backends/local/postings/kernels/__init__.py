"""The two BM25 kernels. Both are exact, so the choice between them changes only the time taken.

A score is the float32 sum of weight * saturation over the query's terms, rarest first, and ties go to the
lower rank. Indices in hot loops are unsigned, which spares numba its test for a negative one.
"""

import numpy as np
from numba import types
from numpy import float32, uint32, uint64

from searchenv.backends.local.postings.kernels import heap
from searchenv.backends.local.postings.kernels.candidates import Postings, no_candidates
from searchenv.backends.local.postings.kernels.dense import dense
from searchenv.backends.local.postings.kernels.lanes import LANES as LANES
from searchenv.backends.local.postings.kernels.pruned import pruned
from searchenv.backends.local.postings.kernels.vocabulary import size_of, weighted_terms
from searchenv.backends.local.postings.layout import TERM
from searchenv.core.compiled import Array, entry, given

EITHER, DENSE, PRUNED = range(3)

DOCUMENTS_PER_UNIT = 8  # that the dense kernel scans in the time that it takes for a posting
# Pruning is tried if the corpus has this many for each pair of terms: up to 7 terms at 100k, and 25 at 1M.
DOCUMENTS_PER_TERM = 1600
MOST_PRUNED = 512  # results; for more, the bar is too low to prune by

_POSTINGS = given(TERM), given(uint32), given(float32), given(np.uint8), types.int64


@entry((*_POSTINGS, given(bytes), given(bytes), types.int64, given(np.bool_), types.int64))
def search(
    vocabulary: Array,
    ranks: Array,
    saturations: Array,
    cells: Array,
    documents: int,
    hashes: bytes,
    boosts: bytes,
    limit: int,
    allowed: Array,
    kernel: int,
) -> list[tuple[int, float]]:
    """The best (rank, score) pairs. `allowed` says which ranks pass the filters, and is empty for all."""
    asked = np.frombuffer(hashes, uint64), np.frombuffer(boosts, float32)
    terms, weights = weighted_terms(vocabulary, *asked, documents)
    postings, candidates = Postings(ranks, saturations, cells, documents), no_candidates()
    best = np.zeros(limit, uint64)
    # Pruning is given up once it has cost what adding everything would, so no query costs over twice that.
    budget = documents // DOCUMENTS_PER_UNIT
    for term in terms:
        budget += size_of(term)
    if kernel == EITHER:
        prunes = len(terms) ** 2 * DOCUMENTS_PER_TERM <= documents and limit <= MOST_PRUNED
    else:
        prunes, budget = kernel == PRUNED, 2**62
    if not (prunes and pruned(postings, terms, weights, allowed, candidates, best, budget)):
        best[:] = 0
        dense(postings, terms, weights, allowed, candidates, best)
    heap.sort(best)
    return [(heap.rank_of(key), heap.score_of(key)) for key in best if key]
