"""Someone else's namespace, read through a mapping of its attributes. We never write to it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
import xxhash

from searchenv.backends.protocol import Filter
from searchenv.backends.services import attached
from searchenv.backends.services.attached import Attachment, spellings, whole_bounds, whole_number
from searchenv.backends.services.layout import Clause, Row, bounds_of
from searchenv.backends.text.languages import LANGUAGES
from searchenv.backends.turbopuffer.layout import Namespace, between
from searchenv.core.config import FieldKind
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError
from searchenv.core.text import folded_words, shorten, well_formed

_INTEGERS = {"int": range(-(2**63), 2**63), "uint": range(2**64)}
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_FILTERABLE = {
    "date": r"string|datetime",
    "number": r"u?int|float",
    "category": r"(\[\])?(string|u?int|uuid|bool)",
}


class Attached(Namespace, attached.AttachedLayout):
    """Raises `ConfigError` where the mapping does not fit the namespace's `metadata`."""

    analysis = 1

    def __init__(self, mapping: Attachment, metadata: Mapping[str, Any]) -> None:
        self._schema = metadata["schema"]
        texts = [mapping.text] + ([mapping.title] if mapping.title else [])
        for name in texts:
            self._require(name, "string", "text")
        for name in mapping.metadata:
            self._require(name, ".*", "metadata")
        self.key_attribute = mapping.id
        self._key_type = self._require(mapping.id, "string|uuid|u?int", "an id", filterable=True)
        read = dict.fromkeys([mapping.id, *texts, *mapping.metadata])
        self.attributes = [name for name in read if name != "id"]
        super().__init__(mapping, self._indexed(texts, "full_text_search"))
        self.patterns = self._indexed(texts, "regex")
        if self.vector and self.embedder:
            size = self.embedder["dimensions"]
            self._require(self.vector, rf"\[{size}\]f\d+", f"this embedder's vectors of {size} dimensions")
        options = self._schema[mapping.text].get("full_text_search")
        language = options.get("language", "english") if isinstance(options, dict) else "english"
        self.language = language if language in LANGUAGES else "none"
        version = orjson.dumps([mapping.model_dump(exclude={"region"}), metadata.get("updated_at")])
        self.fingerprint = xxhash.xxh3_128_hexdigest(version) if metadata.get("read_only") else None

    def key_for(self, id: str) -> Any:
        fits = len(well_formed(id).encode()) <= (64 if self.key_attribute == "id" else 4096)
        return _as(self._key_type, id) if id and fits else None

    def key_of(self, row: Row) -> Any:
        return row.get(self.key_attribute)

    def document(self, row: Row) -> Document:
        mapping = self._mapping
        metadata = {name: row[name] for name in mapping.metadata if row.get(name) is not None}
        title = row.get(mapping.title or "") or ""
        return Document(str(row[mapping.id]), row.get(mapping.text) or "", title, metadata)

    def column(self, field: str, kind: FieldKind) -> str:
        self._require(field, _FILTERABLE[kind], f"a {kind} filter", filterable=True)
        return field

    def condition(self, filter: Filter) -> Clause | None:
        column = self.column(filter.field, filter.kind)
        type = self._schema[column]["type"]
        if filter.kind == "category":
            values = {_as(type.removeprefix("[]"), spelling) for spelling in spellings(filter)} - {None}
            return [column, "ContainsAny" if "[]" in type else "In", sorted(values)] if values else None
        low, high = bounds_of(filter)
        if type == "datetime":
            return between(column, low and f"{low}T00:00:00Z", high and f"{high}T23:59:59.999Z")
        if type == "string":  # ISO dates, perhaps with a time; both bounds, so that other text does not pass
            return between(column, low or "0000", f"{high or '9999'}~")
        if type == "float":
            return between(column, low, high)
        bounds = whole_bounds(filter, _INTEGERS[type])
        return bounds and between(column, *bounds)

    def naming(self, names: Sequence[str]) -> Clause | None:
        titles, parents = self._titles_and_parents(names)
        clauses = self._any_of("parent", parents) + self._any_of(self._mapping.title or "", titles)
        return ["Or", clauses] if clauses else None

    def _any_of(self, name: str, texts: list[str]) -> list[Clause]:
        spec = self._schema.get(name, {})
        if spec.get("filterable") is False:
            searchable = filter(folded_words, texts) if spec.get("full_text_search") else ()
            return [[name, "ContainsAllTokens", text] for text in searchable]
        if not re.fullmatch("string|uuid|u?int", spec.get("type", "")):
            return []
        values = {_as(spec["type"], text) for text in texts} - {None}
        return [[name, "In", sorted(values)]] if values else []

    def _indexed(self, texts: list[str], index: str) -> list[str]:
        """A title's index alone is no search of the documents."""
        return [name for name in texts if self._schema[name].get(index) and self._schema[texts[0]].get(index)]

    def _require(self, name: str, types: str, use: str, *, filterable: bool = False) -> str:
        if name not in self._schema:
            known = shorten(", ".join(sorted(self._schema)), 300)
            raise ConfigError(f"the namespace has no attribute {name!r} for {use}; it has: {known}")
        spec = self._schema[name]
        if not re.fullmatch(types, spec["type"]):
            raise ConfigError(f"attribute {name!r} has type {spec['type']}, which will not do for {use}")
        if filterable and name != "id" and spec.get("filterable") is False:
            raise ConfigError(f"attribute {name!r} must be filterable to be used for {use}")
        return spec["type"]


def _as(type: str, text: str) -> Any:
    """`text` as an operand of `type`, or None where it cannot be one. A wrong type would be a 400."""
    if type in _INTEGERS:
        return whole_number(text, _INTEGERS[type])
    if type == "uuid":
        return text if _UUID.fullmatch(text) else None
    if type == "bool":
        return {"true": True, "false": False}.get(text)
    return text if text == well_formed(text) and len(text.encode()) <= 4096 else None
