"""The user's sources as one stream of distinct, chunked documents, and the tasks found among them.

A file that the user named must be readable. One that was only found in a folder is listed if it is not.
"""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from searchenv.backends.local.manifest import is_corpus
from searchenv.core.data import Document, Task
from searchenv.core.errors import ConfigError, DataError, UsageError
from searchenv.ingest import log
from searchenv.ingest.chunking import CHUNK_CHARS, MIN_CHUNK_CHARS, chunks
from searchenv.ingest.distinct import Distinct
from searchenv.ingest.documents import Found, file_documents, row_document
from searchenv.ingest.folders import OTHER, walk
from searchenv.ingest.formats.archives import unpack
from searchenv.ingest.formats.columns import Row
from searchenv.ingest.formats.delimited import layout_of
from searchenv.ingest.formats.hub import Part, declared, is_saved_dataset, snapshot, warn_of_missing_shards
from searchenv.ingest.formats.kinds import ARCHIVES, TABLES, kind_of, plain_path
from searchenv.ingest.formats.rows import Reading, converted, read_rows
from searchenv.ingest.formats.values import composed
from searchenv.ingest.layouts import Dataset, dataset_in, is_published, label_files
from searchenv.ingest.multihop import is_multihop, paragraphs
from searchenv.ingest.task_rows import row_task
from searchenv.ingest.tasks import tasks_in, with_splits

Inputs = Dataset[Path]


@dataclass(frozen=True)
class Options(Reading):
    """How to read sources. docs/data-formats.md describes each."""

    chunk_size: int | None = None  # by default files are cut and rows are not
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chunk_size and not MIN_CHUNK_CHARS <= self.chunk_size < 2**31:
            raise ConfigError(f"--chunk-size is in characters: give {MIN_CHUNK_CHARS} or more, or 0 for none")
        for name in ("include", "exclude"):
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, [getattr(self, name)])


