"""Checks across tasks. Of two that leak, the finding goes to the one that is trained or tuned on."""

import re
from collections.abc import Container, Iterable, Iterator

from searchenv.analysis.audit.findings import Finding
from searchenv.core.data import Task
from searchenv.core.splits import role_of
from searchenv.synthesis.evidence import overlap, plain

REWORDED = 0.7  # the overlap of words from which two questions with the same gold count as one
COMPARED = 50  # earlier tasks with the same gold, which bounds the work when thousands share a document
_SIGNS = re.compile(r"[+#<>=%$€£]|(?<!\w)[-−](?=\d)")  # which tell C++ from C#, and -5 from 5
_GAPS = re.compile(r"(?<!\d) | (?!\d)")  # but those between digits, which tell 3.5 from 35
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")


def wording(question: str) -> str:
    """The same for two questions that differ only in case, spacing or punctuation."""
    letters = _GAPS.sub("", plain(_THOUSANDS.sub("", question)))
    return " ".join([letters or question, *_SIGNS.findall(question)])


def check_leaks(tasks: Iterable[Task], dropped: Container[str] = ()) -> Iterator[Finding]:
    """A task that is `dropped` for another reason is the last choice for the copy to keep."""
    by_question: dict[str, Task] = {}
    by_gold: dict[frozenset[str], list[Task]] = {}
    by_document: dict[str, Task] = {}
    for task in sorted(tasks, key=lambda task: (_most_held_out_first(task), task.id in dropped)):
        ids = [id for fact in task.gold for id in fact.documents]
        first = by_question.setdefault(wording(task.question), task)
        peers = by_gold.setdefault(frozenset(ids), []) if ids else []
        elsewhere = (peer for peer in peers if peer.split != task.split)
        reworded = (peer for peer in elsewhere if overlap(peer.question, task.question) >= REWORDED)
        if twin := first if first.split != task.split else next(reworded, None):
            yield Finding(task.id, "leaked_question", f"asks the same as {twin.id} in split {twin.split}")
        elif first is not task:
            yield Finding(task.id, "duplicate_question", f"asks the same as {first.id}")
        if shared := [id for id in ids if by_document.setdefault(id, task).split != task.split]:
            other = by_document[shared[0]]
            detail = f"also gold for {other.id} in split {other.split}"
            yield Finding(task.id, "shared_gold", detail, tuple(shared))
        if len(peers) < COMPARED:
            peers.append(task)


def _most_held_out_first(task: Task) -> int:
    return ("test", "validation", None, "train").index(role_of(task.split)) if task.split else 4
