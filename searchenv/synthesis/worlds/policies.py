"""Policies that solve a world's questions hop by hop, from the conversation's text alone.

They know the wording of the domains, as a reader knows English. They see no labels and know no names.
"""

import random
import re
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import product

from searchenv.core.errors import UsageError
from searchenv.core.hashing import derive_seed
from searchenv.core.registry import register
from searchenv.core.text import shorten
from searchenv.episode.episode import Episode
from searchenv.episode.turn import ToolCall
from searchenv.rollout.reading import Shown
from searchenv.rollout.scripted import finish, keyword_search, scripted
from searchenv.synthesis.worlds.facts import Facts
from searchenv.synthesis.worlds.questions import Step, parse
from searchenv.synthesis.worlds.reading import passages, stated
from searchenv.synthesis.worlds.schema import Relation
from searchenv.synthesis.worlds.sharing import BRIEF, share_out
from searchenv.tools.retrieval import MAX_LIMIT

# The novice's rates. A task's own mistakes are made by every sibling, as a real model's often are.
MISREADS, ALWAYS_MISREADS = 0.15, 0.05  # of near misses, taken for facts
GIVES_UP, FORGETS, PADS = 0.08, 0.1, 0.4  # at each turn; each document found; each further wrong one


Hop = tuple[str, Step]  # an entity, and the step to take from it


@scripted
async def expert(episode: Episode) -> list[ToolCall]:
    """Search for each hop in turn, and report one document for each. A team shares wide tasks out."""
    trail = _Trail(episode, lambda passage: False)
    calls = trail.forks + trail.next_calls()
    return calls[: episode.config.max_calls] or [finish(episode, *trail.findings())]


@scripted
async def novice(episode: Episode) -> list[ToolCall]:
    """The expert with mistakes: it believes near misses, stops early, drops documents and adds others."""

    def misreads(passage: Shown) -> bool:
        always = random.Random(derive_seed(episode.question, passage.title)).random()
        now = random.Random(derive_seed(episode.setup.seed, passage.id)).random()
        return always < ALWAYS_MISREADS or now < MISREADS

    trail = _Trail(episode, misreads)
    rng = random.Random(derive_seed(episode.setup.seed, episode.record.turns))
    if (not trail.seen or rng.random() >= GIVES_UP) and (calls := trail.next_calls()):
        return calls
    found, answer = trail.findings()
    ids = [id for id in found if rng.random() >= FORGETS]
    while trail.seen and rng.random() < PADS:
        ids.append(rng.choice(trail.seen).id)
    return [finish(episode, list(dict.fromkeys(ids)), answer)]


class _Trail:
    """What a conversation has established. The first thing read about an entity and a relation stands."""

    def __init__(self, episode: Episode, misreads: Callable[[Shown], bool]) -> None:
        questions, self.forks = share_out(episode)
        self.plans = [plan for question in questions if (plan := parse(question))]
        if len(self.plans) < len(questions) or not questions:
            question = shorten(episode.question)
            raise UsageError(f"this policy plays only the questions of `searchenv world`, not {question!r}")
        self.paths = [path for plan in self.plans for path in plan.paths]
        self.episode, self.known = episode, Facts()
        self.seen: list[Shown] = []
        self.turns_spent: Counter[Hop] = Counter()
        relations = dict.fromkeys(step.relation for path in self.paths for step in path.steps)
        tried = max(episode.config.max_calls, 2)  # hops in a turn; a comparison has two
        for message in episode.messages:
            if message["role"] == "assistant":
                self.turns_spent.update(self.open_hops()[:tried])
            elif message["role"] == "tool" and BRIEF.search(message["content"]):
                self.turns_spent.clear()  # those turns were its parent's
            for passage in passages(message["content"]) if message["role"] == "tool" else ():
                self.seen.append(passage)
                readings = (True, False) if misreads(passage) else (False,)
                for near_misses, relation in product(readings, relations):
                    for statement in stated(passage, relation, near_misses=near_misses):
                        self.known.add(statement)

    def open_hops(self) -> list[Hop]:
        reached = ((path.steps, *self.known.follow(path)) for path in self.paths)
        return [(entity, steps[len(chain)]) for steps, chain, entity in reached if len(chain) < len(steps)]

    def findings(self) -> tuple[list[str], str]:
        ids = [fact.documents[0] for path in self.paths for fact in self.known.follow(path)[0]]
        answers = (solution.answer if solution else "" for solution in map(self.known.solve, self.plans))
        return list(dict.fromkeys(ids)), "; ".join(answers)

    def next_calls(self) -> list[ToolCall]:
        hops = [] if self.episode.is_last_turn else self.open_hops()
        return [call for hop in hops for call in self._look_for(*hop)][: self.episode.config.max_calls]

    def _look_for(self, entity: str, step: Step) -> list[ToolCall]:
        """Search. Failing that, search deeper, and read what the snippets cut short."""
        episode, spent = self.episode, self.turns_spent[entity, step]
        # The name first counts for most. Said once, it lets the relation's words sift a much-mentioned name.
        tries = [(len(step.relation.says), 5), (1, MAX_LIMIT)][spent : spent + 1]
        cues = _cues(step.relation)
        searches = [keyword_search(episode, " ".join([entity] * n + cues), limit) for n, limit in tries]
        if not spent or all(tool.name != "read" for tool in episode.setup.tools):
            return searches
        whole = {passage.id for passage in self.seen if passage.whole}
        cut = [p for p in self.seen if p.id not in whole and (entity in p.title or entity in p.text)]
        cut.sort(key=lambda passage: (entity in passage.title) == step.backwards)
        return [episode.call("read", id=id) for id in dict.fromkeys(p.id for p in cut)][:3] + searches


@cache
def _cues(relation: Relation) -> list[str]:
    words = re.findall(r"[a-z]{4,}", " ".join(relation.says).lower())
    return list(dict.fromkeys(words))


register("policy", "expert", expert)
register("policy", "novice", novice)
