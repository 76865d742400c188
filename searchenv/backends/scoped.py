"""A task's scope, over any back end. No document outside it is returned, whatever the back end does.

The back end is given the filters, so that it finds enough, and each document is checked here all the same.
This sits outside the cache, which therefore keeps nothing that depends on who asked.
"""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from searchenv.backends.cache import Cached
from searchenv.backends.filters import bound_of, passes
from searchenv.backends.labels import names_of, origin
from searchenv.backends.protocol import Backend, Hit, Query, Wrapper, capabilities_of, metadata_fields_of
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError, DataError, ToolError, prefixed
from searchenv.core.scope import Filter, Scope

DEEPEST, GROWTH = 8192, 4  # hits that one search may ask for: within what every built-in back end gives


def scoped(backend: Backend, scope: Scope) -> Backend:
    """What a task with this scope searches."""
    if scope and hasattr(backend, "within"):
        backend = _within(backend, scope)
    return Scoped(backend, scope) if scope.filters or scope.exclude else backend


def checked_filters(scope: Scope) -> tuple[Filter, ...]:
    filters = scope.as_filters()
    with prefixed("field 'scope'", ToolError, becomes=DataError):  # it is not the model's mistake
        for filter in filters:
            bound_of(filter)
    return filters


def check_returned(backend: Backend, fields: Iterable[str]) -> None:
    """Each document is checked here, so a field that never comes back would hide them all."""
    returned = metadata_fields_of(backend)
    for field in fields:
        if returned is not None and field not in returned:
            raise ConfigError(f"a scope filters on {field!r}, so attach again with --metadata {field}")


class Scoped(Wrapper):
    def __init__(self, backend: Backend, scope: Scope) -> None:
        self.backend = backend
        self._filters, self._excluded = checked_filters(scope), frozenset(scope.exclude)
        check_returned(backend, scope.filters)
        self._sent = self._filters if capabilities_of(backend).filters else ()
        self.answers_at_once = getattr(backend, "answers_at_once", False)

    async def search(self, query: Query) -> list[Hit]:
        if query.limit < 1:
            return []
        depth = query.limit + min(len(self._excluded), query.limit)
        while True:
            hits = await self.backend.search(replace(query, limit=depth, filters=query.filters + self._sent))
            inside = await self._ids_inside(hit.document for hit in hits)
            kept = [hit for hit in hits if hit.document.id in inside]
            if len(kept) >= query.limit or len(hits) < depth or (kept and depth >= DEEPEST):
                return kept[: query.limit]
            if depth >= DEEPEST:
                raise ToolError("the search stopped before it had seen every document; use rarer words")
            depth = min(GROWTH * depth, DEEPEST)

    async def fetch(self, ids: Sequence[str]) -> list[Document | None]:
        found = await self.backend.fetch(ids)
        inside = await self._ids_inside(filter(None, found))
        return [each if each and each.id in inside else None for each in found]

    async def _ids_inside(self, documents: Iterable[Document]) -> set[str]:
        excluded = self._excluded
        wholes = {
            each.id: excluded and excluded.intersection(names_of(each))
            for each in documents
            if excluded.isdisjoint((each.id, origin(each))) and passes(each.metadata, self._filters)
        }
        # As in a label, a name means a parent or a title only where no document has it as its id.
        if names := sorted(set().union(*wholes.values())):
            found = await self.backend.fetch(names)
            names = [name for name, document in zip(names, found, strict=True) if document is None]
        return {id for id, own in wholes.items() if own.isdisjoint(names)}


def _within(backend: Any, scope: Scope) -> Backend:
    """The back end's own view of a scope, under the same wrappers."""
    if not isinstance(backend, Wrapper):
        return backend.within(scope)
    view = _within(backend.backend, scope)
    if isinstance(backend, Cached):  # its keys do not say whose view answered
        return view
    wrapper: Any = copy(backend)
    wrapper.backend = view
    return wrapper
