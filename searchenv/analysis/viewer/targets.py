"""The documents that episodes missed, which no run holds. Only a corpus folder is opened unasked."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from searchenv.analysis.viewer.paths import folders_named
from searchenv.backends.local.manifest import is_corpus, read_manifest
from searchenv.backends.local.store import Store
from searchenv.backends.opening import open_backend
from searchenv.backends.protocol import capabilities_of
from searchenv.core.config import EnvConfig
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError, CorpusError
from searchenv.core.log import logger
from searchenv.core.record import Trajectory
from searchenv.core.sync import run_sync
from searchenv.core.text import shorten
from searchenv.rollout.diagnostics import fates
from searchenv.rollout.runs import Run

MOST_DOCUMENTS, LONGEST_TEXT = 32, 1500  # of a group; in characters


class Shelf(NamedTuple):
    name: str
    fingerprint: str | None
    fetch: Callable[[list[str]], Iterable[Document | None]]


class Targets:
    """Args:
    given: The corpus to read instead of the config's. It has to open.
    """

    def __init__(self, run: Run, given: str | None) -> None:
        if given and run.config.mixture:
            raise ConfigError("--corpus names one corpus, and this run is a mixture; leave it out")
        self._run, self._versions = run, (run.header["fingerprint"] or "").split("+")
        self._given = _open(given, run.config) if given else None
        self._shelf = cache(self._find)

    def missed_by(self, group: Iterable[Trajectory], config: EnvConfig) -> dict[str, Any]:
        """Each document's title and text, or None if the corpus lacks it, and a `note` of any doubt."""
        missed = [
            fact.documents
            for trajectory in group
            for fact, fate in zip(trajectory.task.gold, fates(trajectory.record), strict=True)
            if fate != "reported"
        ]
        # One of each fact comes before any alternative.
        ordered = [*(ids[0] for ids in missed), *(id for ids in missed for id in ids)]
        ids = list(dict.fromkeys(ordered))[:MOST_DOCUMENTS]
        shelf, note = self._shelf(config.corpus or "") if ids else (None, None)
        found = zip(ids, shelf.fetch(ids), strict=True) if shelf else ()
        documents = [
            (id, document and {"title": document.title, "text": shorten(document.text, LONGEST_TEXT)})
            for id, document in found
        ]
        return {"documents": documents, "note": note}

    def _find(self, name: str) -> tuple[Shelf | None, str | None]:
        shelves, why = [self._given] if self._given else [], "is no folder near the run"
        for folder in () if shelves else filter(is_corpus, folders_named(name, self._run)):
            try:
                shelves.append(_folder(folder))
            except CorpusError as error:
                why = f"does not open ({error})"
        for shelf in shelves:
            if shelf.fingerprint in (None, *self._versions) or self._versions == [""]:
                return shelf, None
        if shelves:
            note = f"corpus {shelves[0].name} is not the run's version, so missed targets may read otherwise"
        else:
            note = f"corpus {name} {why}, so missed targets have no text unless you give --corpus"
        logger.warning("%s", note)
        return next(iter(shelves), None), note


def _open(name: str, config: EnvConfig) -> Shelf:
    if is_corpus(folder := Path(name).expanduser()):
        return _folder(folder)
    backend = open_backend(name, **config.backend)
    return Shelf(name, capabilities_of(backend).fingerprint, lambda ids: run_sync(backend.fetch(ids)))


def _folder(folder: Path) -> Shelf:
    """The documents alone: a back end would load its indexes and its embedder."""
    fingerprint, store = read_manifest(folder)["fingerprint"], Store(folder / "documents")
    return Shelf(str(folder), fingerprint, lambda ids: map(store.get, ids))
