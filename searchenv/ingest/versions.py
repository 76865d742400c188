"""A new version of a corpus is a new folder. The old one is only read, so runs on it go on."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from searchenv.backends.labels import origin, wholes
from searchenv.backends.local.manifest import TASKS, read_manifest
from searchenv.backends.local.store import Store
from searchenv.backends.text import LATEST, analysis_of
from searchenv.core.data import Document, Task
from searchenv.core.errors import ConfigError
from searchenv.ingest.build import Progress, building, no_progress
from searchenv.ingest.formats.values import as_id
from searchenv.ingest.indexing import Indexed, PathName, Paths, as_inputs, as_options, reading
from searchenv.ingest.labels import Labels
from searchenv.ingest.sources import Sources
from searchenv.ingest.tasks import read_tasks


@dataclass(frozen=True)
class Updated(Indexed):
    """Documents are counted as they came, not by their chunks."""

    added: int
    changed: int
    removed: int
    touched_tasks: Sequence[str]  # their gold now reads differently, is gone, or has arrived


def update(
    corpus: PathName,
    out: PathName,
    sources: Paths = (),
    *,
    remove: Iterable[str] = (),
    sync: bool = False,
    keep_analysis: bool = False,
    tasks: Paths = (),
    queries: Paths = (),
    qrels: Paths = (),
    embedder: str | None = None,
    embedder_options: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Updated:
    """Write the next version of `corpus` at `out`, as `searchenv update` does.

    Args:
        sources: Documents to add. One with a known id replaces that document, and all of its chunks.
        remove: Ids of documents or of parents.
        sync: The sources are the whole new corpus: whatever they lack is removed.
        keep_analysis: Keep the old version's text analysis, and so its rankings, and not take the latest.
        tasks: In place of the old default tasks. The other arguments are those of `index`.
    """
    corpus, out = Path(corpus).expanduser(), Path(out).expanduser()
    manifest, inputs = read_manifest(corpus, check_all=True), as_inputs(sources, tasks, queries, qrels)
    if out.resolve().is_relative_to(corpus.resolve()):
        raise ConfigError(f"{corpus} is never changed in place; give the new version a folder of its own")
    if sync and not inputs.documents:
        raise ConfigError("--sync needs the sources that make up the new version")
    old = Labels(corpus)
    gone = {as_id(id, "remove") for id in ([remove] if isinstance(remove, str) else remove)}
    for id in sorted(gone):
        if not any(_is_named(document, gone) for document in old.named(id)):
            raise ConfigError(f"cannot remove {id!r}: {corpus} has no such document or parent")
    if options.get("chunk_size") is None:
        options["chunk_size"] = manifest.get("chunk_size")
    how, embedder_options = as_options(options), dict(embedder_options or {})
    root = Path(os.path.abspath(corpus / manifest["source_root"])) if manifest.get("source_root") else None
    if not embedder and "vectors" in manifest:
        embedder, embedder_options = _same_embedder(manifest["vectors"]["embedder"], embedder_options)

    analysis = analysis_of(manifest["language"], manifest["analysis"] if keep_analysis else LATEST)
    with building(out, analysis, embedder, embedder_options, progress) as build:
        with reading(inputs, how, build, root) as read:
            documents = chain(read.documents(), () if sync else _kept(old.store, read))
            new = build.store_documents(each for each in documents if not _is_named(each, gone))
            asked = {task.id: task for task in read.tasks()}
        if not inputs.has_questions and (corpus / TASKS).is_file():
            asked = {task.id: task for task in old.as_given(read_tasks(corpus / TASKS))} | asked
        stored = build.store_tasks(asked.values())
        reused = build.index(corpus, previous=manifest["fingerprint"], **read.remembered(out))
        differing = {
            origin(each) for each in chain(_not_in(old.store, new.store), _not_in(new.store, old.store))
        }
        added, removed = (sum(not _has(labels, id) for id in differing) for labels in (old, new))
        return Updated.record(
            out,
            build,
            read,
            stored,
            reused_embeddings=reused,
            added=added,
            changed=len(differing) - added - removed,
            removed=removed,
            touched_tasks=[
                task.id for task in asked.values() if _gold_text(task, old) != _gold_text(task, new)
            ],
        )


def _is_named(document: Document, ids: set[str]) -> bool:
    return bool(ids) and not ids.isdisjoint((document.id, *wholes(document)))


def _kept(store: Store, read: Sources) -> Iterator[Document]:
    """The old documents that no source replaced. Read it after the sources."""
    return (each for each in store if origin(each) not in read.distinct and each.id not in read.distinct)


def _not_in(store: Store, other: Store) -> Iterator[Document]:
    return (document for document in store if other.get(document.id) != document)


def _has(labels: Labels, id: str) -> bool:
    """Whether a document came with this id, whether or not it was then cut."""
    return any(origin(document) == id for document in labels.named(id))


def _gold_text(task: Task, labels: Labels) -> set[tuple[str, str, str]]:
    found = (labels.store.get(id) for fact in labels.resolve(task).gold for id in fact.documents)
    return {(document.id, document.title, document.text) for document in found if document}


def _same_embedder(entry: Mapping[str, Any], given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The name and options that load the old version's embedder again."""
    own = ["model"] if entry.get("url") else ["runtime", "onnx_file", "pooling", "max_length"]
    settings = {name: entry.get(name) for name in (*own, "query_prefix", "document_prefix")}
    return entry.get("url") or entry["model"], settings | dict(given)
