"""The server. Off loopback it answers nobody without the token, and a failure is never an empty result."""

import asyncio
import hmac
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import orjson
from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, Field, ValidationError

from searchenv.backends.opening import default_tasks, open_backend
from searchenv.backends.protocol import Backend, Filter, Hit, Mode, Query, capabilities_of, metadata_fields_of
from searchenv.backends.served import wire
from searchenv.backends.served.connections import Connections
from searchenv.backends.served.sockets import Take, accept, bound, running
from searchenv.clients.http import is_loopback
from searchenv.core.concurrency import results_of
from searchenv.core.config import FieldKind, Settings
from searchenv.core.errors import ConfigError, ToolError, UsageError, describe
from searchenv.core.log import logger
from searchenv.core.text import well_formed

Model = TypeVar("Model", bound=BaseModel)

BATCH = 64  # queries of one /retrieve call in flight: enough to embed together, few enough to let others in
SHUTDOWN_SECONDS = 5


class _Search(Settings):
    text: str = Field(max_length=wire.MAX_QUERY_CHARS)
    limit: int = Field(10, ge=1, le=wire.MAX_LIMIT)
    mode: Mode = "bm25"
    filters: tuple[Filter, ...] = Field((), max_length=64)


class _Fetch(Settings):
    ids: list[str] = Field(max_length=wire.MAX_IDS)


class _Names(Settings):
    names: list[str] = Field(max_length=wire.MAX_IDS)


class _Fields(BaseModel):
    fields: dict[str, FieldKind] = Field(max_length=64)


class _Retrieve(BaseModel):
    """Search-R1 and verl send `queries`; SkyRL sends one `query`."""

    queries: list[str] | None = None
    query: str | None = None
    topk: int | None = Field(None, ge=0, le=wire.MAX_LIMIT)
    return_scores: bool = False


