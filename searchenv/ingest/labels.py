"""From what a label names to documents: an id, else the chunks of that parent, else a `title:`.

Gold that names nothing stays in its task: dropping it would make a partial report look complete.
"""

import json
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from searchenv.backends.filters import passes
from searchenv.backends.labels import BY_TITLE, TABLE, NameTable, names_of, origin
from searchenv.backends.local.store import Store
from searchenv.core.data import Document, Fact, Region, Task
from searchenv.core.errors import DataError
from searchenv.core.hashing import id_hash
from searchenv.core.text import folded_words

AS_GIVEN = "given_labels.json"


def noting_names(documents: Iterable[Document], folder: Path) -> Iterator[Document]:
    """Pass the documents on, then write their table into `folder`."""
    hashes, rows = array("Q"), array("Q")
    for row, document in enumerate(documents):
        for name in names_of(document):
            hashes.append(id_hash(name))
            rows.append(row)
        yield document
    table = np.array([np.frombuffer(hashes, np.uint64), np.frombuffer(rows, np.uint64)], "<u8")
    del hashes, rows
    table[1] = table[1][np.argsort(table[0], kind="stable")]
    table[0].sort()
    np.save(folder / TABLE, table)


class Resolver(ABC):
    """The rules, whatever holds the documents."""

    @abstractmethod
    def named(self, name: str) -> list[Document]:
        """The document with this id, or else those with this parent or title."""

    def _wholes_among(self, names: Sequence[str]) -> Iterable[str]:
        """At least those that are a parent or a title."""
        return names

    def resolve(self, task: Task) -> Task:
        for region in task.regions:
            self._refuse_if_cut(region.document, task)
        if (gold := tuple(map(self._fact, task.gold))) != task.gold:
            task = replace(task, gold=gold)
        if (copy := self._own_copy(task)) and copy not in task.scope.exclude:
            task = replace(task, scope=replace(task.scope, exclude=(*task.scope.exclude, copy)))
        return self._with_parts(task)

    def _refuse_if_cut(self, id: str, task: Task) -> None:
        if any(each.id != id for each in self.named(id)):
            raise DataError(
                f"task {task.id!r}: a region counts in one document, and {id!r} is in parts; "
                "label the part, or index with --chunk-size 0"
            )

    def _own_copy(self, task: Task) -> str | None:
        """In ArguAna a query is also a document, under its own id. Elsewhere the ids only coincide."""
        id = own_id(task)
        parts = self.named(id) if task.gold else []
        if not parts or any(each.id in fact.documents for each in parts for fact in task.gold):
            return None
        title = folded_words(parts[0].title)
        text = [word for each in parts for word in folded_words(each.text)]
        question = folded_words(task.question)
        return id if question and question in (text, title, title + text) else None

    def _with_parts(self, task: Task) -> Task:
        """An exclusion or an answer's document may name a whole, as gold may."""
        # The back end itself hides the chunks that we cut from an excluded document.
        found = ((name, each) for name in self._wholes_among(task.scope.exclude) for each in self.named(name))
        if parts := [each.id for name, each in found if name not in (each.id, origin(each))]:
            task = replace(task, scope=replace(task.scope, exclude=(*task.scope.exclude, *parts)))
        if isinstance(names := task.metadata.get("answer_documents"), list):
            ids = [each.id for name in names for each in self.named(str(name))]
            if more := [id for id in dict.fromkeys(ids) if id not in map(str, names)]:
                task = replace(task, metadata={**task.metadata, "answer_documents": names + more})
        return task

    def _fact(self, fact: Fact) -> Fact:
        ids = preferred(fact).documents
        if titles := [name for name in fact.documents if name not in ids]:
            ids = tuple(id for id in ids if not self._coincides(id, titles)) or tuple(titles)
        found = {name: [each.id for each in self.named(name)] for name in ids}
        if not any(found.values()):
            titled = [each.id for name in fact.documents if name not in ids for each in self.named(name)]
            return Fact(tuple(titled) or ids, fact.grade)
        return Fact(tuple(dict.fromkeys(id for name in ids for id in found[name] or [name])), fact.grade)

    def _coincides(self, id: str, titles: Sequence[str]) -> bool:
        """KILT's page 11 is not DPR's passage 11, as its title shows."""
        found = self.named(id) if id.isdecimal() else []
        return bool(found and found[0].title and BY_TITLE + found[0].title not in titles)


class Labels(Resolver):
    """Resolves labels against one corpus folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self.store = folder, Store(folder / "documents")
        self._table = NameTable(folder, self.store)

    def named(self, name: str) -> list[Document]:
        return [document] if (document := self.store.get(name)) else self._table.documents(name)

    def resolve_and_remember(self, tasks: Sequence[Task]) -> list[Task]:
        """Resolve the corpus's own tasks. The next version needs to know which labels were on a whole."""
        resolved = list(map(self.resolve, tasks))
        given = {
            task.id: [fact.to_json() for fact in task.gold]
            for task, after in zip(tasks, resolved, strict=True)
            if after.gold != task.gold
        }
        if given:
            (self._folder / AS_GIVEN).write_text(json.dumps(given))
        return resolved

    def as_given(self, tasks: Iterable[Task]) -> Iterator[Task]:
        """Undo `resolve_and_remember`, except where the labels have been edited since."""
        path = self._folder / AS_GIVEN
        given = json.loads(path.read_bytes()) if path.is_file() else {}
        for task in tasks:
            before = replace(task, gold=given.get(task.id, task.gold))
            yield before if self.resolve(before).gold == task.gold else task

    def lacks_gold(self, task: Task) -> bool:
        """Whether a label is on nothing that the task can see."""
        filters, excluded = task.scope.as_filters(), set(task.scope.exclude)

        def is_seen(id: str) -> bool:
            if not (found := self.store.get(id)):
                return False
            return excluded.isdisjoint((id, origin(found))) and passes(found.metadata, filters)

        facts_are_met = all(any(map(is_seen, fact.documents)) for fact in task.gold)
        return not facts_are_met or not all(map(self._holds, task.regions))

    def _holds(self, region: Region) -> bool:
        text = document.text if (document := self.store.get(region.document)) else ""
        return bool(text) and region.start < (len(text) if region.unit == "chars" else text.count("\n") + 1)

    def _wholes_among(self, names: Sequence[str]) -> Iterable[str]:
        return self._table.among(names)


def own_id(task: Task) -> str:
    """The id that the task's question would have as a document."""
    return task.id.removesuffix(f"/{task.split}")


def preferred(fact: Fact) -> Fact:
    """A title beside an id is only a fallback."""
    ids = tuple(name for name in fact.documents if not name.startswith(BY_TITLE))
    return Fact(ids, fact.grade) if ids else fact
