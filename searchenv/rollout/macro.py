"""Turn-level credit: fork a state, play each branch for a few turns, and compare what they are then worth.

A branch that ended is worth its reward, and only a paused one is given an estimate. A branch that failed, or
for which no estimate could be had, is in no sample and no mean.
"""

import asyncio
import random
from collections.abc import AsyncIterator
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from searchenv.core.data import Task
from searchenv.core.errors import ConfigError
from searchenv.core.record import Draw
from searchenv.envs.environment import Environment
from searchenv.envs.snapshots import Snapshot
from searchenv.envs.tokens import TokenEpisode
from searchenv.rewards.roles import estimate
from searchenv.rewards.scoring import bounds_of
from searchenv.rollout.critic import Bounds, critic_task, in_role
from searchenv.rollout.loop import Policy, Watchdog, advance
from searchenv.rollout.samples import TrainingSample, group_samples

CRITIC = "searchenv/Critic-v0"


@dataclass(frozen=True)
class MacroStep:
    """What came of forking one state.

    Attributes:
        returns: Each branch's reward, or its value where it paused. None where it failed.
        target: Their mean, which is what the critic is scored against.
        end_states: The paused branches, to start later steps from.
    """

    samples: list[TrainingSample]
    returns: list[float | None]
    target: float | None
    end_states: list[Snapshot]


class MacroRollout:
    """Macro-steps of `branches` forks of `horizon` turns.

    Args:
        values: Where a paused branch's value comes from: the critic, or playing forks of it to their ends.
        estimates: How many critic episodes or forks make one value, and the size of the critic's groups.
        train_critic: Whether to yield critic samples. With Monte Carlo values, that is the critic's warm-up.
        bounds: The range of the environment's reward. A built-in reward's is known.
        critic: The critic's policy, if it is not the actor's.
    """

    def __init__(
        self,
        env: Environment,
        policy: Policy,
        *,
        branches: int = 4,
        horizon: int = 1,
        values: Literal["critic", "monte_carlo"] = "critic",
        estimates: int = 4,
        train_critic: bool = True,
        privileged: bool = True,
        bounds: Bounds | None = None,
        critic: Policy | None = None,
        max_failures: int = 64,
    ) -> None:
        if min(branches, horizon, estimates) < 1 or values not in ("critic", "monte_carlo"):
            raise ConfigError(
                "branches, horizon and estimates are at least 1, and values is critic or monte_carlo"
            )
        self._env, self._policy, self._critic = env, policy, critic or policy
        self._branches, self._horizon, self._estimates = branches, horizon, estimates
        self._values, self._train_critic = values, train_critic
        if train_critic or values == "critic":
            in_role(env, CRITIC)  # refuses now what it would refuse mid-run
            if not (bounds or bounds_of(env.sources[0].reward)):
                raise ConfigError("a critic needs the range of your reward: give bounds=(lowest, highest)")
        self._privileged, self._bounds = privileged, bounds
        self._watchdog = Watchdog(max_failures)

    async def steps(
        self, task: Task | str, *, seed: int = 0, visit: int | str = 0, step: int = 0
    ) -> AsyncIterator[MacroStep]:
        """Macro-steps from a task's start, each going on from one of the last one's end states, at random."""
        episode = self._env.token_episode(task, seed=seed, visit=visit, step=step)
        rng, states = random.Random(episode.episode.setup.seed), [Snapshot.of(episode)]
        while states:
            yield (done := await self.step(rng.choice(states)))
            states = done.end_states

    async def step(self, state: Snapshot) -> MacroStep:
        start: TokenEpisode = state.restore(self._env)
        branches = [state.restore(self._env, branch=n) for n in range(self._branches)]
        returns = await asyncio.gather(*map(self._branch_return, branches))
        earned = [value for value in returns if value is not None]
        target, draw = fmean(earned) if earned else None, start.episode.setup.draw
        group = f"{start.episode.task.id}:{draw.visit}{draw.branch}"
        samples = group_samples("actor", group, branches, returns, first_turn=len(start.spans))
        if self._train_critic and target is not None:
            critics = await self._criticise(start, target)
            samples += group_samples("critic", group, critics, [critic.episode.reward for critic in critics])
        paused = [b for b, value in zip(branches, returns, strict=True) if value is not None and not b.done]
        return MacroStep(samples, returns, target, [Snapshot.of(branch) for branch in paused])

    async def monte_carlo_value(self, state: Snapshot) -> float | None:
        """The mean reward of forks played to their ends. None if they all failed."""
        forks = [state.restore(self._env, branch=f"v{n}") for n in range(self._estimates)]
        await asyncio.gather(*(self._play(fork, self._policy) for fork in forks))
        rewards = [fork.episode.reward for fork in forks if fork.episode.reward is not None]
        return fmean(rewards) if rewards else None

    async def _branch_return(self, branch: TokenEpisode) -> float | None:
        await advance(branch, self._policy, self._horizon)
        if branch.done:
            self._watchdog.check(branch.episode.trajectory, branch.episode.failure)
            return branch.episode.reward
        if self._values == "critic":
            given = [estimate(critic.episode.record) for critic in await self._criticise(branch, None)]
            if values := [value for value in given if value is not None]:
                return fmean(values)
        return await self.monte_carlo_value(Snapshot.of(branch))  # also when no critic gave a value

    async def _criticise(self, episode: TokenEpisode, target: float | None) -> list[TokenEpisode]:
        env = in_role(self._env, CRITIC, scored=target is not None)
        # A schedule may have moved the reward's weights.
        bounds = self._bounds or bounds_of(episode.episode.config.reward or self._env.sources[0].reward)
        task = critic_task(episode, target, privileged=self._privileged, bounds=bounds or (0, 1))
        draw, visit = episode.episode.setup.draw, "value" if target is None else "target"
        draws = [Draw(draw.seed, f"{draw.visit}.{visit}", n, draw.step) for n in range(self._estimates)]
        critics = [TokenEpisode(env.setup(task, each), env.chat) for each in draws]
        await asyncio.gather(*(self._play(critic, self._critic) for critic in critics))
        return critics

    async def _play(self, episode: TokenEpisode, policy: Policy) -> None:
        await advance(episode, policy)
        self._watchdog.check(episode.episode.trajectory, episode.episode.failure)
