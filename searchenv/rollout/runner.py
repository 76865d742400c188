"""The one runner. In every scheme, turns are retried and checked, and episodes are saved and watched."""

import asyncio
import math
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from searchenv.clients.retry import pauses
from searchenv.core.errors import EngineError, Failure, OutageError
from searchenv.core.log import logger
from searchenv.core.record import Trajectory
from searchenv.envs.tokens import Sample, TokenEpisode
from searchenv.rollout.loop import Playable, Policy, advance, play
from searchenv.rollout.runs import RunWriter
from searchenv.rollout.teachers import Teachers

# Of a turn. An attempt has no deadline, or a long turn could earn a failure.
RETRIES, FIRST_PAUSE = 3, 2.0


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


@dataclass
class Runner:
    """Plays episodes: checks and retries their turns, saves them, and watches for an outage.

    Its `labels` are fields of the `Trajectory`: a role, a parent, or a reward that a scheme has given.
    """

    run: RunWriter | None = None
    watchdog: Watchdog = field(default_factory=Watchdog)
    teachers: Teachers | None = None

    async def play(self, episode: Playable, policy: Policy, **labels: Any) -> Trajectory:
        """Play an episode to its end, have its teacher score it if there is one, and keep it."""
        trajectory = await play(episode, partial(_patiently, policy))
        if self.teachers and not trajectory.failed:
            try:
                await self.teachers.score(trajectory)
            except Failure as failure:
                episode.fail(failure)
                trajectory = episode.trajectory
        return self._keep(trajectory, episode, labels)

    async def advance(self, episode: TokenEpisode, policy: Policy, turns: float = math.inf) -> None:
        """Play an episode whose reward has to wait for others. `keep` it once that is known."""
        await advance(episode, partial(_patiently, policy), turns)

    def keep(self, episode: TokenEpisode, **labels: Any) -> Trajectory:
        return self._keep(episode.trajectory, episode, labels)

    def _keep(self, trajectory: Trajectory, episode: Playable, labels: Any) -> Trajectory:
        trajectory = replace(trajectory, **labels)
        if self.run:
            self.run.write(trajectory)
        self.watchdog.check(trajectory, episode.failure)
        return trajectory


async def _patiently(policy: Policy, episode: Any) -> Any:
    """Asks for a turn again after a retryable `EngineError`, or a sample that no engine can mean."""
    waits = islice(pauses(FIRST_PAUSE), RETRIES)
    while True:
        try:
            action = await policy(episode)
            return _checked(action, episode) if isinstance(action, Sample) else action
        except EngineError as error:
            wait = next(waits, None)
            if wait is None or not error.retryable:
                raise
        await asyncio.sleep(wait)


def _checked(sample: Sample, episode: TokenEpisode) -> Sample:
    """Unchecked, these faults of the engine would be scored as the policy's."""
    if not 0 < len(sample.ids) <= episode.max_new_tokens:
        raise EngineError(f"the engine gave {len(sample.ids)} ids, not 1 to {episode.max_new_tokens}")
    if sample.logprobs is not None and len(sample.logprobs) != len(sample.ids):
        raise EngineError(
            f"the engine gave {len(sample.logprobs)} log-probabilities for {len(sample.ids)} ids"
        )
    return sample
