"""Tasks to and from files. A folder of tables, or a whole dataset, serves wherever a file does."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from searchenv.backends.labels import TABLE
from searchenv.backends.protocol import Backend
from searchenv.core.data import Task
from searchenv.core.files import writing_whole
from searchenv.core.splits import splits_of_files
from searchenv.ingest import log
from searchenv.ingest.formats.hub import Part, snapshot, warn_of_missing_shards
from searchenv.ingest.formats.rows import Reading
from searchenv.ingest.labels import Labels, preferred
from searchenv.ingest.layouts import Dataset, dataset_in, label_files
from searchenv.ingest.qrels import judged_tasks
from searchenv.ingest.served_labels import resolved_by
from searchenv.ingest.task_rows import task_rows, unique_tasks


def read_tasks(path: str | Path) -> list[Task]:
    """The tasks of a file, with labels as the file gives them."""
    return load_tasks(path, None)


def load_tasks(path: str | Path, corpus: str | Path | Backend | None) -> list[Task]:
    """The tasks of a file, with labels on a parent or a title resolved against a folder or a back end."""
    tasks, _ = tasks_in(Dataset(tasks=[Path(path).expanduser()]), Reading())
    if hasattr(corpus, "documents_named"):
        return list(resolved_by(corpus, tasks))
    if isinstance(corpus, str | PathLike) and ((folder := Path(corpus).expanduser()) / TABLE).is_file():
        return list(map(Labels(folder).resolve, tasks))
    return [replace(task, gold=tuple(map(preferred, task.gold))) for task in tasks]


def write_tasks(tasks: Iterable[Task], path: str | Path) -> None:
    """Write tasks as JSON lines. The file appears whole or not at all."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with writing_whole(path) as file:
        file.writelines(json.dumps(task.to_json()).encode() + b"\n" for task in tasks)


def tasks_in(inputs: Dataset[Any], reading: Reading) -> tuple[list[Task], int]:
    """The tasks that files and folders hold, and how many queries were left out for having no gold."""
    if inputs.queries and inputs.qrels:
        return judged_tasks(inputs.queries, inputs.qrels, reading)
    given = inputs.tasks or inputs.queries
    if len(given) == 1 and isinstance(folder := given[0], Path) and folder.is_dir():
        dataset = dataset_in(snapshot(folder), reading)
        if dataset and dataset.has_questions:
            return tasks_in(dataset, reading)
    files = label_files(given, "tasks", reading)
    warn_of_missing_shards(part.path for part in files)
    rows = {part: list(task_rows(part.path, reading)) for part in files}
    for part in files:
        if not rows[part] and len(files) > 1:
            log.warning("%s holds no tasks", part.path)
    return with_splits(rows), 0


def with_splits(files: Mapping[Part, Iterable[tuple[str, Task]]]) -> list[Task]:
    """Where several files give tasks, a split in the name of one, or of its folder, is its tasks'."""
    paths = [Path(os.path.abspath(part.path)) for part in files]
    shared = os.path.commonpath(paths) if paths else ""
    splits = splits_of_files([path.relative_to(shared).parts for path in paths])
    first: dict[str, tuple[Part, Task]] = {}
    found = []
    for (part, rows), split in zip(files.items(), splits, strict=True):
        for place, task in rows:
            if not task.split and (part.split or split):
                task = replace(task, split=part.split or split)
            file, other = first.setdefault(task.id, (part, task))
            if file != part and task.split and other.split != task.split and other.question != task.question:
                task = replace(task, id=f"{task.id}/{task.split}")  # each split counts from 0
            found.append((place, task))
    return unique_tasks(found)
