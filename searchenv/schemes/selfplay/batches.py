"""Self-play: the model writes questions, and solves them, in one batch.

A proposer earns 4p(1 - p), where p is the share of solvers that report every target, and only if every gate
holds. So wrong labels, which nobody solves, and easy questions, which everybody does, both earn nothing.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import fmean

from searchenv.core.data import Document, Fact, Task
from searchenv.core.errors import ConfigError, DataError, Failure
from searchenv.core.hashing import derive_seed
from searchenv.core.record import Trajectory
from searchenv.core.text import folded_words
from searchenv.envs.environment import Environment
from searchenv.envs.tokens import TokenEpisode
from searchenv.rewards.metrics import Gold, recall
from searchenv.rollout.loop import Policy
from searchenv.rollout.result import Rollout, TrainingSample, group_samples
from searchenv.rollout.runner import Runner, Watchdog
from searchenv.rollout.runs import RunWriter
from searchenv.schemes.scheme import in_role
from searchenv.schemes.selfplay.environment import MAX_TARGETS, PROPOSE
from searchenv.synthesis.worlds.facts import FILE, Facts

SEED_CHARS = 2000
SAME_WORDS = 0.8  # the share of words above which two questions are one

# Whether the question needs each of these documents, and no other. It raises a `Failure` when it cannot say.
Judge = Callable[[str, Sequence[Document]], Awaitable[bool]]
_NO_SCOPE = "self-play writes its questions over the whole corpus, so it cannot keep to a scope"


@dataclass
class Proposal:
    """One proposer's episode and what came of it.

    Attributes:
        task: Its question and targets, if they passed every gate.
        solved: For each solver that did not fail, whether it reported every target.
        reward: None if the proposer, the judge or nearly every solver failed.
        trajectories: The solvers', and then its own.
    """

    episode: TokenEpisode
    task: Task | None = None
    solvers: list[TokenEpisode] = field(default_factory=list)
    solved: list[bool] = field(default_factory=list)
    reward: float | None = None
    trajectories: list[Trajectory] = field(default_factory=list)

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
        min_targets: The fewest documents that a question may need. 1 gives a weak solver somewhere to start.
        train_unsolved: Whether solvers train on a question that none of them met. Only the judge then
            vouches for its labels, but partial credit can teach what no solver manages yet.
        judge: Says whether each target is needed. A generated world's own facts serve by default.
        solver: The solvers' policy, if it is not the proposer's.
        save: Add accepted questions to this task file, marked as model-labelled.
        run: Gets each episode once its reward is known.
    """

    def __init__(
        self,
        env: Environment,
        policy: Policy,
        *,
        proposers: int = 4,
        solvers: int = 8,
        min_targets: int = 2,
        train_unsolved: bool = False,
        judge: Judge | None = None,
        solver: Policy | None = None,
        save: str | Path | None = None,
        max_failures: int = 64,
        run: RunWriter | None = None,
    ) -> None:
        if proposers < 1 or solvers < 2:
            raise ConfigError("self-play needs at least one proposer and two solvers")
        if not 1 <= min_targets <= MAX_TARGETS:
            raise ConfigError(f"min_targets must be from 1 to {MAX_TARGETS}")
        if env.config.scope:
            raise ConfigError(_NO_SCOPE)
        self._env, self._proposing = env, in_role(env, PROPOSE, min_targets=min_targets)
        if not env.config.aliases or env.sources[0].kind.needs != "gold":
            raise ConfigError(
                "self-play needs aliases, and solvers that are scored on the documents they report"
            )
        if judge is None and not Path(env.config.corpus or "", FILE).expanduser().is_file():
            raise ConfigError(
                "self-play needs a judge to say that each target is needed, except on a generated world"
            )
        self._judge, self._facts = judge, None if judge else Facts.load(env.config.corpus or "")
        self._policy, self._solver = policy, solver or policy
        self._proposers, self._solvers, self._train_unsolved = proposers, solvers, train_unsolved
        self._save, self._runner = save, Runner(run, Watchdog(max_failures))

    async def rollouts(
        self, tasks: Sequence[Task], *, seed: int = 0, visit: int | str = 0, step: int = 0
    ) -> list[Rollout]:
        """One batch. A task's seed document is its `metadata["seed"]`, or else its first gold one."""
        if any(task.scope for task in tasks):
            raise ConfigError(_NO_SCOPE)
        seeds = [task.metadata.get("seed") or task.gold[0].documents[0] for task in tasks]
        batch = await self.batch(seeds, seed=seed, visit=visit, step=step)
        return [
            Rollout([played for proposal in proposals for played in proposal.trajectories], samples)
            for proposals, samples in zip(batch.proposals, batch.samples, strict=True)
        ]

    async def batch(
        self, seeds: Sequence[str], *, seed: int = 0, visit: int | str = 0, step: int = 0
    ) -> Batch:
        """Propose from each of these documents, by real id, and solve what passes the gates."""

        async def group(index: int, document: Document | None) -> list[Proposal]:
            if document is None:
                raise DataError(f"seed document {seeds[index]!r} is not in the corpus")
            task = seed_task(document)
            start = partial(
                self._proposing.token_episode, task, seed=seed, visit=f"{visit}.{index}", step=step
            )
            episodes = [start(sibling=n) for n in range(self._proposers)]
            return await asyncio.gather(*map(self._propose, episodes))

        groups = await asyncio.gather(*map(group, range(len(seeds)), await self._env.backend.fetch(seeds)))
        proposals = [proposal for own in groups for proposal in own]
        self._keep(_share_among_repeats([proposal for proposal in proposals if proposal.accepted]))
        for proposal in proposals:
            if proposal.reward is not None:
                kept = self._runner.keep(proposal.episode, role="proposer", reward=proposal.reward)
                proposal.trajectories.append(kept)
        samples = [_samples(f"{visit}.{n}", own, self._train_unsolved) for n, own in enumerate(groups)]
        return Batch(groups, samples)

    async def _propose(self, episode: TokenEpisode) -> Proposal:
        proposal = Proposal(episode)
        await self._runner.advance(episode, self._policy)
        try:
            proposal.task = await self._labelled(episode) if episode.episode.reward else None
        except Failure as failure:
            episode.fail(failure)
        if proposal.task:
            await self._solve(proposal, proposal.task)
        if episode.failure:  # kept at once, since it may show an outage
            proposal.trajectories.append(self._runner.keep(episode, role="proposer"))
        else:
            share = fmean(proposal.solved or [0])
            proposal.reward = 4 * share * (1 - share)
        return proposal

    async def _solve(self, proposal: Proposal, task: Task) -> None:
        setup = proposal.episode.episode.setup  # the task's id is new, so its aliases and disguises are too
        draws = [replace(setup.draw, sibling=n) for n in range(self._solvers)]
        proposal.solvers = [self._env.start(task, draw, in_tokens=True) for draw in draws]
        play = partial(self._runner.play, role="solver", parent=setup.draw.id_for(setup.task))
        proposal.trajectories = await asyncio.gather(*(play(each, self._solver) for each in proposal.solvers))
        proposal.solved = [done.metrics["recall"] == 1 for done in proposal.trajectories if not done.failed]
        if len(proposal.solved) < 2:  # an outage is neither difficulty nor ease
            proposal.episode.fail(Failure("fewer than two of its solvers could be played"))

    async def _labelled(self, episode: TokenEpisode) -> Task | None:
        """The proposal as a task, if it needs exactly its targets."""
        record = episode.episode.record
        made, targets = record.state["proposal"], record.ranking
        gold = tuple(Fact((id,)) for id in targets)
        if self._judge:
            documents = [document for document in await self._env.backend.fetch(targets) if document]
            if not await self._judge(made["question"], documents):
                return None
        else:
            solution = self._facts and self._facts.solve(made["question"])
            if not (solution and _exactly(targets, solution.gold)):
                return None
            gold = solution.gold  # with every copy of each fact
        id = f"proposed-{derive_seed(episode.episode.setup.seed, made['question']):016x}"
        quotes = dict(zip(targets, made["quotes"], strict=True))
        metadata = {"labels": "model-labelled", "hops": len(gold), "quotes": quotes}
        return Task(id, made["question"], gold, metadata=metadata)

    def _keep(self, tasks: list[Task]) -> None:
        if self._save and tasks:
            with open(self._save, "a", encoding="utf-8") as file:
                file.write("".join(json.dumps(task.to_json()) + "\n" for task in tasks))


