"""A server that generates text. A request returns a checked reply or raises, and the key is never shown.

The user's mistakes (key, model name, context length) are `ConfigError`s. All else is an `EngineError`.
One request cannot show that a server is down: that takes a second, which any healthy server would answer.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from searchenv.clients import openai
from searchenv.clients.http import CONNECT_SECONDS, JsonClient, Reply
from searchenv.clients.open_files import affordable
from searchenv.clients.per_loop import PerLoop
from searchenv.clients.retry import retry
from searchenv.core.errors import ConfigError, EngineError, OutageError, describe
from searchenv.core.log import FirstWarning

T = TypeVar("T")

KEY_VARIABLE = "SEARCHENV_ENGINE_KEY"
LISTING_SECONDS = 30.0
TRIALS, TRIAL_SECONDS = 3, CONNECT_SECONDS + 5.0  # the time is for all of them

_OVERFLOW = re.compile(r"context[ _](length|size|window)|maximum (allowed|model) length|max_model_len", re.I)


class ContextOverflow(ConfigError):
    """A request does not fit in the model's context. Asking again cannot help."""


class Rejected(EngineError):
    """The server will not answer this request, as under a content filter, though it may answer others."""


class EngineDown(EngineError, OutageError):
    """The server answers nothing. An episode fails on it as on any `EngineError`, and a run stops."""


