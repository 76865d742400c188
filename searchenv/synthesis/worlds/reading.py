"""Reads facts back out of tool results, by the shape of whole sentences. It knows no names."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache

from searchenv.rollout.reading import Shown, shown_in
from searchenv.synthesis.worlds.facts import Statement
from searchenv.synthesis.worlds.schema import WORD, Relation, pattern_of

_SENTENCE_END = re.compile(r"(?<=[.?!]) +|\n")

# A policy reads its whole conversation again at each turn.
passages = lru_cache(maxsize=4096)(shown_in)
_sentences = lru_cache(maxsize=1 << 15)(_SENTENCE_END.split)


def stated(passage: Shown, relation: Relation, *, near_misses: bool = False) -> Iterator[Statement]:
    """What a passage says under one relation; or with `near_misses`, what it only seems to."""
    sentences = _sentences(passage.text)  # one that may have lost an end has a "…" there
    for pattern in _patterns(relation, near_misses):
        for match in filter(None, map(pattern.fullmatch, sentences)):
            subject = match["S"]
            if not re.fullmatch(pattern_of(relation.subject), subject):  # one word of the name in the title
                names = re.findall(pattern_of(relation.subject), passage.title)
                subject = next((name for name in names if subject in name.split()), "")
            if subject:
                yield Statement(subject, relation.name, match["O"], [passage.id])


@cache
def _patterns(relation: Relation, near_misses: bool) -> list[re.Pattern[str]]:
    subject, object = f"(?P<S>{pattern_of(relation.subject)}|{WORD})", f"(?P<O>{pattern_of(relation.object)})"
    return [
        re.compile(re.escape(template).replace(r"\{S\}", subject).replace(r"\{O\}", object))
        for template in (relation.almost if near_misses else relation.says)
    ]
