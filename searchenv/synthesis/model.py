"""A model that answers in JSON. Every reply goes into a journal first, so no call is paid for twice.

The journal is keyed by the request. A job resumes by running again from its start.
"""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import xxhash
from pydantic import BaseModel

from searchenv.clients.chat_api import ChatApi
from searchenv.core.data import Document
from searchenv.core.hashing import derive_seed
from searchenv.core.text import shorten
from searchenv.tools.escape import escaper

T = TypeVar("T", bound=BaseModel)

JOURNAL = "calls.jsonl"
TRIES = 2  # at a reply that is the JSON asked for
DOCUMENT_CHARS = 4000  # of each document in a prompt
CHARS_PER_TOKEN = 4

escape = escaper()


class Unreadable(Exception):
    """The model did not send the JSON that was asked for."""


class Model:
    """Args:
    max_tokens: For one reply, reasoning included.
    json_schema: Ask the server to constrain replies. Not every server can.

    Attributes:
        usage: The calls and tokens of this process. Those answered from the journal are `reused_calls`.
    """

    def __init__(self, api: ChatApi, folder: Path, max_tokens: int = 2048, json_schema: bool = False) -> None:
        self.api, self.max_tokens, self.json_schema = api, max_tokens, json_schema
        self.usage = Counter(dict.fromkeys(("calls", "reused_calls", "input_tokens", "output_tokens"), 0))
        self._journal, self._replies = folder / JOURNAL, dict[str, str]()
        for line in self._journal.read_bytes().splitlines() if self._journal.exists() else ():
            with suppress(ValueError, KeyError, TypeError):  # blank, or torn by a crash
                entry = json.loads(line)
                self._replies.setdefault(entry["key"], entry["reply"])

    async def ask(self, instructions: str, material: str, shape: type[T], seed: int = 0) -> T:
        """Raises `Unreadable`, or what `ChatApi.complete` raises."""
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": material}]
        fields: dict[str, Any] = {"max_tokens": self.max_tokens}
        if self.json_schema:
            schema = {"name": shape.__name__, "schema": shape.model_json_schema()}
            fields["response_format"] = {"type": "json_schema", "json_schema": schema}
        for attempt in range(TRIES):
            reply = await self._complete(messages, fields | {"seed": derive_seed(seed, attempt)})
            if (value := _last_object(reply, shape)) is not None:
                return value
        raise Unreadable

    async def _complete(self, messages: list[dict[str, Any]], fields: dict[str, Any]) -> str:
        key = xxhash.xxh3_128_hexdigest(json.dumps([await self.api.model_name(), messages, fields]).encode())
        if key in self._replies:
            self.usage["reused_calls"] += 1
            return self._replies[key]
        if await self.api.is_hosted():  # the seed stays in the key, where it tells one try from the next
            fields = fields | {"seed": None}
        done = await self.api.complete(messages, **fields)
        with open(self._journal, "a", encoding="utf-8") as journal:  # the first newline ends a torn line
            journal.write("\n" + json.dumps({"key": key, "reply": done.text}))
        self.usage.update(calls=1, input_tokens=done.prompt_tokens or 0, output_tokens=done.tokens or 0)
        return self._replies.setdefault(key, done.text)  # of two sent at once, a resumed job sees the first


def listing(documents: Sequence[Document]) -> str:
    """Documents for a prompt, numbered from 1. Their text cannot close its tag or start another."""
    blocks = []
    for number, document in enumerate(documents, 1):
        title = escape(shorten(" ".join(document.title.split()), 300)).replace('"', "&quot;")
        text = escape(document.text[:DOCUMENT_CHARS])
        blocks.append(f'<doc number="{number}" title="{title}">\n{text}\n</doc>')
    return "\n".join(blocks)


def _last_object(reply: str, shape: type[T]) -> T | None:
    """Models wrap JSON in prose and fences, and may correct themselves."""
    decoder, found, at = json.JSONDecoder(strict=False), None, reply.find("{")
    while at >= 0:
        try:
            value, end = decoder.raw_decode(reply, at)
            found = shape.model_validate(value)
        except (ValueError, RecursionError):
            end = at + 1
        at = reply.find("{", end)
    return found
