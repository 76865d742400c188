"""Everything that `eval` reports, gathered a group at a time.

No trajectory is kept: memory grows by a few numbers a task. Failed episodes are in no figure but their count.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from searchenv.analysis.alarms import alarms
from searchenv.analysis.baselines import Baselines, load_baselines
from searchenv.analysis.statistics import Means, Scores, best_of
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError
from searchenv.core.record import Trajectory
from searchenv.rewards import metrics
from searchenv.rollout.asking import fuse_reports
from searchenv.rollout.diagnostics import of_episode, of_group
from searchenv.rollout.runs import Run

RANKING = ("ndcg@10", "recall", "precision")
QUALITY = ("reward", "exact_match", "answer_f1", "ndcg", *RANKING)
COSTS = ("turns", "calls", "sampled_tokens", "observed_tokens", "agents", "critical_tokens", "total_tokens")

OnRanking = Callable[[str, Task, Sequence[str]], None]


class Evaluation:
    """Give it each group, then ask for `figures`.

    Args:
        pass_metric: An episode passes if this is 1. By default `exact_match`, or failing that `recall`.
        on_ranking: Gets each ranking that is scored, after the name of the system that made it.
    """

    def __init__(self, pass_metric: str | None = None, on_ranking: OnRanking | None = None) -> None:
        self.scores, self.tasks = Scores(), dict[str, Task]()
        self._pass_metric, self._on_ranking = pass_metric, on_ranking or (lambda *_: None)
        self._metrics, self._parts, self._diagnostics = Means(), Means(), Means()
        self._outcomes, self._seconds = Counter[str](), array("f")
        self._failure: str | None = None

    def add(self, group: Sequence[Trajectory]) -> None:
        for trajectory in group:
            self._outcomes[trajectory.outcome.value] += 1
            if trajectory.failed:
                self._failure = trajectory.failure
        if not (scored := [trajectory for trajectory in group if not trajectory.failed]):
            return
        task = self.tasks.setdefault(scored[0].task.id, scored[0].task)
        values = [{"reward": trajectory.reward or 0.0, **trajectory.metrics} for trajectory in scored]
        for trajectory, own in zip(scored, values, strict=True):
            self.scores.add(task.id, {name: own[name] for name in (*QUALITY, *COSTS) if name in own})
            self._metrics.add(own)
            self._parts.add(trajectory.parts)
            self._diagnostics.add(of_episode(trajectory))
            self._on_ranking("policy", trajectory.task, trajectory.record.ranking)
            if trajectory.seconds is not None:
                self._seconds.append(trajectory.seconds)
        self._diagnostics.add(of_group(scored))

        passes, rewards = self._passes(values), [own["reward"] for own in values]
        for n in (n for n in _sizes(len(group)) if n <= len(scored)):
            self.scores.add(task.id, {f"pass@{n}": best_of(passes, n)} if passes else {})
            self.scores.add(task.id, {f"best_reward@{n}": best_of(rewards, n)} if n > 1 else {})
            for start in range(0, len(scored) - n + 1, n) if n > 1 and "recall" in values[0] else ():
                fused = fuse_reports(trajectory.record for trajectory in scored[start : start + n])
                self._add_ranking(f"fused/{n}", scored[0].task, [id for id, _ in fused])

    def add_baselines(self, baselines: Baselines) -> None:
        """Call it last. A baseline counts only if it covers every task that the policy was scored on."""
        for mode, rankings in baselines.items():
            if self.tasks.keys() <= rankings.keys():
                for task in self.tasks.values():
                    self._add_ranking(f"baseline/{mode}", task, rankings[task.id])

    def figures(self) -> dict[str, Any]:
        estimates, diagnostics = self.scores.estimates(), self._diagnostics.figures()
        figures: dict[str, Any] = {"episodes": self._outcomes.total(), "failed": self._outcomes["failed"]}
        figures |= dict.fromkeys(("reward", "ndcg@10", "recall")) | self._metrics.figures()
        figures["outcomes"] = dict(self._outcomes)
        if self._failure:
            figures["last_failure"] = self._failure
        figures["tasks"] = len(self.tasks)
        figures |= {name: mean for name, (mean, _) in estimates.items()}
        figures["intervals"] = {name: interval for name, (_, interval) in estimates.items()}
        if self._seconds:
            median, tail = np.percentile(self._seconds, [50, 95]).tolist()
            figures["seconds"] = {"mean": sum(self._seconds) / len(self._seconds), "p50": median, "p95": tail}
        warnings = alarms(figures | diagnostics)
        return figures | {"parts": self._parts.figures(), "diagnostics": diagnostics, "warnings": warnings}

    def _passes(self, values: Sequence[Mapping[str, float]]) -> list[float]:
        name = self._pass_metric or ("exact_match" if "exact_match" in values[0] else "recall")
        if name not in (*values[0], *QUALITY, "f1", "trajectory_recall"):  # which only some tasks have
            raise ConfigError(f"there is no metric {name!r} to pass by; choose from {', '.join(values[0])}")
        return [float(own[name] >= 1 - 1e-9) for own in values if name in own]

    def _add_ranking(self, system: str, task: Task, ranking: Sequence[str]) -> None:
        if task.gold:
            self.scores.add(task.id, {f"{system}/ndcg@10": metrics.ndcg(ranking, task.gold, 10)})
            self.scores.add(task.id, {f"{system}/recall": metrics.recall(ranking, task.gold)})
            self.scores.add(task.id, {f"{system}/precision": metrics.precision(ranking, task.gold)})
            self._on_ranking(system, task, ranking)


def evaluate(run: Run, pass_metric: str | None = None, on_ranking: OnRanking | None = None) -> Evaluation:
    """A saved run, with its baselines if it has any."""
    evaluation = Evaluation(pass_metric, on_ranking)
    for group in run.groups():
        evaluation.add(group)
    evaluation.add_baselines(load_baselines(run.folder))
    return evaluation


def systems(figures: Mapping[str, Any]) -> dict[str, str]:
    """What is compared on `RANKING`: a label for each, and the prefix of its figures."""
    found = {"policy": ""} if "recall" in figures["intervals"] else {}
    for name in figures["intervals"]:
        if name.endswith("/recall"):
            kind, which, _ = name.split("/")
            found[f"{which} fused" if kind == "fused" else f"one-shot {which}"] = f"{kind}/{which}/"
    return found


def _sizes(group: int) -> list[int]:
    """1, 2, 4 and so on, and the group's own size."""
    return [2**power for power in range((group - 1).bit_length())] + [group]