class ModelServer:
    """Pooled connections to one server.

    Args:
        url: The server's address, with or without `/v1`.
        concurrency: The most requests in flight. Waiting for a place is outside the deadline.
        deadline: Seconds for one request with its retries. It is long, since long turns must not fail.
        retry_seconds: How long to go on retrying after the first error.
        key_variable: The environment variable that holds the key.
    """

    def __init__(
        self,
        url: str,
        *,
        concurrency: int = 256,
        deadline: float = 1800.0,
        retry_seconds: float = 30.0,
        key_variable: str = KEY_VARIABLE,
    ) -> None:
        if concurrency < 1 or not deadline > 0:
            raise ConfigError("an engine's concurrency and deadline must be above 0")
        JsonClient(url, error=EngineError)  # refuses what is not a URL
        parts = urlsplit(url)
        path = openai.api_path(re.sub(r"(/chat)?/completions/*$", "", parts.path))
        self.api = "/v1" if path.endswith("/v1") else ""
        self.is_openai = openai.is_openai(url)
        key = openai.key_for(url, key_variable)
        root = parts._replace(path=path.removesuffix("/v1")).geturl()
        self._client = JsonClient(root, error=EngineError, key=key, timeout=deadline + 1)
        self.url = self._client.url
        self._slots = PerLoop(partial(_slots, concurrency))
        self._deadline, self._retry_seconds, self._key_variable = deadline, retry_seconds, key_variable
        self._has_generated, self._warn = False, FirstWarning()
        self._last_answer = time.monotonic()
        self._waiting = PerLoop(list[float])  # when each attempt in flight was sent

    async def models(self) -> list[dict[str, Any]]:
        """What the server says it serves. Some list nothing."""
        try:
            async with asyncio.timeout(LISTING_SECONDS):
                reply = await self._client.send("GET", f"{self.api}/models")
        except TimeoutError:
            raise EngineError(f"{self.url}: no answer in time") from None
        if reply.status == 401:
            self._refuse(reply)
        if reply.status in (502, 503, 504):  # down or still loading, so its kind is not known yet
            self._client.parse(reply)
        with suppress(EngineError, KeyError, TypeError):
            return [card for card in self._client.parse(reply)["data"] if isinstance(card["id"], str)]
        return []

    async def post(self, path: str, body: Any, read: Callable[[Any], T]) -> T:
        """Send until `read` accepts the reply. Whatever it raises on JSON of the wrong shape is retried."""
        has_failed = False

        async def attempt() -> T:
            nonlocal has_failed
            self._waiting().append(sent := time.monotonic())
            try:
                return self._read(await self._client.send("POST", path, body), read)
            except EngineError as error:
                if error.retryable and (has_failed or error.retry_after):  # one error is not news
                    period = max(self._retry_seconds, error.retry_after)
                    self._warn("%s; retrying for up to %g s", error, min(period, self._deadline))
                has_failed = True
                raise
            finally:
                self._waiting().remove(sent)

        async with self._slots():  # held through the pauses, or a long queue would stretch the retry period
            return await retry(
                attempt,
                what=self.url,
                error=EngineError,
                deadline=self._deadline,
                patience=self._retry_seconds,
            )

    async def ask(self, path: str, body: Any) -> Any:
        """The JSON from a route that servers need not have. None if there is no answer."""
        with suppress(TimeoutError):
            async with asyncio.timeout(LISTING_SECONDS):
                for _ in range(TRIALS):  # the server may have closed a connection that lay idle
                    with suppress(EngineError):
                        return await self._client.post(path, body)
        return None

    @asynccontextmanager
    async def watched(self, path: str, trial: Any, read: Callable[[Any], Any]) -> AsyncIterator[None]:
        """A failure inside this becomes `EngineDown`, unless the fault was that request's own.

        Args:
            trial: The body of the smallest request that makes the model sample.
        """
        started = time.monotonic()
        try:
            yield
        except Rejected:
            raise
        except EngineError as error:
            lately = min(self._retry_seconds, time.monotonic() - started) / 2
            if self._silence() >= lately and await self._is_down(path, trial, read):
                raise EngineDown(f"the engine is down: {error}", retryable=False) from error
            raise

    async def _is_down(self, path: str, trial: Any, read: Callable[[Any], Any]) -> bool:
        last_answer, has_failed = self._last_answer, False
        with suppress(TimeoutError):
            async with asyncio.timeout(TRIAL_SECONDS):
                for _ in range(TRIALS):
                    if await self._passes(path, trial, read):
                        return False
                    has_failed = True
        # A trial that only stalled may be queued behind long turns.
        return self._last_answer == last_answer and (has_failed or self._silence() >= self._deadline)

    async def _passes(self, path: str, trial: Any, read: Callable[[Any], Any]) -> bool:
        try:
            reply = await self._client.send("POST", path, trial)
            if reply.status in (429, 503) and self._is_working():  # its queue is full
                return True
            with suppress(ConfigError, Rejected):  # it is alive to say what it dislikes
                self._read(reply, read)
        except EngineError:
            return False
        return True

    def _silence(self) -> float:
        return abs(time.monotonic() - self._last_answer)  # an unpickled copy may have another clock

    def _is_working(self) -> bool:
        """Whether it has held on to a request all the while that it refused another."""
        return any(time.monotonic() - sent > self._retry_seconds for sent in self._waiting())

    def _read(self, reply: Reply, read: Callable[[Any], T]) -> T:
        self._refuse(reply)
        answer = self._client.parse(reply)
        try:
            value = read(answer)
        except ConfigError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise EngineError(f"{self.url} sent a malformed reply ({describe(error)[:200]})") from None
        self._has_generated, self._last_answer = True, time.monotonic()
        return value

    def _refuse(self, reply: Reply) -> None:
        if not 400 <= reply.status < 500:
            return
        said = f"{self.url} answered {reply.status}: {self._client.reason(reply)}"
        if reply.status in (400, 413, 422) and _OVERFLOW.search(said):
            raise ContextOverflow(f"{said}; lower max_tokens, or serve the model with a longer context")
        if reply.status in (400, 413, 422):
            raise Rejected(said, retryable=False)
        if self._has_generated:  # the settings have worked, so this is an outage
            return
        if reply.status in (401, 403):
            raise ConfigError(f"{said}; put a valid key in {self._key_variable}")
        if reply.status in (404, 405):
            raise ConfigError(f"{said}; check the URL, the model's name and the kind of engine")


def _slots(concurrency: int) -> asyncio.Semaphore:
    return asyncio.Semaphore(affordable(concurrency))
