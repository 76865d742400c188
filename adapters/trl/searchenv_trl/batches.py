"""Plays a batch of rows for a trainer. Only sampled ids carry loss, and a failed episode has none."""

import asyncio
import os
from collections import Counter
from collections.abc import Coroutine, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from searchenv import ConfigError, Rollout, Row, TrainingRow, Trajectory, Worker
from searchenv_trl.lockstep import Generate, Lockstep


class Batches:
    def __init__(
        self, config: str | os.PathLike[str], seed: int = 0, run: str | None = None, max_failures: int = 64
    ) -> None:
        self.worker = Worker(os.fspath(config), seed, run, max_failures)
        if self.worker.has_segments:
            raise ConfigError(
                "TRL trains one sequence an episode, so it cannot take a team or a model that prunes"
            )
        self.last: list[Trajectory] = []
        self._step: int | None = None
        self._plays: Counter[tuple[bool, int]] = Counter()

    def play(self, prompts: list[str], generate: Generate, step: int, group: int) -> list[TrainingRow]:
        """A row for each prompt."""
        self.last = _finish(self._play([Row.loads(prompt) for prompt in prompts], generate, step, group))
        filler = TrainingRow.filler(self.worker.env.chat.stop_token_ids[0])
        return [row for played in self.last for row in Rollout.of(played).rows() or [filler]]

    def fit(self, trainer: Any, refusals: Mapping[str, Any]) -> None:
        """Raise the first refusal that holds, of these and those of every trainer. Then stop on our ids."""
        args, turn = trainer.args, self.worker.env.config.peak("max_turn_tokens")
        longest = self.worker.env.config.peak("max_tokens")
        shared = {
            "num_processes must be 1: episodes differ in their turns, and TRL samples in step on all ranks": (
                trainer.accelerator.num_processes > 1
            ),
            "tools and environment_factory must be unset: TRL would ignore our mask": trainer.tools,
            f"max_completion_length limits one turn, so it must be at least max_turn_tokens ({turn})": (
                (args.max_completion_length or 0) < turn
            ),
            f"vllm_max_model_length must be at least max_tokens ({longest})": (
                args.use_vllm and (args.vllm_max_model_length or longest) < longest
            ),
        }
        for message, is_refused in {**shared, **refusals}.items():
            if is_refused:
                raise ConfigError(message)
        self.worker.check_tokenizer(getattr(trainer.processing_class, "tokenizer", trainer.processing_class))
        # Each of TRL's engines holds this list. A base model's has no end of turn, and would sample on.
        stops = trainer.eos_token_ids
        stops += [id for id in self.worker.env.chat.stop_token_ids if id not in stops]

    async def _play(self, rows: list[Row], generate: Generate, step: int, group: int) -> list[Trajectory]:
        if step != self._step:
            self._step, self._plays = step, Counter()
        policy = Lockstep(generate, step, len(rows))

        async def play(row: Row) -> Trajectory:
            # Rows arrive already repeated, and a small dataset can come round again within a step.
            repeat, sibling = divmod(self._plays[row.validation, row.index], group)
            self._plays[row.validation, row.index] += 1
            visit = f"{step}.{row.index}.{repeat}"
            trajectory = await self.worker.play(row, policy, visit=visit, sibling=sibling, step=step)
            policy.leave()
            return trajectory

        return await asyncio.gather(*map(play, rows))  # after an error, `_finish` cancels the others


def _finish(batch: Coroutine[Any, Any, list[Trajectory]]) -> list[Trajectory]:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # a notebook, whose own loop cannot be re-entered
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, batch).result()
    return asyncio.run(batch)
