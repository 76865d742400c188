"""Writes a corpus folder in a stream. It appears whole or not at all, and never replaces another."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from searchenv.backends.local.manifest import TASKS, write_manifest
from searchenv.backends.local.store import write_store
from searchenv.backends.text import analysis_of
from searchenv.backends.text.contract import Analysis
from searchenv.core.data import Document, Task
from searchenv.core.errors import ConfigError, DataError
from searchenv.ingest import log
from searchenv.ingest.labels import Labels, noting_names
from searchenv.ingest.staging import staged
from searchenv.ingest.task_rows import unique_tasks
from searchenv.ingest.tasks import write_tasks

Advance = Callable[[int], None]
Progress = Callable[[str, int | None], Advance]  # starts a stage, given its name and its size if known


def no_progress(stage: str, total: int | None) -> Advance:
    return lambda count: None


def build_corpus(
    documents: Iterable[Document],
    out: str | Path,
    *,
    tasks: Iterable[Task] = (),
    language: str = "english",
    embedder: str | None = None,
    embedder_options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Path:
    """Index documents as they are. `tasks` become the default set, and are read after the documents."""
    out = Path(out).expanduser()
    with building(out, analysis_of(language), embedder, embedder_options or {}, progress) as build:
        build.store_documents(documents)
        build.store_tasks(tasks)
        build.index()
    return out


@contextmanager
def building(
    out: Path, analysis: Analysis, embedder: str | None, options: Mapping[str, Any], progress: Progress
) -> Iterator["Build"]:
    """The steps of a build. The corpus appears at `out` when the block ends."""
    with staged(out) as folder:
        build = Build(folder, analysis, embedder, options, progress)
        yield build
    shutil.rmtree(build.finished_vectors, ignore_errors=True)


class Build:
    """Every setting is checked on construction, before any long work."""

    def __init__(
        self,
        folder: Path,
        analysis: Analysis,
        embedder: str | None,
        options: Mapping[str, Any],
        progress: Progress,
    ) -> None:
        self.folder, self.progress, self._analysis = folder, progress, analysis
        self.finished_vectors = folder.with_suffix(".vectors")  # outlives a killed build, for the next one
        self._embedder, self._ann = None, options.get("ann")
        if options and not embedder:
            raise ConfigError("embedder options need an --embedder")
        if embedder:
            from searchenv.backends.models.embedder import new_embedder

            self._embedder = new_embedder(embedder, **{k: v for k, v in options.items() if k != "ann"})
            for note in self._embedder.notes:
                log.warning("%s", note)

    def store_documents(self, documents: Iterable[Document]) -> Labels:
        counted = _counted(documents, self.progress("Reading", None))
        self._digest = write_store(noting_names(counted, self.folder), self.folder / "documents")
        self.labels = Labels(self.folder)
        if not len(self.labels.store):
            raise DataError("there are no documents with any text, and a corpus needs at least one")
        return self.labels

    def store_tasks(self, tasks: Iterable[Task]) -> list[Task]:
        numbered = ((f"task {number}", task) for number, task in enumerate(tasks, 1))
        if resolved := self.labels.resolve_and_remember(unique_tasks(numbered)):
            write_tasks(resolved, self.folder / TASKS)
        return resolved

    def index(self, reuse: Path | None = None, **manifest: Any) -> int:
        """Write the indexes and the manifest. Returns how many embeddings were reused."""
        from searchenv.backends.local.indexing import write_indexes  # Arrow is slow to import

        store, analysis, reused = self.labels.store, self._analysis, 0
        parts = [self._digest, analysis.language]
        if analysis.version > 1:  # it changes results, so it makes another version of the corpus
            parts.append(f"analysis {analysis.version}")
        if self._embedder:
            from searchenv.backends.local.vectors import write_vectors

            manifest["vectors"], model, reused = write_vectors(
                store,
                self.folder,
                self._embedder,
                work=self.finished_vectors,
                previous=reuse,
                ann=self._ann,
                advance=self.progress("Embedding", len(store)),
            )
            parts.append(model)
        write_indexes(store, self.folder, analysis, self.progress("Indexing", len(store)))
        fingerprint = xxhash.xxh3_128_hexdigest(" ".join(parts).encode())
        manifest |= {"language": analysis.language, "analysis": analysis.version}
        write_manifest(self.folder, fingerprint=fingerprint, documents=len(store), **manifest)
        return reused


def _counted(documents: Iterable[Document], advance: Advance) -> Iterator[Document]:
    for document in documents:
        yield document
        advance(1)
