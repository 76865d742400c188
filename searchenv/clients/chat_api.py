"""An OpenAI-compatible chat API: messages in, one assistant message out."""

import re
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

import orjson

from searchenv.clients.model_server import ModelServer, Rejected
from searchenv.core.errors import ConfigError, EngineError
from searchenv.core.log import logger
from searchenv.core.record import Message
from searchenv.core.text import well_formed

_FILTERED = re.compile(r"content[ _](filter|management|policy|moderation)|usage polic|flagged", re.I)
OWN_SERVERS = ("vllm", "sglang", "llama.cpp", "llamacpp")  # as they name themselves; any other is hosted


class Completion(NamedTuple):
    """The counts are None where the service gives none.

    Attributes:
        cut_off: Sampling hit a limit.
        tokens: All that were sampled, hidden reasoning included.
        withheld: The service's content filter took the message, or a part of it.
    """

    message: Message
    cut_off: bool = False
    tokens: int | None = None
    prompt_tokens: int | None = None
    withheld: bool = False

    @property
    def text(self) -> str:
        """What the model said, without its reasoning."""
        return str(self.message.get("content") or "").rpartition("</think>")[2].strip()


class ChatApi:
    """One model of a service. Share it: it pools connections and bounds concurrency.

    Args:
        server: A URL, or a `ModelServer`.
        model: By default, the only one that the service lists.
        **connection: The keywords of `ModelServer`.
    """

    def __init__(self, server: str | ModelServer, model: str | None = None, **connection: Any) -> None:
        self.server = ModelServer(server, **connection) if isinstance(server, str) else server
        self.model, self._takes_temperature = model, True
        self._is_hosted: bool | None = None
        self._path = f"{self.server.api}/chat/completions"
        self._limit_field = "max_completion_tokens" if self.server.is_openai else "max_tokens"

    async def model_name(self) -> str:
        self.model = self.model or only_model(self.server, await self.server.models())
        return self.model

    async def is_hosted(self) -> bool:
        """A hosted service may refuse a sampling field. One that cannot say what it is counts as hosted."""
        if self._is_hosted is None:
            try:
                cards = await self.server.models()
            except (ConfigError, EngineError):  # the request itself retries, or reports it
                return True
            self._is_hosted = owner_of(await self.model_name(), cards) not in OWN_SERVERS
        return self._is_hosted

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        tools: Sequence[dict[str, Any]] = (),
        max_tokens: int | None = None,
        seed: int | None = None,
        **fields: Any,
    ) -> Completion:
        """Sample one turn. `fields`, such as `temperature` or `response_format`, go in the request as given.

        Raises:
            ConfigError: The key or model is wrong, or (`ContextOverflow`) the request is too long.
            EngineError: The service did not answer, even after retries.
        """
        usual = {
            "model": await self.model_name(),
            "messages": [_sendable(message) for message in messages],
            "tools": list(tools) or None,
            self._limit_field: max_tokens,
            "seed": None if seed is None else seed % 2**31,
        }
        body = {name: value for name, value in (usual | fields).items() if value is not None}
        return await self.server.post(self._path, body, self._read)

    async def complete_greedily(self, messages: Sequence[Message], **fields: Any) -> Completion:
        """At temperature 0, unless the model takes no temperature but its own, as reasoning models do."""
        if self._takes_temperature:
            try:
                return await self.complete(messages, temperature=0, **fields)
            except Rejected as error:
                if "temperature" not in str(error):
                    raise
        reply = await self.complete(messages, **fields)
        if self._takes_temperature:
            self._takes_temperature = False
            logger.warning("%s refuses temperature 0, so it samples at its own", self.model)
        return reply

    def watched(self) -> AbstractAsyncContextManager[None]:
        """A failure inside this becomes `EngineDown`, unless the fault was that request's own."""
        trial = {"model": self.model, "messages": [{"role": "user", "content": "Hi"}], self._limit_field: 1}
        return self.server.watched(self._path, trial, self._read)

    def _read(self, reply: Any) -> Completion:
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        if (reason := choice.get("finish_reason")) in ("abort", "error"):
            raise EngineError(f"{self.server.url} ended a request with {reason!r}")
        names = "prompt_tokens", "completion_tokens", "total_tokens"
        prompt, sampled, total = (int(usage.get(name) or 0) for name in names)
        if prompt:  # some services leave hidden reasoning out of `completion_tokens`
            sampled = max(sampled, total - prompt)
        counts = sampled or None, prompt or None
        if str(reason).startswith("content_filter"):
            return Completion({"role": "assistant", "content": ""}, False, *counts, withheld=True)
        # Services refuse their own empty fields, such as `tool_calls: []`, when these come back.
        said = {name: value for name, value in choice["message"].items() if value}
        message: Message = {"role": "assistant", "content": "", **said}
        calls = message.get("tool_calls", ())
        if not isinstance(message["content"], str) or not all(type(c["function"]) is dict for c in calls):
            raise TypeError("not an assistant message")
        return Completion(message, reason == "length", *counts)


def is_filtered(refusal: Rejected) -> bool:
    """Whether a content filter refused the prompt."""
    return bool(_FILTERED.search(str(refusal)))


def only_model(server: ModelServer, cards: Sequence[dict[str, Any]]) -> str:
    if len(cards) != 1:
        raise ConfigError(f"{server.url} lists {len(cards)} models; name one (--model, model=)")
    return cards[0]["id"]


def owner_of(model: str, cards: Sequence[dict[str, Any]]) -> str:
    """What the server calls itself, on this model's card or else on its first."""
    return str(next((card for card in cards if card["id"] == model), next(iter(cards), {})).get("owned_by"))


def _sendable(message: Message) -> Message:
    """Nothing that a model wrote earlier may make the service refuse the conversation."""
    if isinstance(content := message.get("content"), str):
        message = message | {"content": well_formed(content)}
    if message["role"] == "tool" and "tool_call_id" not in message:
        return message | {"role": "user"}
    if calls := message.get("tool_calls"):
        return message | {"tool_calls": [call | {"function": _parsable(call["function"])} for call in calls]}
    return message


def _parsable(function: dict[str, Any]) -> dict[str, Any]:
    arguments = function.get("arguments")
    try:
        text = arguments if isinstance(arguments, str) else orjson.dumps(arguments).decode()
        is_object = isinstance(orjson.loads(text), dict)
    except (ValueError, TypeError):
        is_object = False
    return function | {"name": function.get("name") or "unnamed", "arguments": text if is_object else "{}"}
