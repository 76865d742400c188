"""From the files that a user has to a corpus folder, with an account of all that was left out."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Self

from searchenv.backends.text import analysis_of
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError
from searchenv.ingest.build import Build, Progress, building, no_progress
from searchenv.ingest.recipes import fetch, find_recipe
from searchenv.ingest.sources import Inputs, Options, Sources

PathName = str | os.PathLike[str]
Paths = PathName | Iterable[PathName]

REPORT, REPORT_VERSION = "report.json", 1


@dataclass(frozen=True)
class Indexed:
    """What was made, and what was left out. It can stand for the corpus folder's path."""

    corpus: Path
    documents: int
    tasks: int
    empty_documents: int
    duplicate_documents: int
    unlabelled_queries: int
    tasks_without_gold: int
    tasks_missing_gold: int
    reused_embeddings: int
    skipped_files: Mapping[str, str]

    def __fspath__(self) -> str:
        return str(self.corpus)

    def __str__(self) -> str:
        return str(self.corpus)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"corpus": str(self.corpus)}

    @classmethod
    def record(cls, out: Path, build: Build, sources: Sources, tasks: Sequence[Task], **more: Any) -> Self:
        """Count, and leave the account in the folder."""
        made = cls(
            corpus=out,
            documents=len(build.labels.store),
            tasks=len(tasks),
            empty_documents=sources.distinct.empty,
            duplicate_documents=sources.distinct.duplicate,
            unlabelled_queries=sources.unlabelled,
            tasks_without_gold=sum(not task.gold for task in tasks),
            tasks_missing_gold=sum(map(build.labels.lacks_gold, tasks)),
            skipped_files=sources.skipped,
            **more,
        )
        (build.folder / REPORT).write_text(json.dumps({"version": REPORT_VERSION} | made.to_json(), indent=2))
        return made


def index(
    sources: Paths,
    out: PathName,
    *,
    tasks: Paths = (),
    queries: Paths = (),
    qrels: Paths = (),
    language: str = "english",
    embedder: str | None = None,
    embedder_options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Indexed:
    """Build a corpus folder at `out`, as `searchenv index` does.

    Args:
        sources: Files, folders, archives or the names of recipes.
        tasks: The default tasks, in place of any that the sources hold. Or give `queries` and `qrels`.
        embedder: A hub name, a folder or the URL of an API. With one, `search` is semantic.
        progress: Called with each stage's name and size; what it returns is told of each step.
        options: `columns`, `encoding`, `date_format`, `decimal`, `subset`, `chunk_size`, `include`
            and `exclude`.
    """
    out, inputs, how = Path(out).expanduser(), as_inputs(sources, tasks, queries, qrels), as_options(options)
    if not inputs.documents:
        raise ConfigError("name at least one file or folder of documents")
    with building(out, analysis_of(language), embedder, embedder_options or {}, progress) as build:
        with reading(inputs, how, build) as read:
            build.store_documents(read.documents())
            stored = build.store_tasks(read.tasks())
        reused = build.index(**read.remembered(out))
        return Indexed.record(out, build, read, stored, reused_embeddings=reused)


def as_inputs(sources: Paths, tasks: Paths, queries: Paths, qrels: Paths) -> Inputs:
    inputs = Inputs(*map(_paths, (sources, tasks, queries, qrels)))
    if bool(inputs.queries) != bool(inputs.qrels) or (inputs.tasks and inputs.queries):
        raise ConfigError("give either --tasks, or both --queries and --qrels")
    for path in inputs.documents:
        find_recipe(path)  # raises where it is neither a file nor a recipe
    return inputs


def as_options(options: Mapping[str, Any]) -> Options:
    known = [field.name for field in fields(Options) if field.init]
    if unknown := options.keys() - set(known):
        raise ConfigError(f"unknown option {min(unknown)!r}; the options for reading are {', '.join(known)}")
    return Options(**{name: value for name, value in options.items() if value is not None})


@contextmanager
def reading(inputs: Inputs, options: Options, build: Build, root: Path | None = None) -> Iterator[Sources]:
    """Download what is named, and lend the sources a scratch folder that a later build would clear."""
    scratch = build.folder / "scratch"
    scratch.mkdir()
    documents, labels = list[Path](), inputs
    for path in inputs.documents:
        recipe = find_recipe(path)
        own_labels = not labels.has_questions
        fetched = fetch(recipe, scratch, build.progress, labels=own_labels) if recipe else Inputs([path])
        documents += fetched.documents
        labels = fetched if own_labels else labels
    sources = Sources(labels._replace(documents=documents), options, scratch, root)
    with closing(sources.distinct):
        yield sources
    shutil.rmtree(scratch)


def _paths(given: Paths | None) -> list[Path]:
    names = [given] if isinstance(given, str | os.PathLike) else given or ()
    return [Path(name).expanduser() for name in names]
