"""Fields with no role. Each keeps its name, and one that searchenv reads gains the usual spelling too."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from searchenv.backends.filters import values_of
from searchenv.backends.numerals import TWO_WAYS, decimal_mark_of, plain_number
from searchenv.ingest import log
from searchenv.ingest.formats.columns import Cells, Row, plain_name
from searchenv.ingest.formats.literals import listed, spelled
from searchenv.ingest.formats.rows import Reading
from searchenv.ingest.formats.values import as_id, as_json, is_blank

# What curricula, rewards, schemes and the audit read from a task.
_READ_FROM_TASKS = {
    plain_name(name): name for name in ("hops", "type", "width", "seed", "chain", "answer_documents")
}
_HOLDS_TEXT = re.compile(r"""[\[{][\s\[{]*(['"]|\]$)""")  # `[1]` is a citation, and `[0, 1]` an interval
_ISO_DATE = re.compile(r"\d{4}-")
_PLAIN_DATES = ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y")


def row_metadata(row: Row, columns: Mapping[str, str]) -> dict[str, Any]:
    """Every field that has no role and is not blank, with those under `metadata` beside them."""
    fields = {name: each for name, each in row.items() if name not in columns.values() and not is_blank(each)}
    if isinstance(row, Cells):
        fields |= {name: spelled(each) for name, each in fields.items() if _HOLDS_TEXT.match(str(each))}
    if "metadata" in columns and not is_blank(nested := spelled(row[columns["metadata"]])):
        fields = (nested if isinstance(nested, dict) else {"metadata": nested}) | fields
    return as_json(fields)


def task_metadata(row: Row, columns: Mapping[str, str]) -> dict[str, Any]:
    metadata = _with_usual_names(row_metadata(row, columns), _READ_FROM_TASKS)
    if str(metadata.get("hops")).lower() == "nan":  # no curriculum would ever reach it
        del metadata["hops"]
    if not is_blank(metadata.get(name := "answer_documents")):
        metadata[name] = [as_id(id, name) for id in listed(type(row)(metadata), name) if not is_blank(id)]
    return metadata


def document_metadata(metadata: dict[str, Any], reading: Reading) -> dict[str, Any]:
    """With dates and numbers as filters compare them. Where one could be read in two ways, the user says."""
    for name, value in metadata.items():
        if isinstance(value, str) and len(value) < 100:
            if reading.date_format or _is_date_field(name):
                metadata[name] = value = _date(name, value, reading)
            if "," in value or "." in value:
                metadata[name] = _number(name, value, reading)
    return _with_usual_names(metadata, {"parent": "parent"})


def _with_usual_names(metadata: dict[str, Any], usual: Mapping[str, str]) -> dict[str, Any]:
    for name in list(metadata):
        if (own := usual.get(plain_name(name))) and metadata.get(own) is None:
            metadata[own] = metadata[name]
    return metadata


def _date(name: str, value: str, reading: Reading) -> str:
    value = _iso_date(value, (reading.date_format, *(_PLAIN_DATES if _is_date_field(name) else ())))
    if _is_date_field(name) and not values_of(value, "date") and reading.is_first(name, "date"):
        log.warning(
            "field %r has dates that are not YYYY-MM-DD, kept as text; --date-format converts them", name
        )
    return value


def _number(name: str, value: str, reading: Reading) -> str:
    """`1.234` is taken as written, unless the field has decimal commas too."""
    if reading.decimal:
        return plain_number(value, reading.decimal) or value
    sign = f"1{two_ways[1]}234" if (two_ways := TWO_WAYS.fullmatch(value)) else decimal_mark_of(value)
    if sign and reading.is_first(name, sign):
        is_unclear = sign == "1,234" or (reading.has_seen(name, "1.234") and reading.has_seen(name, ","))
        if is_unclear and reading.is_first(name, "number"):
            log.warning(
                "field %r has numbers in which a comma or point before three digits could mark thousands or "
                "decimals; --decimal . or --decimal , says which",
                name,
            )
    return value


@lru_cache(1 << 16)
def _iso_date(value: str, formats: tuple[str | None, ...]) -> str:
    for each in filter(None, formats if not _ISO_DATE.match(value) else formats[:1]):
        with suppress(ValueError):
            return datetime.strptime(value, each).date().isoformat()
    return value


@lru_cache(1024)
def _is_date_field(name: str) -> bool:
    """`date`, `due_date`, `Due Date` and `dueDate`, but not `update`."""
    return plain_name(name) == "date" or bool(re.search(r"(?i:[\W_]date)\W*$|[a-z]Date$", name))
