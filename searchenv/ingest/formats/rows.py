"""Any table as a stream of rows, each with its place in the file, so that an error can name it."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TypeVar

from searchenv.core.errors import ConfigError, DataError
from searchenv.ingest.formats.arrow import arrow_rows, dataset_rows
from searchenv.ingest.formats.columns import NAMES, QRELS_ROLES, Row, plain_name
from searchenv.ingest.formats.delimited import delimited_rows
from searchenv.ingest.formats.hub import is_saved_dataset, tables
from searchenv.ingest.formats.json_rows import json_rows
from searchenv.ingest.formats.kinds import kind_of
from searchenv.ingest.formats.nested import lifted, steps_of
from searchenv.ingest.formats.sqlite import sqlite_rows
from searchenv.ingest.formats.streams import is_encoding
from searchenv.ingest.formats.topics import topic_rows

T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    """What the user said about files that do not explain themselves."""

    columns: Mapping[str, str] = field(default_factory=dict)  # from a role to its column's name
    encoding: str | None = None
    date_format: str | None = None
    decimal: str | None = None  # the mark before a fraction
    subset: str | None = None  # of a folder or database that holds several
    _seen: set[tuple[str, str]] = field(default_factory=set, init=False, compare=False)
    _met: set[str] = field(default_factory=set, init=False, compare=False)  # roles whose column some row had

    def __post_init__(self) -> None:
        if unknown := self.columns.keys() - NAMES.keys():
            raise ConfigError(f"--column: unknown role {min(unknown)!r}; choose from {', '.join(NAMES)}")
        if self.encoding and not is_encoding(self.encoding):
            raise ConfigError(f"unknown encoding {self.encoding!r}; examples are cp1251 and shift_jis")
        if self.decimal not in (None, ".", ","):
            raise ConfigError(f"--decimal takes '.' or ',', not {self.decimal!r}")

    def has_seen(self, name: str, form: str) -> bool:
        return (name, form) in self._seen

    def is_first(self, name: str, form: str) -> bool:
        """Whether this field has had no value of this form before, so that a warning is given once."""
        is_new = not self.has_seen(name, form)
        self._seen.add((name, form))
        return is_new

    def is_subset(self, *names: str | None) -> bool:
        """Whether one of a part's names is the subset asked for."""
        if not self.subset or plain_name(self.subset) not in map(plain_name, filter(None, names)):
            return False
        self._seen.add(("", "subset"))
        return True

    def noting_columns(self, rows: Iterable[tuple[str, Row]]) -> Iterator[tuple[str, Row]]:
        for place, row in rows:
            for role in self.columns.keys() - self._met:
                if plain_name(self.columns[role]) in map(plain_name, row):
                    self._met.add(role)
            yield place, row

    def check_names_were_met(self) -> None:
        """An optional column may be absent from any row, so only the end shows that its name was mistyped."""
        if role := min(self.columns.keys() - self._met, default=None):
            raise ConfigError(f"--column {role}={self.columns[role]}: no row has such a field")
        if self.subset and not self.has_seen("", "subset"):
            raise ConfigError(f"--subset {self.subset}: no source has a subset, split or table of that name")


def read_rows(path: Path, reading: Reading) -> Iterator[tuple[str, Row]]:
    rows = _rows(path, reading)
    if paths := [name for name in reading.columns.values() if len(steps_of(name)) > 1]:
        rows = converted(rows, lambda row: lifted(row, paths))
    return reading.noting_columns(rows) if reading.columns else rows


def _rows(path: Path, reading: Reading) -> Iterator[tuple[str, Row]]:
    if path.is_dir() and not is_saved_dataset(path):
        return chain.from_iterable(_rows(part.path, reading) for part in tables(path))
    as_text = [name for role, name in reading.columns.items() if role not in QRELS_ROLES]
    match kind := kind_of(path, reading.encoding):
        case "json":
            return json_rows(path, reading.encoding)
        case "delimited" | "text":
            return delimited_rows(path, reading.encoding, reading.columns)
        case "parquet" | "arrow":
            return arrow_rows(path, named=as_text)
        case "dataset":
            return dataset_rows(path, as_text)
        case "sqlite":
            return sqlite_rows(path, reading.is_subset)
        case "topics":
            return topic_rows(path, reading.encoding)
    raise DataError(f"{path}: a {kind} file, where a table such as JSON, CSV or Parquet is needed")


def converted(rows: Iterable[tuple[str, Row]], convert: Callable[[Row], T]) -> Iterator[tuple[str, T]]:
    """Convert each row, and put its place in front of any complaint."""
    for place, row in rows:
        try:
            value = convert(row)
        except DataError as error:
            raise DataError(f"{place}: {error}") from None
        except RecursionError:
            raise DataError(f"{place}: the row is nested too deeply") from None
        yield place, value
