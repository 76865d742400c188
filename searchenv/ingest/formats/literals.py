"""Lists and objects that were written as text: in JSON, or as Python, pandas and NumPy print them."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from searchenv.core.errors import DataError
from searchenv.core.text import shorten
from searchenv.ingest.formats.columns import Cells, Row

_TOKEN = re.compile(
    r"""(?:
        (?P<value>u?'(?:[^'\\]|\\.)*+'|u?"(?:[^"\\]|\\.)*+"|[-+]?\d[\d.]*+(?:e[-+]?\d+)?|True|False|None|nan|\.\.\.)
        | (?P<dtype>,\s*(?:dtype=[\w<'"]+|shape=\([\d,\s]*\)))
        | (?P<open>[\[{(]|(?:array|list|np\.\w+)\()
        | (?P<close>[\]})])
        | [,:]
    )\s*""",
    re.VERBOSE,
)
_CURLED = re.compile(r"([\[,]\s*)[‘“]|[’”](?=\s*[,\]])")  # by a word processor
_QUOTED_LIST = re.compile(r"""\[\s*['"‘“].*['"’”][\s,]*\]""", re.DOTALL)
_SHORTENED = re.compile(r"""\[\s*(?:(?:'[^']*'|"[^"]*"|\d+)\s+){3}\.\.\.\s""")


def spelled(value: Any) -> Any:
    """The list or object that a cell spells; else the cell itself."""
    if isinstance(value, str) and (text := value.strip())[:1] + text[-1:] in ("[]", "{}"):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return _printed(text)
        if not text.isascii():
            with suppress(ValueError, RecursionError):
                return json.loads(_CURLED.sub(r'\1"', text))
    return value


def whole(value: Any, field: str) -> Any:
    """`spelled`, for labels: a list that is shortened or misquoted would be taken for one long label."""
    if isinstance(found := spelled(value), str) and _SHORTENED.match(found):
        raise DataError(
            f"field {field!r}: NumPy left out the middle of {shorten(found)}; save it as JSON or Parquet"
        )
    if isinstance(found, str) and _QUOTED_LIST.fullmatch(found.strip()):
        raise DataError(f"field {field!r}: the quotes in {shorten(value)} do not pair up; write it as JSON")
    return found


def listed(row: Row, column: str) -> list[Any]:
    """A field of ids as a list. A CSV cell may separate them, in brackets or not, as databases do."""
    value = whole(row[column], column)
    if isinstance(row, Cells) and isinstance(value, str):
        value = value[1:-1] if re.fullmatch(r"\[[^\[\]]*\]", value) else value
        usual = ";" if value.startswith("title:") else ","
        separator = next((each for each in ";|\n" if each in value), usual)
        return [id for id in value.split(separator) if id.strip()]
    return records(value)


def records(value: Any) -> list[Any]:
    """A list of objects, which Hugging Face stores as an object of lists. A lone value is a list of one."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    lengths = {len(each) if isinstance(each, list) else None for each in value.values()}
    if len(lengths) != 1 or None in lengths or "any" in value:
        return [value]
    return [dict(zip(value, cells, strict=True)) for cells in zip(*value.values(), strict=True)]


def _printed(text: str) -> Any:
    """NumPy prints no commas in a list, and wraps an inner one in `array(..., dtype=object)`."""
    source, at, after_value = [], 0, False
    while at < len(text):
        if not (token := _TOKEN.match(text, at)) or token["value"] == "...":
            raise ValueError(text)
        at, kind = token.end(), token.lastgroup
        if kind != "dtype":
            word = "(" if kind == "open" and "(" in token[0] else token[0].rstrip()
            if after_value and kind in ("value", "open"):
                source.append(",")
            source.append("None" if word == "nan" else word)
            after_value = kind in ("value", "close")
    with warnings.catch_warnings(action="ignore"):  # of unknown escapes
        value = ast.literal_eval("".join(source))
    return json.loads(json.dumps(value))  # tuples become lists, and a set is refused
