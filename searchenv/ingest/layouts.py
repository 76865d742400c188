"""Which of a folder's tables are documents, and which are tasks, queries or judgements. Names decide.

A name that only contains such a word, as `tasks_2024.csv` does, counts only in a full set or on a card.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from searchenv.backends.local.manifest import is_corpus
from searchenv.core.errors import DataError
from searchenv.core.splits import role_of, without_shard
from searchenv.ingest.formats import hub
from searchenv.ingest.formats.columns import is_known
from searchenv.ingest.formats.hub import DEFAULT, Part
from searchenv.ingest.formats.kinds import plain_path
from searchenv.ingest.formats.rows import Reading, read_rows

File = TypeVar("File", Path, Part)

_ROLES = {
    **dict.fromkeys(("corpus", "documents", "collection"), "documents"),
    **{name: name for name in ("tasks", "queries", "qrels")},
}
_DECLARED_ROLES = _ROLES | {"examples": "tasks", "questions": "tasks", "query": "queries"}
_TABLES = ".json .jsonl .ndjson .csv .tsv .parquet .arrow .db .sqlite"


class Dataset(NamedTuple, Generic[File]):
    """The files to read, by what they hold: paths that the user gave, or parts found in a folder."""

    documents: Sequence[File] = ()
    tasks: Sequence[File] = ()
    queries: Sequence[File] = ()
    qrels: Sequence[File] = ()

    @property
    def has_questions(self) -> bool:
        return bool(self.tasks or self.queries)


class _Named(NamedTuple):
    part: Part
    role: str
    group: str  # the rest of its name: `en` for `en-corpus`


def dataset_in(folder: Path, reading: Reading) -> Dataset[Part] | None:
    """None for an ordinary folder. Where a card names no questions, all that it lists is documents."""
    listed = hub.declared(folder)
    named = list(_named(folder, listed, reading))
    group = _group(folder, named, reading)
    if group is None:
        labels = {each.part.path for each in named if each.role != "documents"}
        rest = [part for part in listed if part.path not in labels] or listed
        return Dataset(_chosen(rest, reading)) if listed else None
    groups = {group}
    if not group:  # `qrels.dev.small.tsv` and its queries, where no corpus is called `small`
        groups |= {each.group for each in named if each.role == "qrels"}
        groups -= {each.group for each in named if each.role == "documents" and each.group}
    found = [
        _chosen([each.part for each in named if each.role == role and each.group in groups], reading)
        for role in Dataset._fields
    ]
    documents, tasks, queries, qrels = found
    documents = documents if listed else _one_copy(folder, documents)
    dataset = Dataset(documents, _one_form(tasks), _one_form(queries), qrels)
    splits = [{part.split for part in parts if part.split and not role_of(part.split)} for parts in found]
    if len(domains := splits[0] & (splits[1] | splits[2])) > 1:  # as in BRIGHT
        raise _several(folder, sorted(map(str, domains)))
    return dataset


def is_published(folder: Path, reading: Reading) -> bool:
    """Whether a folder inside another is a dataset beyond doubt."""
    if hub.is_saved_dataset(folder):  # which is otherwise read as one table
        with suppress(DataError):
            return bool((dataset := dataset_in(folder, reading)) and dataset.has_questions)
        return False
    if hub.snapshot(folder) != folder or hub.declared(folder):
        return True
    dataset = dataset_in(folder, reading) if any(folder.glob("*[qQ]ueries*")) else None
    return bool(dataset and dataset.queries and dataset.qrels)


def label_files(paths: Sequence[Path | Part], role: str, reading: Reading) -> list[Part]:
    """The tables of this role that the paths stand for: a file, a folder of them, or a whole dataset."""
    files = []
    for given in paths:
        part = given if isinstance(given, Part) else Part(given)
        if not part.path.is_dir():
            files.append(part)
            continue
        dataset = dataset_in(hub.snapshot(part.path), reading)
        if dataset and dataset.has_questions:
            questions = getattr(dataset, role) or dataset.queries or dataset.tasks
            inside = label_files(dataset.qrels if role == "qrels" else questions, role, reading)
        else:
            inside = _chosen(hub.tables(part.path), reading)
        if not inside:
            raise DataError(f"{part.path} holds no {role}")
        name = re.sub(rf"[-_. ]?{role}[-_. ]?", "", part.path.name.lower())
        files += hub.in_split(inside, part.split or (name if name.isalpha() and role_of(name) else None))
    return files


def _named(folder: Path, listed: list[Part], reading: Reading) -> Iterator[_Named]:
    """Each part that has a role in the name of its subset, its split or its file."""
    parts = [(part, _DECLARED_ROLES) for part in listed]
    for part, roles in parts + [(part, _ROLES) for part in _unlisted(folder, listed)]:
        for name in (part.subset, part.split or ""):
            words = [word for word in re.split(r"[-_. ]+", name.lower()) if word]
            if role := next((roles[word] for word in reversed(words) if word in roles), None):
                rest = [word for word in words if roles.get(word) != role]
                split = "-".join(filter(role_of, rest)) or None
                if name == part.split or role != "qrels":  # a qrels file's name is read more closely
                    part = part._replace(split=split if name == part.split else part.split or split)
                if _could_be(part.path, role):
                    yield _Named(part, role, "-".join(word for word in rest if not role_of(word)))
                break
        else:
            if part.subset == DEFAULT and _holds_judgements(part.path, reading):  # as MTEB's does
                yield _Named(part, "qrels", "")


def _unlisted(folder: Path, listed: list[Part]) -> Iterator[Part]:
    """The rest of the folder, each entry as a subset of its name. `data/` is the default one."""
    taken = {part.path.relative_to(folder).parts[0] for part in listed}
    for path in hub.data_entries(folder):
        if path.name in taken or is_corpus(path):
            continue
        if path.name in ("data", DEFAULT) and path.is_dir() and _is_published_table(path):
            yield from (part._replace(subset=DEFAULT) for part in hub.tables(path))
        else:
            yield Part(path, None, without_shard(path.name if path.is_dir() else plain_path(path).stem))


def _is_published_table(folder: Path) -> bool:
    has_shards = any(map(hub.is_shard, folder.iterdir())) or any(folder.glob("*/0*.parquet"))
    return hub.is_saved_dataset(folder) or has_shards


def _could_be(path: Path, role: str) -> bool:
    """Judgements may be any text, and documents any folder. Questions are tables."""
    if role == "qrels" or (role == "documents" and path.is_dir()):
        return True
    inside = [part.path for part in hub.tables(path)]
    are_tables = (plain_path(each).suffix.lower() in _TABLES.split() or each.is_dir() for each in inside)
    return bool(inside) and all(are_tables)


def _holds_judgements(path: Path, reading: Reading) -> bool:
    with suppress(DataError):
        for _, row in read_rows(path, Reading(encoding=reading.encoding)):
            has_ids = all(any(is_known(name, role) for name in row) for role in ("query_id", "doc_id"))
            return has_ids and not any(is_known(name, "text", "question") for name in row)
    return False


def _group(folder: Path, named: list[_Named], reading: Reading) -> str | None:
    """The name that one dataset's parts share."""
    roles: dict[str, set[str]] = {}
    for each in named:
        roles.setdefault(each.group, set()).add(each.role)
    plain = roles.get("", set())
    full = [group for group, has in roles.items() if has >= {"documents", "queries", "qrels"}]
    if asked := [group for group in full if reading.is_subset(group)]:
        return asked[0]
    if plain >= {"queries", "qrels"} or ("documents" in plain and plain & {"tasks", "queries"}):
        return ""
    if len(full) > 1:
        raise _several(folder, full)
    return full[0] if full else None


