"""Clients of inference servers. A reply is used whole or not at all: ids are never trimmed or repaired."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from math import inf
from operator import getitem
from typing import Any

from searchenv.chat.format import check_logprobs
from searchenv.clients.chat_api import ChatApi, Completion, is_filtered
from searchenv.clients.model_server import ContextOverflow, ModelServer, Rejected
from searchenv.core.errors import ConfigError, EngineError
from searchenv.envs.tokens import Sample
from searchenv.episode.episode import Episode
from searchenv.episode.turn import Turn
from searchenv.rollout.engines.base import Engine, Request, Sampling, TokenEngine, turn_seed

Card = Mapping[str, Any]  # an entry of /v1/models
TRIAL = Request(context=[0], max_new_tokens=1, stop_token_ids=[], seed=0)  # any model can answer it


class TokenServer(TokenEngine):
    path: str
    text_at: tuple[str | int, ...]  # the keys that lead to a reply's text
    margin = 0  # tokens of its advertised context that the server keeps for itself

    def __init__(self, server: ModelServer, model: str, sampling: Sampling, card: Card) -> None:
        length = _context_length(card)
        super().__init__(model, sampling, length and length - self.margin)
        self.server = server

    async def generate(self, request: Request) -> Sample:
        async with self.server.watched(self.path, self._body(TRIAL), partial(self._read, TRIAL)):
            return await self.server.post(self.path, self._body(request), partial(self._read, request))

    async def _scored(self, body: Any, read: Callable[[Any], list[float]]) -> list[float]:
        async with self.server.watched(self.path, self._body(TRIAL), partial(self._read, TRIAL)):
            scores = await self.server.post(self.path, body, read)
        check_logprobs(scores)
        return scores

    async def probe(self, request: Request) -> tuple[Sample, str]:
        def read(reply: Any) -> tuple[Sample, str]:
            return self._read(request, reply), str(reduce(getitem, self.text_at, reply))

        return await self.server.post(self.path, self._body(request), read)

    async def encode(self, text: str) -> list[int] | None:
        reply = await self.server.ask("/tokenize", self._tokenize_body(text))
        ids = reply.get("tokens") if isinstance(reply, dict) else None
        return ids if isinstance(ids, list) and all(type(id) is int for id in ids) else None

    def _tokenize_body(self, text: str) -> dict[str, Any]:
        return {"model": self.model, "prompt": text, "add_special_tokens": False}

    @abstractmethod
    def _body(self, request: Request) -> dict[str, Any]: ...

    @abstractmethod
    def _read(self, request: Request, reply: Any) -> Sample: ...

    def _settings(self, all_tokens: int) -> dict[str, Any]:
        """`all_tokens` is how this server spells a `top_k` that is off."""
        sampling = self.sampling
        truncation = {"top_p": sampling.top_p, "top_k": sampling.top_k or all_tokens, "min_p": sampling.min_p}
        return {"temperature": sampling.temperature, **truncation, **sampling.extra}

    def _checked(self, request: Request, ids: Any, logprobs: Any, reason: str, prompt_tokens: Any) -> Sample:
        url = self.server.url
        if reason not in ("stop", "length"):  # as when weights are swapped: the turn is sampled again
            raise EngineError(f"{url} ended a request with {reason!r}")
        if not ids or len(ids) > request.max_new_tokens or not all(type(id) is int for id in ids):
            raise ValueError(f"expected 1 to {request.max_new_tokens} ids")
        if logprobs is not None and len(logprobs) != len(ids):
            raise ValueError(f"{len(logprobs)} log-probabilities for {len(ids)} ids")
        if prompt_tokens not in (None, len(request.context)):
            raise ConfigError(
                f"{url} was sent {len(request.context)} ids and sampled from {prompt_tokens}; "
                "it must neither truncate prompts nor add to them"
            )
        if reason == "length":
            _check_limit_was_ours(url, len(ids), request.max_new_tokens)
        return Sample(ids, logprobs and [float(value) for value in logprobs])


class VLlm(TokenServer):
    kind, path, text_at = "vllm", "/v1/completions", ("choices", 0, "text")

    def _body(self, request: Request) -> dict[str, Any]:
        return {
            "model": self.model,
            "prompt": request.context,
            "max_tokens": request.max_new_tokens,
            "stop_token_ids": request.stop_token_ids,
            "seed": request.seed,
            "repetition_penalty": 1.0,
            "presence_penalty": 0.0,
            "frequency_penalty": 0.0,
            "logprobs": 1,
            "return_token_ids": True,
            "return_weight_versions": True,
        } | self._settings(-1)

    def _read(self, request: Request, reply: Any) -> Sample:
        choice = reply["choices"][0]
        if choice.get("token_ids") is None and choice.get("text"):
            raise ConfigError(f"{self.server.url} returns text without ids; upgrade vLLM, or use kind 'chat'")
        if choice.get("prompt_token_ids") not in (None, request.context):
            raise ConfigError(f"{self.server.url} sampled from other ids than it was sent")
        reason = "stop" if choice["finish_reason"] == "repetition" else choice["finish_reason"]
        logprobs = choice["logprobs"]["token_logprobs"]
        sample = self._checked(request, choice["token_ids"], logprobs, reason, None)
        return replace(sample, policy_version=_oldest_version(choice))

    async def score(self, ids: Sequence[int]) -> list[float]:
        def read(reply: Any) -> list[float]:
            entries = reply["choices"][0]["prompt_logprobs"][1:]
            return [float(entry[str(id)]["logprob"]) for id, entry in zip(ids[1:], entries, strict=True)]

        body = {"model": self.model, "prompt": ids, "max_tokens": 1, "temperature": 1.0, "prompt_logprobs": 0}
        return await self._scored(body, read)


class SGLang(TokenServer):
    kind, path, text_at, margin = "sglang", "/generate", ("text",), 8

    def _body(self, request: Request) -> dict[str, Any]:
        settings = {
            "max_new_tokens": request.max_new_tokens,
            "stop_token_ids": request.stop_token_ids,
            "sampling_seed": request.seed,
            "repetition_penalty": 1.0,
        } | self._settings(-1)
        return {"input_ids": request.context, "sampling_params": settings, "return_logprob": True}

    def _read(self, request: Request, reply: Any) -> Sample:
        meta, ids = reply["meta_info"], reply["output_ids"]
        reason, entries = meta["finish_reason"]["type"], meta.get("output_token_logprobs") or []
        sample = self._checked(request, ids, [e[0] for e in entries], reason, meta.get("prompt_tokens"))
        if [entry[1] for entry in entries] != ids:
            raise ValueError("the log-probabilities are of other ids")
        return replace(sample, policy_version=_oldest_version(meta))

    async def score(self, ids: Sequence[int]) -> list[float]:
        def read(reply: Any) -> list[float]:
            entries = reply["meta_info"]["input_token_logprobs"]
            if [entry[1] for entry in entries] != list(ids):
                raise ValueError("the log-probabilities are of other ids")
            return [float(entry[0]) for entry in entries[1:]]

        settings = {"max_new_tokens": 0, "temperature": 1.0}
        body = {"input_ids": ids, "sampling_params": settings, "return_logprob": True, "logprob_start_len": 0}
        return await self._scored(body, read)


class LlamaCpp(TokenServer):
    """It takes no stop ids, and ends a turn on those that the GGUF file marks."""

    kind, path, text_at = "llama.cpp", "/completion", ("content",)

    def _body(self, request: Request) -> dict[str, Any]:
        return {
            "model": self.model,
            "prompt": request.context,
            "n_predict": request.max_new_tokens,
            "seed": request.seed,
            "samplers": ["temperature", "top_k", "top_p", "min_p"],
            "return_tokens": True,
            "n_probs": 1,
        } | self._settings(0)

    def _tokenize_body(self, text: str) -> dict[str, Any]:
        return {"model": self.model, "content": text, "add_special": False, "parse_special": True}

    def _read(self, request: Request, reply: Any) -> Sample:
        ids, entries = reply["tokens"], reply.get("completion_probabilities") or []
        # It leaves out the entry of a token that ends inside a character.
        whole = [entry["id"] for entry in entries] == ids
        logprobs = [-inf if e["logprob"] is None else e["logprob"] for e in entries] if whole else None
        reason = {"eos": "stop", "word": "stop", "limit": "length"}.get(reply["stop_type"], "abort")
        return self._checked(request, ids, logprobs, reason, reply.get("tokens_evaluated"))


class Chat(Engine):
    """An OpenAI-compatible chat API. It tokenises and parses calls itself, so no ids are recorded.

    Args:
        asked: For a hosted service, the sampling settings that the user gave. It may refuse any other.
    """

    kind, token_exact = "chat", False

    def __init__(
        self,
        server: ModelServer,
        model: str,
        sampling: Sampling,
        card: Card,
        asked: Collection[str] | None = None,
    ) -> None:
        super().__init__(model, sampling, _context_length(card))
        self._api, self._asked = ChatApi(server, model), asked

    async def __call__(self, episode: Episode) -> Turn:
        if not isinstance(episode, Episode):
            raise ConfigError("a chat API plays in messages: start the episode with `Environment.episode`")
        self.check_context(episode.config.max_tokens)
        fields = self._fields(episode)
        try:
            async with self._api.watched():
                reply = await self._api.complete(episode.messages, tools=episode.tools, **fields)
        except Rejected as error:
            # After a turn the policy has had a hand in the prompt, and must not escape its score by that.
            if not (episode.record.turns and is_filtered(error)):
                raise
            reply = Completion({}, withheld=True)
        if reply.withheld:
            self._warn("%s withheld a turn under its content filter; such turns run nothing", self.model)
            return Turn((), {"role": "assistant", "content": "[withheld]"}, reply.tokens, withheld=True)
        if reply.cut_off and reply.tokens:
            _check_limit_was_ours(self._api.server.url, reply.tokens, fields["max_tokens"] or 0)
        return Turn.from_message(reply.message, tokens=reply.tokens, cut_off=reply.cut_off)

    def _fields(self, episode: Episode) -> dict[str, Any]:
        sampling = self.sampling
        fields: dict[str, Any] = {
            "top_k": sampling.top_k or None,
            "min_p": sampling.min_p or None,
            "chat_template_kwargs": episode.config.chat_template_kwargs or None,
            "seed": turn_seed(episode) if self._asked is None else None,
            "max_tokens": episode.max_new_tokens,
        }
        for name, value in {"temperature": sampling.temperature, "top_p": sampling.top_p}.items():
            if self._asked is None or name in self._asked or value != 1:
                fields[name] = value
        return fields | dict(sampling.extra)


def _check_limit_was_ours(url: str, sampled: int, allowed: int) -> None:
    """A turn that the server cut short would be scored as the policy's mistake."""
    if sampled < allowed - 1:
        raise ContextOverflow(
            f"{url} stopped after {sampled} of {allowed} tokens; raise its limits on "
            "context and new tokens, or lower max_tokens and max_turn_tokens"
        )


def _context_length(card: Card) -> int | None:
    meta = card.get("meta")
    length = card.get("max_model_len") or (meta.get("n_ctx") if isinstance(meta, dict) else None)
    return length if isinstance(length, int) else None


def _oldest_version(fields: Mapping[str, Any]) -> str | None:
    """Weights can change inside a turn too. Staleness is judged by the oldest."""
    spans = fields.get("weight_versions")
    version = spans[0]["version"] if spans else fields.get("weight_version")
    return None if version == "default" else version
