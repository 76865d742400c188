"""An OpenAI-compatible embeddings API.

We do not have the model's tokenizer, so a text that the service refuses is shortened until it fits: neither a
long document nor a policy's long query can cause a failure.
"""

import base64
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from searchenv.clients import openai
from searchenv.clients.gate import Gate, Limits
from searchenv.clients.http import JsonClient
from searchenv.core.concurrency import results_of
from searchenv.core.errors import BackendError, ConfigError
from searchenv.core.log import FirstWarning

KEY_VARIABLE = "SEARCHENV_EMBEDDING_KEY"
CONCURRENCY = 8
REQUEST_TEXTS = 32  # the most that text-embeddings-inference takes by default
DEADLINE, ATTEMPT_SECONDS = 120.0, 45.0
TOO_LARGE = (400, 413, 422)
SHORTEST_CUT = 64  # characters; a shorter text was refused for some other reason


class EmbeddingApi:
    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query:
            raise ConfigError(
                f"an embedder's URL is stored with the corpus, so it may hold no password or query; "
                f"put the key in {KEY_VARIABLE}"
            )
        base = parts._replace(path=openai.api_path(parts.path).removesuffix("/embeddings")).geturl()
        self._client = JsonClient(base, error=BackendError, key=openai.key_for(url, KEY_VARIABLE))
        limits = Limits(deadline=DEADLINE, timeout=ATTEMPT_SECONDS)
        self._gate = Gate(self._client.url, limits, slots=CONCURRENCY)
        self._warn = FirstWarning()

    async def only_model(self) -> str:
        reply = await self._client.send("GET", "/models")
        try:
            names = [str(model["id"]) for model in self._client.parse(reply)["data"]]
        except (KeyError, TypeError):
            names = []
        if len(names) != 1:
            raise ConfigError(
                f"{self._client.url} lists {len(names)} models; choose one with the option model=NAME"
            )
        return names[0]

    async def embed(self, model: str, texts: Sequence[str]) -> np.ndarray:
        return await self._in_parts(model, [text or "." for text in texts], REQUEST_TEXTS)  # "" is refused

    async def _in_parts(self, model: str, texts: list[str], size: int) -> np.ndarray:
        parts = [texts[start : start + size] for start in range(0, len(texts), size)]
        return np.concatenate(await results_of(parts, partial(self._request, model), limit=CONCURRENCY))

    async def _request(self, model: str, texts: list[str]) -> np.ndarray:
        async def attempt() -> np.ndarray | None:
            body = {"model": model, "input": texts, "encoding_format": "base64"}
            reply = await self._client.send("POST", "/embeddings", body)
            if reply.status in TOO_LARGE and (len(texts) > 1 or len(texts[0]) > SHORTEST_CUT):
                return None
            return self._vectors(self._client.parse(reply), len(texts))

        vectors = await self._gate.call(attempt)
        if vectors is not None:
            return vectors
        if len(texts) > 1:
            return await self._in_parts(model, texts, (len(texts) + 1) // 2)
        self._warn("%s refused a text of %d characters; such texts are cut", self._client.url, len(texts[0]))
        return await self._request(model, [texts[0][: len(texts[0]) * 3 // 4]])

    def _vectors(self, reply: Any, count: int) -> np.ndarray:
        with suppress(AttributeError, KeyError, TypeError, ValueError):
            rows = {row.get("index", place): row["embedding"] for place, row in enumerate(reply["data"])}
            vectors = np.array([_decode(rows[index]) for index in range(count)], np.float32)
            if len(rows) == count and vectors.ndim == 2 and vectors.size:
                return vectors
        raise BackendError(f"{self._client.url} did not answer with one embedding for each text")


def _decode(embedding: Any) -> Any:
    """Some services ignore the request for base64."""
    return np.frombuffer(base64.b64decode(embedding), "<f4") if isinstance(embedding, str) else embedding
