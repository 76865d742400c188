"""Named corpora. A recipe says where a dataset's files are; once fetched, they are read like any others."""

import base64
import difflib
import hashlib
import json
import tomllib
from importlib import resources
from itertools import cycle
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from searchenv.backends.local.manifest import is_corpus
from searchenv.core.errors import DataError
from searchenv.ingest import log
from searchenv.ingest.build import Progress
from searchenv.ingest.download import download
from searchenv.ingest.formats.archives import unpack
from searchenv.ingest.formats.arrow import arrow_rows
from searchenv.ingest.formats.kinds import kind_of
from searchenv.ingest.sources import Inputs


class File(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(pattern=r"^https?://")
    holds: Literal["documents", "tasks", "queries", "qrels"] = "documents"
    name: str | None = Field(None, pattern=r"^\w[\w.-]*$")  # to save it under; a split is read from this
    bytes: int | None = None
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")


class Recipe(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Literal[1]
    description: str
    credit: str
    homepage: str
    licence: str
    size: str
    download_tried: bool = False
    parts: list[str] = []  # folders of one archive, each a corpus of its own, chosen as NAME/PART
    canary: str | None = None  # the published key of BrowseComp's scrambled questions
    files: list[File] = Field(min_length=1)


def recipes() -> dict[str, Recipe]:
    paths = sorted(Path(str(resources.files("searchenv_corpora"))).glob("*.toml"))
    return {path.stem: _read(path) for path in paths}


def find_recipe(source: Path) -> Recipe | None:
    """None for a file or folder, which wins over a recipe of the same name unless it is a built corpus."""
    if source.exists() and not (is_corpus(source) and source.as_posix() in recipes()):
        return _read(source) if source.suffix == ".toml" else None
    known = recipes()
    name, _, part = source.as_posix().partition("/")
    if (recipe := known.get(name)) and (recipe.parts or not part):
        if recipe.parts and part not in recipe.parts:
            raise DataError(f"{name} is several corpora: choose {name}/PART from {', '.join(recipe.parts)}")
        return recipe.model_copy(update={"parts": [part] if part else []})
    close = difflib.get_close_matches(str(source), known, 1, 0.75)
    hint = f"did you mean {close[0]}?" if close else "`searchenv corpora` lists the named corpora"
    raise DataError(f"{source}: no such file, folder or named corpus; {hint}")


def fetch(recipe: Recipe, scratch: Path, progress: Progress, *, labels: bool) -> Inputs:
    """Download a recipe's files, or only its documents where the user brings the `labels`."""
    log.warning("%s. %s. Licence: %s", recipe.description, recipe.credit, recipe.licence)
    paths: dict[str, list[Path]] = {}
    for number, file in enumerate(recipe.files):
        if labels or file.holds == "documents":
            name = file.name or Path(urlsplit(file.url).path).name or "download"
            path = download(file.url, name, size=file.bytes, sha256=file.sha256, progress=progress)
            if recipe.canary and file.holds == "queries":
                path = _unscrambled(path, recipe.canary, scratch / f"queries-{number}.jsonl")
            if recipe.parts:
                path = unpack(path, kind_of(path), scratch / name) / recipe.parts[0]
            paths.setdefault(file.holds, []).append(path)
    return Inputs(**paths)


def _read(path: Path) -> Recipe:
    try:
        return Recipe.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
    except ValidationError as error:
        first = error.errors()[0]
        raise DataError(f"{path}: field {'.'.join(map(str, first['loc']))!r}: {first['msg']}") from None
    except ValueError as error:
        raise DataError(f"{path}: not a recipe in TOML: {error}") from None


def _unscrambled(path: Path, canary: str, out: Path) -> Path:
    """BrowseComp keeps its text from crawlers: base64 of the bytes XORed with the canary's SHA-256."""

    def plain(text: Any) -> str:
        key = cycle(hashlib.sha256(canary.encode()).digest())
        return bytes(byte ^ next(key) for byte in base64.b64decode(text)).decode()

    with open(out, "w", encoding="utf-8") as file:
        for place, row in arrow_rows(path, ["query_id", "query", "answer"]):
            try:
                id, question, answer = row["query_id"], plain(row["query"]), plain(row["answer"])
            except (KeyError, TypeError, ValueError) as error:
                raise DataError(f"{place}: not scrambled with the recipe's canary ({error})") from None
            file.write(json.dumps({"id": id, "question": question, "answers": [answer]}) + "\n")
    return out
