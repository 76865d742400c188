"""Checks of one task against the corpus: that its gold can be found, and not too easily."""

from collections.abc import Iterator, Mapping, Sequence

from searchenv.analysis.audit.findings import Finding
from searchenv.backends.protocol import Backend
from searchenv.core.data import Document, Task
from searchenv.synthesis.evidence import PASTED_DEPTH, covers, mentions, searches
from searchenv.tools.retrieval import MAX_LIMIT


class Corpus:
    """A back end, asked about each gold document once however many tasks share it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._twins: dict[str, tuple[str, ...]] = {}

    async def documents(self, ids: Sequence[str]) -> dict[str, Document]:
        found = await self.backend.fetch(ids) if ids else []
        return {document.id: document for document in found if document}

    async def twins(self, document: Document) -> tuple[str, ...]:
        """The documents with this one's title and text, itself too, that a search for its words shows."""
        if document.id not in self._twins:
            found = await searches(self.backend, f"{document.title}\n{document.text}", MAX_LIMIT)
            same = (other.id for hits in found for other in hits if _content(other) == _content(document))
            self._twins[document.id] = tuple(dict.fromkeys(same))
        return self._twins[document.id]


async def check_gold(task: Task, corpus: Corpus) -> list[Finding]:
    present = await corpus.documents([id for fact in task.gold for id in fact.documents])
    twins = {id: await corpus.twins(document) for id, document in present.items()}
    findings, whole = [], True
    for fact in task.gold:
        here = [id for id in fact.documents if id in present]
        if not here:
            whole = False
            findings.append(Finding(task.id, "absent_gold", "not in the corpus", fact.documents))
        elif not any(twins[id] for id in here):
            detail = f"a search for its own words does not show it in the top {MAX_LIMIT}"
            findings.append(Finding(task.id, "unreachable_gold", detail, fact.documents))
        for id in here:
            if copies := [twin for twin in twins[id] if twin not in present]:
                detail = "the same text is also under ids that earn nothing"
                findings.append(Finding(task.id, "unlabelled_copy", detail, (id, *copies)))
    findings += _duplicates(task, present)
    if task.gold and whole:
        findings += _shortcuts(task, present, await searches(corpus.backend, task.question))
    return findings


def _duplicates(task: Task, present: Mapping[str, Document]) -> Iterator[Finding]:
    """Facts whose documents read the same. Facts that only share one of their documents are distinct."""
    alike: dict[frozenset[tuple[str, ...]], list[tuple[str, ...]]] = {}
    for fact in task.gold:
        if texts := frozenset(_content(present[id]) for id in fact.documents if id in present):
            alike.setdefault(texts, []).append(fact.documents)
    for facts in alike.values():
        if len(facts) > 1:
            ids = tuple(dict.fromkeys(id for documents in facts for id in documents))
            yield Finding(task.id, "duplicate_gold", "one text is labelled as several facts", ids)


def _shortcuts(task: Task, present: Mapping[str, Document], found: list[list[Document]]) -> Iterator[Finding]:
    if any(covers(hits, task.gold) for hits in found):
        detail = f"the pasted question shows all its gold in the top {PASTED_DEPTH}"
        yield Finding(task.id, "one_search", detail)
    last = _last_hop(task, present)
    if first := next((hits[0].id for hits in found if hits and hits[0].id in last), None):
        detail = "the pasted question ranks the last hop's document first"
        yield Finding(task.id, "skipped_hop", detail, (first,))


def _last_hop(task: Task, present: Mapping[str, Document]) -> set[str]:
    """The documents that should be found only by way of others. A comparison has none."""
    if len(task.gold) < 2 or "comparison" in str(task.metadata.get("type")):
        return set()
    if isinstance(named := task.metadata.get("answer_documents"), list):
        last = set(map(str, named))
    elif task.answers:
        last = {id for id, document in present.items() if bears_answer(document, task)}
    else:  # two facts are taken for two hops; more, without a hop count, for a list of relevant documents
        last = set(task.gold[-1].documents if "hops" in task.metadata or len(task.gold) == 2 else ())
    return last if any(last.isdisjoint(fact.documents) for fact in task.gold) else set()


def bears_answer(document: Document, task: Task) -> bool:
    return any(mentions(f"{document.title}\n{document.text}", answer) for answer in literal_answers(task))


def literal_answers(task: Task) -> list[str]:
    """The answers that a document would spell out."""
    return [answer for answer in task.answers if answer.casefold() not in ("yes", "no", "true", "false")]


def _content(document: Document) -> tuple[str, ...]:
    return " ".join(document.title.split()).casefold(), " ".join(document.text.split()).casefold()
