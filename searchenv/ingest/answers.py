"""A task row's answers: one, a list, a list written as text, or objects as in TriviaQA and SQuAD."""

from typing import Any

from searchenv.core.errors import DataError
from searchenv.core.text import shorten
from searchenv.ingest.formats.columns import Cells, Row, plain_name
from searchenv.ingest.formats.literals import spelled, whole
from searchenv.ingest.formats.nested import field_of
from searchenv.ingest.formats.values import as_json, is_blank

_PARTS = ("value", "text", "answer", "answers", "target", "aliases")
_WITHHELD = "<unk>"  # in TriviaQA's test split


def row_answers(row: Row, column: str) -> list[Any]:
    value = row[column]
    if isinstance(value, str) and _is_spelled(found := whole(value, column), row, column):
        value = found
    return as_json(_answers(value, column))


def _is_spelled(value: Any, row: Row, column: str) -> bool:
    """Where a format has lists of its own, the text `[0, 1]` under `answer` is an answer: an interval."""
    if isinstance(value, dict):
        return isinstance(row, Cells) or any(plain_name(name) in _PARTS for name in value)
    is_numbers = isinstance(value, list) and value and all(isinstance(each, int | float) for each in value)
    return not is_numbers or isinstance(row, Cells) or plain_name(column).endswith("s")


def _answers(value: Any, column: str) -> list[Any]:
    if isinstance(value, list):
        inner = (_answers(each, column) if isinstance(each, dict) else [each] for each in value)
        return [one for each in inner for one in each]
    if not isinstance(value, dict):
        return [value]
    if not any(plain_name(name) in _PARTS for name in value):
        raise DataError(
            f"field {column!r} is an object with {shorten(', '.join(value), 200) or 'no fields'}; "
            f"name the answer with --column answers={column}.NAME"
        )
    parts = [field_of(value, name) if name == "value" else spelled(field_of(value, name)) for name in _PARTS]
    found = [each for part in parts for each in _answers(part, column)]
    kept = [each for each in found if not is_blank(each) and each != _WITHHELD]
    return [each for number, each in enumerate(kept) if each not in kept[:number]]
