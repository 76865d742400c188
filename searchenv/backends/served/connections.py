"""Keeps one process's connections within its limit on open files, so that a new one always gets an answer."""

import asyncio
import os
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from aiohttp import web
from aiohttp.typedefs import Handler

from searchenv.backends.served.sockets import PAUSE
from searchenv.clients.open_files import raise_limit
from searchenv.core.log import FirstWarning

SPARE_FILES = 256  # for the back end's own files and connections
IDLE_SECONDS = 0.25  # a client that was active more lately may have a request on its way
CLOSED_AT_ONCE = 32


class Connections:
    def __init__(self) -> None:
        self._limit = raise_limit()
        free = self._limit - _open_files()
        self._most = max(1, free - min(SPARE_FILES, free // 4))
        self._open: set[_Connection] = set()
        self._starting: set[asyncio.Task[None]] = set()
        self._waiting = 0
        self._warn = FirstWarning()

    async def take(self, handlers: Callable[[], asyncio.Protocol], sock: socket.socket) -> None:
        """Wait for room, and then have a new one of `handlers` answer this connection."""
        try:
            await self._make_room()
        except asyncio.CancelledError:
            sock.close()
            raise
        connection = _Connection(handlers(), self._open.discard)
        self._open.add(connection)
        # Not awaited: that would take in one connection for every few turns of a busy loop.
        task = asyncio.create_task(self._start(connection, sock))
        self._starting.add(task)
        task.add_done_callback(self._starting.discard)

    @web.middleware
    async def watch(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.transport is None:  # the client has left
            return await handler(request)
        connection = cast(_Connection, request.transport.get_protocol())
        connection.busy = True
        try:
            response = await handler(request)
        finally:
            connection.busy, connection.active_at = False, time.monotonic()
        if self._waiting:  # busy clients are never idle, so they take turns
            response.force_close()
        return response

    async def _start(self, connection: Any, sock: socket.socket) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(lambda: connection, sock)
        except OSError:
            self._open.discard(connection)
            sock.close()

    async def _make_room(self) -> None:
        self._waiting += 1
        try:
            while len(self._open) >= self._most:
                self._warn(
                    f"the limit of {self._limit} open files allows {self._most} connections, "
                    "so some clients will have to reconnect; raise `ulimit -n` or --workers"
                )
                idle = sorted(filter(_Connection.is_idle, self._open), key=lambda one: one.active_at)
                for connection in idle[:CLOSED_AT_ONCE]:
                    connection.close()
                await asyncio.sleep(PAUSE)
        finally:
            self._waiting -= 1


class _Connection:
    """Passes everything on to aiohttp's handler, which does not say when it is idle or closed."""

    def __init__(self, handler: asyncio.Protocol, on_close: Callable[["_Connection"], None]) -> None:
        self._handler, self._on_close = handler, on_close
        self._transport: asyncio.Transport | None = None
        self.busy, self.active_at = False, time.monotonic()

    def is_idle(self) -> bool:
        if self.busy or self._transport is None or self._transport.get_write_buffer_size():
            return False
        return time.monotonic() - self.active_at > IDLE_SECONDS

    def close(self) -> None:
        if self._transport:
            self._transport.close()

    def connection_made(self, transport: Any) -> None:
        self._transport, self.active_at = transport, time.monotonic()
        self._handler.connection_made(transport)

    def connection_lost(self, error: Exception | None) -> None:
        self._on_close(self)
        self._handler.connection_lost(error)

    def data_received(self, data: bytes) -> None:
        self.active_at = time.monotonic()
        self._handler.data_received(data)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handler, name)


def _open_files() -> int:
    with suppress(OSError):
        return len(os.listdir("/dev/fd"))
    return 0
