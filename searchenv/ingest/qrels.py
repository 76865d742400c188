"""Queries joined with their judgements. Only a positive grade is gold."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from searchenv.core.data import Fact, Task
from searchenv.core.errors import DataError
from searchenv.core.splits import meant_by, role_of, without_shard
from searchenv.core.text import shorten
from searchenv.ingest import log
from searchenv.ingest.formats.columns import QRELS_ROLES, Row, find_columns, is_known, missing
from searchenv.ingest.formats.delimited import layout_of
from searchenv.ingest.formats.hub import Part, split_in, warn_of_missing_shards
from searchenv.ingest.formats.kinds import kind_of, plain_path
from searchenv.ingest.formats.rows import Reading, converted, read_rows
from searchenv.ingest.formats.streams import at_line, read_lines
from searchenv.ingest.formats.values import as_id, as_split
from searchenv.ingest.layouts import label_files
from searchenv.ingest.task_rows import task_rows, unique_tasks

_SUFFIXES = "tsv|csv|txt|trec|json|jsonl|parquet|arrow|db|sqlite"
_NO_SPLIT = re.compile(rf"qrels?[._-]?|[._-]qrels?|\.({_SUFFIXES})$", re.IGNORECASE)
_TREC_COLUMNS = {2: ("qid", "docid"), 3: ("qid", "docid", "score"), 4: ("qid", "round", "docid", "score")}

Grades = dict[str, dict[str, float]]  # by query, then by document


def judged_tasks(
    queries: Sequence[Path | Part], qrels: Sequence[Path | Part], reading: Reading
) -> tuple[list[Task], int]:
    """A task for each query that has gold, its split named after the qrels file; and how many had none."""
    query_files, qrels_files = label_files(queries, "queries", reading), label_files(qrels, "qrels", reading)
    warn_of_missing_shards(part.path for part in query_files + qrels_files)
    asked, splits = _Queries(query_files, reading), dict[str | None, Grades]()
    for part in qrels_files:
        path, named = part.path, _split(part.split or plain_path(part.path).name)
        for split, grades in read_qrels(path, reading).items():
            if unknown := [query for query in grades if not asked.get(query, split or named)]:
                message = (
                    f"{path}: {len(unknown):,} judged queries, such as {unknown[0]!r}, "
                    f"are not in {query_files[0].path}"
                )
                if len(unknown) == len(grades):
                    raise DataError(message)
                log.warning("%s", message)
            _merge(splits.setdefault(split or named, {}), grades, path)
    tasks: dict[str, Task] = {}
    for split, grades in splits.items():
        for query, judged in grades.items():
            gold = tuple(Fact((id,), grade) for id, grade in judged.items() if grade > 0)
            if gold and (task := asked.get(query, split)):
                id = f"{query}/{split}" if query in tasks else query
                # BEIR nests more labels in metadata, keyed by document.
                metadata = {k: v for k, v in task.metadata.items() if k not in judged}
                # A file called `labels.tsv` must not hide that a query says it is for testing.
                name = task.split if role_of(task.split) and not role_of(split) else split or task.split
                tasks[id] = replace(task, id=id, gold=gold, split=name, metadata=metadata)
    if not tasks:
        raise DataError(f"{qrels_files[0].path}: no query has a document with a grade above 0")
    return list(tasks.values()), len(asked.by_id.keys() - tasks.keys())


class _Queries:
    """Splits may each count their queries from 0, so a judgement looks in its own split first."""

    def __init__(self, files: Sequence[Part], reading: Reading) -> None:
        self.by_id: dict[str, dict[str | None, tuple[str, Task]]] = {}
        for part in files:
            split = _split(part.split or "") or split_in(part.path.name)
            for place, task in task_rows(part.path, reading):
                if len(files) > 1 and not task.split and role_of(split):
                    task = replace(task, split=split)
                same_id = self.by_id.setdefault(task.id, {})
                unique_tasks([same_id.setdefault(task.split or split, (place, task)), (place, task)])

    def get(self, id: str, split: str | None) -> Task | None:
        if not (found := self.by_id.get(id)):
            return None
        if len(found) > 1:
            if own := meant_by(split or "", filter(None, found)):
                return found[own[0]][1]
            unique_tasks((place, replace(task, split=None)) for place, task in found.values())  # all agree
        return next(iter(found.values()))[1]


def _merge(merged: Grades, grades: Grades, path: Path) -> None:
    for query, judged in grades.items():
        earlier = merged.setdefault(query, {})
        if id := next((id for id, grade in judged.items() if earlier.get(id, grade) != grade), None):
            raise DataError(f"{path}: another file of its split grades {id!r} differently for {query!r}")
        earlier |= judged


def read_qrels(path: Path, reading: Reading) -> dict[str | None, Grades]:
    """By split, where a column gives one."""
    has_columns = kind_of(path, reading.encoding) not in ("text", "delimited")
    has_columns = has_columns or _has_header(path, reading)
    rows = read_rows(path, reading) if has_columns else _trec_rows(path, reading.encoding)
    splits: dict[str | None, Grades] = {}
    given, regraded = reading.columns if has_columns else {}, []
    for place, (split, judgements) in converted(rows, lambda row: _split_judgements(row, given)):
        grades = splits.setdefault(split, {})
        for query, document, grade in judgements:
            if grades.setdefault(query, {}).get(document, grade) != grade:
                regraded.append(place)
            grades[query][document] = grade
    if not splits:
        log.warning("%s holds no judgements", path)
    if regraded:
        log.warning(
            "%s: the first of %d pairs graded twice; the later grade counts", regraded[0], len(regraded)
        )
    return splits


def _split(name: str) -> str | None:
    """`test.tsv`, `qrels.test`, `test-qrels.txt` and `test-00000-of-00002.parquet` all name `test`."""
    for _ in range(2):
        name = without_shard(_NO_SPLIT.sub("", name))
    return None if name.lower() in ("", *_SUFFIXES.split("|")) else name


def _has_header(path: Path, reading: Reading) -> bool:
    layout = layout_of(path, reading.encoding, reading.columns)
    if not layout.header_line or len(layout.names) < 2:
        return False
    return is_known(layout.names[0], "query_id") or not re.search(r"\d$", layout.names[-1])


def _trec_rows(path: Path, encoding: str | None) -> Iterator[tuple[str, Row]]:
    width = 0
    for number, line in enumerate(read_lines(path, encoding), 1):
        line = line.strip()
        if not line or line.startswith(("#", "```")) or re.match(r"(?i)(query|q|topic)[-_ ]?id\s", line):
            continue
        splits = [[cell.strip(' "') for cell in line.split(each)] for each in ("\t", None, ",", ";")]
        widths = (width,) if width else _first_widths(line, at_line(path, number))
        fitting = (cells for cells in splits if len(cells) in widths)
        cells = next(fitting, None) or max(splits, key=len)
        width = width or len(cells)
        if len(cells) != width or width not in _TREC_COLUMNS:
            hint = "; this looks like a run, not judgements" if len(cells) == 6 else ""
            raise DataError(f"{at_line(path, number)}: expected a query, a document and its grade{hint}")
        yield at_line(path, number), dict(zip(_TREC_COLUMNS[width], cells, strict=True))


def _first_widths(line: str, place: str) -> tuple[int, ...]:
    """After a lone tab comes either an id that may hold spaces, or more columns with spaces between."""
    if not re.fullmatch(r"\S+\t[^\t]+", line):
        return 3, 4
    if not (graded := re.fullmatch(r"\S+\t(\S+ +)?(\S+) +-?[\d.]+", line)):
        return (2,)
    if graded[1] in ("0 ", "Q0 ") or re.search(r"\d", graded[2]):
        return 3, 4
    raise DataError(f"{place}: the last number could be a grade or part of an id; add a header, or more tabs")


def _split_judgements(row: Row, given: Mapping[str, str]) -> tuple[str | None, list[tuple[str, str, float]]]:
    if not (column := find_columns(row, ("split",), given).get("split")):
        return None, _judgements(row, given)
    rest = {name: each for name, each in row.items() if name != column}
    return as_split(row[column]), _judgements(rest, given)


def _judgements(row: Row, given: Mapping[str, str]) -> list[tuple[str, str, float]]:
    if "id" in row and all(isinstance(row[name], int | float) for name in row if name != "id"):
        nested = {name: grade for name, grade in row.items() if name != "id"}  # {query: {document: grade}}
        if not find_columns(nested, QRELS_ROLES, given):
            return [
                (as_id(row["id"], "id"), as_id(id, id), _grade(grade, id)) for id, grade in nested.items()
            ]
    columns = find_columns(row, QRELS_ROLES, given)
    others = row.keys() - columns.values()  # with no other column, every pair listed is relevant
    for role in QRELS_ROLES if others else QRELS_ROLES[:2]:
        if role not in columns:
            raise missing(role, row, given)
    query, document = (as_id(row[columns[role]], columns[role]) for role in QRELS_ROLES[:2])
    return [(query, document, _grade(row[columns["grade"]], columns["grade"]) if "grade" in columns else 1)]


def _grade(value: Any, field: str) -> float:
    try:
        grade = float(value)
    except (TypeError, ValueError, OverflowError):
        grade = math.nan
    if not math.isfinite(grade):
        raise DataError(f"field {field!r}: expected a number, not {shorten(repr(value))}")
    return int(grade) if grade.is_integer() else grade
