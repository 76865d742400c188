"""Reads an export's tasks back from its rows, so that what is scored is what the trainer was given."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from searchenv.analysis.audit.leaks import wording
from searchenv.core.config import EnvConfig
from searchenv.core.data import Task
from searchenv.core.errors import DataError, prefixed
from searchenv.core.log import logger
from searchenv.rollout.worker import Row
from searchenv.trainers.job import CONFIG


def export_of(path: str | os.PathLike[str] | None) -> Path | None:
    """The export that this config or folder of weights lies in, if any."""
    if path is None or not os.path.exists(path := os.path.abspath(os.path.expanduser(path))):
        return None
    return next(filter(_is_export, Path(path).parents), None)


def hold_out(export: Path) -> list[Task] | None:
    """None for a warm-up that lists none."""
    return [_row(row).task for row in _rows(export, "validation")] or None


def warn_of_training(tasks: Iterable[Task], *paths: str | os.PathLike[str] | None, fix: str) -> int:
    """Say how many of these tasks the exports of `paths` train on, or the warm-ups behind them."""
    marks, seen, total = [{wording(task.question), ("id", task.id)} for task in tasks], set(), 0
    for export in map(export_of, paths):
        while export and export not in seen:
            seen.add(export)
            trained = set(_trained(export))
            if count := sum(not trained.isdisjoint(mark) for mark in marks):
                logger.warning("%s trains on %d of these %d tasks; %s", export, count, len(marks), fix)
            total, export = max(total, count), export_of(EnvConfig.load(export / CONFIG).tokenizer)
    return total


def _is_export(folder: Path) -> bool:
    """A project of the user's own may have files with the same names."""
    try:
        return (folder / CONFIG).is_file() and next(_trained(folder), None) is not None
    except DataError:
        return False


def _trained(export: Path) -> Iterator[str | tuple[str, str]]:
    for row in _rows(export, "train"):
        if not {"task", "input_ids"} <= row.keys():
            yield wording(_row(row).task.question)
        else:  # a warm-up's, which need not hold its question
            yield wording(row["question"]) if "question" in row else ("id", row["task"])


def _row(columns: dict[str, Any]) -> Row:
    return Row.loads(columns.get("searchenv", columns.get("prompt")))  # TRL has only the second


def _rows(export: Path, name: str) -> Iterator[dict[str, Any]]:
    files = export / f"{name}.jsonl", export / f"{name}.parquet"
    if (file := next(filter(Path.is_file, files), None)) is None:
        return
    problem = f"{file} is not as `searchenv export` wrote it"
    with prefixed(problem, ValueError, TypeError, KeyError, becomes=DataError):
        if file.suffix == ".parquet":
            import pyarrow.parquet as pq

            yield from pq.read_table(file, columns=["searchenv"]).to_pylist()
        else:
            with open(file, "rb") as lines:
                yield from (dict(json.loads(line)) for line in lines if line.strip())
