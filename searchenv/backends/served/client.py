"""The back end for `searchenv serve`. It takes answers only from the corpus version that it opened."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, TypeVar

from yarl import URL

from searchenv.backends.filters import bound_of
from searchenv.backends.protocol import Capabilities, Filter, Hit, Query
from searchenv.backends.served import wire
from searchenv.clients.gate import Gate, Limits
from searchenv.clients.http import JsonClient, Reply
from searchenv.core.config import FieldKind
from searchenv.core.data import Document
from searchenv.core.errors import BackendError, ConfigError, ToolError
from searchenv.core.sync import run_sync
from searchenv.core.text import well_formed

T = TypeVar("T")

SLOTS = 64


class _OlderServer(BackendError):
    """It lacks a route that was added later."""


class ServedBackend:
    def __init__(self, url: str, limits: Limits) -> None:
        token = os.environ.get(wire.TOKEN_VARIABLE)
        self._client = JsonClient(url, error=BackendError, key=token)
        if URL(url).password or URL(url).query:  # the config is written into run files
            raise ConfigError(
                f"give the corpus as {self._client.url}, and its token in {wire.TOKEN_VARIABLE}"
            )
        self._gate = Gate(f"the server at {self._client.url}", limits, slots=SLOTS)
        self._requests = 0
        self.capabilities, self._metadata_fields = run_sync(self._ask("/corpus", None, _corpus))
        headers = {wire.FINGERPRINT_HEADER: self.capabilities.fingerprint or ""}
        self._client = JsonClient(url, error=BackendError, key=token, headers=headers)

    async def search(self, query: Query) -> list[Hit]:
        if len(query.text) > wire.MAX_QUERY_CHARS:
            raise ToolError(f"The query is longer than {wire.MAX_QUERY_CHARS:,} characters.")
        if query.limit < 1:
            return []
        request = {
            "text": well_formed(query.text),
            "limit": min(query.limit, wire.MAX_LIMIT),
            "mode": query.mode,
            "filters": list(map(_sendable, query.filters)),
        }
        return await self._ask("/search", request, _hits)

    async def fetch(self, ids: Sequence[str]) -> list[Document | None]:
        found: list[Document | None] = []
        for start in range(0, len(ids), wire.MAX_IDS):
            batch = [well_formed(id) for id in ids[start : start + wire.MAX_IDS]]
            found += await self._ask("/fetch", {"ids": batch}, _documents)
        return [each if each and each.id == id else None for each, id in zip(found, ids, strict=True)]

    async def documents_named(self, names: Sequence[str]) -> dict[str, list[Document]]:
        found: dict[str, list[Document]] = {}
        names = [name for name in names if name == well_formed(name)]
        with suppress(_OlderServer):
            for start in range(0, len(names), wire.MAX_IDS):
                request = {"names": names[start : start + wire.MAX_IDS]}
                found |= await self._ask("/named", request, _named)
        return found

    def check_filters(self, fields: Mapping[str, FieldKind]) -> None:
        run_sync(self._ask("/check_filters", {"fields": dict(fields)}, lambda answer: answer["status"]))

    def default_tasks(self) -> str | None:
        return run_sync(self._ask("/tasks", None, lambda answer: answer["jsonl"]))

    def usage(self) -> dict[str, int]:
        return {"queries": self._requests, "failed_requests": self._gate.failed_requests}

    async def _ask(self, path: str, request: Any, read: Callable[[Any], T]) -> T:
        async def send() -> T:
            reply = await self._client.send("POST" if request else "GET", wire.PREFIX + path, request)
            self._blame(reply, opening=request is None)
            answer = self._client.parse(reply)
            try:
                return read(answer)
            except (KeyError, TypeError):
                raise BackendError(f"{self._client.url} did not answer as `searchenv serve` does") from None

        answer = await self._gate.call(send)
        self._requests += request is not None
        return answer

    def _blame(self, reply: Reply, *, opening: bool) -> None:
        """Raise if the reply names a mistake of the model's or the user's."""
        ours = reply.body.startswith(b'{"searchenv":')  # a proxy's refusal must not reach the policy
        if ours and reply.status == wire.MODEL_MISTAKE:
            raise ToolError(self._client.parse(reply._replace(status=200))["error"])
        if ours and (reply.status == 400 or (opening and reply.status in (401, 403))):
            raise ConfigError(f"{self._client.url}: {self._client.reason(reply)}")
        if opening and reply.status in (404, 405):
            raise ConfigError(f"{self._client.url} is not the address of a `searchenv serve`")
        if ours and reply.status == 404:
            raise _OlderServer(f"{self._client.url} runs an older searchenv", retryable=False)


def _sendable(filter: Filter) -> dict[str, Any]:
    bound_of(filter)  # a value that JSON cannot carry is the model's mistake, as it is locally
    value = float(filter.value) if isinstance(filter.value, float) else well_formed(str(filter.value))
    return asdict(filter) | {"value": value}


def _corpus(answer: Any) -> tuple[Capabilities, list[str] | None]:
    return wire.capabilities_from_json(answer), answer.get("metadata_fields")


def _hits(answer: Any) -> list[Hit]:
    return [Hit(wire.document_from_json(hit["document"]), hit["score"]) for hit in answer["hits"]]


def _named(answer: Any) -> dict[str, list[Document]]:
    return {name: list(map(wire.document_from_json, rows)) for name, rows in answer["named"].items()}


def _documents(answer: Any) -> list[Document | None]:
    return [row and wire.document_from_json(row) for row in answer["documents"]]
