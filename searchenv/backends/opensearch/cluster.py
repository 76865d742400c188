"""The official client, with our errors and none of its retries. No error holds a credential."""

import base64
import re
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cache, partial
from typing import Any

import aiohttp
import orjson

from searchenv.backends.opensearch.address import Address, Credentials
from searchenv.clients.http import quoted
from searchenv.clients.open_files import raise_limit
from searchenv.clients.per_loop import kept_open
from searchenv.clients.retry import is_retryable, retry
from searchenv.core.errors import BackendError, ConfigError, Throttled, describe
from searchenv.core.extras import require

opensearchpy = require("opensearchpy", extra="opensearch")

Request = Callable[[Any], Awaitable[Any]]  # given the client


class Refused(BackendError):
    """OpenSearch's own error, of a request or of one item in a batch."""

    status = 0


class Cluster:
    def __init__(self, address: Address) -> None:
        self.address, self._credentials = address, Credentials.from_environment()
        self._secrets = self._credentials.password, self._credentials.token, _basic(self._credentials)

    async def send(self, request: Request) -> dict[str, Any]:
        """One attempt."""
        client = await kept_open(_client, self.address.hosts, self.address.tls, self._credentials)
        try:
            if isinstance(answer := await request(client), dict):
                return answer
            failure = BackendError("the answer is not OpenSearch's")
        except opensearchpy.ConnectionError as error:
            failure = self._unreached(error.info)
        except opensearchpy.TransportError as error:
            failure = self.refusal(error.status_code, _error_in(error.error))
        except (opensearchpy.SerializationError, orjson.JSONDecodeError):
            failure = BackendError("the answer is not JSON")
        raise failure  # unchained: the cause holds headers

    async def call(self, request: Request, deadline: float, timeout: float) -> dict[str, Any]:
        """Retried. This is for before a run, when wrong credentials are the user's to correct."""
        attempt, what = partial(self.send, request), str(self.address)
        try:
            return await retry(
                attempt, what=what, error=BackendError, deadline=deadline, attempt_timeout=timeout
            )
        except Refused as error:
            if error.status in (401, 403):
                raise ConfigError(f"{error}; check the OPENSEARCH_ variables") from None
            raise

    async def indexes(self, name: str, deadline: float, timeout: float) -> dict[str, Any]:
        """The aliases, mappings and settings of each index that has this name or alias."""
        asked = {"index": name, "flat_settings": True, "ignore_unavailable": True}
        found = await self.call(lambda client: client.indices.get(**asked), deadline, timeout)
        if not all(isinstance(index, dict) and "mappings" in index for index in found.values()):
            raise ConfigError(f"{self.address} is not the address of an OpenSearch cluster")
        return found

    def refusal(self, status: int, error: Any) -> BackendError:
        said = self._quote("; ".join(dict.fromkeys(_causes(error))))
        if status == 429:
            return Throttled(f"{self.address} answered 429: {said}")
        # A shard that moves in mid-search is "not found" too, but only an index stays so.
        moved = status == 404 and isinstance(error, dict) and error.get("type") != "index_not_found_exception"
        message = f"{self.address} answered {status}: {said}"
        refused = Refused(message, retryable=moved or is_retryable(status))
        refused.status = status
        return refused

    def _unreached(self, cause: BaseException) -> BackendError:
        said = self._quote(describe(cause))
        if isinstance(cause, aiohttp.ClientConnectorCertificateError):
            advice = "name the cluster's certificate authority in OPENSEARCH_CA_CERTS"
            return BackendError(f"{self.address}: {said}; {advice}", retryable=False)
        if "WRONG_VERSION_NUMBER" in said or "RECORD_LAYER_FAILURE" in said:
            return BackendError(f"{self.address} has no TLS; write opensearch+http://", retryable=False)
        if isinstance(cause, aiohttp.ServerDisconnectedError) and not self.address.tls:
            said += " (if it needs TLS, write opensearch+https://)"
        return BackendError(said)

    def _quote(self, text: str) -> str:
        return quoted(text, self._secrets, 400) or "(empty)"


def json_line(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


class _Json:
    """A batch comes as its lines, already encoded."""

    mimetype = "application/json"
    loads = staticmethod(orjson.loads)

    def dumps(self, value: Any) -> bytes:
        return value if isinstance(value, bytes) else json_line(value)


class _Connection(opensearchpy.AsyncHttpConnection):  # type: ignore[name-defined]
    """The client would log a line for each request, and a traceback for each failure."""

    def log_request_success(self, *arguments: Any, **more: Any) -> None:
        pass

    log_request_fail = log_request_success


async def _client(hosts: tuple[tuple[str, int], ...], tls: bool, own: Credentials) -> AsyncIterator[Any]:
    raise_limit()
    authorization = f"Bearer {own.token}" if own.token else own.password and f"Basic {_basic(own)}"
    client = opensearchpy.AsyncOpenSearch(
        [{"host": host, "port": port} for host, port in hosts],
        connection_class=_Connection,
        serializer=_Json(),
        use_ssl=tls,
        ssl_context=_tls(own) if tls else None,
        headers={"authorization": authorization} if authorization else None,
        http_auth=_aws_signer(own.aws_region) if own.aws_region else None,
        maxsize=0,  # no limit: a wait in the pool would count against a deadline
        timeout=None,
        max_retries=0,
        # Only a node that does not answer is rested. A 503 is the whole cluster's.
        retry_on_timeout=True,
        retry_on_status=(),
    )
    try:
        yield client
    finally:
        for connection in getattr(client.transport, "seed_connections", ()):  # `close` skips rested nodes
            await connection.close()


def _basic(own: Credentials) -> str:
    """In UTF-8, as OpenSearch reads it. The client would send Latin-1."""
    pair = f"{own.username}:{own.password}".encode(errors="surrogateescape")
    return base64.b64encode(pair).decode() if own.password else ""


@cache
def _tls(own: Credentials) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=own.ca_certs or None)
        if own.client_cert:
            context.load_cert_chain(own.client_cert, own.client_key or None, password="")
    except OSError as error:
        raise ConfigError(
            "OPENSEARCH_CA_CERTS, OPENSEARCH_CLIENT_CERT and OPENSEARCH_CLIENT_KEY must be PEM files "
            f"without a passphrase ({describe(error)})"
        ) from None
    return context


def _aws_signer(region: str) -> Any:
    credentials = require("botocore.session", extra="opensearch").get_session().get_credentials()
    if credentials is None:
        raise ConfigError("OPENSEARCH_AWS_REGION is set, but no AWS credentials were found")
    return opensearchpy.AWSV4SignerAsyncAuth(credentials, region)


def _error_in(body: str) -> Any:
    try:
        return orjson.loads(body)["error"]
    except (orjson.JSONDecodeError, LookupError, TypeError):
        return re.sub(r"<[^<>]*>", " ", body[:10_000])


def _causes(error: Any) -> list[str]:
    """The deepest first, since that is the one to act on."""
    if not isinstance(error, dict):
        return [str(error)] if error else []
    deeper = error.get("caused_by") or next(iter(error.get("root_cause") or ()), None)
    return [*_causes(deeper), f"{error.get('type')}: {error.get('reason')}"]
