"""The namespace that `searchenv push` writes: a row for each document, and one row that describes them.

The description is a row so that a branch carries it, and so that it is written atomically with each batch.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from searchenv.backends.filters import bound_of
from searchenv.backends.protocol import Filter
from searchenv.backends.services import pushed
from searchenv.backends.services.layout import Clause, Row, bounds_of
from searchenv.backends.services.pushed import NAMES, PLACE, column_name, encode_vector, row_id
from searchenv.backends.turbopuffer.layout import Namespace, between
from searchenv.core.data import Document
from searchenv.core.errors import BackendError, DataError
from searchenv.core.text import shorten

RECORD_ID, RECORD, TASKS = "~searchenv", "searchenv_record", "searchenv_tasks"
RECORD_QUERY = {"rank_by": ("id", "asc"), "filters": ("id", "Eq", RECORD_ID), "limit": 1}

VALUE_BYTES = 8 << 20  # turbopuffer's limit for one value; a row may hold 64 MiB
REST = [f"rest_{number}" for number in range(4)]  # the id, the metadata, and text that did not fit


class Record(pushed.Record):
    labels: bool = False  # whether rows can be found by parent and title, which the first release's cannot

    @classmethod
    def from_rows(cls, rows: list[Row], where: object) -> "Record":
        return cls.read(rows[0].get(RECORD) if rows else None, where)

    def schema_for_write(self) -> dict[str, Any]:
        stored = {"type": "string", "filterable": False}
        full_text = {  # every option, since turbopuffer's defaults drift
            "tokenizer": "word_v4",
            "language": "english" if self.language == "none" else self.language,
            "stemming": self.language != "none",
            "remove_stopwords": False,  # we drop them from queries, unless a query has nothing else
            "case_sensitive": False,
            "ascii_folding": True,
            "max_token_length": 100,
            "k1": 1.2,
            "b": 0.75,
            "k3": 8.0,
        }
        types = {"date": "string", "number": "float", "category": "[]string"}
        schema = {
            "id": {"type": "string"},
            "words": stored | {"full_text_search": full_text},
            **dict.fromkeys(["title", "text"], stored | {"regex": self.regex}),
            **dict.fromkeys([*REST, RECORD, TASKS], stored),
        }
        for field, kind in self.columns:
            schema[column_name(field, kind)] = {"type": types[kind], "filterable": True}
        if self.labels:
            schema[NAMES] = {"type": "[]string", "filterable": True}
            schema[PLACE] = {"type": "uint", "filterable": False}
        if not self.embedder:
            return {"schema": schema}
        schema["vector"] = {"type": f"[{self.embedder['dimensions']}]f32", "ann": True}
        return {"schema": schema, "distance_metric": "cosine_distance"}

    def own_row(self, tasks: str | None = None) -> Row:
        row = {"id": RECORD_ID, RECORD: self.model_dump_json(), TASKS: tasks}
        if self.embedder:  # every row needs a vector
            row["vector"] = encode_vector(np.eye(1, self.embedder["dimensions"]))
        return row

    def row(self, document: Document, place: int, vector: np.ndarray | None) -> Row:
        row = text_values(document, self.fingerprint) | self.filter_values(document)
        if self.labels:
            row |= pushed.label_values(document, place)
        return row if vector is None else row | {"vector": encode_vector(vector)}


class Pushed(Namespace, pushed.PushedLayout):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.attributes, self.words = ["title", "text", *REST, *[PLACE] * record.labels], ["words"]
        self.patterns = ["text", "title"] if record.regex else []
        self._version, self._has_labels = record.fingerprint[:8], record.labels

    def key_of(self, row: Row) -> str | None:
        return None if row["id"] == RECORD_ID else row["id"]

    def place(self, row: Row) -> int:
        return row[PLACE]

    def document(self, row: Row) -> Document:
        rest = "".join([row.get(name) or "" for name in REST]) if row.get(REST[1]) else row[REST[0]]
        version, id, metadata, more_title, more_text = orjson.loads(rest)
        if version != self._version:
            raise BackendError("the namespace now holds a different corpus from this run's", retryable=False)
        text, title = row.get("text") or "", row.get("title") or ""
        return Document(id, text + more_text, title + more_title, metadata)

    def condition(self, filter: Filter) -> Clause:
        column = self.column(filter.field, filter.kind)
        if filter.kind == "category":
            return [column, "Contains", pushed.short(bound_of(filter))]
        return between(column, *bounds_of(filter))

    def naming(self, names: Sequence[str]) -> Clause | None:
        return [NAMES, "ContainsAny", list(map(row_id, names))] if self._has_labels else None


def text_values(document: Document, fingerprint: str) -> Row:
    """Raises `DataError` for a document that a row cannot hold."""
    title, more_title = _cut(document.title)
    text, more_text = _cut(document.text)
    row: Row = {"id": row_id(document.id), "text": text, "words": _cut(f"{title}\n{text}")[0]}
    left = orjson.dumps([fingerprint[:8], document.id, document.metadata, more_title, more_text]).decode()
    for name in REST:
        if left:
            row[name], left = _cut(left)
    if left:
        raise DataError(f"document {shorten(document.id)!r} is over 40 MiB; index the corpus in chunks")
    return row | {"title": title} if title else row


def _cut(text: str) -> tuple[str, str]:
    """As much as one value holds, and the remainder."""
    if 4 * len(text) <= VALUE_BYTES:
        return text, ""
    head = text.encode()[:VALUE_BYTES].decode(errors="ignore")
    return head, text[len(head) :]