class Sources:
    def __init__(self, inputs: Inputs, options: Options, scratch: Path, root: Path | None = None) -> None:
        self.skipped: dict[str, str] = {}  # from a file to the reason
        self.unlabelled = 0
        self.root = root  # that files' ids are relative to, here or in the version before
        self._inputs, self._options, self._scratch, self._warned = inputs, options, scratch, False
        self._not_documents = {
            os.path.realpath(part.path)
            for role in ("tasks", "queries", "qrels")
            for part in label_files(
                [p for p in getattr(inputs, role) if p not in inputs.documents], role, options
            )
        }
        self._found: dict[Part, list[tuple[str, Task]]] = {}
        self._tables: list[Path] = []
        # First, so that a bad task file costs no indexing.
        self._chosen = self._read_tasks(inputs)
        self.distinct = Distinct(scratch)

    def documents(self) -> Iterator[Document]:
        if not (paths := self._inputs.documents):
            return
        root = Path(os.path.commonpath([os.path.abspath(p if p.is_dir() else p.parent) for p in paths]))
        roots = [
            self.root if self.root and Path(os.path.abspath(path)).is_relative_to(self.root) else root
            for path in paths
        ]
        size, found = self._options.chunk_size, None
        for found in chain.from_iterable(map(self._named, paths, roots)):
            if self.distinct.admits(found):
                usual = 0 if found.kind == "row" else CHUNK_CHARS
                markdown = found.kind in ("markdown", "html")
                yield from chunks(found.document, usual if size is None else size, markdown=markdown)
        warn_of_missing_shards(self._tables)
        if found is None:
            why = "".join(f"; {name}: {reason}" for name, reason in islice(self.skipped.items(), 3))
            raise DataError(f"found no documents in {paths[0]}{why}")

    def tasks(self) -> Iterator[Task]:
        """Those that the user named, else those found. Read it after the documents."""
        self._options.check_names_were_met()
        yield from self._chosen or with_splits(self._found)

    def remembered(self, out: Path) -> dict[str, Any]:
        """For the manifest: what a later version needs, to name and cut a file as this one did."""
        root = self.root and os.path.relpath(self.root, out)
        return {"chunk_size": self._options.chunk_size, "source_root": root}

    def _read_tasks(self, files: Dataset[Any]) -> list[Task]:
        found, unlabelled = tasks_in(files, self._options)
        self.unlabelled += unlabelled
        if (given := files.tasks or files.queries) and not found:
            raise DataError(f"{getattr(given[0], 'path', given[0])} holds no tasks")
        return found

    def _named(self, path: Path, root: Path) -> Iterator[Found]:
        if path.is_dir():
            yield from self._folder(path, root)
        elif (kind := self._named_kind(path)) in ARCHIVES:
            inside = unpack(path, kind, self._scratch / f"{len(os.listdir(self._scratch))}" / path.name)
            alone = len(self._inputs.documents) == 1
            yield from self._named(inside, inside if alone and inside.is_dir() else inside.parent)
        else:
            yield from self._file(path, kind, root)

    def _folder(self, folder: Path, root: Path) -> Iterator[Found]:
        if is_corpus(folder):
            raise DataError(f"{folder} is already a corpus; `searchenv update` makes a new version of it")
        if (revision := snapshot(folder)) != folder:
            folder = root = revision
        dataset = dataset_in(folder, self._options)
        if dataset and dataset.has_questions:
            yield from self._dataset(folder, dataset, root)
        elif is_saved_dataset(folder) and not self._options.subset:
            yield from self._file(folder, "dataset", root)
        else:
            yield from self._walked(folder, root, dataset.documents if dataset else [])

    def _dataset(self, folder: Path, dataset: Dataset[Part], root: Path) -> Iterator[Found]:
        if not self._chosen:
            tasks = self._read_tasks(dataset)
            self._found[Part(folder)] = [(str(folder), task) for task in tasks]
        if not dataset.documents:  # they go by some other name
            labels = label_files([*dataset.tasks, *dataset.queries, *dataset.qrels], "tasks", self._options)
            self._not_documents |= {os.path.realpath(part.path) for part in labels}
            yield from self._walked(folder, root, declared(folder))
            return
        used = {part.path.relative_to(folder).parts[0] for parts in dataset for part in parts}
        for path in sorted(folder.iterdir()):
            if path.name not in used and not is_saved_dataset(folder):
                self._skip(path, OTHER)
        for part in dataset.documents:
            yield from self._named(part.path, part.path if part.path.is_dir() else folder)

    def _walked(self, folder: Path, root: Path, listed: Sequence[Part]) -> Iterator[Found]:
        options, splits = self._options, {part.path: part.split for part in listed}
        is_dataset = partial(is_published, reading=options)
        for path in walk(folder, options.include, options.exclude, self._skip, is_dataset, list(splits)):
            if os.path.realpath(path) in self._not_documents:
                continue
            if path.is_dir() and is_dataset(path):
                yield from self._folder(path, root)
                continue
            part = Part(path, splits.get(path))
            try:
                if (kind := kind_of(path, options.encoding)) in (*ARCHIVES, "sqlite"):
                    what = "a database" if kind == "sqlite" else "an archive"
                    raise DataError(f"{what}; name it as a source to read it")
                documents = self._file(path, kind, root, part.split)
                first = list(islice(documents, 1))
            except (UsageError, OSError) as error:
                self._found.pop(part, None)
                self._skip(path, getattr(error, "strerror", None) or str(error))
            else:  # a table that breaks further on is an error: half of it would be in the corpus
                yield from chain(first, documents)

    def _file(self, path: Path, kind: str, root: Path, split: str | None = None) -> Iterator[Found]:
        if kind not in TABLES:
            id = composed(Path(os.path.relpath(plain_path(path), root)).as_posix())
            if not self.root and not root.is_relative_to(self._scratch):
                self.root = Path(os.path.abspath(root))
            elif self.root and not self._warned and not self.root.is_dir():
                self._warned = True
                log.warning(
                    "the folder first indexed is not at %s, so %s is named %r; to keep ids, give that folder",
                    *(self.root, path, id),
                )
            yield from file_documents(path, kind, id, self._options)
            return
        place = None
        for place, (documents, task) in converted(read_rows(path, self._options), self._row):
            if task:
                self._found.setdefault(Part(path, split), []).append((place, task))
            for document in documents:
                yield Found(place, document)
        if place is None:
            self._skip(path, "it has no rows")
        self._tables.append(path)

    def _row(self, row: Row) -> tuple[list[Document], Task | None]:
        if is_multihop(row):
            return paragraphs(row), None if self._chosen else row_task(row, self._options.columns)
        return [row_document(row, self._options)], None

    def _named_kind(self, path: Path) -> str:
        """Text that the user named as a source may be a table under another name, as Excel's .txt is."""
        kind = kind_of(path, self._options.encoding)
        if kind == "text" and layout_of(path, self._options.encoding, self._options.columns).certain:
            return "delimited"
        return kind

    def _skip(self, path: Path, reason: str) -> None:
        # The corpus may be built inside the folder, with its hidden working files.
        if os.path.splitext(os.path.realpath(path))[0] != os.path.splitext(self._scratch.parent)[0]:
            name = re.sub(rf"^{re.escape(str(self._scratch))}/\d+/", "", str(path))
            self.skipped[composed(name)] = composed(reason.removeprefix(str(path)).lstrip(":, "))
