"""The results so far: a min-heap of keys, each a score's bits above its rank's complement. Greater wins."""

from typing import Any

from numpy import float32, int64, uint32, uint64

from searchenv.core.compiled import Array, inner

SLACK = float32(1 - 1e-4)  # bounds are added in another order than scores, and so round differently


@inner
def key_of(score: float, rank: int) -> Any:
    return uint64(float32(score).view(uint32)) << uint64(32) | uint64(0xFFFFFFFF - int64(rank))


@inner
def score_of(key: Any) -> Any:
    return uint32(key >> uint64(32)).view(float32)


@inner
def rank_of(key: Any) -> int:
    return 0xFFFFFFFF - int64(uint32(key))


@inner
def bar(best: Array) -> Any:
    """No document whose bound is under this can be a result."""
    return score_of(best[0]) * SLACK


@inner
def has(best: Array, rank: int) -> bool:
    is_there = False
    for key in best:
        is_there |= rank_of(key) == rank
    return is_there


@inner
def offer(best: Array, key: Any) -> None:
    """Puts `key` in place of the least, if it is greater."""
    if key <= best[0]:
        return
    at = 0
    while 2 * at + 1 < len(best):
        child = 2 * at + 1
        if child + 1 < len(best):
            child += best[child + 1] < best[child]
        if best[child] >= key:
            break
        best[at], at = best[child], child
    best[at] = key


@inner
def sort(best: Array) -> None:
    """Greatest first."""
    for size in range(len(best) - 1, 0, -1):
        least = best[0]
        offer(best[:size], best[size])
        best[size] = least
