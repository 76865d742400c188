"""Gathers the texts that concurrent episodes ask for into batches, and remembers the answers.

Nobody waits for a batch to fill: it is whatever arrived while the last one ran. A failure is not remembered.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from cachetools import LRUCache

from searchenv.clients.per_loop import PerLoop

BATCH_SIZE = 64
CACHED_TEXTS = 8192


@dataclass
class _Queue:
    waiting: list[str] = field(default_factory=list)
    futures: dict[str, asyncio.Future[np.ndarray]] = field(default_factory=dict)
    workers: set[asyncio.Task[Any] | None] = field(default_factory=set)
    done: LRUCache[str, np.ndarray] = field(default_factory=lambda: LRUCache(CACHED_TEXTS))


class Batcher:
    def __init__(self, compute: Callable[[list[str]], Awaitable[np.ndarray]], concurrency: int) -> None:
        self._compute, self._concurrency = compute, concurrency
        self._queue = PerLoop(_Queue)

    async def get(self, text: str) -> np.ndarray:
        queue = self._queue()
        if text in queue.done:
            return queue.done[text]
        if text not in queue.futures:
            queue.futures[text] = asyncio.Future()
            queue.waiting.append(text)
            if len(queue.workers) < self._concurrency:
                queue.workers.add(asyncio.create_task(self._work(queue)))
        return await asyncio.shield(queue.futures[text])  # one caller's cancellation is not the others'

    async def _work(self, queue: _Queue) -> None:
        try:
            while texts := queue.waiting[:BATCH_SIZE]:
                del queue.waiting[:BATCH_SIZE]
                try:
                    rows = await self._compute(texts)
                except Exception as error:
                    for future in map(queue.futures.pop, texts):
                        future.set_exception(error)
                        future.exception()  # its callers may have left
                    continue
                for text, row in zip(texts, rows, strict=True):
                    queue.done[text] = row.copy()
                    queue.futures.pop(text).set_result(queue.done[text])
        finally:
            queue.workers.discard(asyncio.current_task())
