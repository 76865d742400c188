"""Fields inside fields. A path such as `output.provenance.title` goes through objects and lists alike."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from searchenv.ingest.formats.columns import Row, plain_name
from searchenv.ingest.formats.literals import spelled


def steps_of(path: str) -> list[str]:
    """`a[0].b`, `a.0.b` and `a[].b` are all paths."""
    return re.findall(r"[^.\[\]]+", path) or [path]


def field_of(row: Row, name: str) -> Any:
    """The field of this name, however it is spelled. None if there is none."""
    return row.get(key_in(row, name))


def lifted(row: Row, paths: Collection[str]) -> Row:
    """The row with what each path reaches moved into a column of its own, named by the path."""
    reached = {path: _reached(row, steps_of(path)) for path in paths if key_in(row, path) not in row}
    reached = {path: value for path, value in reached.items() if value is not None}
    rest = row
    for path in reached:
        rest = _without(rest, steps_of(path))
    return type(row)(rest | reached)


def unflattened(row: Row, roots: Collection[str], kept: Collection[str] = ()) -> Row:
    """Columns such as `scope.filters.year.min` as one object again, where the first step is among `roots`."""
    flat = [name for name in row if "." in name and plain_name(name.split(".")[0]) in roots]
    if not (flat := [name for name in flat if name not in kept and name.split(".")[0] not in row]):
        return row
    nested = type(row)({name: value for name, value in row.items() if name not in flat})
    for name in flat:
        if row[name] not in (None, ""):
            *outer, last = name.split(".")
            holder = nested
            for step in outer:
                holder = holder.setdefault(step, {})
            holder[last] = row[name]
    return nested


def key_in(row: Row, name: str) -> str:
    """The row's own spelling of a name."""
    return name if name in row else next((key for key in row if plain_name(key) == plain_name(name)), name)


def _reached(value: Any, steps: Sequence[str]) -> Any:
    if not steps:
        return value
    value = spelled(value)
    if isinstance(value, dict):
        return _reached(field_of(value, steps[0]), steps[1:])
    if not isinstance(value, list):
        return None
    if steps[0].isdecimal():
        return _reached(value[int(steps[0])], steps[1:]) if int(steps[0]) < len(value) else None
    found = [inner for each in value if (inner := _reached(each, steps)) is not None]
    return [one for each in found for one in (each if isinstance(each, list) else [each])] or None


def _without(value: Any, steps: Sequence[str]) -> Any:
    """So that a text is not kept a second time, as metadata. What is left empty goes too."""
    value = spelled(value)
    if isinstance(value, list) and not steps[0].isdecimal():
        return [rest for each in value if (rest := _without(each, steps)) != {}]
    if not isinstance(value, dict) or (key := key_in(value, steps[0])) not in value:
        return value
    rest = _without(value[key], steps[1:]) if steps[1:] else {}
    if rest in ({}, []):
        return {name: each for name, each in value.items() if name != key}
    return value | {key: rest}
