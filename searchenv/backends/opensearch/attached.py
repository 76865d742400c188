"""Someone else's index, read through a mapping of its fields. We never write to it."""

from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import orjson
import xxhash

from searchenv.backends.keywords import MAX_TERMS
from searchenv.backends.opensearch.layout import any_of, between
from searchenv.backends.protocol import Filter
from searchenv.backends.services import attached
from searchenv.backends.services.attached import Attachment, spellings, whole_bounds, whole_number
from searchenv.backends.services.layout import Clause, Row, bounds_of
from searchenv.backends.text.languages import LANGUAGES
from searchenv.core.config import FieldKind
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError
from searchenv.core.text import shorten, well_formed

OWN_ID = "_id"
MAX_QUERY_CHARS = 8192

_BITS = {"byte": 8, "short": 16, "integer": 32, "long": 64}
_INTEGERS = {type: range(-(2 ** (bits - 1)), 2 ** (bits - 1)) for type, bits in _BITS.items()}
_LARGEST = {"half_float": 65504.0, "float": 3.4e38, "double": float("inf"), "scaled_float": float("inf")}
_TEXTS, _DATES = {"text", "match_only_text"}, {"date", "date_nanos"}
_IDS = {"keyword", *_INTEGERS}
_FILTERABLE = {
    "date": {"keyword", *_DATES},
    "number": {*_INTEGERS, *_LARGEST},
    "category": {"boolean", *_IDS},
}


class Attached(attached.AttachedLayout):
    """`indexes` describes all that `name` stands for. Raises `ConfigError` where the mapping does not fit."""

    analysis = 2

    def __init__(self, mapping: Attachment, name: str, indexes: Mapping[str, Any]) -> None:
        self._fields, self.patterns = _common_fields(indexes), []
        texts = [mapping.text] + ([mapping.title] if mapping.title else [])
        for field in texts:
            self._require(field, {"keyword", *_TEXTS}, "text")
        for field in mapping.metadata:
            self._require(field, None, "metadata")
        searchable = list(filter(self._is_searchable, texts))
        super().__init__(mapping, searchable if mapping.text in searchable else [])
        if self.vector and self.embedder:
            use = f"this embedder's vectors of {self.embedder['dimensions']} dimensions"
            size = self._require(self.vector, {"knn_vector"}, use).get("dimension")
            if size != self.embedder["dimensions"]:
                raise ConfigError(f"field {self.vector!r} has another size than {use}")
        self._id = OWN_ID if mapping.id == "id" and "id" not in self._fields else mapping.id
        self._id_column = OWN_ID if self._id == OWN_ID else self._exact(self._id, _IDS, "an id")
        keys = [] if self._id == OWN_ID else [self._id]
        for field in [*keys, *texts, *mapping.metadata]:
            if not all(_is_kept(field, index["mappings"].get("_source", {})) for index in indexes.values()):
                raise ConfigError(f"field {field!r} is not in the index's _source, so it cannot be read")
        self.keys_alone = self._reading(keys)
        self.whole = self._reading([*keys, *texts, *mapping.metadata])
        analyzer = self._fields[mapping.text].get("analyzer")
        self.language = analyzer if analyzer in LANGUAGES else "english"
        self.fingerprint = _fingerprint(mapping, indexes[name]["settings"]) if name in indexes else None

    def key_for(self, id: str) -> Any:
        if self._id_column != OWN_ID and (numbers := _INTEGERS.get(self._fields[self._id_column]["type"])):
            return whole_number(id, numbers)
        return id if id and id == well_formed(id) else None

    def key_of(self, row: Row) -> Any:
        return row[OWN_ID] if self._id == OWN_ID else row.get("fields", {}).get(self._id, [None])[0]

    def document(self, row: Row) -> Document:
        mapping, fields = self._mapping, row.get("fields", {})
        text, title = ("\n".join(fields.get(name, ())) for name in (mapping.text, mapping.title))
        values = {name: fields[name] for name in mapping.metadata if name in fields}
        metadata = {name: each[0] if len(each) == 1 else each for name, each in values.items()}
        return Document(str(self.key_of(row)), text, title, metadata)

    def column(self, field: str, kind: FieldKind) -> str:
        column = self._exact(field, _FILTERABLE[kind], f"a {kind} filter")
        if field not in self._mapping.metadata:  # a task's scope is checked on each document too
            raise ConfigError(f"to filter on {field!r}, attach the index with --metadata {field}")
        return column

    def condition(self, filter: Filter) -> Clause | None:
        column = self.column(filter.field, filter.kind)
        type = self._fields[column]["type"]
        if filter.kind == "category":
            return self._equal(column, sorted(spellings(filter)), any_case=True)
        if type in _INTEGERS:
            bounds = whole_bounds(filter, _INTEGERS[type])
            return bounds and between(column, *bounds)
        low, high = bounds_of(filter)
        if type in _DATES:  # a date's missing time is filled in, as the first moment or the last
            return between(column, low, high, format="strict_date")
        if type == "keyword":  # ISO dates, perhaps with a time; both bounds, so that other text does not pass
            return between(column, low or "0000", f"{high or '9999'}~")
        largest = _LARGEST[type]
        return between(column, *(end and min(max(float(end), -largest), largest) for end in (low, high)))

    def keyed(self, keys: Sequence[Any]) -> Clause:
        return {"terms": {self._id_column: keys}}

    def naming(self, names: Sequence[str]) -> Clause | None:
        titles, parents = self._titles_and_parents(names)
        clauses = self._named(self._mapping.title or "", titles) + self._named("parent", parents)
        return any_of(clauses) if clauses else None

    def matching(self, text: str) -> Clause | None:
        """The index's own analyzers read the text, and see no syntax in it."""
        words = " ".join(well_formed(text[:MAX_QUERY_CHARS]).split()[:MAX_TERMS])
        return any_of([{"match": {field: words}} for field in self.words]) if words else None

    def _named(self, field: str, texts: list[str]) -> list[Clause]:
        """By a keyword where one holds the text, and else as a phrase."""
        column = self._find_exact(field, _IDS)
        longest = self._fields[column].get("ignore_above", float("inf")) if column else -1
        equal = column and self._equal(column, [text for text in texts if 0 < len(text) <= longest])
        is_text = self._is_searchable(field)
        phrases = [{"match_phrase": {field: text}} for text in texts if is_text and len(text) > longest]
        return [equal, *phrases] if equal else phrases

    def _is_searchable(self, field: str) -> bool:
        return self._fields.get(field, {}).get("type") in _TEXTS and self._fields[field].get("index", True)

    def _equal(self, column: str, texts: list[str], any_case: bool = False) -> Clause | None:
        """A text that the column's type cannot hold would be a 400."""
        type, values = self._fields[column]["type"], list[Any]()
        if type in _INTEGERS:
            values = [number for text in texts if (number := whole_number(text, _INTEGERS[type])) is not None]
        elif type == "boolean":
            values = [text for text in texts if text in ("true", "false")]
        else:
            values = [text for text in texts if text == well_formed(text)]
        if not values:
            return None
        clause = {"terms": {column: values}}
        if any_case and type == "keyword" and len(values[0]) <= 256:  # OpenSearch folds only ASCII
            return any_of([clause, {"term": {column: {"value": values[0], "case_insensitive": True}}}])
        return clause

    def _reading(self, fields: list[str]) -> dict[str, Any]:
        """Unlike `_source`, `fields` follows dotted names, and gives every date in one format."""
        iso = {"format": "strict_date_optional_time"}
        asked = [{"field": name} | (iso if self._fields[name]["type"] in _DATES else {}) for name in fields]
        return {"_source": False, "fields": asked}

    def _exact(self, field: str, types: set[str], use: str) -> str:
        if column := self._find_exact(field, types):
            return column
        self._require(field, types, use)
        raise ConfigError(f"field {field!r} must be indexed to be used for {use}")

    def _find_exact(self, field: str, types: set[str]) -> str | None:
        """The field, or a sub-field such as the `keyword` that OpenSearch gives to text by default."""
        for name in [field, *(f"{field}.{sub}" for sub in self._fields.get(field, {}).get("fields", ()))]:
            if (spec := self._fields.get(name)) and spec["type"] in types and spec.get("index", True):
                return name
        return None

    def _require(self, field: str, types: set[str] | None, use: str) -> dict[str, Any]:
        if field not in self._fields:
            known = shorten(", ".join(sorted(self._fields)), 300)
            raise ConfigError(f"the index has no field {field!r} for {use}; it has: {known}")
        if types and (type := self._fields[field]["type"]) not in types:
            raise ConfigError(f"field {field!r} has type {type}, which will not do for {use}")
        return self._fields[field]


