"""The folders that Hugging Face's `datasets` and its hub write. A folder's own list of its files is final."""

import glob
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from searchenv.core.errors import DataError
from searchenv.core.splits import role_of, splits_of_files
from searchenv.ingest import log
from searchenv.ingest.formats.streams import peek_text, read_text

CARD, DEFAULT = "README.md", "default"

_CARD_FIELDS = {"configs", "dataset_info", "task_categories", "size_categories", "annotations_creators"}
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---", re.DOTALL)
_ABOUT = re.compile(
    r"(?i)(readme|licen[cs]e|citation)(\.\w+)?|dataset_infos?\.json|_success|_(common_)?metadata"
    r"|.*\.(md|py|lock|png|jpe?g|gif|svg)"
)
_SHARD = re.compile(r"(?P<set>.+)-\d{5}-of-(?P<count>\d{5})(-[0-9a-f]+)?\.[\w.]+")


class Part(NamedTuple):
    """A file or folder of a dataset, with what the dataset calls it."""

    path: Path
    split: str | None = None
    subset: str = DEFAULT


def snapshot(folder: Path) -> Path:
    """The hub's cache keeps every revision of a repository, and each file once more under its hash."""
    if not (folder.name.startswith("datasets--") and (folder / "snapshots").is_dir()):
        return folder
    revisions, main = sorted((folder / "snapshots").glob("[!.]*")), folder / "refs/main"
    if len(revisions) > 1 and main.is_file():
        revisions = [each for each in revisions if each.name == main.read_text().strip()]
    if len(revisions) != 1:
        raise DataError(f"{folder}: name one of the folders in its snapshots/")
    return revisions[0]


def is_saved_dataset(path: Path) -> bool:
    """Whether `save_to_disk` or `load_dataset` wrote this folder."""
    if os.path.isfile(path / "dataset_info.json"):
        return (path / "state.json").is_file() or bool(_prepared(path))
    return os.path.isfile(path / "dataset_dict.json")


def saved_files(folder: Path) -> list[Part]:
    """Not the `cache-*.arrow` files beside them, which hold the results of `map`."""
    try:
        return _prepared(folder) or [
            Part(part.path / entry["filename"], part.split)
            for part in _saved_splits(folder) or [Part(folder)]
            for entry in _json(part.path / "state.json")["_data_files"]
        ]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DataError(f"{folder}: not a whole saved dataset ({error})") from error


def declared(folder: Path) -> list[Part]:
    """What the folder says that it holds, in its card or as a saved dataset's splits."""
    return _saved_splits(folder) or _prepared(folder) or list(_configured(folder))


def tables(path: Path) -> list[Part]:
    """A file, or all that a folder holds but for what only describes the data."""
    if not path.is_dir():
        return [Part(path)]
    if parts := declared(folder := snapshot(path)):
        return parts
    return [Part(folder)] if is_saved_dataset(folder) else _undeclared(folder)


def data_entries(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.~]*")) if not _ABOUT.fullmatch(path.name)]


def split_in(name: str) -> str | None:
    return splits_of_files([[name]])[0]


def in_split(parts: list[Part], split: str | None) -> list[Part]:
    """A folder's split goes to those of its files that name none."""
    return [part if part.split or split_in(part.path.name) else part._replace(split=split) for part in parts]


def is_about_data(path: Path) -> bool:
    """Whether it is a dataset's card, or a licence or loading script beside one."""
    return bool(_ABOUT.fullmatch(path.name) and _card(path.parent))


def is_shard(path: Path) -> bool:
    return bool(_SHARD.fullmatch(path.name))


def warn_of_missing_shards(paths: Iterable[Path]) -> None:
    sets = defaultdict(set)
    for path in paths:
        if shard := _SHARD.fullmatch(path.name):
            sets[path.with_name(shard["set"]), int(shard["count"])].add(path)
    for (name, count), found in sets.items():
        if len(found) < count:
            log.warning("%s: only %d of its %d shards were read", name, len(found), count)


def _saved_splits(folder: Path) -> list[Part]:
    if not os.path.isfile(listing := folder / "dataset_dict.json"):
        return []
    try:
        return [Part(folder / split, split) for split in _json(listing)["splits"]]
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(f"{folder}: not a whole saved dataset ({error})") from error


def _prepared(folder: Path) -> list[Part]:
    """`load_dataset` and `download_and_prepare` write `NAME-SPLIT.arrow`, or shards of it, or Parquet."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        splits = "|".join(map(re.escape, _json(folder / "dataset_info.json")["splits"]))
        named = re.compile(rf"(?!\.).+?-({splits})(-\d{{5}}-of-\d{{5}})?\.(arrow|parquet)")
        files = sorted(folder.iterdir())
        return [Part(each, name[1]) for each in files if (name := named.fullmatch(each.name))]
    return []


def _configured(folder: Path) -> Iterator[Part]:
    """The files of the card's `configs` that were downloaded. A pattern cannot reach outside the folder."""
    configs = _card(folder).get("configs")
    for config in configs if isinstance(configs, list) else ():
        if not isinstance(config, dict):  # older cards only list names
            continue
        inner = str(config.get("data_dir", ""))
        for split, pattern in _patterns(config.get("data_files") or ("**" if inner else [])):
            pattern = os.path.normpath(os.path.join(inner, pattern))
            if not pattern.startswith(("/", "..")):
                for name in sorted(glob.glob(pattern, root_dir=folder, recursive=True)):
                    if (path := folder / name).is_file() and not _ABOUT.fullmatch(path.name):
                        yield Part(path, split, str(config.get("config_name", DEFAULT)))


def _patterns(files: Any, split: str | None = None) -> list[tuple[str | None, str]]:
    match files:
        case {"path": paths}:
            return _patterns(paths, files.get("split"))
        case dict():
            return [found for name, paths in files.items() for found in _patterns(paths, name)]
        case list():
            return [found for each in files for found in _patterns(each, split)]
    return [(split, files)]


def _undeclared(folder: Path, above: tuple[Path, ...] = ()) -> list[Part]:
    """A split is the name of a set of shards, or else is in the name of a folder."""
    entries = data_entries(folder)
    sets = {path: shard["set"] for path in entries if (shard := _SHARD.fullmatch(path.name))}
    are_splits = len(set(sets.values())) > 1 or any(map(role_of, sets.values()))
    parts, above = [], (*above, folder.resolve())
    for path in entries:
        if not path.is_dir():
            parts.append(Part(path, sets.get(path) if are_splits else None))
        elif path.resolve() not in above:
            inside = tables(path) if is_saved_dataset(path) or declared(path) else _undeclared(path, above)
            parts += [part._replace(subset=path.name) for part in in_split(inside, split_in(path.name))]
    return parts


def _card(folder: Path) -> dict[str, Any]:
    """Empty unless the folder's README is a dataset's card."""
    with suppress(OSError, DataError):
        if (card := folder / CARD).is_file() and peek_text(card).lstrip().startswith("---"):
            return _card_fields(front[1]) if (front := _FRONT_MATTER.match(read_text(card))) else {}
    return {}


@lru_cache(16)
def _card_fields(front_matter: str) -> dict[str, Any]:
    with suppress(yaml.YAMLError, RecursionError):
        fields = yaml.load(front_matter, yaml.BaseLoader)  # which leaves the language `no` a string
        if isinstance(fields, dict) and fields.keys() & _CARD_FIELDS:
            return fields
    return {}


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes())
