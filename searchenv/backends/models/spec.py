"""How texts become vectors. It is settled once, when a corpus is embedded, and stored in the manifest."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
import xxhash
from pydantic import Field, ValidationError

from searchenv.backends.models.onnx import OnnxModel
from searchenv.backends.models.source import Runtime, Source
from searchenv.core.config import Settings
from searchenv.core.errors import ConfigError

PROBE_TEXT = "Which river flows through the old capital, and who built its 3 bridges?"
PROBE_SIZE = 32

# Families that were trained with prefixes, but whose files do not always declare them.
_PREFIXES = {
    r"\be5-(small|base|large)(?!.*instruct)": ("query: ", "passage: "),
    r"\bbge-(small|base|large)-en": ("Represent this sentence for searching relevant passages: ", ""),
    r"\bnomic-embed-text": ("search_query: ", "search_document: "),
}
_POOLING_FLAGS = {"cls_token": "cls", "mean_tokens": "mean", "max_tokens": "max"}


class EmbedderSpec(Settings):
    """`probe` is the start of a fixed text's vector, by which the same model is recognised later."""

    version: Literal[1] = 1
    model: str
    runtime: Runtime
    revision: str | None = None
    url: str | None = None
    onnx_file: str | None = None
    pooling: Literal["mean", "cls", "max", "lasttoken", "model"] = "model"
    query_prefix: str = ""
    document_prefix: str = ""
    max_length: int | None = Field(None, ge=4)
    lowercase: bool = False
    dimensions: int = 0
    probe: tuple[float, ...] = ()

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "EmbedderSpec":
        try:
            return cls(**entry)
        except ValidationError as error:
            problem = error.errors()[0]
            raise ConfigError(f"embedder setting {problem['loc'][0]!r}: {problem['msg']}") from None

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    @property
    def fingerprint(self) -> str:
        """Covers what decides the vectors, and not where the model lies or is served."""
        unstable = {"url", "probe"} | ({"model"} if self.revision else set())
        settings = orjson.dumps(self.model_dump(exclude=unstable), option=orjson.OPT_SORT_KEYS)
        return xxhash.xxh3_128_hexdigest(settings)

    def agrees_with(self, other: "EmbedderSpec") -> bool:
        """Whether both put the probe in one place, up to the noise of half precision."""
        if self.dimensions != other.dimensions:
            return False
        return bool(np.linalg.norm(np.subtract(self.probe, other.probe)) <= 0.1 * np.linalg.norm(self.probe))


def known_prefixes(model: str, given: Mapping[str, Any], notes: list[str]) -> dict[str, str]:
    for family, (query, document) in _PREFIXES.items():
        if re.search(family, Path(model).name.lower().replace("_", "/")):
            if not {"query_prefix", "document_prefix"} <= given.keys():
                notes.append(f"{model} declares no prefixes; its family uses {query!r} and {document!r}")
            return {"query_prefix": query, "document_prefix": document}
    return {}


def read_spec(source: Source, given: Mapping[str, Any], device: str | None, notes: list[str]) -> EmbedderSpec:
    """What the model's files declare, overruled by `given`. Whatever had to be assumed goes to `notes`."""
    modules = {m["type"].rpartition(".")[2]: m["path"] for m in source.json("modules.json")}
    pooler = source.json(f"{modules.get('Pooling', '1_Pooling')}/config.json")
    pooling = _pooling(pooler)
    # An ONNX export holds the transformer alone, so further layers need the library that defines them.
    beyond_onnx = sorted(modules.keys() - {"Transformer", "Pooling", "Normalize"})
    if pooling == "model" or not pooler.get("include_prompt", True):
        beyond_onnx.append("pooling")

    onnx_file = given.get("onnx_file")
    if not onnx_file and given.get("runtime") == "onnx":
        onnx_file = "model.onnx" if source.find("model.onnx") else "onnx/model.onnx"
    elif not onnx_file and "runtime" not in given and not beyond_onnx:
        onnx_file = source.onnx_file(device)
    if onnx_file and beyond_onnx:
        raise ConfigError(f"model {source.name}: its {beyond_onnx[0]} needs runtime 'sentence-transformers'")
    if not pooling and "pooling" not in given:
        graph = onnx_file and OnnxModel(source, onnx_file, source.max_length(), 1)
        pools_itself = graph.pooled_output if graph else modules
        pooling = "model" if pools_itself else "mean"
        if not pools_itself:
            notes.append(f"{source.name} declares no pooling; using the mean of its token vectors")

    prompts = source.json("config_sentence_transformers.json").get("prompts") or {}
    prefixes = {
        "query_prefix": prompts.get("query") or "",
        "document_prefix": next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), ""),
    }
    declared = {
        "model": source.name,
        "revision": source.revision(),
        "runtime": "onnx" if onnx_file else "sentence-transformers",
        "onnx_file": onnx_file,
        "pooling": pooling,
        "max_length": source.max_length(),
        "lowercase": bool(source.json("sentence_bert_config.json").get("do_lower_case")),
        **(prefixes if any(prefixes.values()) else known_prefixes(source.name, given, notes)),
    }
    spec, positions = EmbedderSpec.from_json(declared | dict(given)), source.positions()
    if positions and (spec.max_length or 0) > positions:
        raise ConfigError(f"model {source.name} reads {positions} tokens at most, so max_length is too large")
    return spec


def _pooling(config: Mapping[str, Any]) -> str | None:
    """One mode that we compute, "model" for anything else, and None where nothing is declared."""
    flags = [key.removeprefix("pooling_mode_") for key, on in config.items() if on is True and "mode_" in key]
    modes = config.get("pooling_mode") or [_POOLING_FLAGS.get(flag, flag) for flag in flags]
    match [modes] if isinstance(modes, str) else modes:
        case []:
            return None
        case ["mean" | "cls" | "max" | "lasttoken" as mode]:
            return mode
    return "model"
