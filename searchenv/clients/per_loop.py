"""Futures, locks and connections work only in the event loop and the process that made them."""

import asyncio
import ctypes
import os
from collections.abc import AsyncIterator, Callable, Hashable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class PerLoop(Generic[T]):
    """Call it for the running loop's own result of `make()`."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self.values: dict[tuple[int, asyncio.AbstractEventLoop], T] = {}

    def __call__(self) -> T:
        key = os.getpid(), asyncio.get_running_loop()
        if key not in self.values:
            for old in [old for old in list(self.values) if old[1].is_closed()]:
                self.values.pop(old, None)
            self.values[key] = self._make()
        return self.values[key]

    def __reduce__(self) -> tuple[Any, ...]:
        return PerLoop, (self._make,)


_kept: PerLoop[dict[Hashable, tuple[Any, AsyncIterator[Any]]]] = PerLoop(dict)


async def kept_open(open: Callable[..., AsyncIterator[T]], *arguments: Hashable) -> T:
    """What `open(*arguments)` yields, made once for this loop. A loop closes its generators as it ends."""
    kept, key = _kept(), (open, arguments)
    if key not in kept:
        lifetime = open(*arguments)
        kept.setdefault(key, (await anext(lifetime), lifetime))
    return kept[key][0]


def abandon_after_fork(inherited: Callable[[], object]) -> None:
    """A forked child never frees what `inherited` gives it, even at exit."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited())))


# A child shares its parent's epoll, so closing these would leave the parent deaf.
abandon_after_fork(_kept.values.copy)
