"""Texts to unit vectors. Queries are embedded as the corpus's documents were, or not at all."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from searchenv.backends.models.batching import Batcher
from searchenv.backends.models.encoders import Encoder, load_encoder
from searchenv.backends.models.source import Source
from searchenv.backends.models.spec import PROBE_SIZE, PROBE_TEXT, EmbedderSpec, known_prefixes, read_spec
from searchenv.core.data import Document
from searchenv.core.errors import BackendError, ConfigError, Failure, UsageError, describe
from searchenv.core.sync import on_thread, run_sync
from searchenv.core.text import shorten, well_formed

CHARS_PER_TOKEN = 32  # a generous bound, so that a book is not tokenised for the sake of its first page
API_CONCURRENCY = 8
MODEL_THREAD = "model"  # models run on this one thread, off the event loop, so they need no locks

_SETTINGS = ("model", "runtime", "onnx_file", "pooling", "query_prefix", "document_prefix", "max_length")


def passage(document: Document) -> str:
    """A document as models read it."""
    return f"{document.title} {document.text}".strip()


class Embedder:
    """Loads its model on first use in each process. Make one with `new_embedder` or `query_embedder`.

    Attributes:
        notes: What had to be assumed about the model, as lines for the user.
    """

    def __init__(self, spec: EmbedderSpec, *, device: str | None, threads: int, for_queries: bool) -> None:
        self.spec = spec
        self.notes: list[str] = []
        self._options: dict[str, Any] = {"device": device, "threads": threads, "for_queries": for_queries}
        self._encoders: dict[int, Encoder] = {}
        self._verified = False
        self._queries = Batcher(self._embed_queries, API_CONCURRENCY if spec.url else 1)
        if spec.url:
            from searchenv.clients.embedding_api import EmbeddingApi

            self._api = EmbeddingApi(spec.url)

    async def embed_query(self, text: str) -> np.ndarray:
        """Batched with concurrent calls, and cached. Do not write to the result."""
        return await self._queries.get(text)

    def embed_documents(self, texts: Sequence[str]) -> np.ndarray:
        return run_sync(self._embed(texts, self.spec.document_prefix))

    async def _embed_queries(self, texts: list[str]) -> np.ndarray:
        if not self._verified and not self.spec.agrees_with(await self._probed()):
            raise ConfigError(
                f"{self.spec.url or self.spec.model} does not give the vectors that this corpus was "
                "embedded with; point the back end's `embedder` at that model, or index again"
            )
        self._verified = True
        return await self._embed(texts, self.spec.query_prefix)

    async def _probed(self) -> EmbedderSpec:
        vector = (await self._embed([PROBE_TEXT], self.spec.query_prefix))[0]
        probe = tuple(round(value, 5) for value in vector[:PROBE_SIZE].tolist())
        return self.spec.model_copy(update={"dimensions": len(vector), "probe": probe})

    async def _embed(self, texts: Sequence[str], prefix: str) -> np.ndarray:
        longest = (self.spec.max_length or 8192) * CHARS_PER_TOKEN
        texts = [well_formed(text.strip()[:longest]) for text in texts]
        if self.spec.url:
            vectors = await self._api.embed(self.spec.model, [prefix + text for text in texts])
        else:
            vectors = await on_thread(MODEL_THREAD, self._encode, texts, prefix)
        vectors = np.asarray(vectors, np.float32)
        if not np.isfinite(vectors).all():
            raise BackendError(f"{self.spec.model} gave a vector that is not finite", retryable=False)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def _encode(self, texts: list[str], prefix: str) -> np.ndarray:
        if os.getpid() not in self._encoders:
            with loading(self.spec.model):
                self._encoders[os.getpid()] = load_encoder(self.spec, **self._options)
        with running(self.spec.model):
            return self._encoders[os.getpid()](texts, prefix)


def new_embedder(name: str, *, device: str | None = None, threads: int = 0, **settings: Any) -> Embedder:
    """An embedder for a new corpus, loaded and tried, so that a bad one is refused before any long work.

    Args:
        name: A hub name, a folder, or the URL of an OpenAI-compatible API.
        device: A torch device, for sentence-transformers.
        threads: For ONNX Runtime; 0 is every core.
        settings: Overrule what the model declares. `model` names the model behind a URL.
    """
    given = {key: value for key, value in settings.items() if value is not None}
    is_url, notes = "://" in name, list[str]()
    allowed = [key for key in _SETTINGS if key.endswith("_prefix") or (key == "model") == is_url]
    if unknown := sorted(given.keys() - set(allowed)):
        raise ConfigError(f"this embedder has no setting {unknown[0]!r}; choose from {', '.join(allowed)}")
    with loading(name):
        if is_url:
            from searchenv.clients.embedding_api import EmbeddingApi

            model = given.get("model") or run_sync(EmbeddingApi(name).only_model())
            declared = {"runtime": "api", "url": name, "model": model, **known_prefixes(model, given, notes)}
            spec = EmbedderSpec.from_json(declared | given)
        else:
            spec = read_spec(Source(name), given, device, notes)
        embedder = Embedder(spec, device=device, threads=threads, for_queries=False)
        embedder.spec, embedder.notes = run_sync(embedder._probed()), notes
    return embedder


def query_embedder(
    entry: Mapping[str, Any], *, location: str | None = None, device: str | None = None, threads: int = 1
) -> Embedder:
    """The embedder that a manifest's `embedder` entry describes. Nothing is loaded until the first query.

    Args:
        location: Where the same model is now, if it has moved: a folder, a hub name or a URL.
    """
    spec = EmbedderSpec.from_json(entry)
    location = location and str(location)  # a folder may be given as a Path
    if location and "://" in location:
        spec = spec.model_copy(update={"runtime": "api", "url": location})
    elif location and spec.url:
        raise ConfigError(f"this corpus was embedded through an API, so `embedder` must be a URL: {location}")
    elif location and location != spec.model:
        spec = spec.model_copy(update={"model": location, "revision": None})
    return Embedder(spec, device=device, threads=threads, for_queries=True)


@contextmanager
def loading(model: str) -> Iterator[None]:
    """A model that does not load is the user's to correct, whichever library objects."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, Failure) else describe(error)
        raise ConfigError(f"cannot use model {model}: {shorten(cause, 300)}") from error


@contextmanager
def running(model: str) -> Iterator[None]:
    """A loaded model that breaks is our failure."""
    try:
        yield
    except Exception as error:
        raise BackendError(f"{model} failed: {shorten(describe(error), 300)}", retryable=False) from error
