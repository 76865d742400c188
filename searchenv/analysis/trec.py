"""TREC files: for each system a `.run` and its `.qrels`, on which trec_eval's means are ours."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

from searchenv.analysis.evaluation import OnRanking
from searchenv.core.data import Task
from searchenv.core.log import logger

# trec_eval skips a query with no results, which would take an empty report out of the mean.
NOTHING = "%nothing"


@contextmanager
def trec_files(folder: Path | None) -> Iterator[OnRanking | None]:
    """Gives the function that writes a ranking. A task's later rankings are queries `ID~1` and so on."""
    if folder is None:
        yield None
        return
    folder.mkdir(parents=True, exist_ok=True)
    written, inexact = Counter[tuple[str, str]](), set()
    with ExitStack() as files:

        @cache
        def file(name: str) -> TextIO:
            return files.enter_context(open(folder / name, "w", encoding="utf-8", newline="\n"))

        def write(system: str, task: Task, ranking: Sequence[str]) -> None:
            if not task.gold:
                return
            name, earlier = system.replace("/", "-"), written[system, task.id]
            written[system, task.id] += 1
            query = _word(task.id) + (f"~{earlier}" if earlier else "")
            grades, is_exact = _qrels(task, ranking)
            if not is_exact:
                inexact.add(task.id)
            file(f"{name}.qrels").writelines(f"{query} 0 {_word(id)} {n}\n" for id, n in grades.items())
            ids = [_word(id) for id in ranking] or [NOTHING]
            file(f"{name}.run").writelines(
                f"{query} Q0 {id} {rank} {len(ids) + 1 - rank} {name}\n" for rank, id in enumerate(ids, 1)
            )

        yield write
    if inexact:
        logger.warning(
            "trec_eval will score %d task(s) differently: qrels cannot express a second copy of a fact in a "
            "report, one document for several facts, or a fractional grade",
            len(inexact),
        )


def _qrels(task: Task, ranking: Sequence[str]) -> tuple[dict[str, int], bool]:
    """The grades, and whether they say all that the labels do. A fact's document is its first one ranked."""
    grades, places, is_exact = dict[str, int](), {id: place for place, id in enumerate(ranking)}, True
    for fact in sorted(task.gold, key=lambda fact: fact.grade):
        first, *copies = sorted(fact.documents, key=lambda id: places.get(id, len(places)))
        grades[first] = max(1, round(fact.grade))
        is_exact &= grades[first] == fact.grade and places.keys().isdisjoint(copies)
    documents = [id for fact in task.gold for id in fact.documents]
    return grades, is_exact and len(set(documents)) == len(documents)


def _word(id: str) -> str:
    """Percent-encode what would split a field, start a comment or collide with our own marks."""
    return re.sub(r"[\s%\x00-\x1f]|^#|~(?=\d+$)", lambda found: quote(found[0]).replace("~", "%7E"), id)
