"""Wide tasks: several independent questions as one, which a team can share out."""

import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from searchenv.core.data import Task
from searchenv.core.errors import ConfigError
from searchenv.core.hashing import derive_seed
from searchenv.envs.source import hops_of

OPENING = "Answer each of these."
MAX_WIDTH = 256
LOOK_AHEAD = 200  # tasks that are tried for a place in a wide one


def widen(tasks: Iterable[Task], width: int, *, seed: int = 0) -> list[Task]:
    """Tasks of `width` questions each, of one split and scope, and with no gold document in common.

    Either all of them have regions, in one unit, or none has: a right range must never count as padding.
    A task is used once at most. Those without gold, and the last few that fill no wide task, are left out.
    """
    if not 2 <= width <= MAX_WIDTH:
        raise ConfigError(f"width must be from 2 to {MAX_WIDTH}, not {width}")
    alike = defaultdict(list)
    for task in tasks:
        if task.gold:
            units = frozenset(region.unit for region in task.regions)
            alike[task.split, repr(task.scope), units].append(task)
    wide: list[Task] = []
    for own in alike.values():
        random.Random(seed).shuffle(own)
        wide += map(_joined, _independent(own, width))
    random.Random(seed).shuffle(wide)
    return wide


def parts_of(question: str) -> list[str]:
    """The questions in a wide one, or else the question itself."""
    return re.findall(r"^\d+\. (.*)", question, re.M) if question.startswith(f"{OPENING}\n") else [question]


def _independent(left: list[Task], width: int) -> Iterator[list[Task]]:
    while len(left) >= width:
        chosen, documents = [], set[str]()
        for place in range(len(left) - 1, max(len(left) - width - LOOK_AHEAD, 0) - 1, -1):
            own = {id for fact in left[place].gold for id in fact.documents}
            if documents.isdisjoint(own):
                chosen.append(left.pop(place))
                documents |= own
            if len(chosen) == width:
                yield chosen
                break


def _joined(parts: list[Task]) -> Task:
    lines = [f"{number}. {' '.join(part.question.split())}" for number, part in enumerate(parts, 1)]
    ids = [part.id for part in parts]
    metadata = {"width": len(parts), "parts": ids}
    if hops := max(map(hops_of, parts)):
        metadata["hops"] = int(hops)  # of its longest chain
    has_answers = all(part.answers for part in parts)
    return Task(
        f"wide-{derive_seed(*ids):016x}",
        "\n".join([OPENING, *lines]),
        tuple(fact for part in parts for fact in part.gold),
        ("; ".join(part.answers[0] for part in parts),) if has_answers else (),
        parts[0].split,
        metadata,
        parts[0].scope,
        tuple(region for part in parts for region in part.regions),
    )