class Server:
    """Answers for one back end.

    Args:
        tasks: The task file that clients get by default.
        mode: How `/retrieve` searches. By default: semantic where there are vectors, else BM25.
        topk: How many documents `/retrieve` returns when a request does not say.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        token: str | None = None,
        tasks: Path | None = None,
        mode: str | None = None,
        topk: int = 3,
    ) -> None:
        self._backend, self._tasks, self._topk = backend, tasks, topk
        self._token = (token or "").strip()
        self._capabilities = capabilities_of(backend)
        self._mode = self._capabilities.choose_mode(mode)
        if self._mode == "regex":
            raise ConfigError("/retrieve takes words, not patterns; choose another mode")

    @asynccontextmanager
    async def listen(self, host: str, port: int) -> AsyncIterator[str]:
        """Serve until the block ends. Gives the URL; port 0 takes a free port."""
        check_host(host, self._token)
        async with self.answering() as take:
            with bound(host, port) as (listeners, url):
                async with running(*(accept(listener, take) for listener in listeners)):
                    yield url

    @asynccontextmanager
    async def answering(self) -> AsyncIterator[Take]:
        """Gives a function that takes over an accepted connection, and answers it until the block ends."""
        connections = Connections()
        app = web.Application(client_max_size=wire.MAX_BODY_BYTES)
        app.middlewares.extend([connections.watch, self._guard])
        app.router.add_get("/health", self._health)
        app.router.add_get(f"{wire.PREFIX}/corpus", self._corpus)
        app.router.add_get(f"{wire.PREFIX}/tasks", self._task_file)
        app.router.add_post(f"{wire.PREFIX}/search", self._search)
        app.router.add_post(f"{wire.PREFIX}/fetch", self._fetch)
        app.router.add_post(f"{wire.PREFIX}/named", self._named)
        app.router.add_post(f"{wire.PREFIX}/check_filters", self._check_filters)
        app.router.add_post("/retrieve", self._retrieve)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=SHUTDOWN_SECONDS
        )
        await runner.setup()
        assert runner.server
        try:
            yield partial(connections.take, runner.server)
        finally:
            await runner.cleanup()

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self._token and request.path != "/health":
            if not hmac.compare_digest(_token_of(request).encode(errors="replace"), self._token.encode()):
                return _refusal(401, f"the token is missing or wrong; set {wire.TOKEN_VARIABLE}")
        elif not self._token and not is_loopback(request.url.host or ""):  # a web page that rebound its name
            return _refusal(403, "without a token, this server answers only to localhost")
        ours = self._capabilities.fingerprint or ""
        if request.headers.get(wire.FINGERPRINT_HEADER, ours) != ours:
            return _refusal(412, "the server now holds a different corpus from the one that this run opened")
        try:
            return await handler(request)
        except web.HTTPException as error:
            return _refusal(error.status, error.text or error.reason)
        except ToolError as error:
            return _refusal(wire.MODEL_MISTAKE, str(error))
        except UsageError as error:
            return _refusal(400, str(error))
        except Exception as error:
            logger.warning("%s failed: %s", request.path, describe(error))
            return _refusal(503, describe(error))

    async def _health(self, request: web.Request) -> web.Response:
        return _json({"status": "ok"})

    async def _corpus(self, request: web.Request) -> web.Response:
        fields = {"metadata_fields": metadata_fields_of(self._backend)}
        return _json(wire.capabilities_to_json(self._capabilities) | fields)

    async def _task_file(self, request: web.Request) -> web.Response:
        return _json({"jsonl": self._tasks and await asyncio.to_thread(self._tasks.read_text, "utf-8")})

    async def _search(self, request: web.Request) -> web.Response:
        asked = await _read(request, _Search)
        mode = self._capabilities.choose_mode(asked.mode)
        hits = await self._backend.search(Query(asked.text, asked.limit, mode, asked.filters))
        return _json({"hits": [{"document": wire.document_to_json(d), "score": score} for d, score in hits]})

    async def _fetch(self, request: web.Request) -> web.Response:
        documents = await self._backend.fetch((await _read(request, _Fetch)).ids)
        return _json({"documents": [wire.document_to_json(document) for document in documents]})

    async def _named(self, request: web.Request) -> web.Response:
        names, named = (await _read(request, _Names)).names, {}
        if hasattr(self._backend, "documents_named"):
            for name, documents in (await self._backend.documents_named(names)).items():
                named[name] = list(map(wire.document_to_json, documents))
        return _json({"named": named})

    async def _check_filters(self, request: web.Request) -> web.Response:
        fields = (await _read(request, _Fields)).fields
        if hasattr(self._backend, "check_filters"):
            await asyncio.to_thread(self._backend.check_filters, fields)
        return _json({"status": "ok"})

    async def _retrieve(self, request: web.Request) -> web.Response:
        asked = await _read(request, _Retrieve)
        if (asked.queries is None) == (asked.query is None):
            raise UsageError("give either 'queries', a list of strings, or 'query', one string")
        texts = [asked.query or ""] if asked.queries is None else asked.queries
        topk = asked.topk or self._topk
        if len(texts) * topk > wire.MAX_BATCH_HITS:
            raise UsageError(f"queries times topk is over {wire.MAX_BATCH_HITS:,}; send smaller batches")
        # One overlong query of a policy's must not fail its whole batch.
        queries = [Query(text[: wire.MAX_QUERY_CHARS], topk, self._mode) for text in texts]
        found = await results_of(queries, self._backend.search, limit=BATCH)
        return _json({"result": [[_passage(hit, asked.return_scores) for hit in hits] for hits in found]})


def open_server(corpus: str, reranker: str | None, cache_mb: float, **options: Any) -> Server:
    backend = open_backend(corpus, reranker=reranker, cache_mb=cache_mb)
    if hasattr(backend, "within"):
        raise ConfigError(
            f"{corpus} differs from task to task, so it cannot be served; open it in each worker"
        )
    return Server(backend, tasks=default_tasks(corpus), **options)


def check_host(host: str, token: str | None) -> None:
    if not (token or "").strip() and not is_loopback(host):
        raise ConfigError(
            f"serving on {host or 'every address'} needs a token: set {wire.TOKEN_VARIABLE} to the same "
            "secret here and on every worker"
        )


def _passage(hit: Hit, with_score: bool) -> dict[str, Any]:
    """These clients take the first line of `contents` for the title."""
    document = hit.document
    contents = f'"{" ".join(document.title.splitlines())}"\n{document.text}'
    passage = {"id": document.id, "title": document.title, "text": document.text, "contents": contents}
    return {"document": passage, "score": hit.score} if with_score else passage


def _token_of(request: web.Request) -> str:
    """Other projects' clients cannot add a header, but send the password of a URL as basic authentication."""
    header = request.headers.get("Authorization", "")
    with suppress(ValueError):
        return BasicAuth.decode(header).password
    return header.removeprefix("Bearer ")


async def _read(request: web.Request, model: type[Model]) -> Model:
    if (request.content_length or 0) > wire.MAX_BODY_BYTES:
        raise web.HTTPRequestEntityTooLarge(wire.MAX_BODY_BYTES, request.content_length or 0)
    try:
        return model.model_validate(_parse(await request.read()))
    except ValidationError as error:
        problem = error.errors()[0]
        raise UsageError(f"{'.'.join(map(str, problem['loc'])) or 'the request'}: {problem['msg']}") from None


def _parse(body: bytes) -> Any:
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(body)
    try:  # a policy's query may hold half a surrogate pair, which only this parser takes
        return orjson.loads(well_formed(json.dumps(json.loads(body), ensure_ascii=False)))
    except (ValueError, RecursionError):
        raise UsageError("the request is not JSON") from None


def _json(value: Any, status: int = 200) -> web.Response:
    body = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
    return web.Response(body=body, status=status, content_type="application/json")


def _refusal(status: int, message: str) -> web.Response:
    return _json({"searchenv": 1, "error": message}, status)
