"""The one rollout loop. Evaluation and every adapter play episodes through `play`.

A policy is an async function of the episode: it returns a `Sample` for a `TokenEpisode`, or a `Turn` for an
`Episode`. If it raises a `Failure`, that episode ends as failed and the others go on, unless the failure
is also an `OutageError`, as when an engine is down: that stops a run.
"""

import asyncio
import inspect
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Any

from searchenv.core.data import Task
from searchenv.core.errors import ConfigError, Failure, OutageError, UsageError
from searchenv.core.record import Trajectory
from searchenv.envs.environment import Environment
from searchenv.envs.tokens import TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.rollout.diagnostics import reencoded_turns
from searchenv.rollout.runs import RunWriter

Policy = Callable[[Any], Awaitable[Any]]

logger = logging.getLogger("searchenv")


async def play(episode: Episode | TokenEpisode, policy: Policy) -> Trajectory:
    """Play one episode to its end."""
    start = time.perf_counter()
    await advance(episode, policy)
    trajectory = episode.trajectory
    trajectory.seconds = time.perf_counter() - start
    if isinstance(episode, TokenEpisode):
        trajectory.reencoded_turns = reencoded_turns(trajectory, episode.chat)
    return trajectory


async def advance(episode: Episode | TokenEpisode, policy: Policy, turns: float = math.inf) -> None:
    """Play at most this many turns. An episode that is then not done is paused, and has no outcome."""
    while not episode.done and turns > 0:
        turns -= 1
        try:
            action = await policy(episode)
        except Failure as failure:
            episode.fail(failure)
        else:
            await episode.step(action)


class Watchdog:
    """Sees every finished episode of a worker, and stops the run when `limit` have failed in a row.

    One whose failure says that the engine is down stops it at once. It also warns, once, if that many
    have ended in a row and none of them ran a call.
    """

    def __init__(self, limit: int = 64) -> None:
        self.limit, self._failed, self._idle = limit, 0, 0

    def check(self, trajectory: Trajectory, failure: Failure | None = None) -> None:
        if isinstance(failure, OutageError):
            raise failure
        self._failed = self._failed + 1 if trajectory.failed else 0
        if self._failed >= self.limit:
            raise OutageError(f"{self._failed} episodes failed in a row; the last: {trajectory.failure}")
        if not trajectory.failed and self._idle < self.limit:
            ran = any(call.error is None for call in trajectory.record.calls)
            self._idle = 0 if ran else self._idle + 1
            if self._idle == self.limit:
                logger.warning("%d episodes in a row ran no tool call; try `searchenv doctor`", self.limit)


async def run_groups(
    env: Environment,
    policy: Policy,
    tasks: Iterable[Task | str] | None = None,
    *,
    group: int = 1,
    concurrency: int = 64,
    seed: int = 0,
    visit: int | str = 0,
    step: int = 0,
    run: RunWriter | None = None,
    on_group: Callable[[list[Trajectory]], Any] | None = None,
    max_failures: int = 64,
) -> list[list[Trajectory]]:
    """Play each task `group` times: in token ids, if there is a tokenizer and the policy takes ids.

    Args:
        tasks: By default, the environment's at this step. A task that is given twice is visited twice.
        concurrency: The most episodes alive at once.
        run: Gets each episode as it ends. Episodes that it already holds are not played again.
        on_group: Gets each group as it completes. The groups are then not kept, and memory stays flat.
        max_failures: Raise `OutageError` once this many episodes have failed in a row. An engine that is
            down raises it without waiting for that.

    Returns:
        The groups in the order of `tasks`, each in sibling order.
    """
    if min(group, concurrency) < 1:
        raise UsageError("group and concurrency must be at least 1")
    in_tokens = env.config.tokenizer is not None and getattr(policy, "token_exact", True)
    start = env.token_episode if in_tokens else env.episode
    chosen = env.tasks_at(step) if tasks is None else tasks
    jobs = _jobs((t if isinstance(t, Task) else env.task(t) for t in chosen), group, visit)
    groups: dict[int, list[Trajectory]] = {}
    watchdog = Watchdog(max_failures)

    async def work() -> None:
        for index, task, task_visit, sibling in jobs:
            trajectory = run.finished(task, task_visit, sibling, step) if run else None
            if trajectory and trajectory.draw.seed != seed:
                raise ConfigError(f"this run was made with seed {trajectory.draw.seed}; choose a new folder")
            if trajectory is None:
                episode = start(task, seed=seed, visit=task_visit, sibling=sibling, step=step)
                trajectory = await play(episode, policy)
                if run:
                    run.write(trajectory)
                inner = episode.episode if isinstance(episode, TokenEpisode) else episode
                watchdog.check(trajectory, inner.failure)
            siblings = groups.setdefault(index, [])
            siblings.append(trajectory)
            if len(siblings) == group:
                siblings.sort(key=lambda done: done.draw.sibling)
                if on_group and inspect.isawaitable(handled := on_group(groups.pop(index))):
                    await handled
            await asyncio.sleep(0)  # local episodes may never wait, and Ctrl-C needs the loop to turn

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(concurrency):
                workers.create_task(work())
    except ExceptionGroup as errors:
        error = errors.exceptions[0]
        if run and isinstance(error, OutageError):
            error.args = (f"{error}; finished episodes are saved in {run.folder}, so run again to resume",)
        raise error from error.__cause__
    return [groups[index] for index in sorted(groups)]


def advantages(group: Sequence[Trajectory]) -> list[float]:
    """Each reward less the mean of the siblings that did not fail. Failures and lone survivors get 0."""
    return centred([trajectory.reward for trajectory in group])


def centred(rewards: Sequence[float | None]) -> list[float]:
    earned = [reward for reward in rewards if reward is not None]
    if len(set(earned)) < 2:  # exactly 0, which rounding in the mean would not give
        return [0.0] * len(rewards)
    mean = sum(earned) / len(earned)
    return [0.0 if reward is None else reward - mean for reward in rewards]


def _jobs(tasks: Iterable[Task], group: int, visit: int | str) -> Iterator[tuple[int, Task, int | str, int]]:
    repeats: dict[str, int] = {}
    for index, task in enumerate(tasks):
        repeat = repeats[task.id] = repeats.get(task.id, -1) + 1
        for sibling in range(group):
            yield index, task, f"{visit}.{repeat}" if repeat else visit, sibling
