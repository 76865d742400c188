"""A task row's scope and regions, from any table. What looks like one is read whole or refused.

A column of the same name that holds something else, such as `internal` or `["EU"]`, stays metadata.
"""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from searchenv.backends.scoped import checked_filters
from searchenv.core.data import Region, Task
from searchenv.core.scope import Scope
from searchenv.ingest.formats.columns import SCOPE_ROLES, Row, Structs, find_columns, plain_name
from searchenv.ingest.formats.literals import listed, records, spelled
from searchenv.ingest.formats.nested import field_of
from searchenv.ingest.formats.values import as_id, as_json, is_blank

NOTHING = "N/A"  # BRIGHT's list is never empty

_WHOLE = re.compile(r"\d{1,15}(\.0)?")
_OF_A_REGION = re.compile(r"""['"](chars|lines|start|end)['"]\s*:""", re.IGNORECASE)


def scope_columns(row: Row, given: Mapping[str, str]) -> dict[str, str]:
    columns = find_columns(row, SCOPE_ROLES, given)
    return {role: name for role, name in columns.items() if role in given or _holds(role, row[name])}


def scoped(task: Task, row: Row, columns: Mapping[str, str]) -> Task:
    filled = {role: name for role, name in columns.items() if not is_blank(row[name])}
    # Earlier releases kept BRIGHT's list in the metadata.
    if "exclude" not in filled and (kept := field_of(dict(task.metadata), "excluded_ids")):
        row, filled["exclude"] = type(row)(row | {"excluded_ids": kept}), "excluded_ids"
    if not filled:
        return task
    scope = _scope(row, filled["scope"]) if "scope" in filled else Scope()
    if "exclude" in filled:
        gold = {id for fact in task.gold for id in fact.documents}
        more = [id for id in _ids(row, filled["exclude"]) if id not in gold]
        scope = replace(scope, exclude=(*scope.exclude, *more))
    regions = records(spelled(row[filled["regions"]])) if "regions" in filled else []
    return replace(task, scope=scope, regions=tuple(map(_region, regions)))


def _holds(role: str, value: Any) -> bool:
    if role == "exclude" or is_blank(value):
        return True
    text = value if isinstance(value, str) else json.dumps(value, default=str)
    if role == "scope":
        return text.lstrip().startswith("{")
    return text == "[]" or bool(_OF_A_REGION.search(text))


def _scope(row: Row, column: str) -> Scope:
    given = spelled(row[column])
    if not isinstance(given, dict):
        return Scope.from_json(given)
    parts = type(row)({plain_name(name): each for name, each in given.items() if not is_blank(each)})
    if "exclude" in parts:
        parts["exclude"] = _ids(parts, "exclude")
    if "filters" in parts:
        parts["filters"] = as_json(_filled(spelled(parts["filters"])))
    if "values" in parts:  # a tool's own data, so its text is not composed
        values = _filled(parts["values"]) if isinstance(row, Structs) else parts["values"]
        parts["values"] = json.loads(json.dumps(spelled(values), default=as_json))
    scope = Scope.from_json(parts)
    checked_filters(scope)
    return scope


def _filled(value: Any) -> Any:
    """Parquet gives every row each key that any row has, as null."""
    if not isinstance(value, dict):
        return value
    return {name: _filled(each) for name, each in value.items() if each is not None}


def _ids(row: Row, column: str) -> list[str]:
    ids = (as_id(id, column) for id in listed(row, column) if not is_blank(id))
    return [id for id in ids if id != NOTHING]


def _region(entry: Any) -> Region:
    if not isinstance(entry, dict):
        return Region.from_json(entry)
    fields = {plain_name(name): each for name, each in entry.items() if each is not None}
    if "id" in fields:
        fields["id"] = as_id(fields["id"], "regions")
    for unit in ("chars", "lines"):
        if isinstance(ends := spelled(fields.get(unit)), list):  # a data frame makes them floats, or text
            fields[unit] = [int(float(end)) if _WHOLE.fullmatch(str(end)) else end for end in ends]
    return Region.from_json(fields)
