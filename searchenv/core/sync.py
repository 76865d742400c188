"""Runs the async core from synchronous code, on a loop that lives as long as its thread.

Connections belong to the loop that opened them, so a new loop for each call would reconnect at every step.
"""

import asyncio
import atexit
import os
import selectors
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_local = threading.local()

# asyncio exports it for code that runs loops. Where there is none it gives None, and raises nothing.
running_loop: Callable[[], asyncio.AbstractEventLoop | None] = asyncio._get_running_loop


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    if running_loop():  # a notebook: this thread's loop cannot be re-entered
        return _thread_pool(os.getpid(), "sync", 1).submit(lambda: run_sync(coroutine)).result()
    if getattr(_local, "pid", None) != os.getpid():
        _local.pid, _local.loop = os.getpid(), _new_loop()
        atexit.register(_close, _local.loop, _local.pid)
    _local.task = _local.loop.create_task(coroutine)
    try:
        return _local.loop.run_until_complete(_local.task)
    finally:
        _local.task = None


def run_eagerly(coroutine: Coroutine[Any, Any, T]) -> T:
    """`run_sync` for code that calls `join_loop` before anything that may wait. Until then, no loop runs."""
    if not running_loop():
        try:
            coroutine.send(None)
        except StopIteration as ended:
            return ended.value
    return run_sync(coroutine)


@types.coroutine
def join_loop() -> Generator[None, None, None]:
    """After this there is a running loop."""
    if not running_loop():
        yield


def may_block() -> bool:
    """Whether synchronous code waits for this very task, so that a hand-off to a thread gains nothing."""
    return not running_loop() or asyncio.current_task() is getattr(_local, "task", None)


async def on_thread(name: str, function: Callable[..., T], *arguments: Any, threads: int = 1) -> T:
    """Call it in the pool of this name. Each process has its own, since threads do not survive a fork.

    `threads=0` gives the pool one for each core.
    """
    await join_loop()
    pool = _thread_pool(os.getpid(), name, threads)
    return await asyncio.get_running_loop().run_in_executor(pool, function, *arguments)


def _new_loop() -> asyncio.AbstractEventLoop:
    # An epoll object is shared with forked children, which would unregister our sockets as they exit.
    if hasattr(selectors, "PollSelector"):
        return asyncio.SelectorEventLoop(selectors.PollSelector())
    return asyncio.new_event_loop()


@cache
def _thread_pool(pid: int, name: str, threads: int) -> ThreadPoolExecutor:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ThreadPoolExecutor(threads or cores, thread_name_prefix=f"searchenv-{name}")


def _close(loop: asyncio.AbstractEventLoop, pid: int) -> None:
    """Finish as `asyncio.run` does, so that clients which wait for the loop's end can close."""
    if pid == os.getpid() and not loop.is_running():
        asyncio.Runner(loop_factory=lambda: loop).__enter__().close()
