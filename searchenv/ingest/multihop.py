"""HotpotQA, 2Wiki and MuSiQue: each row is a question with its own paragraphs.

A paragraph's id comes from its content, so a task file names the same documents that indexing pooled.
"""

import re
from functools import lru_cache
from typing import Any

from searchenv.backends.labels import BY_TITLE
from searchenv.core.data import Document, Fact, Task
from searchenv.core.errors import DataError
from searchenv.ingest.documents import content_id
from searchenv.ingest.formats.columns import Row, plain_name
from searchenv.ingest.formats.literals import spelled
from searchenv.ingest.formats.nested import unflattened
from searchenv.ingest.formats.values import as_id, as_json, as_split, as_text, is_blank

_FIELDS = (
    "id question gold answer answer_aliases golden_answers answerable supporting_facts paragraphs context "
    "type level split metadata"
)
_FLATTENED = ("supportingfacts", "context", "paragraphs")


def is_multihop(row: Row) -> bool:
    if "question" not in (names := _usual_names(tuple(row))) or "gold" in names:
        return False
    fields = _fields(row)
    return "supporting_facts" in fields or "paragraphs" in fields or ("_id" in row and "context" in fields)


def paragraphs(row: Row) -> list[Document]:
    fields = _fields(row)
    name = "paragraphs" if "paragraphs" in fields else "context"
    if name not in fields:
        raise DataError("field 'context' is missing; give questions without paragraphs as --tasks")
    texts = [[as_text(part, name).strip() for part in pair] for pair in _pairs(fields, name)]
    return [Document(content_id(title, text), text, title) for title, text in texts]


def multihop_task(row: Row) -> Task:
    fields = _fields(row)
    id = as_id(row.get("_id", fields.get("id")), "_id" if "_id" in row else "id")
    gold = _gold(row, fields)
    metadata: Row = {name: as_json(fields[name]) for name in ("type", "level") if name in fields}
    # MuSiQue-Full repeats each id with a hop's paragraph removed.
    if str(fields.get("answerable")).lower() == "false":
        id, gold, metadata = f"{id}/unanswerable", [], metadata | {"answerable": False}
    named_hops = re.match(r"(\d)hop\d?_", id)
    if hops := int(named_hops[1]) if named_hops else len(gold):
        metadata["hops"] = hops
    answers = [as_text(fields.get("answer"), "answer")]
    for name in ("answer_aliases", "golden_answers"):
        more = spelled(fields.get(name, []))
        answers += [as_text(each, name) for each in (more if isinstance(more, list) else [more])]
    return Task.from_json(
        {
            "id": id,
            "question": as_text(fields.get("question"), "question").strip(),
            "gold": gold,
            "answers": list(dict.fromkeys(filter(None, map(str.strip, answers)))),
            "split": as_split(fields.get("split")),
            "metadata": metadata,
        }
    )


def _gold(row: Row, fields: Row) -> list[Fact]:
    if "supporting_facts" in fields:
        held = {each.title: each.id for each in paragraphs(row)} if "context" in fields else {}
        pairs = _pairs(fields, "supporting_facts")
        titles = dict.fromkeys(as_text(title, "supporting_facts").strip() for title, _ in pairs)
        # Here a title names one paragraph, so it can stand in where a corpus words that one differently.
        return [
            Fact((held[each], BY_TITLE + each) if each in held else (BY_TITLE + each,)) for each in titles
        ]
    if "paragraphs" not in fields:
        return []
    documents, entries = paragraphs(row), _spelled_lists(fields["paragraphs"])
    if isinstance(entries, dict):
        marks = entries.get("is_supporting") or []
    else:
        marks = [entry.get("is_supporting") if isinstance(entry, dict) else None for entry in entries]
    if any(mark not in (True, False, None) for mark in marks):
        raise DataError("field 'is_supporting': expected true or false")
    return [Fact((each.id,)) for each, mark in zip(documents, marks, strict=False) if mark]


def _fields(row: Row) -> Row:
    """FlashRAG moves a dataset's own fields under `metadata`, and Parquet makes the absent ones null."""
    row = unflattened(row, _FLATTENED)
    fields = dict(zip(_usual_names(tuple(row)), row.values(), strict=True))
    if "golden_answers" in fields and isinstance(nested := spelled(fields.get("metadata")), dict):
        fields = nested | fields
    return {name: value for name, value in fields.items() if not is_blank(value)}


@lru_cache(256)
def _usual_names(names: tuple[str, ...]) -> list[str]:
    """`Supporting Facts` is `supporting_facts`."""
    usual = {plain_name(name): name for name in _FIELDS.split() if name not in names}
    return [usual.get(plain_name(name), name) for name in names]


def _pairs(fields: Row, name: str) -> list[tuple[Any, Any]]:
    """A field as (title, value) pairs, from pairs, objects, or Hugging Face's parallel lists."""
    entries = _spelled_lists(fields[name])
    try:
        if isinstance(entries, dict):
            titles = entries["title"]
            return list(zip(titles, _beside_title(entries), strict=True)) if titles else []
        pairs = [(each["title"], _beside_title(each)) if isinstance(each, dict) else each for each in entries]
        if any(isinstance(pair, str) for pair in pairs):
            raise TypeError
        return [(title, value) for title, value in pairs]
    except (KeyError, TypeError, ValueError) as error:
        raise DataError(f"field {name!r}: expected a list of titles, each with its text or number") from error


def _spelled_lists(value: Any) -> Any:
    """Once flattened, each of the parallel lists is a cell of its own."""
    value = spelled(value)
    return {name: spelled(each) for name, each in value.items()} if isinstance(value, dict) else value


def _beside_title(entry: Row) -> Any:
    for name in ("paragraph_text", "sentences", "content", "text", "sent_id"):
        if entry.get(name) is not None:
            return entry[name]
    raise KeyError("paragraph_text")
