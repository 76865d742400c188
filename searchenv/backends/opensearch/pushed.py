"""The index that `searchenv push` writes. It holds our own terms, so it ranks as the folder does.

Its record is in the mapping's `_meta`. The default tasks are rows with no indexed field, so they change no
score. No row is ever overwritten: until a merge, its old copy would count in the statistics.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson
import xxhash

from searchenv.backends.filters import bound_of
from searchenv.backends.opensearch.layout import any_of, between, filtered, neighbours
from searchenv.backends.protocol import Filter
from searchenv.backends.services import pushed
from searchenv.backends.services.layout import Clause, Row, bounds_of
from searchenv.backends.services.pushed import NAMES, PLACE, column_name, row_id
from searchenv.backends.text.contract import Weights
from searchenv.core.data import Document
from searchenv.core.errors import CorpusError

RECORD, TASKS = "searchenv", "tasks"
WORDS, TITLE_WORDS, TRIGRAMS, RANK = "words", "title_words", "trigrams", "rank"
K1, B = 1.2, 0.75
IS_DOCUMENT = {"exists": {"field": RANK}}

# Scores as the k-NN plugin's `cosinesimil` does: (1 + cosine) / 2. Both vectors have unit length.
_SCAN = """
BytesRef stored = doc['vector'].value; byte[] b = stored.bytes; int at = stored.offset; double dot = 0;
for (double weight : params.vector) {
    int bits = b[at] & 255 | (b[at + 1] & 255) << 8 | (b[at + 2] & 255) << 16 | b[at + 3] << 24;
    dot += weight * Float.intBitsToFloat(bits); at += 4;
}
return Math.max(0, (1 + dot) / 2);
"""


class Record(pushed.Record):
    """Attributes:
    ann: Whether the vectors are in the k-NN plugin's graph. Otherwise a script scans them.
    bytes: Of all titles and texts.
    tasks: The ids of the rows that hold the packed default tasks, in order.
    """

    ann: bool
    shards: int
    bytes: int
    tasks: tuple[str, ...] = ()

    @classmethod
    def of(cls, index: dict[str, Any], where: object) -> "Record | None":
        """None for an index that we did not write."""
        json = index["mappings"].get("_meta", {}).get(RECORD)
        return None if json is None else cls.read(json, where)

    @property
    def digest(self) -> str:
        """Equal for pushes that write the same documents in the same way."""
        settings = self.model_dump_json(exclude={"uploaded", "verified", "tasks"})
        return xxhash.xxh3_64_hexdigest(settings.encode())

    def miscounted(self, where: object, count: int) -> CorpusError:
        """Filling the gaps would not do: deleted rows go on counting in BM25's statistics."""
        return CorpusError(
            f"{where} holds {count:,} documents, not {self.documents:,}; push it with --replace"
        )

    def meta(self) -> dict[str, Any]:
        return {"_meta": {RECORD: self.model_dump_json()}}

    def definition(self) -> dict[str, Any]:
        """The index's settings and mappings. It has no replicas until its documents are in."""
        terms = {"type": "text", "analyzer": "whitespace", "index_options": "freqs", "similarity": "ours"}
        types = {"date": "keyword", "number": "double", "category": "keyword"}
        kept = {key: {"type": "text", "index": False} for key in ["id", "title", "text", "metadata", TASKS]}
        kept[PLACE] = {"type": "long", "index": False, "doc_values": False}
        searched: dict[str, Any] = {WORDS: terms, TITLE_WORDS: terms, RANK: {"type": "long"}}
        searched[NAMES] = {"type": "keyword", "doc_values": False}
        searched |= {_flat(column_name(field, kind)): {"type": types[kind]} for field, kind in self.columns}
        settings: dict[str, Any] = {
            "number_of_shards": self.shards,
            "number_of_replicas": 0,
            "refresh_interval": "30s",
            "mapping.total_fields.limit": 2 * pushed.MAX_COLUMNS,
            "similarity": {"ours": {"type": "BM25", "k1": K1, "b": B}},
            "analysis": {
                "tokenizer": {TRIGRAMS: {"type": "ngram", "min_gram": 3, "max_gram": 3}},
                "analyzer": {TRIGRAMS: {"tokenizer": TRIGRAMS}},
            },
        }
        if self.regex:
            presence = {"index_options": "docs", "norms": False}
            searched[TRIGRAMS] = {"type": "text", "analyzer": TRIGRAMS, **presence}
        if self.embedder and self.ann:
            size = self.embedder["dimensions"]
            method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
            searched["vector"] = {"type": "knn_vector", "dimension": size, "method": method}
            settings["knn"] = True
        elif self.embedder:
            searched["vector"] = {"type": "binary", "doc_values": True}
        mappings = {"dynamic": "strict", "_source": {"includes": list(kept)}, "properties": kept | searched}
        return {"settings": {"index": settings}, "mappings": mappings | self.meta()}

    def filter_values(self, document: Document) -> Row:
        return {_flat(name): _positive_zero(value) for name, value in super().filter_values(document).items()}

    def vector_values(self, vector: np.ndarray | None) -> Row:
        if vector is None or (self.ann and not vector.any()):  # the plugin refuses what has no cosine
            return {}
        return {"vector": vector if self.ann else pushed.encode_vector(vector)}


class Pushed(pushed.PushedLayout):
    def __init__(self, record: Record) -> None:
        super().__init__(record)
        self.words, self.patterns, self._ann = [WORDS], [TRIGRAMS] * record.regex, record.ann
        self.mean_bytes = 1 + record.bytes // max(record.documents, 1)
        self.whole, self.keys_alone = dict[str, Any](), {"_source": False}

    def key_of(self, row: Row) -> str:
        return row["_id"]

    def place(self, row: Row) -> int:
        return row["_source"][PLACE]

    def document(self, row: Row) -> Document:
        fields = row["_source"]
        return Document(fields["id"], fields["text"], fields["title"], orjson.loads(fields["metadata"]))

    def condition(self, filter: Filter) -> Clause:
        column = _flat(self.column(filter.field, filter.kind))
        if filter.kind == "category":
            return {"term": {column: pushed.short(bound_of(filter))}}
        return between(column, *map(_positive_zero, bounds_of(filter)))

    def keyed(self, keys: Sequence[Any]) -> Clause:
        return {"ids": {"values": keys}}

    def naming(self, names: Sequence[str]) -> Clause:
        return {"terms": {NAMES: list(map(row_id, names))}}

    def matching(self, fields: Sequence[str], terms: Weights) -> Clause:
        """OpenSearch's BM25 leaves out the constant factor that a folder's has."""
        boosts = {term: (K1 + 1) * weight for term, weight in terms.items()}
        return any_of([{"term": {f: {"value": t, "boost": b}}} for f in fields for t, b in boosts.items()])

    def nearest(self, vector: np.ndarray, count: int, where: list[Clause]) -> Clause:
        if self._ann:
            return neighbours("vector", vector, count, where)
        script = {"source": _SCAN, "params": {"vector": vector}}
        return {"script_score": {"query": filtered(IS_DOCUMENT, where), "script": script}}


def _flat(name: str) -> str:
    """A dot would make an object of what stands before it."""
    return name if name.isascii() and name.replace("_", "").isalnum() else f"{name[0]}-{row_id(name)}"


def _positive_zero(value: Any) -> Any:
    """OpenSearch holds -0.0 to be less than 0.0."""
    return value + 0.0 if isinstance(value, float) else value
