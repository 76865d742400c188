"""Reorders any back end's best results with a cross-encoder. A score depends only on its query and text."""

import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from searchenv.backends.models.embedder import CHARS_PER_TOKEN, MODEL_THREAD, loading, passage, running
from searchenv.backends.models.onnx import OnnxModel
from searchenv.backends.models.source import Source
from searchenv.backends.protocol import Backend, Hit, Query, Wrapper
from searchenv.core.errors import ConfigError
from searchenv.core.extras import require
from searchenv.core.hashing import id_hash
from searchenv.core.sync import on_thread
from searchenv.core.text import well_formed

Scorer = Callable[[list[tuple[str, str]]], np.ndarray]


class Reranked(Wrapper):
    """A back end whose ranked searches are rescored. Regex results, which have no ranking, pass through.

    Args:
        model: A cross-encoder's hub name or folder. It is loaded here, so that a bad one is refused at once.
        candidates: How many results to rescore, where the query's limit is lower.
        device: A torch device, for sentence-transformers; the CPU by default.
        threads: For ONNX Runtime; 0 is every core.
    """

    def __init__(
        self,
        backend: Backend,
        model: str,
        *,
        candidates: int = 20,
        device: str | None = None,
        threads: int = 1,
    ) -> None:
        if not isinstance(candidates, int) or candidates < 1:
            raise ConfigError(f"the reranker's candidates must be a whole number, 1 or more: {candidates!r}")
        self.backend, self._candidates, self._device, self._threads = backend, candidates, device, threads
        self._scorers: dict[int, Scorer] = {}
        with loading(model):
            self._source = Source(str(model))
            self._max_length = self._source.max_length()
            config = self._source.json("config.json")
            # Any other encoder would load too, under a head of random weights.
            heads = config.get("architectures") or ["ForSequenceClassification"]
            if not heads[0].endswith("ForSequenceClassification") or len(config.get("id2label", "1")) != 1:
                raise ConfigError(f"model {model} is not a cross-encoder with one score for each pair")
            self._score([("a query", "a text")])

    async def search(self, query: Query) -> list[Hit]:
        if query.mode == "regex" or query.limit < 1:
            return await self.backend.search(query)
        hits = await self.backend.search(replace(query, limit=max(query.limit, self._candidates)))
        if not hits:
            return []
        longest = self._max_length * CHARS_PER_TOKEN
        pairs = [(well_formed(query.text[:longest]), well_formed(passage(d)[:longest])) for d, _ in hits]
        scores = await on_thread(MODEL_THREAD, self._score, pairs)
        rescored = [Hit(hit.document, score) for hit, score in zip(hits, scores, strict=True)]
        return sorted(rescored, key=lambda hit: (-hit.score, id_hash(hit.document.id)))[: query.limit]

    def _score(self, pairs: list[tuple[str, str]]) -> list[float]:
        if os.getpid() not in self._scorers:
            self._scorers[os.getpid()] = self._load()
        with running(self._source.name):
            scores = np.reshape(self._scorers[os.getpid()](pairs), len(pairs))
            return np.asarray_chkfinite(scores).tolist()

    def _load(self) -> Scorer:
        """Scores are logits: a sigmoid would round the best of them to a tie at 1."""
        source = self._source
        if file := source.onnx_file(self._device):
            graph = OnnxModel(source, file, self._max_length, self._threads)
            return lambda pairs: graph.run(pairs, graph.first_output, lambda logits: logits)
        library = require("sentence_transformers", extra="sentence-transformers")
        model = library.CrossEncoder(
            source.name, revision=source.commit, max_length=self._max_length, device=self._device or "cpu"
        )
        size = 1 if model.device.type == "cpu" else 64  # on a CPU, padding costs more than batching saves
        return lambda pairs: model.predict(
            pairs, batch_size=size, activation_fn=lambda logits: logits, show_progress_bar=False
        )
