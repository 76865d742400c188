"""Plays an episode in messages through verifiers' interception server, which records the ids.

Assistant messages go back exactly as they came: that is how verifiers knows to reuse their sampled ids.
"""

import asyncio
import logging
from functools import cache
from typing import Any

import aiohttp
import verifiers.v1 as vf

from searchenv import ConfigError, EngineError, Episode, OutageError, Row, Turn, Worker, is_retryable
from searchenv_prime_rl.taskset import SearchData

logger = logging.getLogger("searchenv")


class SearchHarness(vf.Harness[vf.HarnessConfig]):
    NEEDS_CONTAINER = False
    EXECUTES_CODE = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: SearchData,
    ) -> vf.ProgramResult:
        worker, headers = Worker.shared(*data.worker), {"Authorization": f"Bearer {secret}"}
        row, version = Row.loads(data.row), _policy_version(ctx, worker)
        # No group id reaches a harness. Siblings share a version, and the trace's id tells them apart.
        visit = trace.id if version is None else f"{version}.{row.index}"
        sibling = int(trace.id[:12], 16)
        async with aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout()) as session:
            policy = _Intercepted(session, f"{endpoint}/chat/completions", ctx, trace)
            try:
                trajectory = await worker.play(row, policy, visit=visit, sibling=sibling, step=version or 0)
            except OutageError as error:  # verifiers makes any error one more failed episode, and serves on
                logger.error("%s", error)
                raise
        if trajectory.failed:
            raise vf.HarnessError(trajectory.failure)
        trace.info["searchenv"] = {"reward": trajectory.reward, "outcome": trajectory.outcome.value}
        trace.record_metrics({k: v for k, v in Worker.figures([trajectory]).items() if k != "reward"})
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


class _Intercepted:
    token_exact = False

    def __init__(
        self, session: aiohttp.ClientSession, url: str, ctx: vf.ModelContext, trace: vf.Trace
    ) -> None:
        self._session, self._url, self._ctx, self._trace = session, url, ctx, trace
        self._turn = asyncio.Lock()

    async def __call__(self, episode: Episode) -> Turn:
        # A team's agents are branches of one trace, whose sampling settings they share.
        async with self._turn:
            return await self._sample(episode)

    async def _sample(self, episode: Episode) -> Turn:
        # verifiers ignores a request's own settings, and reads this episode's copy of the run's at each turn.
        sampling, is_rendered = self._ctx.sampling, self._ctx.client.type == "train"
        sampling.max_tokens = episode.max_new_tokens
        if episode.config.chat_template_kwargs:
            sampling.chat_template_kwargs = episode.config.chat_template_kwargs
        messages = episode.messages if is_rendered else list(map(_for_chat_api, episode.messages))
        reply = await self._post({"model": self._ctx.model, "messages": messages, "tools": episode.tools})
        if self._trace.calls[-1].finish_reason is None:  # it reads as "stop", and is already in the trace
            raise EngineError("the engine aborted a turn", retryable=False)
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        if is_rendered and not episode.record.turns and usage["prompt_tokens"] != episode.used_tokens:
            _warn_of_renderer(episode.config.tokenizer)
        cut_off = choice["finish_reason"] == "length"
        return Turn.from_message(choice["message"], tokens=usage.get("completion_tokens"), cut_off=cut_off)

    async def _post(self, body: dict[str, Any]) -> Any:
        try:
            async with self._session.post(self._url, json=body) as response:
                if response.ok:
                    return await response.json()
                status, said = response.status, await response.text()
        except aiohttp.ClientError as error:  # the turn may be in the trace, so it is not asked for again
            raise EngineError(f"verifiers did not answer: {error}", retryable=False) from None
        raise EngineError(f"the engine answered {status}: {said[:500]}", retryable=is_retryable(status))


def _for_chat_api(message: dict[str, Any]) -> dict[str, Any]:
    answers_no_call = message["role"] == "tool" and "tool_call_id" not in message
    return message | {"role": "user"} if answers_no_call else message


def _policy_version(ctx: vf.ModelContext, worker: Worker) -> int | None:
    """prime-rl salts its prefix cache with the policy's version: the only clock that reaches a harness."""
    salt = str(getattr(ctx.sampling, "cache_salt", None))
    if salt.isdecimal():
        return int(salt)
    for name in ("schedule", "share_disguise"):
        if getattr(worker.env.config, name):
            raise ConfigError(f"setting {name!r} needs the policy version as cache_salt; this run has none")
    return None


@cache
def _warn_of_renderer(tokenizer: str) -> None:
    logger.warning("the renderer's prompt differs from that of %s's template; check renderer.name", tokenizer)
