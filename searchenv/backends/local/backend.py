"""The back end over a corpus folder. Its parts deal in ranks, and only the results become documents."""

from collections.abc import Iterable, Mapping, Sequence, Set
from functools import lru_cache
from pathlib import Path

import numpy as np

from searchenv.backends.fusion import fuse, fusion_depth
from searchenv.backends.labels import TABLE, NameTable
from searchenv.backends.local.bm25 import Bm25
from searchenv.backends.local.fields import Fields
from searchenv.backends.local.manifest import read_manifest
from searchenv.backends.local.store import Ranked, Store
from searchenv.backends.protocol import Capabilities, Hit, Mode, Query
from searchenv.backends.text import analysis_of
from searchenv.core.config import FieldKind
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError
from searchenv.core.sync import may_block, on_thread

# Below this size a BM25 search is over sooner than a hand-off to another thread: compiled, and by Tantivy.
INLINE_DOCUMENTS, INLINE_BY_TANTIVY = 2_000_000, 200_000
# Words single a document out if all that have them fit a page of results, and are few for the corpus's size.
RARE_DOCUMENTS, RARE_SHARE = 5, 0.005
ANALYSED_DOCUMENTS = 256  # kept, since siblings have the same targets


class LocalBackend:
    """Every option concerns querying; what a corpus holds was settled when it was indexed.

    Args:
        embedder: Where the corpus's embedding model is now, if it has moved: a folder, a hub name or a URL.
        device: The torch device for queries under sentence-transformers; the CPU by default.
        threads: ONNX Runtime's threads for queries; 0 is every core.
        ann_ef: The beam of the ANN search. Wider is slower and nearer to exact, and 0 is exact.
        bm25_budget: Accepted, and without effect: BM25 is always exact.
        grep_budget: The work for one regex search: bytes scanned, times the pattern's cost.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        embedder: str | None = None,
        device: str | None = None,
        threads: int = 1,
        ann_ef: int = 128,
        bm25_budget: int = 0,
        grep_budget: int = 1_000_000_000,
    ) -> None:
        counts = {
            "threads": threads,
            "ann_ef": ann_ef,
            "bm25_budget": bm25_budget,
            "grep_budget": grep_budget,
        }
        for name, value in counts.items():
            if not isinstance(value, int) or value < 0:
                raise ConfigError(f"back-end option {name!r} must be a whole number, 0 or more: {value!r}")
        self.folder = Path(folder)
        self.manifest = read_manifest(self.folder)
        self.store = Store(self.folder / "documents")
        language, fingerprint = self.manifest["language"], self.manifest["fingerprint"]
        self._analysis = analysis_of(language, self.manifest["analysis"])
        self._bm25 = Bm25(self.folder, self.store, self._analysis, has_postings=self.manifest["version"] > 1)
        self._fields, self._grep_budget = Fields(self.store, fingerprint), grep_budget
        modes: set[Mode] = {"bm25", "regex"}
        if vectors := self.manifest.get("vectors"):
            from searchenv.backends.local.nearest import Nearest
            from searchenv.backends.models.embedder import query_embedder

            self._embedder = query_embedder(
                vectors["embedder"], location=embedder, device=device, threads=threads
            )
            self._nearest = Nearest(self.folder.absolute(), vectors, ann_ef)
            modes |= {"semantic", "hybrid"}
        elif embedder:
            raise ConfigError(f"corpus {self.folder} has no vectors; index it with --embedder")
        self.capabilities = Capabilities(
            frozenset(modes),
            True,
            language,
            fingerprint,
            analysis=self._analysis.version,
            scorer=self._bm25.scorer_name,
        )
        self._terms_of = lru_cache(ANALYSED_DOCUMENTS)(self._analyse)
        self._is_quick = len(self.store) <= (
            INLINE_DOCUMENTS if self._bm25.is_compiled else INLINE_BY_TANTIVY
        )
        self.answers_at_once = self._is_quick and not vectors

    async def search(self, query: Query) -> list[Hit]:
        if query.mode not in self.capabilities.modes:
            raise ConfigError(f"corpus {self.folder} has no {query.mode} search; index it with --embedder")
        if query.mode == "bm25" and (self._is_quick or may_block()):
            ranked = self._rank(query)
        elif query.mode in ("bm25", "regex"):
            ranked = await on_thread("search", self._rank, query, threads=0)
        elif query.text.strip():
            vector = await self._embedder.embed_query(query.text)
            ranked = await on_thread("search", self._rank, query, vector, threads=0)
        else:
            ranked = []
        ranks, scores = zip(*ranked, strict=True) if ranked else ((), ())
        documents = self.store.read(map(self.store.rows.__getitem__, ranks))
        return list(map(Hit, documents, scores))

    async def fetch(self, ids: Sequence[str]) -> list[Document | None]:
        return [self.store.get(id) for id in ids]

    async def documents_named(self, names: Sequence[str]) -> dict[str, list[Document]]:
        """The documents that have each name as a parent, or as `title:` and their title."""
        if not (self.folder / TABLE).is_file():
            return {}
        table = NameTable(self.folder, self.store)
        return {name: found for name in table.among(names) if (found := table.documents(name))}

    def check_filters(self, fields: Mapping[str, FieldKind]) -> None:
        """Raise `ConfigError` if no document has a usable value for one of `fields`."""
        self._fields.check(fields)

    def singles_out(self, terms: Set[str], ids: Iterable[str]) -> bool:
        """Whether one of these documents has some of the terms, which few others have together."""
        most = min(RARE_DOCUMENTS, max(2, int(RARE_SHARE * len(self.store))))
        return any(
            self._bm25.tantivy.are_rare(held, most) for id in ids if (held := terms & self._terms_of(id))
        )

    def _analyse(self, id: str) -> frozenset[str]:
        document = self.store.get(id)
        text = f"{document.title}\n{document.text}" if document else ""
        return frozenset(self._analysis.query_terms(text))

    def _rank(self, query: Query, vector: np.ndarray | None = None) -> Ranked:
        allowed = self._fields.allowed(query.filters)
        if query.mode == "regex":
            from searchenv.backends.local.grep import grep

            found = grep(self.store, query.text, query.limit, allowed, self._grep_budget)
            return [(rank, 1.0) for rank in found]
        if vector is None:
            return self._bm25.search(query.text, query.limit, allowed)
        if query.mode == "semantic":
            return self._nearest.search(vector, query.limit, allowed)
        depth = fusion_depth(query.limit)
        both = self._bm25.search(query.text, depth, allowed), self._nearest.search(vector, depth, allowed)
        return fuse(([rank for rank, _ in ranked] for ranked in both), query.limit, tie=int)
