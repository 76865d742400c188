"""The back ends over an index that we pushed, and over one that was attached."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from searchenv.backends.keywords import PHRASE_CANDIDATES, first_terms, phrases_doubled, stop_word_terms
from searchenv.backends.opensearch import pushed
from searchenv.backends.opensearch.address import Address
from searchenv.backends.opensearch.attached import Attached
from searchenv.backends.opensearch.cluster import Cluster, Refused
from searchenv.backends.opensearch.grep import grep
from searchenv.backends.opensearch.layout import filtered, neighbours
from searchenv.backends.opensearch.searches import Searches, count_of
from searchenv.backends.patterns import Pattern
from searchenv.backends.services.attached import Attachment
from searchenv.backends.services.backend import Found, ServiceBackend, with_ties_settled
from searchenv.backends.services.layout import Clause, Row
from searchenv.backends.services.pushed import unpack_tasks
from searchenv.clients.gate import Limits
from searchenv.core.errors import BackendError, ConfigError, CorpusError, ToolError
from searchenv.core.sync import run_sync

Index = pushed.Pushed | Attached  # its `whole` and `keys_alone` say what each hit of a search is to hold


def open_index(
    source: str | Attachment,
    limits: Limits,
    *,
    embedder: str | None = None,
    device: str | None = None,
    threads: int = 1,
    ann_ef: int = 128,
    grep_budget: int = 1_000_000_000,
) -> ServiceBackend:
    """`source` is a pushed index's address, or maps an attached one. The options are a folder's."""
    for option, value in {"threads": threads, "ann_ef": ann_ef, "grep_budget": grep_budget}.items():
        if not isinstance(value, int) or value < 0:
            raise ConfigError(f"back-end option {option!r} must be a whole number, 0 or more: {value!r}")
    cluster = Cluster(address := Address.of(source if isinstance(source, str) else source.namespace))
    indexes = run_sync(cluster.indexes(address.index, limits.deadline, limits.timeout))
    if not indexes:
        raise CorpusError(f"{address} does not exist. If a push to it was interrupted, run that again")
    model = {"location": embedder, "device": device, "threads": threads}
    if isinstance(source, Attachment):  # by its own name, since an alias may carry a filter
        layout = Attached(source, address.index, indexes)
        return AttachedIndex(Searches(cluster, address.index, limits), layout, model, ann_ef)
    (name, index), *others = indexes.items()
    if others or not (record := pushed.Record.of(index, address)):
        raise CorpusError(f"{address} was not written by `searchenv push`; use `searchenv attach` on it")
    record.require_whole(address)
    count = run_sync(count_of(cluster, name, pushed.IS_DOCUMENT, limits.deadline, limits.timeout))
    if count != record.documents:
        raise record.miscounted(address, count)
    # Not by the alias, so that no later push can change the corpus under a run.
    return PushedIndex(Searches(cluster, name, limits), record, model, ann_ef, grep_budget)


class _OverIndex(ServiceBackend):
    _layout: Index

    def __init__(self, searches: Searches, layout: Index, model: Mapping[str, Any], ann_ef: int) -> None:
        super().__init__(searches.address, layout, model, scorer="OpenSearch")
        self._searches, self._ann_ef = searches, ann_ef

    def usage(self) -> dict[str, int]:
        return self._searches.usage()

    async def _select(self, where: list[Clause], limit: int, whole: bool) -> list[Row]:
        return await self._searches.hits(self._search({"bool": {"filter": where}}, limit, whole))

    async def _ask(self, query: Clause, by_words: bool, limit: int, whole: bool, **more: Any) -> list[Found]:
        rows = await self._searches.hits(self._search(query, limit, whole) | more, weighs_terms=by_words)
        return self._in_order(rows, lambda row: float(row["_score"]), whole)

    def _search(self, query: Clause, limit: int, whole: bool) -> dict[str, Any]:
        return {"query": query, "size": limit, **(self._layout.whole if whole else self._layout.keys_alone)}


class PushedIndex(_OverIndex):
    """Every shard breaks ties by the stored rank, so one query gives the exact top."""

    _layout: pushed.Pushed

    def __init__(
        self, searches: Searches, record: pushed.Record, model: Mapping[str, Any], ann_ef: int, budget: int
    ) -> None:
        super().__init__(searches, pushed.Pushed(record), model, ann_ef)
        self._task_rows, self._grep_budget = record.tasks, budget

    def default_tasks(self) -> str | None:
        parts = [run_sync(self._select([self._layout.keyed([id])], 1, True)) for id in self._task_rows]
        if not all(parts):
            raise BackendError(f"{self.address} has lost its tasks; push it again", retryable=False)
        return unpack_tasks("".join(row["_source"][pushed.TASKS] for (row,) in parts)) if parts else None

    async def _by_words(self, text: str, where: list[Clause], limit: int, whole: bool) -> list[Found]:
        analysis = self.capabilities.text_analysis
        if terms := first_terms(analysis.query_terms(text)):
            query = filtered(self._layout.matching([pushed.WORDS], terms), where)
            return await self._top(query, limit, whole, by_words=True)
        if not (terms := stop_word_terms(text, analysis)):
            return []
        query = filtered(self._layout.matching([pushed.WORDS, pushed.TITLE_WORDS], terms), where)
        found = await self._top(query, max(limit, PHRASE_CANDIDATES), True, by_words=True)
        ranked = ((each, each.score) for each in found)
        doubled = phrases_doubled(text, analysis.language, ranked, lambda of: self._document(of.row), limit)
        rescored = [each._replace(score=score) for each, score in doubled]
        return sorted(rescored, key=lambda each: (-each.score, each.key))[:limit]

    async def _by_vector(
        self, vector: np.ndarray, where: list[Clause], limit: int, whole: bool
    ) -> list[Found]:
        query = self._layout.nearest(vector, max(limit, self._ann_ef), where)
        found = await self._top(query, limit, whole, by_words=False)
        return [each._replace(score=2 * each.score - 1) for each in found]

    async def _grep(self, pattern: Pattern, where: list[Clause], limit: int) -> list[Found]:
        rows = await grep(self._searches, self._layout, pattern, where, limit, self._grep_budget)
        return self._in_order(rows, lambda row: 1.0, True)

    async def _top(self, query: Clause, limit: int, whole: bool, *, by_words: bool) -> list[Found]:
        return await self._ask(query, by_words, limit, whole, sort=["_score", pushed.RANK])


class AttachedIndex(_OverIndex):
    _layout: Attached

    async def _by_words(self, text: str, where: list[Clause], limit: int, whole: bool) -> list[Found]:
        if not (query := self._layout.matching(text)):
            return []
        try:
            return await with_ties_settled(partial(self._ask, filtered(query, where), True), limit, whole)
        except Refused as error:  # only its own analyzers know how many terms a text has
            if "too_many_" in str(error) and "clauses" in str(error):
                raise ToolError("the query has too many words; shorten it") from None
            raise

    async def _by_vector(
        self, vector: np.ndarray, where: list[Clause], limit: int, whole: bool
    ) -> list[Found]:
        async def ask(limit: int, whole: bool) -> list[Found]:
            query = neighbours(self._layout.vector or "", vector, max(limit, self._ann_ef), where)
            return await self._ask(query, False, limit, whole)

        return await with_ties_settled(ask, limit, whole)
