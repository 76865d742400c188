"""Estimates whose unit is the task. One task's episodes are alike, so they are resampled together."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

RESAMPLES = 2000
Interval = tuple[float, float]


class Means:
    """The running mean of each name, over the additions that had it."""

    def __init__(self) -> None:
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._counts: defaultdict[str, int] = defaultdict(int)

    def add(self, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._totals[name] += value
            self._counts[name] += 1

    def figures(self) -> dict[str, float]:
        return {name: total / self._counts[name] for name, total in self._totals.items()}


class Scores:
    """Named values, added up by task in 16 bytes each."""

    def __init__(self) -> None:
        self._rows: dict[str, int] = {}
        self._columns: dict[str, array[float]] = {}  # a total and a count for each row

    def add(self, task: str, values: Mapping[str, float]) -> None:
        at = 2 * self._rows.setdefault(task, len(self._rows))
        for name, value in values.items():
            column = self._columns.setdefault(name, array("d"))
            if len(column) <= at:
                column.frombytes(bytes(8 * (at + 2 - len(column))))
            column[at] += value
            column[at + 1] += 1

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def by_task(self, name: str) -> dict[str, float]:
        """The mean of each task that has this value."""
        column = self._columns.get(name, array("d"))
        pairs = zip(self._rows, column[::2], column[1::2], strict=False)
        return {task: total / count for task, total, count in pairs if count}

    def estimates(self) -> dict[str, tuple[float, Interval | None]]:
        """Each name's mean and 95% interval, whatever the order in which values were added."""
        table = np.zeros((2 * len(self._rows), len(self._columns)))
        for at, column in enumerate(self._columns.values()):
            table[: len(column), at] = column
        order = [row for _, row in sorted(self._rows.items())]
        totals, counts = table[::2][order], table[1::2][order]
        means = (totals.sum(0) / counts.sum(0)).tolist()
        return dict(zip(self._columns, zip(means, bootstrap(totals, counts), strict=True), strict=True))


def bootstrap(totals: NDArray[np.float64], counts: NDArray[np.float64]) -> list[Interval | None]:
    """A 95% percentile interval of each column's mean, by resampling rows. One row gives none."""
    rows, rng = len(totals), np.random.default_rng(0)
    if rows < 2:
        return [None] * totals.shape[1]
    both, sums = np.hstack([totals, counts]), []
    for size in _batches(rows):
        drawn = rng.integers(rows, size=(size, rows)) + rows * np.arange(size)[:, None]
        times = np.bincount(drawn.ravel(), minlength=size * rows).reshape(size, rows)
        sums.append(times.astype(float) @ both)
    intervals: list[Interval | None] = []
    for total, count, tasks in zip(*np.split(np.vstack(sums).T, 2), (counts > 0).sum(0), strict=True):
        low, high = np.percentile(total[count > 0] / count[count > 0], [2.5, 97.5]).tolist()
        intervals.append((low, high) if tasks > 1 else None)
    return intervals


def sign_flip_p(differences: NDArray[np.float64]) -> float:
    """The two-sided p-value of a paired randomisation test."""
    rng, seen, extreme = np.random.default_rng(0), abs(differences.sum()), 0
    for size in _batches(len(differences)):
        signs = rng.choice([-1.0, 1.0], size=(size, len(differences)))
        extreme += int((abs(signs @ differences) >= seen - 1e-9).sum())
    return (extreme + 1) / (RESAMPLES + 1)


def best_of(values: Sequence[float], n: int) -> float:
    """The mean of the best of `n`, over every way to choose `n` values. On 0s and 1s: unbiased pass@n."""
    total, chance = 0.0, n / len(values)  # that this value is the best of those chosen
    for left, value in zip(range(len(values), n - 1, -1), sorted(values, reverse=True), strict=False):
        total += chance * value
        chance *= (left - n) / max(left - 1, 1)
    return min(max(total, min(values)), max(values))  # rounding must not give a pass@n above 1


def _batches(rows: int) -> list[int]:
    """Sizes that add up to `RESAMPLES`, and keep a batch to a few megabytes."""
    size = max(1, 250_000 // rows)
    return [min(size, RESAMPLES - start) for start in range(0, RESAMPLES, size)]
