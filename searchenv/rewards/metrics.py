"""Retrieval metrics over facts. With one document a fact they equal trec_eval's.

A document gains once, at the best grade among the facts that it newly meets. A further copy of a met fact
gains nothing, and is not wrong.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import combinations, islice
from math import log2

from searchenv.core.data import Fact

Gold = tuple[Fact, ...]

MAX_COVERS = 20_000  # tried for the ideal ranking before settling for a greedy cover


def ndcg(ranking: Sequence[str], gold: Gold, cutoff: int | None = None) -> float:
    if not gold:
        return 0.0
    meets = _facts_by_document(gold)
    documents = [meets.get(id, frozenset()) for id in ranking[:cutoff]]
    gains = _gains(documents, gold)
    # Where one document meets several facts the ideal ranking is short, and half of the facts could match
    # its gain. The cap is what the facts that were met would earn as separate documents: 1 only for all.
    grades = sorted((fact.grade for fact in gold), reverse=True)
    cap = _dcg(_gains_apart(documents, gold)[:cutoff]) / _dcg(grades[:cutoff])
    return min(_dcg(gains) / _dcg(_ideal_gains(gold)[:cutoff]), cap)


def recall(ranking: Sequence[str], gold: Gold, cutoff: int | None = None) -> float:
    """The share of facts that are met."""
    found = set(ranking[:cutoff])
    return sum(not found.isdisjoint(fact.documents) for fact in gold) / len(gold) if gold else 0.0


def precision(ranking: Sequence[str], gold: Gold) -> float:
    """Useful documents against useful and wrong ones. Copies are neither, so they cannot dilute a mistake."""
    useful, wrong = useful_and_wrong(ranking, gold)
    return useful / (useful + wrong) if useful else 0.0


def useful_and_wrong(ranking: Sequence[str], gold: Gold) -> tuple[int, int]:
    """How many documents newly meet a fact, and how many meet none."""
    meets = _facts_by_document(gold)
    gains = _gains((meets[id] for id in ranking if id in meets), gold)
    return sum(gain > 0 for gain in gains), len(ranking) - len(gains)


def f_beta(ranking: Sequence[str], gold: Gold, beta: float = 1.0) -> float:
    """Recall counts `beta` times as much as precision."""
    p, r = precision(ranking, gold), recall(ranking, gold)
    return (1 + beta**2) * p * r / (beta**2 * p + r) if r else 0.0


def _dcg(gains: Iterable[float]) -> float:
    return sum(gain / log2(rank + 2) for rank, gain in enumerate(gains) if gain)


def _gains(documents: Iterable[frozenset[int]], gold: Gold) -> list[float]:
    gains, met = [], set[int]()
    for facts in documents:
        gains.append(max((gold[fact].grade for fact in facts - met), default=0))
        met |= facts
    return gains


def _gains_apart(documents: Iterable[frozenset[int]], gold: Gold) -> list[float]:
    """As if each newly met fact took a rank of its own, with the best grades in the first of those ranks."""
    useful, met = list[bool](), set[int]()
    for facts in documents:
        useful += [True] * len(facts - met) or [False]
        met |= facts
    grades = sorted(gold[fact].grade for fact in met)
    return [grades.pop() if is_useful else 0 for is_useful in useful]


@lru_cache(maxsize=4096)
def _facts_by_document(gold: Gold) -> dict[str, frozenset[int]]:
    meets: dict[str, frozenset[int]] = {}
    for index, fact in enumerate(gold):
        for id in fact.documents:
            meets[id] = meets.get(id, frozenset()) | {index}
    return meets


@lru_cache(maxsize=4096)
def _ideal_gains(gold: Gold) -> list[float]:
    """The gains of the best ranking among the smallest sets of documents that meet every fact."""
    kinds = sorted(set(_facts_by_document(gold).values()), key=sorted)
    shared = frozenset().union(*(facts for facts in kinds if len(facts) > 1))
    alone = [fact.grade for index, fact in enumerate(gold) if index not in shared]
    covers = _smallest_covers([facts for facts in kinds if facts <= shared], shared)
    return max((sorted(alone + _best_order(cover, gold), reverse=True) for cover in covers), key=_dcg)


def _smallest_covers(kinds: list[frozenset[int]], facts: frozenset[int]) -> list[Sequence[frozenset[int]]]:
    covers: list[Sequence[frozenset[int]]] = []
    by_size = (cover for size in range(len(kinds) + 1) for cover in combinations(kinds, size))
    for cover in islice(by_size, MAX_COVERS):
        if covers and len(cover) > len(covers[0]):
            break
        if frozenset().union(*cover) == facts:
            covers.append(cover)
    if covers:
        return covers
    greedy = []
    while facts:
        greedy.append(max(kinds, key=lambda kind: len(kind & facts)))
        facts -= greedy[-1]
    return [greedy]


def _best_order(cover: Sequence[frozenset[int]], gold: Gold) -> list[float]:
    """Take the highest gain first; among equals, the document that leaves the most for the others."""
    left, gains = list(cover), []
    while any(left):
        grades = [sorted((gold[fact].grade for fact in facts), reverse=True) or [0] for facts in left]
        best = max(range(len(left)), key=lambda i: (grades[i][0], -sum(grades[i])))
        gains.append(grades[best][0])
        left = [facts - left[best] for facts in left]
    return gains
