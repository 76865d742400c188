"""A saved run under another reward. Records hold all that a reward reads, so no corpus or model is opened."""

from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from searchenv.core.concurrency import results_of
from searchenv.core.config import EnvConfig
from searchenv.core.errors import ConfigError, Failure, describe
from searchenv.core.record import Outcome, Trajectory
from searchenv.rewards.scoring import Scorer, scorer
from searchenv.rewards.traits import labels_lacking, labels_needed
from searchenv.rollout.runner import Watchdog
from searchenv.rollout.runs import Run

BATCH = 16  # groups at once, for rewards that wait on a judge


def with_reward(config: EnvConfig, reward: Any) -> EnvConfig:
    """The config with one reward for every member and at every step."""

    def bare(settings: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in settings.items() if name != "reward"}
        if "schedule" in kept:
            kept["schedule"] = {k: v for k, v in kept["schedule"].items() if not k.startswith("reward.")}
        return kept

    mixture = {name: bare(member) for name, member in config.mixture.items()}
    return EnvConfig.load(bare(config.to_json()), reward=reward, mixture=mixture)


def check_suits(run: Run, reward: Mapping[str, Any]) -> None:
    """Refuse a reward that would be the same whatever an episode did."""
    needed = labels_needed(reward)
    for trajectory in run if needed else ():
        if lacks := labels_lacking(trajectory.task, needed):
            raise ConfigError(f"task {trajectory.task.id!r} has no {lacks[0]}, which this reward needs")
        has_no_answer = trajectory.outcome is Outcome.REPORTED and trajectory.record.answer is None
        if "answers" in needed and has_no_answer:
            raise ConfigError("this reward scores an answer, and the run's episodes end without one")
    if "regions" in needed and not any(trajectory.record.regions for trajectory in run):
        raise ConfigError("this reward scores ranges, and none of the run's episodes reports one")


async def rescore(run: Run, reward: Any) -> AsyncIterator[list[Trajectory]]:
    """The run's groups, with new rewards and parts. An episode whose reward fails becomes a failed one."""
    score, groups, watchdog = scorer(EnvConfig(reward=reward).reward or {}), run.groups(), Watchdog()

    async def one(trajectory: Trajectory) -> Trajectory:
        if trajectory.outcome not in (Outcome.FAILED, Outcome.PAUSED):
            trajectory = await _rescored(trajectory, score)
            watchdog.check(trajectory)
        return trajectory

    while batch := list(islice(groups, BATCH)):  # in batches, so that groups come out in the run's order
        for group in await results_of(batch, lambda group: results_of(group, one)):
            yield group


async def _rescored(trajectory: Trajectory, score: Scorer) -> Trajectory:
    try:
        reward, parts = await score(trajectory.record)
    except Failure as failure:
        record = replace(trajectory.record, outcome=Outcome.FAILED)
        failed = replace(trajectory, record=record, reward=None, parts={}, metrics={})
        failed.failure, failed.segments = describe(failure), [s.without_loss() for s in failed.segments]
        return failed
    metrics = {name: reward if name.endswith("/reward") else v for name, v in trajectory.metrics.items()}
    return replace(trajectory, reward=reward, parts=parts, metrics=metrics)
