"""Sends the searches that are asked for together as one batch, and takes only whole answers.

OpenSearch answers 200 for a batch in which an item failed, and for a search that missed a shard. Here each
search has its own slot, deadline and retries, so its neighbours' fate is not its own.
"""

import asyncio
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from searchenv.backends.opensearch.cluster import Cluster, json_line
from searchenv.backends.services.layout import Clause, Row
from searchenv.clients.gate import Gate, Limits
from searchenv.clients.per_loop import PerLoop
from searchenv.core.errors import BackendError

SLOTS = 64
BATCH = 16  # a batch takes as long as its slowest search, so several are in flight


@dataclass
class _Batch:
    sending: asyncio.Task[list[Any]] = field(init=False)
    searches: list[bytes] = field(default_factory=list)


class Searches:
    def __init__(self, cluster: Cluster, index: str, limits: Limits) -> None:
        self._cluster, self._index, self._timeout = cluster, index, limits.timeout
        self.address = cluster.address
        self._gate = Gate(str(cluster.address), limits, slots=SLOTS)
        self._filling: PerLoop[list[_Batch]] = PerLoop(list)
        self._counts = Counter(queries=0, batches=0)
        header = {
            "allow_partial_search_results": False,
            "cancel_after_time_interval": f"{round(1000 * limits.timeout)}ms",  # once we have given up
        }
        self._plain = json_line(header)
        self._global = json_line(header | {"search_type": "dfs_query_then_fetch"})

    async def hits(self, body: dict[str, Any], *, weighs_terms: bool = False) -> list[Row]:
        """With `weighs_terms`, every shard scores by the whole index's statistics, and not by its own."""
        header = self._global if weighs_terms else self._plain
        search = header + json_line(body | {"track_total_hits": False})
        return await self._gate.call(partial(self._attempt, search))

    def usage(self) -> dict[str, int]:
        return {**self._counts, "failed_requests": self._gate.failed_requests}

    async def _attempt(self, search: bytes) -> list[Row]:
        filling = self._filling()
        if not filling or len(filling[-1].searches) == BATCH:
            filling.append(batch := _Batch())
            batch.sending = asyncio.create_task(self._send(filling))
            batch.sending.add_done_callback(lambda task: task.cancelled() or task.exception())
        batch, place = filling[-1], len(filling[-1].searches)
        batch.searches.append(search)
        answers = await asyncio.shield(batch.sending)  # one caller's cancellation is not the others'
        hits = whole_hits(self._cluster, answers[place])["hits"]
        self._counts["queries"] += 1
        return hits

    async def _send(self, filling: list[_Batch]) -> list[Any]:
        """It starts on the loop's next turn, so nobody waits for a batch to fill."""
        searches = filling.pop(0).searches
        self._counts["batches"] += 1
        asked = {"body": b"".join(searches), "index": self._index, "request_timeout": self._timeout}
        answer = await self._cluster.send(lambda client: client.msearch(**asked))
        if not isinstance(answers := answer.get("responses"), list) or len(answers) != len(searches):
            raise BackendError(f"{len(searches)} searches did not get as many answers")
        return answers


def whole_hits(cluster: Cluster, answer: Any) -> dict[str, Any]:
    """The `hits` object of a search that every shard finished. Any other answer raises."""
    with suppress(LookupError, TypeError, AttributeError):
        if "error" in answer:
            raise cluster.refusal(answer.get("status", 500), answer["error"])
        shards = answer["_shards"]
        if shards["failed"] or not 0 < shards["successful"] == shards["total"]:
            raise BackendError(f"only {shards['successful']} of {shards['total']} shards answered")
        if answer["timed_out"] or answer.get("terminated_early"):
            raise BackendError("the search was cut short")
        if isinstance(answer["hits"]["hits"], list):
            return answer["hits"]
    raise BackendError("the answer has no hits")


async def count_of(cluster: Cluster, index: str, query: Clause, deadline: float, timeout: float) -> int:
    async def request(client: Any) -> Any:
        search = {"query": query, "size": 0, "track_total_hits": True}
        answer = await client.search(index=index, body=search, allow_partial_search_results=False)
        return whole_hits(cluster, answer)

    return (await cluster.call(request, deadline, timeout))["total"]["value"]
