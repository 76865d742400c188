"""JSON over HTTP. A call returns the service's JSON or raises a `Failure`, and no error holds the key.

Connections are pooled for each event loop and process, so a client may be pickled, forked and used from any
loop. The pool has no limit of its own: waiting in it would count against a deadline. Callers bound their
concurrency with the `slot` of `searchenv.clients.retry.retry`.
"""

import ipaddress
import math
import re
import urllib.request
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
import orjson
from yarl import URL

from searchenv.clients.open_files import raise_limit
from searchenv.clients.per_loop import kept_open
from searchenv.clients.retry import is_retryable
from searchenv.core.errors import BackendError, ConfigError, Failure, Throttled, describe
from searchenv.core.text import shorten

CONNECT_SECONDS = 10


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: float


class JsonClient:
    """Sends one request a call, with no retries.

    Args:
        url: What each call's `path` is appended to.
        error: The `Failure` to raise. If it is `BackendError`, a 429 raises `Throttled`.
        key: Sent as a bearer token.
        timeout: Seconds for a whole request.
    """

    def __init__(
        self,
        url: str,
        *,
        error: type[Failure],
        key: str | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 3600,
    ) -> None:
        address = _parse_url(url)
        key = (key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"the key for {address.host} has characters that an HTTP header cannot carry")
        self.url = str(address.with_user(None).with_query(None)).rstrip("/")  # safe to show
        self._address, self._error = address, error
        self._secrets = key, address.password, address.raw_query_string
        self._headers = {"Content-Type": "application/json", **(headers or {})}
        if key:
            self._address = address.with_user(None)
            self._headers["Authorization"] = f"Bearer {key}"
        self._timeout = aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_SECONDS)
        self._proxy = _proxy_for(address)
        self._targets: dict[str, URL] = {}

    async def post(self, path: str, body: Any) -> Any:
        return self.parse(await self.send("POST", path, body))

    async def send(self, method: str, path: str, body: Any = None) -> Reply:
        """The reply, whatever its status, for callers to whom some status means more than a failure."""
        data = None if body is None else orjson.dumps(body, option=orjson.OPT_SERIALIZE_NUMPY)
        session = await kept_open(_session)
        try:
            async with session.request(
                method,
                self._target(path),
                data=data,
                headers=self._headers,
                timeout=self._timeout,
                proxy=self._proxy,
                allow_redirects=False,
            ) as response:
                wait = _seconds(response.headers.get("Retry-After"))
                return Reply(response.status, await response.read(), wait)
        except (aiohttp.ClientError, OSError) as error:
            is_late = isinstance(error, TimeoutError)
            cause = "no answer in time" if is_late else quoted(describe(error), self._secrets)
            retryable = not isinstance(error, aiohttp.ClientConnectorCertificateError)
        raise self._error(f"{self.url}: {cause}", retryable=retryable)  # unchained: the cause holds headers

    def parse(self, reply: Reply) -> Any:
        """The JSON of a successful reply. Any other reply raises."""
        succeeded = 200 <= reply.status < 300 and reply.status != 202
        if succeeded:
            with suppress(orjson.JSONDecodeError):
                return orjson.loads(reply.body)
        error = Throttled if reply.status == 429 and self._error is BackendError else self._error
        raise error(
            f"{self.url} answered {reply.status}{' without JSON' if succeeded else ''}: {self.reason(reply)}",
            retryable=succeeded or is_retryable(reply.status),
            retry_after=reply.retry_after,
        )

    def reason(self, reply: Reply) -> str:
        """What a reply says went wrong, as one short line."""
        try:
            said = orjson.loads(reply.body)
        except orjson.JSONDecodeError:
            said = re.sub(r"<[^<>]*>", " ", reply.body[:10_000].decode(errors="replace"))
        for name in ("error", "detail", "message"):
            if isinstance(said, dict):
                said = said.get(name) or said
        return quoted(str(said), self._secrets) or "(empty)"

    def _target(self, path: str) -> URL:
        if path not in self._targets:
            base = self._address
            self._targets[path] = base.with_path(base.path.rstrip("/") + path).with_query(base.query)
        return self._targets[path]


def quoted(text: str, secrets: Iterable[str | None], limit: int = 300) -> str:
    """What a service said, as one short line with no secret in it."""
    for secret in filter(None, secrets):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
    return shorten(" ".join(text.split()), limit)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


async def _session() -> AsyncIterator[aiohttp.ClientSession]:
    raise_limit()
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


def _parse_url(url: str) -> URL:
    with suppress(ValueError):
        address = URL(url)
        if address.scheme in ("http", "https") and address.host:
            return address
    shown = re.sub(r"[^/]*@|\?.*", "", url)
    raise ConfigError(f"{shorten(shown)!r} is not a URL such as http://127.0.0.1:8000")


def _proxy_for(address: URL) -> str | None:
    """Looked up once: aiohttp's own `trust_env` does it on a thread for every request."""
    host = address.host or ""
    if is_loopback(host) or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(address.scheme)


def _seconds(header: str | None) -> float:
    try:
        seconds = float(header or 0)
    except ValueError:  # a date: our own backoff will do
        return 0.0
    return seconds if math.isfinite(seconds) and seconds > 0 else 0.0
