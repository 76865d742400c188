"""What a filter means, on every back end: metadata and bounds are normalised here, and only then compared.

A value that is absent, or cannot be read as the field's kind, is missing, and a missing value never passes.
"""

import calendar
import datetime
import email.utils
import math
import operator
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from searchenv.backends.numerals import clear_number
from searchenv.backends.protocol import Filter
from searchenv.core.config import FieldKind
from searchenv.core.errors import ToolError
from searchenv.core.text import shorten, well_formed

Value = str | float  # a date as YYYY-MM-DD, a number, or a category in lower case

EXPECTED = {"date": "a date such as 2024-05-31", "number": "a number", "category": "a name"}

_DATE = re.compile(r"(\d{4})(?:([-/.])(\d\d?)(?:\2(\d\d?)(?:[Tt ]\s*\d.*)?)?|(\d\d)(\d\d)(?:T\d.*)?)?", re.A)
_NUMBER = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.A)
_DAY_MS = 86_400_000
_COMPARE = {"eq": operator.eq, "gte": operator.ge, "lte": operator.le}


def values_of(raw: Any, kind: FieldKind) -> list[Value]:
    """A metadata value in normal form. Only a category can have several; a missing value has none."""
    many = raw if kind == "category" and isinstance(raw, list | tuple) else [raw]
    values = (_normal(_plain(one, kind), kind) for one in many)
    return list(dict.fromkeys(value for value in values if value is not None))


def bound_of(filter: Filter) -> Value:
    """The filter's value in normal form. A year or month given as an upper bound includes its last day."""
    if filter.kind == "category" and filter.op != "eq":
        raise ToolError(f"{filter.field} is a category, which has no order")
    value = _normal(filter.value, filter.kind, last_day=filter.op == "lte")
    if value is None:
        raise ToolError(f"{filter.field} takes {EXPECTED[filter.kind]}, not {shorten(repr(filter.value))}")
    return value


def passes(metadata: Mapping[str, Any], filters: Iterable[Filter]) -> bool:
    """The definition, one document at a time. Back ends reach the same answer faster."""
    return all(
        any(_COMPARE[f.op](value, bound_of(f)) for value in values_of(metadata.get(f.field), f.kind))
        for f in filters
    )


def _plain(raw: Any, kind: FieldKind) -> Any:
    """Files have forms that a bound does not take."""
    if kind == "number" and isinstance(raw, str) and not _NUMBER.fullmatch(raw):
        return clear_number(raw.strip()) or raw
    # pandas and Hugging Face write milliseconds. Before 2001, only a whole day is clearly those.
    is_instant = kind == "date" and isinstance(raw, int | float) and 1e10 < abs(raw) < 1e13
    if is_instant and (raw >= 1e12 or raw % _DAY_MS == 0):
        return datetime.date(1970, 1, 1) + datetime.timedelta(raw // _DAY_MS)
    return raw


def _normal(raw: Any, kind: FieldKind, last_day: bool = False) -> Value | None:
    if isinstance(raw, datetime.date):
        raw = raw.isoformat()
    if not isinstance(raw, str | int | float) or (isinstance(raw, float) and not math.isfinite(raw)):
        return None
    text = str(int(raw) if isinstance(raw, float) and raw.is_integer() else raw).strip()
    if kind == "category":
        return unicodedata.normalize("NFKC", well_formed(text)).casefold() or None
    if kind == "number":
        return float(text) if _NUMBER.fullmatch(text) and math.isfinite(float(text)) else None
    return None if isinstance(raw, float) and not raw.is_integer() else _day(text, last_day)


def _day(text: str, last_day: bool) -> str | None:
    """The calendar day as written: the time and its zone are dropped, not converted."""
    try:
        if not (match := _DATE.fullmatch(text)):
            return email.utils.parsedate_to_datetime(text).date().isoformat()
        year = int(match[1])
        month = int(match[3] or match[5] or (12 if last_day else 1))
        day = int(match[4] or match[6] or (calendar.monthrange(year, month)[1] if last_day else 1))
        return datetime.date(year, month, day).isoformat()
    except (ValueError, OverflowError, IndexError):
        return None
