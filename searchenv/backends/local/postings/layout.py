"""The files of a corpus's `postings` folder, which every process maps and none copies.

    terms        a `TERM` for each term of each field, in the order of their hashes
    ranks        each term's documents, in up to three tiers: best tier first, each sorted by rank
    saturations  for each of those, tf / (tf + norm). A term adds its weight times this to the score
    cells        for each run of 2 ** shift ranks, two bits: the best tier in which the term has any of them

Tiers are numbered from 3, a term's few highest saturations, down to 1, most of them; 0 is none. Reading the
small top tiers lowers the most that a term can still add, and a byte of its cells bounds it in any document.
"""

from collections.abc import Iterable

import numpy as np
from xxhash import xxh3_128_digest

TIERS = 3
TERM = np.dtype(
    [
        ("high", "<u8"),  # the two halves of its hash, which is too wide for two terms to share
        ("low", "<u8"),
        ("edges", "<i8", TIERS + 1),  # tier t is the postings from edges[t] up to edges[t - 1]
        ("peaks", "<f4", TIERS + 1),  # the highest saturation in tier t or below
        ("cells", "<i8"),
        ("shift", "<i8"),
    ]
)
FILES = {"terms": TERM, "ranks": np.dtype("<u4"), "saturations": np.dtype("<f4"), "cells": np.dtype("u1")}

# A term with few postings has one tier, and the first byte of the cells, which says "it may be anywhere".
ANYWHERE_CELLS, ANYWHERE_SHIFT = bytes([0b01010101]), 30


def hashes_of(terms: Iterable[str], field: int) -> bytes:
    # Not as the seed: short terms collide under seeds that differ by little.
    prefix = str(field)
    return b"".join([xxh3_128_digest((prefix + term).encode()) for term in terms])
