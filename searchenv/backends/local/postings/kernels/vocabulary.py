"""Finds a query's terms. They are stored in the order of their hashes, so a hash says roughly where it is."""

import math
from typing import Any

import numpy as np
from numpy import float32, float64, int64

from searchenv.backends.local.postings.layout import TERM, TIERS
from searchenv.core.compiled import Array, allocating, inner

GUESSES = 4  # each leaves the square root of the last one's error


@inner
def size_of(term: Any) -> int:
    return term.edges[0] - term.edges[TIERS]


@allocating
def weighted_terms(vocabulary: Array, hashes: Array, boosts: Array, documents: int) -> tuple[Array, Array]:
    """The terms that the corpus has, rarest first, and their weights as Tantivy rounds them."""
    terms, weights, count = np.empty(len(boosts), TERM), np.empty(len(boosts), float32), 0
    guesses = np.zeros(len(boosts) if len(vocabulary) else 0, int64)
    for _ in range(GUESSES):  # for all terms at once, so that their cache misses overlap
        for asked, at in enumerate(guesses):
            error = (float64(hashes[2 * asked]) - float64(vocabulary[at].high)) / 2.0**64
            guesses[asked] = min(max(at + int(error * len(vocabulary)), 0), len(vocabulary) - 1)

    for asked, guess in enumerate(guesses):
        at = _place(vocabulary, guess, hashes[2 * asked], hashes[2 * asked + 1])
        if at < 0:
            continue
        size, place = size_of(vocabulary[at]), count
        while place and size_of(terms[place - 1]) > size:
            terms[place], weights[place] = terms[place - 1], weights[place - 1]
            place -= 1
        odds = (float32(documents - size) + float32(0.5)) / (float32(size) + float32(0.5))
        idf = float32(math.log(float64(float32(1) + odds)))
        terms[place], weights[place] = vocabulary[at], idf * float32(2.2) * boosts[asked]
        count += 1
    return terms[:count], weights[:count]


@inner
def _place(vocabulary: Array, at: int, high: int, low: int) -> int:
    """Walks from a guess to the term with this hash. -1 if there is none."""
    while at > 0 and vocabulary[at].high >= high:
        at -= 1
    while at < len(vocabulary) and vocabulary[at].high <= high:
        if vocabulary[at].high == high and vocabulary[at].low == low:
            return at
        at += 1
    return -1
