"""JSON as lines or as one array, one row at a time in memory; or as one object that holds the rows."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from searchenv.core.errors import DataError
from searchenv.core.text import shorten
from searchenv.ingest.formats.columns import Row, is_known
from searchenv.ingest.formats.streams import MAX_CHARS, at_line, read_blocks, too_long

# A byte-order mark turns up where files were concatenated, and a code fence where one was pasted.
_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1a]+|```\w*(?=\s)|//[^\r\n]*(?=[\r\n]))*")
_HOLDERS = ("data", "rows", "records", "items", "documents")
_decode = json.JSONDecoder(strict=False).raw_decode


def json_rows(path: Path, encoding: str | None) -> Iterator[tuple[str, Row]]:
    values = _values(path, encoding)
    start = list(islice(values, 2))
    if len(start) == 1 and isinstance(whole := start[0][1], dict) and (rows := _held(whole)):
        start = [(f"{path}, row {number}", row) for number, row in enumerate(rows, 1)]
    for place, value in chain(start, values):
        if not isinstance(value, dict):
            raise DataError(f"{place}: expected a JSON object, not {shorten(json.dumps(value))}")
        yield place, value


def _held(whole: Row) -> list[Any]:
    """The rows in `{"data": [rows]}`, `{id: row}`, `{id: text}` or a data frame's `{column: values}`."""
    values = list(whole.values())
    if whole.keys() - {"index"} == {"columns", "data"} and _is_grid(whole["columns"], whole["data"]):
        return [dict(zip(whole["columns"], cells, strict=True)) for cells in whole["data"]]
    is_judged = all(any(is_known(name, role) for name in whole) for role in ("query_id", "doc_id"))
    if is_judged or any(is_known(name, "text", "question") for name in whole):
        if all(isinstance(each, dict) and each.keys() == values[0].keys() for each in values):
            return [{name: column[key] for name, column in whole.items()} for key in values[0]]
        if all(isinstance(each, list) and len(each) == len(values[0]) for each in values):
            return [dict(zip(whole, cells, strict=True)) for cells in zip(*values, strict=True)]
        return []
    if any(map(is_known, whole)):  # a row, unless it only describes the rows that it holds
        return next((whole[name] for name in _HOLDERS if _is_rows(whole.get(name))), [])
    if all(isinstance(each, dict) for each in values):
        is_numbered = list(whole) == list(map(str, range(len(whole))))  # a data frame's positions
        roles = ("id", "task_id") if is_numbered else ("id",)
        return [
            row if any(is_known(name, *roles) for name in row) else {"id": id} | row
            for id, row in whole.items()
        ]
    if all(isinstance(text, str) and re.search(r"\d", id) for id, text in whole.items()):
        return [{"id": id, "text": text} for id, text in whole.items()]
    lists = list(filter(_is_rows, values))
    return lists[0] if len(lists) == 1 else []


def _is_grid(names: Any, rows: Any) -> bool:
    if not (isinstance(names, list) and isinstance(rows, list)):
        return False
    is_even = all(isinstance(row, list) and len(row) == len(names) for row in rows)
    return is_even and all(isinstance(name, str) for name in names)


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _values(path: Path, encoding: str | None) -> Iterator[tuple[str, Any]]:
    """Each top-level value with its place. A top-level array gives its items."""
    blocks = chain(read_blocks(path, encoding), ["\n"])
    text, at, line, item, in_array, ended = "", 0, 1, 1, False, False
    newline = "\n"
    while True:
        start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
        line, at = line + text.count(newline, at, start), start
        if text.startswith("]" if in_array else "[", at):
            at, in_array = at + 1, not in_array
            continue
        place = at_line(path, line) + (f", row {item}" if in_array else "")
        try:
            value, end = _decode(text, at)
        except json.JSONDecodeError as error:
            if ended and at == len(text):
                if in_array:
                    raise DataError(f"{place}: the array is never closed; was the file cut short?") from None
                return
            cut_off = len(text) - error.pos < 12 or error.msg.startswith("Unterminated")
            if ended or not (cut_off or text.startswith("//", at)):
                raise DataError(f"{place}: not valid JSON: {_problem(error, at)}") from None
            if len(text) - at > MAX_CHARS:
                raise too_long(place, "one JSON object") from None
            more = "".join(islice(blocks, 1 + (len(text) - at >> 20)))  # doubling keeps the retries linear
            newline = "\r" if not text and "\n" not in more and "\r" in more else newline
            text, at, ended = text[at:] + more, 0, not more
            continue
        except (ValueError, RecursionError) as error:  # thousands of digits, or of brackets
            raise DataError(f"{place}: not valid JSON: {shorten(str(error))}") from None
        if end - at > MAX_CHARS:
            raise too_long(place, "one JSON object")
        yield place, value
        line, at, item = line + text.count(newline, at, end), end, item + 1


def _problem(error: json.JSONDecodeError, start: int) -> str:
    near = error.doc[max(start, error.pos - 25) : error.pos + 25]
    return f"{error.msg.removesuffix(' at').removesuffix(' starting')}, near {near!r}"
