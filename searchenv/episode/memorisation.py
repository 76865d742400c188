"""Finds queries that know a target's words before anything showed them, which no disguise prevents.

It only reads an episode that has ended and been scored. It sends no request and never raises: where the back
end has no index in this process, there is no figure.
"""

import logging
from functools import cache

from searchenv.backends.analysis import query_terms
from searchenv.backends.protocol import capabilities_of
from searchenv.core.errors import describe
from searchenv.core.record import Record
from searchenv.episode.history import History
from searchenv.episode.setup import Setup

logger = logging.getLogger("searchenv")


def queries(record: Record) -> list[tuple[int, str]]:
    """The turn and the text, in real names, of each search that ran."""
    texts = (
        (c.turn, c.arguments.get("query", c.arguments.get("pattern")))
        for c in record.calls
        if c.error is None
    )
    return [(turn, text) for turn, text in texts if isinstance(text, str)]


def memorised_queries(setup: Setup, record: Record, history: History) -> int | None:
    """How many queries single out a target by words that the policy had not been shown."""
    try:
        has_evidence = record.task.gold and hasattr(setup.backend, "singles_out") and queries(record)
        return _count(setup, record, history) if has_evidence else None
    except Exception as error:
        _warn(describe(error))
        return None


def _count(setup: Setup, record: Record, history: History) -> int:
    # Words that single a target out also find it, so a task with hundreds of targets costs no more.
    shown = set(record.shown)
    if not (targets := [id for fact in record.task.gold for id in fact.documents if id in shown]):
        return 0
    language = capabilities_of(setup.backend).language
    known, turns_read, count = set(query_terms(record.task.question, language)), 0, 0
    for turn, text in queries(record):
        if not (new := set(query_terms(text, language)) - known):
            continue
        if texts := _results(record, history, range(turns_read, turn)):
            known.update(query_terms(" ".join([*texts, *setup.disguise.key(texts).values()]), language))
        turns_read = turn
        if new := new - known:
            count += setup.backend.singles_out(new, targets)  # type: ignore[attr-defined]
    return count


def _results(record: Record, history: History, turns: range) -> list[str]:
    """What these turns' calls showed, pruned or not. An error may only echo the policy, so it is left out."""
    texts = []
    for turn in turns:
        calls = (call for call in record.calls if call.turn == turn)
        replies = zip(calls, history.exchanges[turn].reply, strict=False)
        texts += [reply["content"] for call, reply in replies if call.error is None]
    return texts


@cache
def _warn(cause: str) -> None:
    logger.warning("could not look for memorised queries (%s); rewards are not affected", cause)
