"""Loads a module of numba kernels, or says that there is none to be had. Every kernel has a plain twin.

numba keeps compiled code beside the source or, for a read-only install, in the user's cache. A kernel is
compiled afresh when any file in its own folder changes, so it calls no kernel from another folder.
"""

import importlib
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

Array = Any  # in a kernel, where numba infers the types

LONGEST_WAIT = 300  # seconds for another process to compile, before doing it ourselves

logger = logging.getLogger("searchenv")


@cache
def why_not_compiled() -> str | None:
    try:
        import numba
    except ImportError as error:  # it also refuses a numpy that is newer than itself
        return f"numba cannot be imported ({error})"
    return "NUMBA_DISABLE_JIT is set" if numba.config.DISABLE_JIT else None  # type: ignore[attr-defined]


@cache
def kernels(module: str) -> Any:
    """The module, ready to run, or None. Of workers that start together, one compiles and the others wait."""
    if why_not_compiled():
        return None
    with suppress(_NotCached), _from_cache_only(module):
        return importlib.import_module(module)
    from filelock import FileLock

    with ExitStack() as held:
        with suppress(OSError):  # without the lock, the work is only done twice
            lock = Path(tempfile.gettempdir(), f"searchenv-{os.getuid()}-{module}.lock")
            held.enter_context(FileLock(lock, timeout=LONGEST_WAIT))
        logger.info("compiling %s, which takes some seconds, once on this machine", module)
        return importlib.import_module(module)


def entry(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Marks a kernel that Python calls. It is compiled on import, and runs without Python's lock."""
    from numba import njit

    def compiled(function: Callable[..., Any]) -> Any:
        # numba watches only the function's own file, but names what it keeps after the function.
        sources = sorted(Path(function.__code__.co_filename).parent.glob("*.py"))
        function.__qualname__ += "_" + xxhash.xxh32_hexdigest(b"".join(map(Path.read_bytes, sources)))
        kernel = njit(function, nogil=True, error_model="numpy")
        try:
            kernel.enable_caching()
        except RuntimeError:
            logger.warning("no folder can keep compiled code, so each process compiles; set NUMBA_CACHE_DIR")
        kernel.compile(signature)
        kernel.disable_compile()
        return kernel

    return compiled


def allocating(function: Callable[..., Any], **options: Any) -> Any:
    """Marks a kernel that only other kernels call. Leaving out its wrappers for Python saves compile time."""
    from numba import njit

    options |= {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return njit(function, error_model="numpy", **options)


def inner(function: Callable[..., Any]) -> Any:
    """Marks one that makes and returns no array, and so need not count references, which is slow."""
    return allocating(function, _nrt=False)


def given(dtype: Any, dimensions: int = 1) -> Any:
    """The type of an array that a kernel only reads, or for `bytes`, of those."""
    import numba

    if dtype is bytes:
        return numba.typeof(b"")
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=True)


def code_points(text: str) -> bytes:
    """For a kernel to read as `uint32`. Bytes cost far less to make and to pass than an array."""
    return text.encode("utf-32-le", "surrogatepass")


class _NotCached(BaseException):
    """Not an `Exception`, which the compiler might take for a fault of its own."""


@contextmanager
def _from_cache_only(module: str) -> Iterator[None]:
    from numba.core import event

    class Refusal(event.Listener):
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__ == module:
                raise _NotCached

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Refusal()):
        yield