def _chosen(parts: list[Part], reading: Reading) -> list[Part]:
    """Those of the subset or split asked for, where there are any."""
    return [part for part in parts if reading.is_subset(part.subset, part.split)] or parts


def _one_copy(folder: Path, documents: list[Part]) -> list[Part]:
    """Shards and splits make one corpus, but `corpus.jsonl` and `corpus.tsv` are two."""
    first: dict[tuple[str | None, str], Path] = {}
    for part in documents:
        plain = plain_path(part.path)
        is_own_entry = part.path.parent == folder and without_shard(plain.stem) == plain.stem
        other = first.setdefault((part.split, "" if is_own_entry else str(plain)), part.path)
        if plain_path(other) != plain:
            raise DataError(f"{folder} has both {other.name} and {part.path.name}; name the one to read")
    return [part for part in documents if part.path in first.values()]


def _one_form(parts: list[Part]) -> list[Part]:
    """Of `tasks.csv` and `tasks.jsonl`, the first."""
    first = {plain_path(part.path).with_suffix(""): part for part in reversed(parts) if part.path.is_file()}
    return [part for part in parts if part.path.is_dir() or part in first.values()]


def _several(folder: Path, names: Sequence[str]) -> DataError:
    shown = ", ".join(names[:20]) + ", ..." * (len(names) > 20)
    return DataError(f"{folder} holds several datasets; choose one with --subset: {shown}")
