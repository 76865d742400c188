"""What the writer is given for each attempt: a seed document, and two others for each hop to choose from.

A brief depends only on the settings and the attempt's number, which is what lets a job resume.
"""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from searchenv.backends.local.store import Store
from searchenv.backends.protocol import Backend
from searchenv.core.data import Document, Task
from searchenv.core.errors import ConfigError
from searchenv.core.hashing import derive_seed
from searchenv.rollout.runs import Run
from searchenv.synthesis.evidence import mentions, overlap, searches
from searchenv.synthesis.model import DOCUMENT_CHARS

NAMES_TRIED = 3
NEAR_COPY = 0.8
MAX_HOPS = 5

_CAPITALISED = r"[A-ZÀ-ÞΑ-ΩА-Я]\w+"
_NAME = re.compile(f"(?<=[\\w,] ){_CAPITALISED}(?: {_CAPITALISED})*")  # not at the start of a sentence


class Gap(NamedTuple):
    """A document that a policy should have reported and often did not."""

    task: Task
    document: str
    was_shown: bool


class Brief(NamedTuple):
    """`documents[0]` is the seed."""

    documents: list[Document]
    hops: int
    seed: int
    gap: Gap | None


class Briefs:
    """Args:
    run: Seed from this run's misses, in proportion to how often each was missed.
    tasks: The run's task set. The documents of its held-out tasks are then `reserved`, and never used.
    """

    def __init__(
        self,
        store: Store,
        backend: Backend,
        hops: Sequence[int],
        seed: int,
        run: Run | None = None,
        tasks: Iterable[Task] = (),
    ) -> None:
        self.store, self.backend, self.hops, self.seed = store, backend, hops, seed
        self.reserved = {id for task in tasks if _is_held_out(task) for id in _gold_ids(task)}
        self._gaps: list[Gap] = []
        self._weights: list[float] = []
        if run is not None:
            self._aim(run)
        # Seeds come in the store's hash order, from anywhere in it: none repeats until all have been used.
        self._start = derive_seed(seed, "start")

    async def make(self, attempt: int) -> Brief:
        seed = derive_seed(self.seed, attempt)
        rng = random.Random(seed)
        gap = rng.choices(self._gaps, self._weights)[0] if self._gaps else None
        aimed = self.store.get(gap.document) if gap else None
        first = aimed or self.store.at((self._start + attempt) % len(self.store))
        hops = min(max(len(gap.task.gold), 2), MAX_HOPS) if gap else rng.choice(self.hops)
        documents = [first]
        for _ in range(hops - 1):
            last = documents[-1]
            similar = (await searches(self.backend, f"{last.title}\n{last.text}", 25))[0]
            documents += self._one_new(similar, documents, rng)
            documents += self._one_new(await self._sharing_a_name(last, rng) or similar, documents, rng)
        return Brief(documents, min(hops, len(documents)), seed, gap)

    async def _sharing_a_name(self, document: Document, rng: random.Random) -> list[Document]:
        """Similar documents are often only of the same sort. A hop needs something that both speak of."""
        names = list(dict.fromkeys(_NAME.findall(document.text[:DOCUMENT_CHARS])))
        found = []
        for name in rng.sample(names, min(NAMES_TRIED, len(names))):
            hits = (await searches(self.backend, name, 5))[-1]
            found += [d for d in hits if d.id != document.id and mentions(f"{d.title}\n{d.text}", name)][:2]
        return found

    def _one_new(self, ranked: list[Document], taken: list[Document], rng: random.Random) -> list[Document]:
        """One of the first few that are neither copies of those taken nor cut from the same file."""
        families = set(map(family, taken))
        usable = (
            other
            for other in ranked
            if family(other) not in families
            and other.id not in self.reserved
            and all(overlap(other.text, old.text) < NEAR_COPY for old in taken)
        )
        return [rng.choice(few)] if (few := list(islice(usable, 3))) else []

    def _aim(self, run: Run) -> None:
        plays, tasks = Counter[str](), dict[str, Task]()
        misses: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
        for trajectory in run:
            task, record = trajectory.task, trajectory.record
            if _is_held_out(task):
                self.reserved.update(_gold_ids(task))
            elif not trajectory.failed:
                plays[task.id], tasks[task.id] = plays[task.id] + 1, task
                for fact in task.gold:
                    if set(fact.documents).isdisjoint(record.ranking):
                        was_shown = not set(fact.documents).isdisjoint(record.shown)
                        misses[task.id, fact.documents[0]].append(was_shown)
        for (id, missed), shown in sorted(misses.items()):
            if missed not in self.reserved and self.store.get(missed):
                self._gaps.append(Gap(tasks[id], missed, 2 * sum(shown) > len(shown)))
                self._weights.append(len(shown) / plays[id])
        if not self._gaps:
            raise ConfigError(f"run {run.folder} misses no document of this corpus in a training task")


def family(document: Document) -> str:
    """The chunks of one file share a family."""
    return str(document.metadata.get("parent") or document.id)


def _is_held_out(task: Task) -> bool:
    return task.split not in (None, "train")


def _gold_ids(task: Task) -> list[str]:
    return [id for fact in task.gold for id in fact.documents]
