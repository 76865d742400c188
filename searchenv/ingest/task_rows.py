"""A row as a task: ours, a native multi-hop set's, or a question with answers only. Task ids are unique."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from searchenv.core.data import Task
from searchenv.core.errors import DataError
from searchenv.ingest.answers import row_answers
from searchenv.ingest.documents import content_id
from searchenv.ingest.formats.columns import TASK_ROLES, Row, find_columns, missing
from searchenv.ingest.formats.nested import unflattened
from searchenv.ingest.formats.rows import Reading, converted, read_rows
from searchenv.ingest.formats.values import as_id, as_split, as_text, is_blank
from searchenv.ingest.gold import row_gold
from searchenv.ingest.metadata import task_metadata
from searchenv.ingest.multihop import is_multihop, multihop_task
from searchenv.ingest.scopes import scope_columns, scoped
from searchenv.ingest.task_layouts import in_usual_columns

# Objects that a table may spread over columns.
_FLATTENED = ("answer", "answers", "scope", "regions", "metadata")


def task_rows(path: Path, reading: Reading) -> Iterator[tuple[str, Task]]:
    return converted(read_rows(path, reading), lambda row: row_task(row, reading.columns))


def unique_tasks(tasks: Iterable[tuple[str, Task]]) -> list[Task]:
    """An exact repeat is dropped; two tasks under one id are an error."""
    seen: dict[str, tuple[str, Task]] = {}
    for place, task in tasks:
        first, same = seen.setdefault(task.id, (place, task))
        if same != task:
            raise DataError(f"{place}: field 'id': {task.id!r} is already another task's id, at {first}")
    return [task for _, task in seen.values()]


def row_task(row: Row, given: Mapping[str, str]) -> Task:
    row = unflattened(row, _FLATTENED, given.values())
    columns = scope_columns(row, given)
    rest = type(row)({name: each for name, each in row.items() if name not in columns.values()})
    rest = in_usual_columns(rest, given)
    return scoped(multihop_task(rest) if is_multihop(rest) else _task(rest, given), row, columns)


def _task(row: Row, given: Mapping[str, str]) -> Task:
    columns = find_columns(row, TASK_ROLES, given)
    for role in ("question", "task_id") if "task_id" in given else ("question",):
        if role not in columns:
            raise missing(role, row, given)
    cells = {role: row[name] for role, name in columns.items() if not is_blank(row[name])}
    question = as_text(cells.get("question"), columns["question"]).strip()
    named = "task_id" in columns
    return Task.from_json(
        {
            "id": as_id(cells.get("task_id"), columns["task_id"]) if named else content_id("", question),
            "question": question,
            "gold": row_gold(row, columns["gold"]) if "gold" in cells else None,
            "answers": row_answers(row, columns["answers"]) if "answers" in cells else None,
            "split": as_split(cells.get("split")),
            "metadata": task_metadata(row, columns),
        }
    )
