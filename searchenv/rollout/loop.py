"""The one loop over an episode's turns.

A policy is an async function of the episode: it returns a `Sample` for a `TokenEpisode`, or a `Turn` for an
`Episode`. If it raises a `Failure`, that episode ends as failed and the others go on, unless the failure
is also an `OutageError`, as when an engine is down: that stops a run.
"""

import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from searchenv.core.concurrency import results_of
from searchenv.core.errors import Failure
from searchenv.core.record import Trajectory
from searchenv.envs.tokens import TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.rollout.diagnostics import reencoded_turns

Policy = Callable[[Any], Awaitable[Any]]


class Rounds(Protocol):
    """Episodes that take their turns together, and end as one trajectory."""

    @property
    def due(self) -> list[Any]:
        """The episodes that `step` needs an action for, in order."""

    @property
    def agents(self) -> list[Any]: ...
    @property
    def done(self) -> bool: ...
    @property
    def failure(self) -> Failure | None: ...
    @property
    def trajectory(self) -> Trajectory: ...
    def fail(self, error: Exception) -> None: ...
    async def step(self, actions: Any, /) -> Any: ...


Playable = Episode | TokenEpisode | Rounds


async def play(episode: Playable, policy: Policy) -> Trajectory:
    """Play one episode, or one team's, to its end."""
    start = time.perf_counter()
    await advance(episode, policy)
    trajectory = episode.trajectory
    trajectory.seconds = time.perf_counter() - start
    if chat := getattr(episode, "chat", None):
        trajectory.reencoded_turns = reencoded_turns(trajectory, chat)
    return trajectory


async def advance(episode: Playable, policy: Policy, turns: float = math.inf) -> None:
    """Play at most this many turns. An episode that is then not done is paused, and has no outcome."""
    while not episode.done and turns > 0:
        turns -= 1
        try:
            if isinstance(episode, Episode | TokenEpisode):
                action = await policy(episode)
            else:  # sampled at once, and one agent's failure cancels the others' turns
                action = await results_of(episode.due, policy)
        except Failure as failure:
            episode.fail(failure)
        else:
            await episode.step(action)


def first_agent(episode: Playable) -> Any:
    """A lone episode itself, or the agent that a team starts with."""
    return episode if isinstance(episode, Episode | TokenEpisode) else episode.agents[0]
