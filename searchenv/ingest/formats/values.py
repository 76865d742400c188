"""A cell's value as we store it: ids are strings, text is composed Unicode, the rest is strict JSON."""

import datetime
import math
import re
import unicodedata
from decimal import Decimal
from typing import Any

from searchenv.backends.numerals import NARROW
from searchenv.core.errors import DataError
from searchenv.core.text import shorten, well_formed

MAX_DEPTH = 200  # of metadata; the libraries that store it stop at about 250

_ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")  # how a spreadsheet saves a long number


def composed(text: str) -> str:
    """An accent stored apart from its letter, or a no-break space, must not make it another text."""
    return text if text.isascii() else unicodedata.normalize("NFC", well_formed(text)).replace("\xa0", " ")


def as_id(value: Any, field: str) -> str:
    """A whole number is an id too, even after a data frame has made it `7.0`."""
    if isinstance(value, str) and value.strip():
        if _ROUNDED.fullmatch(value):
            raise DataError(f"field {field!r}: a spreadsheet rounded the id to {value}; save it as text")
        return composed(value.strip())
    if isinstance(value, float | Decimal) and abs(float(value)) < 2**53 and value % 1 == 0:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int):
        raise DataError(f"field {field!r}: expected a string or a whole number, not {shorten(repr(value))}")
    return str(value)


def as_text(value: Any, field: str) -> str:
    if isinstance(value, str):
        return composed(value)
    if is_blank(value):
        return ""
    if isinstance(value, list) and all(isinstance(sentence, str) for sentence in value):
        return composed(" ".join(filter(None, map(str.strip, value))))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return str(value)
    raise DataError(f"field {field!r}: expected text, not {shorten(repr(value))}")


def as_split(value: Any) -> str | None:
    """`test.` must not be a split apart from `test`."""
    return as_text(value, "split").translate(NARROW).strip().rstrip(".") or None


def as_json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return composed(value)
    if isinstance(value, bytes):  # text in an untyped column, or an image
        text = value.decode(errors="replace")
        return None if "\0" in text or "\ufffd" in text else composed(text)
    if depth > MAX_DEPTH:
        raise DataError(f"the row is nested deeper than the limit of {MAX_DEPTH} levels")
    if isinstance(value, dict):
        return {composed(str(key)): as_json(inner, depth + 1) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(inner, depth + 1) for inner in value]
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if value is None or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)


def is_blank(value: Any) -> bool:
    return value is None or value == "" or value != value  # NaN is a data frame's empty cell
