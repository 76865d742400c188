"""Writes and administration, through the official SDK with our retries in place of its own.

The SDK would obey a `Retry-After` for half an hour, and would take a bare 202 for an empty answer.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import turbopuffer

from searchenv.backends.turbopuffer.address import Address, MissingNamespace
from searchenv.clients.http import Reply
from searchenv.clients.retry import retry
from searchenv.core.errors import BackendError, CorpusError, describe

DEADLINE = 60.0
WRITE_DEADLINE = 1800.0  # writes get 429 for as long as indexing lags far behind
TIMEOUT = 120.0
LONGEST_POLL = 10.0


class Admin:
    """One namespace. Make it with `administer`."""

    def __init__(self, address: Address, sdk: Any) -> None:
        self.address, self._sdk, self._replies = address, sdk, address.client()
        self._calls = sdk.namespace(address.namespace).with_raw_response

    async def metadata(self) -> dict[str, Any]:
        return await self._call("metadata", expect="schema")

    async def exists(self) -> bool:
        try:
            return bool(await self.metadata())
        except MissingNamespace:
            return False

    async def write(self, **request: Any) -> None:
        await self._call("write", expect="rows_affected", deadline=WRITE_DEADLINE, **request)

    async def rows(self, **query: Any) -> list[dict[str, Any]]:
        return (await self._call("query", expect="rows", **query))["rows"]

    async def count(self) -> int:
        answer = await self._call("query", expect="aggregations", aggregate_by={"rows": ("Count",)})
        return answer["aggregations"]["rows"]

    async def wait_until_indexed(self, tell: Callable[[str], None]) -> None:
        pause = 0.05
        while (index := (await self.metadata())["index"])["status"] != "up-to-date":
            if pause >= 1:
                tell(f"Waiting for turbopuffer to index {index.get('unindexed_bytes', 0):,} bytes")
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_POLL)

    async def set_read_only(self, read_only: bool) -> None:
        await self._call("update_metadata", expect="schema", read_only=read_only)

    async def pin(self, replicas: int) -> None:
        """Billed by the hour until `pin(0)`."""
        pinning = {"replicas": replicas} if replicas else None
        await self._call("update_metadata", expect="schema", pinning=pinning)

    async def warm(self) -> None:
        await self._call("hint_cache_warm", expect="status")

    async def delete(self) -> None:
        await self._call("delete_all", expect="status")

    async def branch(self, name: str) -> "Admin":
        """A read-only clone, which later changes to this namespace do not reach."""
        await self.metadata()
        branch = Admin(Address.of(name, self.address.region), self._sdk)
        if await branch.exists():
            raise CorpusError(f"{branch.address} exists; a branch needs a new name")
        await branch._call("branch_from", expect="status", source_namespace=self.address.namespace)
        await branch.set_read_only(True)
        return branch

    async def status(self) -> dict[str, Any]:
        metadata = await self.metadata()
        pinning = metadata.get("pinning") or {}
        return {
            "corpus": str(self.address),
            "approx_rows": metadata["approx_row_count"],
            "approx_bytes": metadata["approx_logical_bytes"],
            "index": metadata["index"]["status"],
            "read_only": bool(metadata.get("read_only")),
            "pinned_replicas": pinning.get("replicas", 1) if pinning else 0,
            "ready_replicas": (pinning.get("status") or {}).get("ready_replicas", 0),
        }

    async def _call(self, method: str, *, expect: str, deadline: float = DEADLINE, **arguments: Any) -> Any:
        async def attempt() -> Any:
            try:
                response = (await getattr(self._calls, method)(**arguments)).http_response
            except turbopuffer.APIStatusError as error:
                response = error.response
            except turbopuffer.APIError as error:
                raise BackendError(f"{self._replies.url}: {describe(error)}") from None
            reply = Reply(response.status_code, response.content, 0)
            self.address.refuse_if_unreachable(reply)
            answer = self._replies.parse(reply)
            if not isinstance(answer, dict) or answer.get(expect) is None:
                raise BackendError(f"the answer has no {expect!r}")
            return answer

        what = str(self.address)
        return await retry(attempt, what=what, error=BackendError, deadline=deadline, attempt_timeout=TIMEOUT)


@asynccontextmanager
async def administer(address: Address) -> AsyncIterator[Admin]:
    # The SDK refuses a URL without this placeholder whenever the environment names a region.
    async with turbopuffer.AsyncTurbopuffer(
        api_key=address.key,
        base_url="{region}",
        region=address.url,
        max_retries=0,
        timeout=TIMEOUT,
        telemetry=False,
    ) as sdk:
        yield Admin(address, sdk)
