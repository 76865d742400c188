"""The generator: a step-wise row for each segment, with the ids as sampled; none for a failed episode."""

import asyncio
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import aiohttp
from skyrl.backends.skyrl_train.inference_servers.utils import resolve_policy_model_name
from skyrl.train.generators.base import GeneratorInput, GeneratorInterface, GeneratorOutput, TrajectoryID
from skyrl.train.generators.utils import build_vllm_cache_salt, get_rollout_metrics

from searchenv import (
    EngineError,
    Outcome,
    Rollout,
    Row,
    Sample,
    TokenEpisode,
    TrainingRow,
    Trajectory,
    is_retryable,
)
from searchenv_skyrl import settings

Played = tuple[TrajectoryID, Trajectory]


class Kept(NamedTuple):
    """One sample's rows. With none it is a filler, where SkyRL cannot do without a row."""

    id: TrajectoryID
    rows: Sequence[TrainingRow] = ()
    stop_reason: str = "error"


class SearchGenerator(GeneratorInterface):
    def __init__(self, config: settings.Config, tokenizer: Any, client: Any) -> None:
        self._worker = settings.open_worker(config)
        self._worker.check_tokenizer(tokenizer)
        self._client, self._model = client, resolve_policy_model_name(config)
        self._salted = config.generator.use_cache_salt

    async def generate(self, input_batch: GeneratorInput) -> GeneratorOutput:
        metadata = input_batch["batch_metadata"]
        validation, step = metadata.training_phase == "eval", metadata.global_step or 0

        async def play(id: TrajectoryID, columns: dict[str, Any]) -> Played:
            row = replace(Row.loads(columns.get("searchenv")), validation=validation)
            engine, visit = self._engine(input_batch), f"{step}.{id.instance_id}"
            try:
                done = await self._worker.play(row, engine, visit=visit, sibling=id.repetition_id, step=step)
                return id, done
            finally:
                await self._client.finish_session(engine.session)

        played = await asyncio.gather(*map(play, input_batch["trajectory_ids"], input_batch["env_extras"]))
        figures = self._worker.figures(trajectory for _, trajectory in played)
        return self._output(_kept(played, validation), input_batch, figures)

    def _engine(self, input_batch: GeneratorInput) -> "Engine":
        # The salt keeps the engine from reusing a prefix that older weights computed.
        salt = build_vllm_cache_salt(self._client.weight_version, self._model) if self._salted else None
        return Engine(self._client, self._model, input_batch["sampling_params"], salt)

    def _output(self, kept: list[Kept], input_batch: GeneratorInput, figures: dict[str, float]) -> Any:
        filler = TrainingRow.filler(self._worker.env.chat.stop_token_ids[0])
        output: dict[str, Any] = defaultdict(list)
        for id, rows, stop_reason in kept:
            for row in rows or [filler]:
                output["prompt_token_ids"].append(row.prompt)
                output["response_ids"].append(row.response)
                output["loss_masks"].append(row.mask)
                output["rollout_logprobs"].append(row.logprobs)
                # Advantages read only the last row's reward, but the zero-variance filter reads them all.
                output["rewards"].append(row.reward if row.advantage is None else row.advantage)
                output["stop_reasons"].append(stop_reason)
                output["trajectory_ids"].append(id)
                output["is_last_step"].append(row.is_last)
        metrics = get_rollout_metrics(
            output["response_ids"], output["rewards"], loss_masks=output["loss_masks"]
        )
        # Where SkyRL joins batches, it adds up any figure whose name does not say that it is a mean.
        metrics |= {f"searchenv/mean/{name}": value for name, value in figures.items()}
        asked = input_batch["sampling_params"].get("logprobs") is not None
        return dict(output, rollout_metrics=metrics) | ({} if asked else {"rollout_logprobs": None})


class Engine:
    """One episode's policy, on SkyRL's inference servers."""

    def __init__(self, client: Any, model: str, sampling: dict[str, Any], salt: str | None) -> None:
        self._client, self._model, self._sampling, self._salt = client, model, sampling, salt
        self.session = uuid.uuid4().hex

    async def __call__(self, episode: TokenEpisode) -> Sample:
        limits = {"max_tokens": episode.max_new_tokens, "stop_token_ids": episode.stop_token_ids}
        request = {
            "prompt_token_ids": [episode.context],
            "sampling_params": self._sampling | limits,
            "session_ids": [self.session],
            "cache_salt": self._salt,
        }
        version = self._client.weight_version
        try:
            reply = await self._client.generate(request, model=self._model)
        except Exception as error:
            # The client has already retried a lost connection, and a refused request would be refused again.
            busy = isinstance(error, aiohttp.ClientResponseError) and is_retryable(error.status)
            message = f"SkyRL's engine raised {type(error).__name__}: {error}"
            raise EngineError(message, retryable=busy) from error
        if (reason := reply["stop_reasons"][0]) in ("abort", "error"):
            raise EngineError(f"SkyRL's engine ended the turn with {reason!r}")
        logprobs = reply["response_logprobs"]  # None unless they were asked for
        sample = Sample(reply["response_ids"][0], logprobs and (logprobs[0] or []), version)
        episode.chat.check_sample(sample.ids, sample.logprobs)
        return sample


def _kept(played: list[Played], validation: bool) -> list[Kept]:
    groups = defaultdict(list)
    for pair in played:
        groups[None if validation else pair[0].instance_id].append(pair)
    kept = []
    for group in groups.values():
        survivors = [
            Kept(id, Rollout.of(done).rows(), "stop" if done.outcome is Outcome.REPORTED else "length")
            for id, done in group
            if done.reward is not None
        ]
        # In training, SkyRL would give a lone survivor its raw reward as its advantage.
        fewest = 1 if validation else min(len(group), 2)
        kept += survivors if len(survivors) >= fewest else [Kept(group[0][0])]
    return kept
