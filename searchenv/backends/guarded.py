"""A third party's back end, held to our rules: whatever goes wrong in it is retried, then is our failure."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from searchenv.backends.protocol import Hit, Query, Wrapper
from searchenv.clients.gate import Gate, Limits
from searchenv.core.data import Document
from searchenv.core.errors import BackendError, ConfigError, ToolError, UsageError, describe

SLOTS = 64


class Guarded(Wrapper):
    def __init__(self, backend: Any, name: str, limits: Limits) -> None:
        self.backend, self._what = backend, f"back end {name!r}"
        if missing := [method for method in ("search", "fetch") if not hasattr(backend, method)]:
            raise ConfigError(f"{self._what} has no {' or '.join(missing)} method")
        given = {name: getattr(limits, name) for name in limits.model_fields_set & Limits.model_fields.keys()}
        self._gate = Gate(self._what, Limits(**getattr(backend, "default_limits", {}) | given), slots=SLOTS)

    async def search(self, query: Query) -> list[Hit]:
        hits = await self._gate.call(partial(self._ask, self.backend.search, query))
        if not isinstance(hits, list | tuple) or not all(map(_is_hit, hits)):
            raise self._broken("search must return a list of Hit(Document, finite score)")
        return [Hit(document, float(score)) for document, score in hits[: max(query.limit, 0)]]

    async def fetch(self, ids: Sequence[str]) -> list[Document | None]:
        found = await self._gate.call(partial(self._ask, self.backend.fetch, ids))
        has_each = isinstance(found, list | tuple) and len(found) == len(ids)
        if not (has_each and all(map(_answers, found, ids))):
            raise self._broken("fetch must return each id's Document or None, in order")
        return list(found)

    def _broken(self, rule: str) -> BackendError:
        return BackendError(f"{self._what}: {rule}", retryable=False)

    async def _ask(self, method: Callable[[Any], Any], argument: Any) -> Any:
        try:
            if not inspect.isawaitable(answer := method(argument)):
                raise ConfigError(f"{self._what}: search and fetch must be `async def`")
            return await answer
        except (ToolError, UsageError, BackendError):
            raise
        except Exception as error:
            raise BackendError(describe(error)) from error


def _is_hit(hit: Any) -> bool:
    try:
        document, score = hit
        return _is_document(document) and math.isfinite(score)
    except (TypeError, ValueError):
        return False


def _answers(document: Any, id: str) -> bool:
    return document is None or (_is_document(document) and document.id == id)


def _is_document(document: Any) -> bool:
    if not isinstance(document, Document) or not isinstance(document.metadata, Mapping):
        return False
    return all(isinstance(text, str) for text in (document.id, document.text, document.title))
