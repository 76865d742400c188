"""From the config's `corpus` and `backend` settings to an open back end.

Changing `corpus` alone must be enough, so a back end skips the options of the other built-in ones. An option
that none of them knows is refused.
"""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import xxhash
from pydantic import Field, ValidationError

from searchenv.backends.cache import Cached
from searchenv.backends.guarded import Guarded
from searchenv.backends.local.backend import LocalBackend
from searchenv.backends.local.manifest import TASKS
from searchenv.backends.protocol import Backend, capabilities_of
from searchenv.backends.services.attached import Attachment, service_of
from searchenv.clients.gate import Limits
from searchenv.core.config import Location
from searchenv.core.errors import ConfigError, prefixed
from searchenv.core.files import cache_folder, write_whole
from searchenv.core.folder import named_by
from searchenv.core.registry import resolve

CACHE_MB = 64


class _Options(Limits):
    cache_mb: float | None = Field(None, ge=0, allow_inf_nan=False)
    reranker: Location | None = None
    rerank_candidates: int = Field(20, ge=1)
    rerank_device: str | None = None
    region: str | None = None


def open_backend(corpus: str | os.PathLike[str], **options: Any) -> Backend:
    """Open a folder, an `http://`, `opensearch://` or `turbopuffer://` address, or a third party's back end.

    `docs/backends.md` lists the options. One that is None keeps its default.
    """
    backend, ours = _open(corpus, options)
    is_local = isinstance(backend, LocalBackend)
    if ours.reranker:
        from searchenv.backends.models.reranking import Reranked

        backend = Reranked(
            backend, ours.reranker, candidates=ours.rerank_candidates, device=ours.rerank_device
        )
    if is_local and not ours.cache_mb:
        return backend
    # Results can be kept only where the corpus is known to stay as it is.
    default = CACHE_MB if capabilities_of(backend).fingerprint else 0
    return Cached(backend, default if ours.cache_mb is None else ours.cache_mb)


def require_one_corpus(backend: Backend, corpus: object, command: str) -> None:
    """For a command that has no task, and so no scope to choose the documents by."""
    if hasattr(backend, "within"):
        raise ConfigError(
            f"{corpus} differs from task to task, as in a folder from `searchenv mine`, where each searches "
            f"its own commit; `{command}` needs one corpus for all. Use `eval`, `play` or `ask --scope`"
        )


def default_tasks(corpus: str | os.PathLike[str], **options: Any) -> Path | None:
    """The task file that comes with a corpus, if it has one. A service's is saved in the user's cache."""
    if "://" not in str(corpus) and not _third_party(corpus):
        path = Path(corpus).expanduser() / TASKS
        return path if path.is_file() else None
    backend = _open(corpus, options)[0]
    jsonl = backend.default_tasks() if hasattr(backend, "default_tasks") else None
    if not jsonl:
        return None
    data = jsonl.encode()
    path = cache_folder("tasks") / f"{xxhash.xxh3_128_hexdigest(data)}.jsonl"
    if not path.is_file() or path.read_bytes() != data:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, data)
    return path


def _open(corpus: str | os.PathLike[str], options: Mapping[str, Any]) -> tuple[Any, _Options]:
    options = {name: value for name, value in options.items() if value is not None}
    try:
        ours = _Options(**{name: options[name] for name in options.keys() & _Options.model_fields.keys()})
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(f"back-end option {problem['loc'][0]!r}: {problem['msg']}") from None
    name = os.fspath(corpus)
    if name.lower().startswith(("http://", "https://")):
        from searchenv.backends.served.client import ServedBackend

        return _make(partial(ServedBackend, name, ours), options), ours
    if name.startswith("turbopuffer://") or service_of(name) == "opensearch":
        return open_service(name, ours, options), ours
    if attachment := Attachment.in_folder(Path(name).expanduser()):
        return open_service(attachment, ours, options), ours
    if re.fullmatch(r"[\w.-]+:\d+/?", name) and not os.path.exists(name):
        raise ConfigError(f"corpus {name!r} is not a folder; for a server, write http://{name}")
    if factory := _third_party(corpus):
        return Guarded(_make(factory, options), name.partition("://")[0], ours), ours
    if named := named_by(corpus).backend:
        return Guarded(_make(partial(resolve("backend", named), name), options), named, ours), ours
    return _make(partial(LocalBackend, Path(name).expanduser()), options), ours


def open_service(source: str | Attachment, limits: Limits, options: Mapping[str, Any]) -> Any:
    if service_of(source if isinstance(source, str) else source.namespace) == "opensearch":
        from searchenv.backends.opensearch.backend import open_index

        return _make(partial(open_index, source, limits), options)
    from searchenv.backends.turbopuffer.backend import TurbopufferBackend

    return _make(partial(TurbopufferBackend, source, limits), options)


def _third_party(corpus: str | os.PathLike[str]) -> Callable[..., Any] | None:
    """`NAME`, `module:name`, or either followed by `://ARGUMENT`. A folder of the same name wins."""
    name, has_argument, argument = os.fspath(corpus).partition("://")
    if not has_argument and (os.path.exists(name) or not re.fullmatch(r"[\w.-]+(:[\w.]+)?", name)):
        return None
    try:
        factory = resolve("backend", name)
    except ConfigError as error:
        if error.__cause__:  # it has a name, but did not import
            raise
        if has_argument:
            raise ConfigError(
                f"no back end is named {name!r}; built in are http, https, opensearch and turbopuffer"
            ) from None
        return None
    if not callable(factory):
        raise ConfigError(f"back end {name!r} must be a class, or a function that returns one's instance")
    return partial(factory, argument) if has_argument else factory


def _make(factory: Callable[..., Any], options: Mapping[str, Any]) -> Any:
    built_in = {*_Options.model_fields, *inspect.signature(LocalBackend).parameters} - {"folder"}
    try:
        signature = inspect.signature(factory)
    except ValueError:
        raise ConfigError("this back end takes no argument after ://") from None
    named = {
        name for name, parameter in signature.parameters.items() if parameter.kind != parameter.VAR_KEYWORD
    }
    takes_any = len(named) < len(signature.parameters)
    if not takes_any and (unknown := sorted(options.keys() - named - built_in)):
        known = sorted(named | built_in)
        near = get_close_matches(unknown[0], known, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"choose from {', '.join(known)}"
        raise ConfigError(f"unknown back-end option {unknown[0]!r}; {hint}")
    taken = {name: value for name, value in options.items() if name in named or name not in built_in}
    with prefixed("the back end's options", TypeError, becomes=ConfigError):
        signature.bind(**taken)
    return factory(**taken)
