"""The token episode behind Gymnasium's `reset` and `step`."""

import math
import traceback
from typing import Any, Literal

import gymnasium
import numpy as np
from numpy.typing import NDArray

from searchenv.core.config import ConfigSource, EnvConfig
from searchenv.core.errors import ConfigError, UsageError
from searchenv.core.record import Outcome, Trajectory
from searchenv.core.sync import run_eagerly
from searchenv.envs.environment import Environment
from searchenv.envs.snapshots import Snapshot
from searchenv.envs.spaces import TokenSequence
from searchenv.envs.tokens import TokenEpisode

Ids = NDArray[np.int64]
OnFailure = Literal["raise", "truncate"] | None

_OPTIONS = ("task", "visit", "sibling", "step")


class GymEnv(gymnasium.Env[Any, Any]):
    """An observation is the whole context, and an action is the ids sampled from it.

    `reset` takes the options `task` (an id or a `Task`), `visit`, `sibling` and `step`.

    Args:
        on_failure: Whether a step that fails raises its typed error, or truncates with a NaN reward. By
            default it raises, except under Gymnasium's vector environments, where that would kill a worker.
    """

    metadata: dict[str, Any] = {"render_modes": ["ansi"], "render_fps": 1}  # noqa: RUF012
    on_failure: OnFailure = None

    def __init__(
        self,
        config: ConfigSource = None,
        render_mode: str | None = None,
        *,
        on_failure: OnFailure = None,
        **settings: Any,
    ) -> None:
        if on_failure not in (None, "raise", "truncate"):
            raise ConfigError(f"on_failure is 'raise' or 'truncate', not {on_failure!r}")
        if config is not None and "env" in settings:
            _check_same_env(config, settings)
        self.environment = Environment(config, **settings)
        if self.environment.teams:
            raise ConfigError("Gymnasium has one agent; for a team, use searchenv.experimental.parallel_env")
        self.render_mode, self.on_failure = render_mode, on_failure
        shape = self.environment.chat.codec.vocab_size, self.environment.config.peak("max_tokens")
        self.observation_space, self.action_space = TokenSequence(*shape), TokenSequence(*shape)
        self._episode: TokenEpisode | None = None
        self._seed: int | None = None
        self._visit = self._step = 0

    def __getstate__(self) -> dict[str, Any]:
        """A copy goes on from the same turn. An episode that has ended is left behind."""
        paused = self._episode is not None and not self._episode.done
        return vars(self) | {"_episode": Snapshot.of(self.episode) if paused else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if snapshot := state["_episode"]:
            self._episode = snapshot.restore(self.environment)

    @property
    def episode(self) -> TokenEpisode:
        if self._episode is None:
            raise UsageError("call reset first")
        return self._episode

    @property
    def trajectory(self) -> Trajectory:
        """The segments, masks and reward parts of the episode that has just ended."""
        return self.episode.trajectory

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Ids, dict[str, Any]]:
        super().reset(seed=seed)
        options = options or {}
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise UsageError(f"unknown reset option {unknown[0]!r}; the options are {', '.join(_OPTIONS)}")
        if seed is None and self._seed is not None:
            self._visit += 1
        else:
            self._seed, self._visit = int(self.np_random.integers(2**62)) if seed is None else seed, 0
        self._step = options.get("step", self._step)  # kept, since automatic resets pass no options
        task = options.get("task")
        if task is None:
            tasks = self.environment.tasks_at(self._step)
            task = tasks[self.np_random.integers(len(tasks))]
        draw = {"visit": options.get("visit", self._visit), "sibling": options.get("sibling", 0)}
        self._episode = self.environment.token_episode(task, seed=self._seed, step=self._step, **draw)
        return self._episode.context_array(), _info(self._episode)

    def step(self, action: Any) -> tuple[Ids, float, bool, bool, dict[str, Any]]:
        """`action` is a sequence of ids, or a `Sample` to record log-probabilities too."""
        episode = self.episode
        run_eagerly(episode.step(action))
        if not episode.episode.done:
            return episode.context_array(), 0.0, False, False, _info(episode)
        if episode.episode.failure and (self.on_failure or _guess_on_failure()) == "raise":
            raise episode.episode.failure
        ended = episode.episode.trajectory
        info = _info(episode) | {
            "outcome": ended.outcome.value,
            "metrics": ended.metrics,
            "parts": dict(ended.parts),
        }
        info |= {"failure": ended.failure} if ended.failed else {}
        is_one_shot = self.environment.source(ended.task).kind.is_one_shot
        terminated = ended.outcome is Outcome.REPORTED or (is_one_shot and not ended.failed)
        reward = math.nan if ended.reward is None else ended.reward
        return episode.context_array(), reward, terminated, not terminated, info

    def render(self) -> Any:
        return self.episode.chat.codec.decode(self.episode.context) if self.render_mode else None


def _info(playing: TokenEpisode) -> dict[str, Any]:
    return {
        "task_id": playing.episode.task.id,
        "stop_token_ids": playing.stop_token_ids,
        "max_new_tokens": playing.episode.max_new_tokens,
    }


def _check_same_env(config: ConfigSource, settings: dict[str, Any]) -> None:
    """`gymnasium.make` passes its id as a keyword, which would win over the config unseen."""
    named = EnvConfig.load(config, **{name: value for name, value in settings.items() if name != "env"}).env
    if named not in (settings["env"], EnvConfig().env):
        raise ConfigError(f"the config is for {named}, not {settings['env']}")


def _guess_on_failure() -> OnFailure:
    """Gymnasium does not tell an environment that it has been vectorised, but its callers show it."""
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    return "truncate" if any(name.startswith("gymnasium.vector.") for name in callers) else "raise"
