"""Someone else's index, read through a mapping of its attributes. We never write to it."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import orjson
from pydantic import ValidationError

from searchenv.backends.filters import bound_of
from searchenv.backends.labels import BY_TITLE
from searchenv.backends.protocol import Filter
from searchenv.backends.services.layout import Layout, Row, bounds_of
from searchenv.core.config import Settings
from searchenv.core.errors import ConfigError, CorpusError
from searchenv.core.hashing import id_hash
from searchenv.core.text import well_formed

FORMAT, VERSION = "searchenv-attachment", 1
FILES = {service: f"{service}.json" for service in ("turbopuffer", "opensearch")}


class Attachment(Settings):
    """Which of an index's attributes hold a document's parts. OpenSearch's `namespace` is an address."""

    format: str = FORMAT
    version: int = VERSION
    namespace: str
    region: str | None = None
    id: str = "id"
    text: str = "text"
    title: str | None = None
    metadata: tuple[str, ...] = ()
    vector: str | None = None
    embedder: dict[str, Any] | None = None

    @classmethod
    def in_folder(cls, folder: Path) -> "Attachment | None":
        path = next((folder / name for name in FILES.values() if (folder / name).is_file()), None)
        if path is None:
            return None
        try:
            fields = orjson.loads(path.read_text("utf-8-sig"))
            if fields["format"] != FORMAT:
                raise KeyError("format")
            if fields["version"] <= VERSION:
                return cls(**fields)
        except ValidationError as error:
            problem = error.errors()[0]
            raise CorpusError(f"{path}: field {problem['loc'][0]!r}: {problem['msg']}") from None
        except (KeyError, TypeError, ValueError):
            raise CorpusError(f"{path} is not as `searchenv attach` writes it") from None
        raise CorpusError(f"{path} has format version {fields['version']}; upgrade searchenv")

    def write(self, folder: Path) -> None:
        path = folder / FILES[service_of(self.namespace)]
        path.write_text(self.model_dump_json(indent=2) + "\n", "utf-8")


def service_of(address: str) -> str:
    """A bare name is a turbopuffer namespace."""
    return "opensearch" if re.match(r"opensearch(\+\w+)?://", address) else "turbopuffer"


class AttachedLayout(Layout):
    def __init__(self, mapping: Attachment, words: list[str]) -> None:
        self._mapping, self.words = mapping, words
        self.vector, self.embedder = mapping.vector, mapping.embedder
        if bool(self.vector) != bool(self.embedder):
            raise ConfigError("semantic search needs both a vector attribute and the embedder that made it")
        if not (words or self.vector):
            raise ConfigError(f"attribute {mapping.text!r} has no full-text index, and no vector is mapped")

    def metadata_fields(self) -> list[str]:
        return list(self._mapping.metadata)

    def tie(self, key: Any) -> int:
        return id_hash(str(key))

    def place(self, row: Row) -> int:
        return self.tie(self.key_of(row))

    def _titles_and_parents(self, names: Sequence[str]) -> tuple[list[str], list[str]]:
        """Each is empty unless the mapping reads it."""
        names = [name for name in names if name == well_formed(name)]
        titles = [name.removeprefix(BY_TITLE) for name in names if name.startswith(BY_TITLE)]
        return titles if self._mapping.title else [], names if "parent" in self._mapping.metadata else []


def spellings(filter: Filter) -> set[str]:
    """Someone else's categories were not normalised on their way in, so the usual spellings are tried."""
    folded = str(bound_of(filter))
    return {str(filter.value).strip(), folded, folded.upper(), folded.title(), folded.capitalize()}


def whole_bounds(filter: Filter, numbers: range) -> tuple[int, int] | None:
    """A number filter's bounds for a column that holds only `numbers`. None where none of those passes."""
    low, high = bounds_of(filter)
    least = numbers[0] if low is None else max(numbers[0], math.ceil(float(low)))
    most = numbers[-1] if high is None else min(numbers[-1], math.floor(float(high)))
    return (least, most) if least <= most else None


def whole_number(text: str, numbers: range) -> int | None:
    """Only as it would be printed, so that no two ids name one row."""
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,19}", text) and int(text) in numbers else None