def seed_task(document: Document) -> Task:
    """A task of `searchenv/Propose-v0`."""
    text = f"{document.title}\n{document.text[:SEED_CHARS]}".strip()
    return Task(f"seed-{document.id}", text, metadata={"seed": document.id})


def _exactly(targets: Sequence[str], gold: Gold) -> bool:
    """Whether the targets meet every fact, and would not without any one of them."""
    spare = (recall([other for other in targets if other != id], gold) == 1 for id in targets)
    return recall(targets, gold) == 1 and not any(spare)


def _share_among_repeats(accepted: list[Proposal]) -> list[Task]:
    """Divide each reward by how many of the batch's questions are the same. Returns one task for each."""
    tasks = [proposal.task for proposal in accepted if proposal.task]
    words = [set(folded_words(task.question)) for task in tasks]
    facts = [set(task.gold) for task in tasks]

    def are_same(a: int, b: int) -> bool:
        are_worded_alike = len(words[a] & words[b]) >= SAME_WORDS * len(words[a] | words[b])
        return facts[a] == facts[b] or bool(facts[a] & facts[b] and are_worded_alike)

    distinct = []
    for this, proposal in enumerate(accepted):
        same = [other for other in range(len(tasks)) if are_same(this, other)]
        proposal.reward = (proposal.reward or 0) / len(same)
        if same[0] == this:
            distinct.append(tasks[this])
    return distinct


def _samples(group: str, proposals: list[Proposal], train_unsolved: bool) -> list[TrainingSample]:
    samples = group_samples("proposer", group, [p.episode for p in proposals], [p.reward for p in proposals])
    for n, proposal in enumerate(proposals):
        # Labels that no solver met may be wrong.
        if proposal.accepted or (train_unsolved and proposal.reward is not None):
            rewards = [solver.episode.reward for solver in proposal.solvers]
            samples += group_samples("solver", f"{group}.{n}", proposal.solvers, rewards)
    return samples
