"""Reads from a namespace over plain HTTP, which costs a fraction of the SDK's CPU.

Every query here takes one of the namespace's slots. A reply without a list of rows is a failure.
"""

from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from searchenv.backends.services.layout import Row
from searchenv.backends.turbopuffer.address import Address
from searchenv.clients.gate import Gate, Limits
from searchenv.core.errors import BackendError, ToolError
from searchenv.core.sync import run_sync

SLOTS = 16  # of an unpinned namespace
HEADROOM = 2  # a query on the wire holds no slot, and turbopuffer queues the excess for 800 ms
STALEST_VIEW = timedelta(hours=1)


class Connection:
    """`metadata` is the namespace's, as it was when we connected."""

    def __init__(self, address: Address, limits: Limits) -> None:
        self.address, self._client = address, address.client()
        self._path = f"/v2/namespaces/{address.namespace}"
        self._counts = Counter(queries=0, billed_bytes_queried=0, billed_bytes_returned=0)
        self.metadata = run_sync(Gate(str(address), limits, slots=1).call(self._read_metadata))
        replicas = (self.metadata.get("pinning") or {}).get("replicas") or 1
        self._gate = Gate(str(address), limits, slots=SLOTS * replicas, headroom=HEADROOM)
        self._consistency = {"level": "eventual" if _is_settled(self.metadata) else "strong"}

    async def rows(self, query: dict[str, Any], *, has_pattern: bool = False) -> list[Row]:
        query = query | {"consistency": self._consistency}
        return await self._gate.call(partial(self._query, query, has_pattern))

    def usage(self) -> dict[str, int]:
        return {**self._counts, "failed_requests": self._gate.failed_requests}

    async def _query(self, query: dict[str, Any], has_pattern: bool) -> list[Row]:
        reply = await self._client.send("POST", f"{self._path}/query", query)
        if reply.status == 400 and has_pattern and b'"error"' in reply.body:
            raise ToolError("bad pattern: this search engine does not support it; write it more simply")
        answer = self._client.parse(reply)
        if not isinstance(answer, dict) or not isinstance(answer.get("rows"), list):
            raise BackendError("the answer has no rows")
        billing = answer.get("billing") or {}
        self._counts["queries"] += 1
        self._counts["billed_bytes_queried"] += billing.get("billable_logical_bytes_queried", 0)
        self._counts["billed_bytes_returned"] += billing.get("billable_logical_bytes_returned", 0)
        return answer["rows"]

    async def _read_metadata(self) -> dict[str, Any]:
        reply = await self._client.send("GET", f"{self._path}/metadata")
        self.address.refuse_if_unreachable(reply)
        metadata = self._client.parse(reply)
        if not isinstance(metadata, dict) or "schema" not in metadata:
            raise BackendError("the namespace's metadata has no schema")
        return metadata


def _is_settled(metadata: dict[str, Any]) -> bool:
    """Whether no view can be stale, so that a query may skip the round trip to object storage."""
    try:
        quiet = datetime.now(UTC) - datetime.fromisoformat(metadata["updated_at"]) > STALEST_VIEW
        return quiet and metadata["read_only"] and metadata["index"]["status"] == "up-to-date"
    except (KeyError, TypeError, ValueError):
        return False
