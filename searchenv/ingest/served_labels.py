"""Labels resolved against a back end that is not a folder, by the folder's own rules.

All names are looked up first, in batches. A document is fetched only where its id could change the outcome,
so a large file of plain ids downloads none.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from searchenv.backends.labels import BY_TITLE
from searchenv.core.data import Document, Task
from searchenv.core.sync import run_sync
from searchenv.ingest.labels import Resolver, own_id

TASKS_AT_ONCE = 5000  # bounds the documents in memory


def resolved_by(backend: Any, tasks: Sequence[Task]) -> Iterator[Task]:
    """`backend` has `documents_named`. An outage raises, since unresolved gold would pay nothing."""
    for start in range(0, len(tasks), TASKS_AT_ONCE):
        some = tasks[start : start + TASKS_AT_ONCE]
        yield from map(run_sync(_look_up(backend, some)).resolve, some)


class _LookedUp(Resolver):
    def __init__(self, groups: dict[str, list[Document]], documents: Iterable[Document | None]) -> None:
        self._groups, self._by_id = groups, {each.id: [each] for each in documents if each}

    def named(self, name: str) -> list[Document]:
        return self._by_id.get(name) or self._groups.get(name, [])


async def _look_up(backend: Any, tasks: Sequence[Task]) -> _LookedUp:
    groups = await backend.documents_named(list({name: None for task in tasks for name in _asked(task)}))
    facts = [fact.documents for task in tasks for fact in task.gold]
    beside_titles = [id for ids in facts if any(id.startswith(BY_TITLE) for id in ids) for id in ids]
    ids = dict.fromkeys([*groups, *beside_titles, *(own_id(task) for task in tasks if task.gold)])
    return _LookedUp(groups, await backend.fetch(list(ids)))


def _asked(task: Task) -> Iterator[str]:
    """Every name that `Resolver.resolve` may ask about."""
    yield from (name for fact in task.gold for name in fact.documents)
    yield from (region.document for region in task.regions)
    yield from task.scope.exclude
    if task.gold:
        yield own_id(task)
    if isinstance(names := task.metadata.get("answer_documents"), list):
        yield from map(str, names)
