"""One attempt at a question: written, then checked. The free checks come before those that cost a call."""

import re
from collections.abc import Collection, Sequence

from searchenv.backends.protocol import Backend
from searchenv.clients.model_server import ContextOverflow
from searchenv.core.data import Document, Fact, Task
from searchenv.core.hashing import id_hash
from searchenv.core.text import well_formed
from searchenv.synthesis import judge
from searchenv.synthesis.evidence import agree, covers, mentions, plain, searches
from searchenv.synthesis.model import Model, Unreadable, escape, listing
from searchenv.synthesis.writing.briefs import Brief

COPY_CANDIDATES = 4

WRITE = f"""Write one question for training a search agent, which must find its evidence in a large \
collection. The question must need a fact from document 1, and one from each other document that you use: \
the first fact names something, the next says something about that, and so on. Describe the things in \
between without naming them, and use your own words, so that searching for the question does not find \
every document. It must have one short answer, which it does not contain, and must not refer to "the \
document" or "the text". List the evidence in the order of the steps, quoting one sentence from each \
document, word for word. If the documents allow no such question, leave every field empty.
{judge.DATA_ONLY}: {{"question": ..., "answer": ..., "evidence": [{{"document": number, "quote": ...}}]}}"""

_POINTS_AT_PROMPT = re.compile(
    r"\b(?:doc|document|passage)s? #?\d\b|\b(?:according to|in|from) (?:the|these|this|both) "
    r"(?:(?:given|provided|above|first|second) )?(?:documents?|passages?|texts?)\b(?! of| that)",
    re.I,
)


class Draft(judge.Reply):
    question: str | None
    answer: str | None
    evidence: list[judge.Quote] | None


class Rejected(Exception):
    """Its argument names the check that the attempt failed."""


def material(brief: Brief) -> str:
    text = f"{listing(brief.documents)}\n\nUse {brief.hops} of these documents."
    if gap := brief.gap:
        failure = "saw document 1 and passed over it" if gap.was_shown else "never found document 1"
        example = escape(" ".join(gap.task.question.split()))
        text += f" The agent {failure} on the question below."
        text += f" Write a new one that is hard in the same way.\n{example}"
    return text


async def attempt(brief: Brief, model: Model, backend: Backend, reserved: Collection[str]) -> Task:
    """A verified task with no split, or `Rejected`."""
    try:
        return await _attempt(brief, model, backend, reserved)
    except Unreadable:
        raise Rejected("broken_json") from None
    except ContextOverflow:
        raise Rejected("too_long") from None


async def _attempt(brief: Brief, model: Model, backend: Backend, reserved: Collection[str]) -> Task:
    _require(len(brief.documents) > 1, "nothing_linked")
    draft = await model.ask(WRITE, material(brief), Draft, brief.seed)
    question = well_formed(" ".join((draft.question or "").split()))
    answer = well_formed(" ".join((draft.answer or "").split()))
    _require(plain(question) and plain(answer), "declined")
    targets, quotes = _targets(draft.evidence or (), brief.documents)
    _require(not _POINTS_AT_PROMPT.search(question), "refers_to_documents")
    _require(not mentions(question, answer), "answer_in_question")
    _require(not brief.gap or plain(question) != plain(brief.gap.task.question), "duplicate")
    pasted = await searches(backend, question)
    _require(not any(covers(hits, [Fact((t.id,)) for t in targets]) for hits in pasted), "one_search")

    _require(_agree(await judge.answer(model, question, targets), answer), "unanswerable")
    for left_out in targets:
        rest = [target for target in targets if target is not left_out]
        _require(not _agree(await judge.answer(model, question, rest), answer), "unneeded_target")

    gold = [await _fact(quote, t, targets, model, backend) for t, quote in zip(targets, quotes, strict=True)]
    ids = [id for fact in gold for id in fact.documents]
    _require(len(set(ids)) == len(ids), "unneeded_target")  # one document does the work of two
    _require(not any(covers(hits, gold) for hits in pasted), "one_search")
    _require(not any(id in reserved for id in ids), "held_out_document")
    metadata = {
        "labels": "model-labelled",
        "model": model.api.model,
        "hops": len(gold),
        "seed_document": brief.documents[0].id,
        "quotes": quotes,
        "answer_documents": list(gold[-1].documents),
    } | ({"aimed_at": brief.gap.task.id} if brief.gap else {})
    return Task(f"g{id_hash(plain(question)):016x}", question, tuple(gold), (answer,), None, metadata)


def _targets(evidence: Sequence[judge.Quote], offered: list[Document]) -> tuple[list[Document], list[str]]:
    _require(all(claim.source(offered) for claim in evidence), "invented_quote")
    quotes = {claim.document: well_formed(claim.quote) for claim in evidence}
    _require(len(quotes) > 1, "single_hop")
    _require(1 in quotes, "seed_unused")  # left free, a writer returns to the same easy documents
    return [offered[number - 1] for number in quotes], list(quotes.values())


async def _fact(
    quote: str, target: Document, targets: list[Document], model: Model, backend: Backend
) -> Fact:
    """The target, with the other documents that state what it is needed for."""
    depth, taken = COPY_CANDIDATES + len(targets), {document.id for document in targets}
    found = {d.id: d for hits in await searches(backend, f"{target.title} {quote}", depth) for d in hits}
    others = [document for id, document in found.items() if id not in taken]
    same = [document for document in others if (document.title, document.text) == (target.title, target.text)]
    unsure = [document for document in others if document not in same][:COPY_CANDIDATES]
    same += await judge.copies(model, quote, target, unsure) if unsure else []
    return Fact(tuple(dict.fromkeys(document.id for document in [target, *same])))


def _agree(given: str | None, answer: str) -> bool:
    return given is not None and agree(given, answer)  # the judge was not shown the answer


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Rejected(reason)
