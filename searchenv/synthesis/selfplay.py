"""Self-play: the model writes questions, and solves them, in one batch.

A proposer earns 4p(1 - p), where p is the share of solvers that report every target, and only if every gate
holds. So wrong labels, which nobody solves, and easy questions, which everybody does, both earn nothing.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from searchenv.core.data import Document, Fact, Task
from searchenv.core.errors import ConfigError, DataError, Failure
from searchenv.core.hashing import derive_seed
from searchenv.core.text import folded_words
from searchenv.envs.environment import Environment
from searchenv.envs.tokens import TokenEpisode
from searchenv.rollout.critic import in_role
from searchenv.rollout.loop import Policy, Watchdog, advance
from searchenv.rollout.samples import TrainingSample, group_samples
from searchenv.synthesis.worlds.facts import FILE, Facts

PROPOSE = "searchenv/Propose-v0"
SEED_CHARS = 2000
SAME_WORDS = 0.8  # the share of words above which two questions are one

# Whether the question needs each of these documents, and no other. It raises a `Failure` when it cannot say.
Judge = Callable[[str, Sequence[Document]], Awaitable[bool]]


@dataclass
class Proposal:
    """One proposer's episode and what came of it.

    Attributes:
        task: Its question and targets, if they passed every gate.
        solved: For each solver that did not fail, whether it reported every target.
        reward: None if the proposer, the judge or nearly every solver failed.
    """

    episode: TokenEpisode
    task: Task | None = None
    solvers: list[TokenEpisode] = field(default_factory=list)
    solved: list[bool] = field(default_factory=list)
    reward: float | None = None

    @property
    def accepted(self) -> bool:
        return self.reward is not None and any(self.solved)


@dataclass(frozen=True)
class Batch:
    """`proposals` has a group for each seed document, and `samples` are in the same order."""

    proposals: list[list[Proposal]]
    samples: list[list[TrainingSample]]


class SelfPlay:
    """Plays batches over `env`, whose episodes are the solvers'.

    Args:
        judge: Says whether each target is needed. A generated world's own facts serve by default.
        solver: The solvers' policy, if it is not the proposer's.
        save: Add accepted questions to this task file, marked as model-labelled.
    """

    def __init__(
        self,
        env: Environment,
        policy: Policy,
        *,
        proposers: int = 4,
        solvers: int = 8,
        judge: Judge | None = None,
        solver: Policy | None = None,
        save: str | Path | None = None,
        max_failures: int = 64,
    ) -> None:
        if proposers < 1 or solvers < 2:
            raise ConfigError("self-play needs at least one proposer and two solvers")
        self._env, self._proposing = env, in_role(env, PROPOSE)
        if not env.config.aliases or env.sources[0].kind.needs != "gold":
            raise ConfigError(
                "self-play needs aliases, and solvers that are scored on the documents they report"
            )
        if judge is None and not Path(env.config.corpus or "", FILE).expanduser().is_file():
            raise ConfigError(
                "self-play needs a judge to say that each target is needed, except on a generated world"
            )
        self._judge, self._facts = judge, None if judge else Facts.load(env.config.corpus or "")
        self._policy, self._solver, self._proposers, self._solvers = (
            policy,
            solver or policy,
            proposers,
            solvers,
        )
        self._save, self._watchdog = save, Watchdog(max_failures)

    async def batch(
        self, seeds: Sequence[str], *, seed: int = 0, visit: int | str = 0, step: int = 0
    ) -> Batch:
        """Propose from each of these documents, by real id, and solve what passes the gates."""

        async def group(index: int, document: Document | None) -> list[Proposal]:
            if document is None:
                raise DataError(f"seed document {seeds[index]!r} is not in the corpus")
            task, turn = seed_task(document), f"{visit}.{index}"
            start = self._proposing.token_episode
            episodes = [
                start(task, seed=seed, visit=turn, sibling=n, step=step) for n in range(self._proposers)
            ]
            return await asyncio.gather(*map(self._propose, episodes))

        groups = await asyncio.gather(*map(group, range(len(seeds)), await self._env.backend.fetch(seeds)))
        accepted = [proposal for proposals in groups for proposal in proposals if proposal.accepted]
        self._keep(_share_among_repeats(accepted))
        return Batch(
            groups, [_samples(f"{visit}.{index}", proposals) for index, proposals in enumerate(groups)]
        )

    async def _propose(self, episode: TokenEpisode) -> Proposal:
        proposal, inner = Proposal(episode), episode.episode
        await advance(episode, self._policy)
        try:
            proposal.task = await self._labelled(episode) if inner.reward else None
        except Failure as failure:
            episode.fail(failure)
        self._watchdog.check(inner.trajectory, inner.failure)
        if proposal.task is None:
            proposal.reward = None if inner.failure else 0.0
            return proposal
        draw = inner.setup.draw  # the task's id is new, so the solvers' aliases and disguises are too
        for n in range(self._solvers):
            solver = self._env.token_episode(
                proposal.task, seed=draw.seed, visit=draw.visit, sibling=n, step=draw.step
            )
            proposal.solvers.append(solver)
        await asyncio.gather(*(advance(solver, self._solver) for solver in proposal.solvers))
        for solver in proposal.solvers:
            self._watchdog.check(trajectory := solver.episode.trajectory, solver.episode.failure)
            proposal.solved += [] if trajectory.failed else [trajectory.metrics["recall"] == 1]
        if len(proposal.solved) >= 2:  # an outage is neither difficulty nor ease
            share = sum(proposal.solved) / len(proposal.solved)
            proposal.reward = 4 * share * (1 - share)
        return proposal

    async def _labelled(self, episode: TokenEpisode) -> Task | None:
        """The proposal as a task, if it needs exactly its targets."""
        record = episode.episode.record
        made, targets = record.state["proposal"], record.ranking
        gold = tuple(Fact((id,)) for id in targets)
        if self._judge:
            if not await self._judge(
                made["question"], list(filter(None, await self._env.backend.fetch(targets)))
            ):
                return None
        elif (
            self._facts
            and (solution := self._facts.solve(made["question"]))
            and _exactly(targets, solution.gold)
        ):
            gold = solution.gold  # with every copy of each fact
        else:
            return None
        id = f"proposed-{derive_seed(episode.episode.setup.seed, made['question']):016x}"
        metadata = {
            "labels": "model-labelled",
            "hops": len(gold),
            "quotes": dict(zip(targets, made["quotes"], strict=True)),
        }
        return Task(id, made["question"], gold, metadata=metadata)

    def _keep(self, tasks: list[Task]) -> None:
        if self._save and tasks:
            with open(self._save, "a", encoding="utf-8") as file:
                file.write("".join(json.dumps(task.to_json()) + "\n" for task in tasks))


def seed_task(document: Document) -> Task:
    """A task of `searchenv/Propose-v0`."""
    text = f"{document.title}\n{document.text[:SEED_CHARS]}".strip()
    return Task(f"seed-{document.id}", text, metadata={"seed": document.id})


def _exactly(targets: Sequence[str], gold: Sequence[Fact]) -> bool:
    """Whether the targets meet every fact, and would not without any one of them."""

    def meet(ids: set[str]) -> bool:
        return all(not ids.isdisjoint(fact.documents) for fact in gold)

    return meet(set(targets)) and not any(meet(set(targets) - {id}) for id in targets)


def _share_among_repeats(accepted: list[Proposal]) -> list[Task]:
    """Divide each reward by how many of the batch's questions are the same. Returns one task for each."""
    tasks = [proposal.task for proposal in accepted if proposal.task]
    words = [set(folded_words(task.question)) for task in tasks]
    facts = [set(task.gold) for task in tasks]
    distinct = []
    for this, proposal in enumerate(accepted):
        same = [
            other
            for other in range(len(tasks))
            if facts[this] == facts[other]
            or (
                facts[this] & facts[other]
                and len(words[this] & words[other]) >= SAME_WORDS * len(words[this] | words[other])
            )
        ]
        proposal.reward = (proposal.reward or 0) / len(same)
        distinct += [tasks[this]] * (same[0] == this)
    return distinct


def _samples(group: str, proposals: list[Proposal]) -> list[TrainingSample]:
    samples = group_samples("proposer", group, [p.episode for p in proposals], [p.reward for p in proposals])
    for n, proposal in enumerate(proposals):
        if proposal.accepted:  # labels that no solver met may be wrong, so they train nobody
            rewards = [solver.episode.reward for solver in proposal.solvers]
            samples += group_samples("solver", f"{group}.{n}", proposal.solvers, rewards)
    return samples
