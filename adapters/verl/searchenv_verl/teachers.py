"""verl's teachers score inside the episode, where an outage fails it, and they score every segment.

verl's own worker would score only the last output of a list, and the batch would then lose them all.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from functools import cache
from typing import Any

import ray
import torch
from verl.trainer.ppo.v1 import AgentLoopManagerTQ, AgentLoopWorkerTQ

from searchenv import EngineError, Environment, Teachers, TrainingRow
from searchenv_verl.export import teacher_keys

_servers: ContextVar[Any] = ContextVar("servers")  # verl gives them to its worker, and not to an agent loop


class TeacherWorker(AgentLoopWorkerTQ.__ray_actor_class__):  # type: ignore[name-defined]
    async def _run_agent_loop(self, *arguments: Any, **keywords: Any) -> Any:
        _servers.set(self.teacher_server_manager)
        return await super()._run_agent_loop(*arguments, **keywords)

    async def _compute_teacher_logprobs(self, *arguments: Any, **keywords: Any) -> None:
        """Every output has them already."""


class Manager(AgentLoopManagerTQ):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.agent_loop_workers_class = ray.remote(TeacherWorker)


class _Teacher:
    def __init__(self, key: str) -> None:
        self._key = key

    async def score(self, ids: Sequence[int]) -> list[float]:
        ask = _servers.get().compute_teacher_logprobs_single
        try:
            scored, logprobs = await ask(list(ids), routing_key=self._key)
        except Exception as error:  # Ray re-raises the server's errors under their own types
            message = f"verl's teacher {self._key!r} raised {type(error).__name__}: {error}"
            raise EngineError(message) from error
        if scored[:-1, 0].tolist() != list(ids[1:]):
            raise EngineError(f"verl's teacher {self._key!r} scored other ids than it was sent")
        return logprobs[:-1, 0].tolist()


@cache
def for_member(env: Environment, member: str | None) -> Teachers:
    named = env.config.teachers()
    return Teachers(env, _Teacher(teacher_keys(named)[named[member]]))


def fields(row: TrainingRow) -> dict[str, torch.Tensor]:
    """In verl's layout, entry i is of id i + 1, and the last is a dummy."""
    scores = [0.0] * len(row.prompt) + row.extras["teacher_logprobs"]
    return {
        "teacher_ids": torch.tensor([*(row.prompt + row.response)[1:], 0], dtype=torch.int32)[:, None],
        "teacher_logprobs": torch.tensor([*scores[1:], 0.0])[:, None],
    }
