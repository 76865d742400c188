"""Two runs, paired by task. Only tasks that both scored, with the same question and labels, are compared."""

from typing import Any

import numpy as np

from searchenv.analysis.evaluation import COSTS, QUALITY, evaluate
from searchenv.analysis.statistics import bootstrap, sign_flip_p
from searchenv.core.data import Task
from searchenv.core.errors import DataError
from searchenv.rollout.runs import Run

TIE = 1e-9
MOVERS = 5


def compare(first: Run, second: Run) -> dict[str, Any]:
    """Differences are the second less the first, and every task weighs the same."""
    a, b = evaluate(first), evaluate(second)
    shared = sorted(id for id in a.tasks.keys() & b.tasks.keys() if _asks(a.tasks[id]) == _asks(b.tasks[id]))
    if not shared:
        raise DataError(f"runs {first.folder} and {second.folder} have no scored task in common")
    names = [name for name in a.scores.names if name in (*QUALITY, *COSTS) or name.startswith("pass@")]
    metrics = {}
    for name in names:
        before, after = a.scores.by_task(name), b.scores.by_task(name)
        if pairs := [(before[id], after[id]) for id in shared if id in before and id in after]:
            metrics[name] = _paired(*np.array(pairs).T)
    by = "ndcg@10" if "ndcg@10" in metrics else "reward"
    before, after = a.scores.by_task(by), b.scores.by_task(by)
    moves = sorted((after[id] - before[id], id) for id in shared if id in before and id in after)
    ours, theirs = first.settings, second.settings
    settings = {name: [ours.get(name), theirs.get(name)] for name in ours | theirs}
    return {
        "tasks": len(shared),
        "left_out": len(a.tasks.keys() | b.tasks.keys()) - len(shared),
        "settings": {name: pair for name, pair in settings.items() if pair[0] != pair[1]},
        "metrics": metrics,
        "fell_most": {id: move for move, id in moves[:MOVERS] if move < -TIE},
        "rose_most": {id: move for move, id in moves[::-1][:MOVERS] if move > TIE},
    }


def _asks(task: Task) -> tuple[Any, ...]:
    return task.question, set(task.gold), set(task.answers)


def _paired(before: np.ndarray, after: np.ndarray) -> dict[str, Any]:
    differences = after - before
    return {
        "first": float(before.mean()),
        "second": float(after.mean()),
        "difference": float(differences.mean()),
        "interval": bootstrap(differences[:, None], np.ones((len(differences), 1)))[0],
        "p": sign_flip_p(differences),
        "higher": int((differences > TIE).sum()),
        "same": int((abs(differences) <= TIE).sum()),
        "lower": int((differences < -TIE).sum()),
    }
