"""The back end over a namespace. turbopuffer promises no order among equal scores, so we settle ties here."""

from functools import partial

import numpy as np

from searchenv.backends.patterns import Pattern
from searchenv.backends.services.attached import Attachment
from searchenv.backends.services.backend import TIE_ROWS, Found, ServiceBackend, with_ties_settled
from searchenv.backends.services.layout import Clause, Row
from searchenv.backends.services.pushed import unpack_tasks
from searchenv.backends.turbopuffer import pushed
from searchenv.backends.turbopuffer.address import Address
from searchenv.backends.turbopuffer.attached import Attached
from searchenv.backends.turbopuffer.connection import Connection
from searchenv.backends.turbopuffer.layout import Namespace
from searchenv.clients.gate import Limits
from searchenv.core.errors import CorpusError, ToolError
from searchenv.core.sync import run_sync
from searchenv.core.text import well_formed

MAX_QUERY_CHARS = 8192  # turbopuffer's
SCAN_BUDGET = 1_000_000_000  # for a costly pattern with no plain word in it: bytes, times its cost
BY_ID = ["id", "asc"]


class TurbopufferBackend(ServiceBackend):
    """`source` names a pushed namespace or maps an attached one. The model's options are a folder's."""

    _layout: Namespace

    def __init__(
        self,
        source: str | Attachment,
        limits: Limits,
        *,
        region: str | None = None,
        embedder: str | None = None,
        device: str | None = None,
        threads: int = 1,
    ) -> None:
        layout: Namespace
        if isinstance(source, Attachment):
            self._connection = Connection(Address.of(source.namespace, region or source.region), limits)
            layout = Attached(source, self._connection.metadata)
        else:
            self._connection = Connection(Address.of(source, region), limits)
            layout = pushed.Pushed(self._read_record())
        model = {"location": embedder, "device": device, "threads": threads}
        super().__init__(self._connection.address, layout, model, billed=True)

    def default_tasks(self) -> str | None:
        packed = self._own_row(pushed.TASKS)[0].get(pushed.TASKS)
        return packed and unpack_tasks(packed)

    def usage(self) -> dict[str, int]:
        return self._connection.usage()

    async def _by_words(self, text: str, where: list[Clause], limit: int, whole: bool) -> list[Found]:
        """As in a local corpus, stop words count only in a query that has nothing else."""
        words = well_formed(text[:MAX_QUERY_CHARS]).split()
        analysis = self.capabilities.text_analysis
        for terms_of in (analysis.query_terms, analysis.all_terms):
            if kept := " ".join([word for word in words if terms_of(word)]):
                clauses = [[attribute, "BM25", kept] for attribute in self._layout.words]
                rank_by = clauses[0] if len(clauses) == 1 else ["Sum", clauses]
                return await with_ties_settled(partial(self._ask, rank_by, where), limit, whole)
        return []

    async def _by_vector(
        self, vector: np.ndarray, where: list[Clause], limit: int, whole: bool
    ) -> list[Found]:
        rank_by = [self._layout.vector, "ANN", vector]
        return await with_ties_settled(partial(self._ask, rank_by, where), limit, whole)

    async def _grep(self, pattern: Pattern, where: list[Clause], limit: int) -> list[Found]:
        layout, size = self._layout, self._connection.metadata.get("approx_logical_bytes", 0)
        if pattern.cost > 1 and not pattern.gate and pattern.cost * size > SCAN_BUDGET:
            raise ToolError("the pattern is too costly. Put a rare word in it, or use fewer wildcards")
        where = [*where, ["Or", [[attribute, "Regex", pattern.regex] for attribute in layout.patterns]]]
        # Someone else's ids may follow the source order, so a page of them is put in ours.
        whole = layout.ids_are_hashes
        query = self._query(BY_ID, where, limit + 1 if whole else max(TIE_ROWS, limit), whole)
        rows = await self._connection.rows(query, has_pattern=True)
        return self._in_order(rows, lambda row: 1.0, whole)[:limit]

    async def _select(self, where: list[Clause], limit: int, whole: bool) -> list[Row]:
        return await self._connection.rows(self._query(BY_ID, where, limit, whole))

    async def _ask(self, rank_by: Clause, where: list[Clause], limit: int, whole: bool) -> list[Found]:
        rows = await self._connection.rows(self._query(rank_by, where, limit, whole))
        if rank_by[1] == "ANN":
            return self._in_order(rows, lambda row: 1 - row["$dist"], whole)  # the cosine
        return self._in_order(rows, lambda row: float(row["$dist"]), whole)

    def _query(self, rank_by: Clause, where: list[Clause], limit: int, whole: bool) -> Row:
        layout, query = self._layout, {"rank_by": rank_by, "limit": limit}
        if names := layout.attributes if whole else [name for name in [layout.key_attribute] if name != "id"]:
            query["include_attributes"] = names
        if where:
            query["filters"] = ["And", where]
        return query

    def _read_record(self) -> pushed.Record:
        address = self._connection.address
        if pushed.RECORD not in self._connection.metadata["schema"]:
            raise CorpusError(f"{address} was not written by `searchenv push`; use `searchenv attach` on it")
        record = pushed.Record.from_rows(self._own_row(pushed.RECORD), address)
        record.require_whole(address)
        return record

    def _own_row(self, attribute: str) -> list[Row]:
        return run_sync(self._connection.rows(pushed.RECORD_QUERY | {"include_attributes": [attribute]}))
