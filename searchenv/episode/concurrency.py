"""A turn's calls start in order and overlap wherever one waits. None runs on after a failure or a cancel."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, TypeVar

from searchenv.core.sync import running_loop

T = TypeVar("T")


async def overlapped(starts: Sequence[Callable[[], Coroutine[Any, Any, T]]], *, will_wait: bool) -> list[T]:
    """Each result, in order.

    Unless they `will_wait`, the calls run in the caller's task, and get tasks only once one does wait. In a
    burst, a task for each would queue behind every other episode's, and no turn would end before the last.
    """
    if len(starts) == 1:
        return [await starts[0]()]
    if not running_loop():
        return [await start() for start in starts]
    left, results, tasks = deque(starts), [], list[asyncio.Task[T]]()

    def start_the_rest() -> None:
        while left:
            tasks.append(asyncio.create_task(left.popleft()()))

    if will_wait:
        start_the_rest()
    if_one_waits = asyncio.get_running_loop().call_soon(start_the_rest)
    try:
        while left:
            results.append(await left.popleft()())
    except asyncio.CancelledError:
        for task in tasks:
            task.cancel()
        raise
    finally:
        if_one_waits.cancel()
        if tasks:
            await asyncio.gather(*tasks, return_exceptions=True)
    return results + [task.result() for task in tasks]