def _common_fields(indexes: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Behind an alias, a field counts unless two indexes give it different types."""
    fields, disputed = dict[str, dict[str, Any]](), set()
    for index in indexes.values():
        for name, spec in _leaves(index["mappings"].get("properties", {}), ""):
            if fields.setdefault(name, spec)["type"] != spec["type"]:
                disputed.add(name)
    return {name: spec for name, spec in fields.items() if name not in disputed}


def _leaves(properties: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Not those of `nested` objects, which an ordinary query never matches."""
    for name, spec in properties.items():
        if spec.get("type", "object") == "object":
            yield from _leaves(spec.get("properties", {}), f"{prefix}{name}.")
        elif spec["type"] != "nested":
            yield prefix + name, spec
            yield from _leaves(spec.get("fields", {}), f"{prefix}{name}.")


def _is_kept(field: str, source: Mapping[str, Any]) -> bool:
    """A field that is not would read as empty, with no error."""

    def is_among(patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(field, each) or fnmatchcase(field, f"{each}.*") for each in patterns)

    is_included = source.get("enabled", True) and is_among(source.get("includes") or ["*"])
    return is_included and not is_among(source.get("excludes", ()))


def _fingerprint(mapping: Attachment, settings: Mapping[str, Any]) -> str | None:
    """Only an index that is closed to writes has one. An alias has none, since it can be moved."""
    if "true" not in (settings.get("index.blocks.write"), settings.get("index.blocks.read_only")):
        return None
    version = orjson.dumps([mapping.model_dump(exclude={"namespace"}), settings["index.uuid"]])
    return xxhash.xxh3_128_hexdigest(version)
