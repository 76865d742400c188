"""Reads facts back out of tool results, by the shape of whole sentences. It knows no names."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from searchenv.rollout.reading import shown_in
from searchenv.synthesis.worlds.facts import Statement
from searchenv.synthesis.worlds.schema import WORD, Relation, pattern_of

_SENTENCE_END = re.compile(r"(?<=[.?!]) +|\n")


class Passage(NamedTuple):
    """A document as one result showed it. A sentence that may have lost an end has a "…" there."""

    id: str
    title: str
    sentences: list[str]
    whole: bool

    def mentions(self, name: str) -> bool:
        return name in self.title or any(name in sentence for sentence in self.sentences)


@lru_cache(maxsize=4096)
def passages(reply: str) -> list[Passage]:
    return [Passage(s.id, s.title, _SENTENCE_END.split(s.text), s.whole) for s in shown_in(reply)]


def stated(passage: Passage, relation: Relation, *, near_misses: bool = False) -> Iterator[Statement]:
    """What a passage says under one relation; or with `near_misses`, what it only seems to."""
    for pattern in _patterns(relation, near_misses):
        for match in filter(None, map(pattern.fullmatch, passage.sentences)):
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
