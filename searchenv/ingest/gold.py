"""A task row's gold, in the forms that people write it. A document judged not relevant is never gold."""

from typing import Any

from searchenv.core.errors import DataError
from searchenv.ingest.formats.columns import Row, is_known, plain_name
from searchenv.ingest.formats.literals import listed, spelled
from searchenv.ingest.formats.values import as_id


def row_gold(row: Row, column: str) -> Any:
    labels = listed(row, column)
    _refuse_judgements(row | {column: labels}, column)
    return _gold(labels)


def _gold(entry: Any) -> Any:
    """Labels as `Fact` reads them, with each id in the form that documents' ids have."""
    if isinstance(entry, list):
        return [_gold(each) for each in entry if not _is_negative(each)]
    if not isinstance(entry, dict):
        return None if entry is None else as_id(entry, "gold")
    if "any" in entry:
        return {"any": _gold(entry["any"]), "grade": 1 if entry.get("grade") is None else entry["grade"]}
    ids = [value for name, value in entry.items() if is_known(name, "id")]  # a whole passage, as in Tevatron
    if len(ids) != 1:
        return entry
    return {"any": [as_id(ids[0], "gold")], "grade": _grade(entry)}


def _grade(passage: Row) -> Any:
    """`score` is a retriever's, as in DPR's files, unless it is a whole number alone with the id."""
    for name, value in passage.items():
        is_judged = name != "score" or (len(passage) == 2 and isinstance(value, int))
        if is_known(name, "grade") and is_judged and (grade := _number(value)) is not None:
            return grade
    return passage.get("grade", 1)


def _number(value: Any) -> float | None:
    try:
        number = float({"true": 1, "false": 0}.get(str(value).lower(), value))
    except (TypeError, ValueError, OverflowError):
        return None
    return int(number) if number.is_integer() else number


def _is_negative(entry: Any) -> bool:
    grade = _grade(entry) if isinstance(entry, dict) and "any" not in entry else 1
    return isinstance(grade, int | float) and grade <= 0


def _refuse_judgements(row: Row, gold_column: str) -> None:
    """Beside a column called gold, `label` and `score` are about the question."""
    for name, value in row.items():
        about_gold = is_known(gold_column, "doc_id") or plain_name(name) not in ("label", "score")
        if about_gold and is_known(name, "grade"):
            grades = map(_number, each if isinstance(each := spelled(value), list) else [each])
            if any(grade is not None and grade <= 0 for grade in grades):
                raise DataError(
                    f"field {name!r} says that some of {gold_column!r} is not relevant; "
                    "give judgements with --queries and --qrels"
                )
