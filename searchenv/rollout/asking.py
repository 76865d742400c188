"""Puts a trained policy to work: its training prompts, tools and budgets, on a question with no labels."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from searchenv.backends.fusion import fuse
from searchenv.backends.protocol import Hit
from searchenv.core.config import EnvConfig
from searchenv.core.data import Region, Task
from searchenv.core.errors import BackendError, ConfigError, Failure, UsageError
from searchenv.core.hashing import id_hash
from searchenv.core.record import Record, Trajectory
from searchenv.core.scope import Scope
from searchenv.envs.environment import Environment
from searchenv.rollout.groups import run_groups
from searchenv.rollout.loop import Policy


@dataclass(frozen=True)
class Found:
    """What `ask` returns.

    Attributes:
        hits: The reported documents, whole and under their real ids, best first.
        answer: The commonest answer, where the environment takes one.
        trajectories: One for each rollout, failed ones too.
        regions: The ranges of those documents that were reported, where the environment takes ranges.
    """

    hits: list[Hit]
    answer: str | None
    trajectories: list[Trajectory]
    regions: list[Region] = field(default_factory=list)


async def ask(
    env: Environment,
    policy: Policy,
    question: str,
    *,
    rollouts: int = 1,
    limit: int | None = None,
    seed: int = 0,
    scope: Scope | Mapping[str, Any] | None = None,
) -> Found:
    """Let a policy search for the documents that answer a question.

    Args:
        env: As in training. Its reward and disguises are not used, and its schedules are at their end.
        rollouts: How many episodes to play at once. Their reports are fused by reciprocal rank.
        limit: The most documents to return.
        scope: What this question may see. It takes the place of the config's `scope`.

    Raises:
        Failure: If every rollout failed. No hits always means that the policy reported none.
    """
    if not question.strip():
        raise UsageError("the question is empty")
    if rollouts < 1 or (limit is not None and limit < 1):
        raise UsageError("rollouts and limit must be at least 1")
    config = for_use(env.config)
    if scope is not None and config.scope:
        config = EnvConfig.load(config, scope={})
    if config != env.config:
        backend, env = env.backend, Environment(config)
        env.backend = backend
    task = Task(f"{id_hash(question):016x}", question, scope=Scope.from_json(scope))
    (group,) = await run_groups(
        env, policy, [task], group=rollouts, concurrency=rollouts, seed=seed, max_failures=rollouts + 1
    )
    records = [trajectory.record for trajectory in group if not trajectory.failed]
    if not records:
        raise Failure(f"the search failed: {group[-1].failure}")
    scores = dict(fuse_reports(records)[:limit])
    documents = await env.source(task).view(task)[1].fetch(list(scores)) if scores else []
    hits = [Hit(document, scores[document.id]) for document in documents if document]
    if len(hits) < len(scores):
        raise BackendError("a document that was reported is gone from the corpus", retryable=False)
    answers = [answer for record in records if (answer := (record.answer or "").strip())]
    votes = Counter(answer.casefold() for answer in answers)
    ranges = dict.fromkeys(region for record in records for region in record.regions)
    regions = [region for id in scores for region in ranges if region.document == id]
    commonest = max(answers, key=lambda answer: votes[answer.casefold()], default=None)
    return Found(hits, commonest, group, regions)


def for_use(config: EnvConfig, member: str | None = None) -> EnvConfig:
    """A training config as it is at the end of training, less what only training needs."""
    if members := config.members():
        if member not in members:
            raise ConfigError(f"this config is a mixture; choose one member of it: {', '.join(members)}")
        config = members[member][0]
    elif member is not None:
        raise ConfigError(f"this config is not a mixture, so it has no member {member!r}")
    last = config.at(config.scheduled_steps[-1])
    return EnvConfig.load(last, reward={}, disguise_entities=None, disguise_tools=False)


def fuse_reports(records: Iterable[Record]) -> list[tuple[str, float]]:
    """Every reported id and its score by reciprocal rank, best first."""
    rankings = [record.ranking for record in records]
    return fuse(rankings, sum(map(len, rankings)), id_hash)
