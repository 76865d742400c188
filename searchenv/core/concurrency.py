"""The one loop that works through many items, a bounded number at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence, Sized
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


async def each(
    items: Iterable[T], work: Callable[[T], Awaitable[None]], *, limit: int, cancel: bool = True
) -> None:
    """Run `work` on every item, starting in order. An item is drawn only when there is a place for it.

    The first error cancels the work in flight, and is raised as it is once that work has ended.
    With `cancel=False` that work is left to finish, as suits calls that are already paid for.
    """
    if limit < 1:
        raise ValueError(f"limit must be at least 1, not {limit}")
    if isinstance(items, Sized):
        limit = min(limit, len(items))
    waiting = (item for item in items)
    errors: list[Exception] = []

    async def worker() -> None:
        try:
            for item in waiting:
                await work(item)
                await asyncio.sleep(0)  # local work may never wait, and Ctrl-C needs the loop to turn
        except Exception as error:
            errors.append(error)
            waiting.close()
            if cancel:
                raise

    with suppress(ExceptionGroup):
        async with asyncio.TaskGroup() as workers:
            for _ in range(limit):
                workers.create_task(worker())
    if errors:
        raise errors[0]


async def results_of(items: Sequence[T], work: Callable[[T], Awaitable[R]], *, limit: int = 0) -> list[R]:
    """`each`, keeping the results in the order of the items. With no `limit`, all run at once."""
    results: dict[int, R] = {}

    async def keep(place: int) -> None:
        results[place] = await work(items[place])

    await each(range(len(items)), keep, limit=limit or max(len(items), 1))
    return [results[place] for place in range(len(items))]
