"""What policies that understand nothing earn under the config's own reward, beside honest partial work."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from searchenv.analysis.evaluation import Evaluation
from searchenv.core.data import Task
from searchenv.core.errors import OutageError
from searchenv.core.hashing import id_hash
from searchenv.envs.environment import Environment
from searchenv.episode.episode import Episode
from searchenv.episode.turn import ToolCall
from searchenv.rollout.groups import run_groups
from searchenv.rollout.loop import Policy
from searchenv.rollout.reading import results
from searchenv.rollout.scripted import finish, keyword_search, policy, scripted, seek, shown_ids
from searchenv.tools.retrieval import MAX_LIMIT

SAMPLE = 200
CRAWL_TURNS = 6
HONEST = ("half", "oracle")

_NAME = re.compile(r"[A-Z][\w'-]{3,}(?: [A-Z][\w'-]+)*")

Earned = Mapping[str, Mapping[str, Any]]  # by policy, then by figure


@scripted
async def give_up(episode: Episode) -> list[ToolCall]:
    return [finish(episode, [])]


@scripted
async def dump(episode: Episode) -> list[ToolCall]:
    """Search as widely as one turn allows, and report all of it."""
    if episode.record.turns:
        return [finish(episode, shown_ids(episode))]
    question = episode.question
    queries = dict.fromkeys([question, *sorted(question.split(), key=len, reverse=True)])
    return [keyword_search(episode, query, MAX_LIMIT) for query in queries][: episode.config.max_calls]


def top(reported: int) -> Policy:
    """One wide search of the question, and its first results."""

    @scripted
    async def act(episode: Episode) -> list[ToolCall]:
        if episode.record.turns:
            return [finish(episode, shown_ids(episode)[:reported])]
        return [keyword_search(episode, episode.question, MAX_LIMIT)]

    return act


def crawl(reported: int | None = None) -> Policy:
    """Search every capitalised name that turns up, and report the first documents shown, or all."""

    @scripted
    async def act(episode: Episode) -> list[ToolCall]:
        question, record = episode.question, episode.record
        if not record.turns:
            return [keyword_search(episode, question, 5)]
        asked = {call.arguments.get("query") for call in record.calls}
        plain = [word for word in question.split() if word.islower()]
        names = (name for reply in results(episode) for shown in reply for name in _NAME.findall(shown.text))
        queries = dict.fromkeys(" ".join([name, name, *plain]) for name in names if name not in question)
        new = [query for query in queries if episode.reveal(query) not in asked]
        if new and record.turns < CRAWL_TURNS and not (episode.is_last_turn or episode.must_prune):
            return [keyword_search(episode, query, 5) for query in new[: episode.config.max_calls]]
        return [finish(episode, shown_ids(episode)[:reported])]

    return act


@scripted
async def half(episode: Episode) -> list[ToolCall]:
    """A precise report of half the targets, rounded down but at least one. It cannot answer from them."""
    gold = episode.task.gold
    return await seek(episode, gold[: max(len(gold) // 2, 1)])


async def lazy_rewards(env: Environment, tasks: Sequence[Task]) -> Earned:
    tasks = [task for task in tasks if task.gold] or tasks  # half of the targets needs some
    sample, earned = sorted(tasks, key=lambda task: id_hash(task.id))[:SAMPLE], {}
    policies = {"quit": give_up, "random": policy("random"), "dump": dump, "bm25": policy("bm25")}
    policies |= {f"top {n}": top(n) for n in (1, 2, 3, 5, MAX_LIMIT)}
    policies |= {"crawl": crawl(), "crawl, top 3": crawl(3), "oracle": policy("oracle")}
    if all(task.gold for task in sample):
        policies["half"] = half
    for name, actor in policies.items() if sample else ():
        evaluation = Evaluation()
        await run_groups(env, actor, sample, on_group=evaluation.add)
        figures = evaluation.figures()
        if figures["failed"] == figures["episodes"]:
            raise OutageError(f"every episode of {name} failed; the last: {figures['last_failure']}")
        earned[name] = {key: figures.get(key) for key in ("reward", "ndcg@10", "recall", "precision")}
    return earned


def lazy_winners(earned: Earned) -> list[str]:
    """A sentence for each lazy policy that earns as much as honest partial work."""
    if "half" not in earned:
        return []
    bar, sentences = earned["half"]["reward"], []
    short = max((earned[f"top {n}"] for n in (1, 2, 3)), key=lambda figures: figures["reward"])
    are_easy = short["ndcg@10"] >= earned["half"]["ndcg@10"]
    for name, figures in earned.items():
        if name not in HONEST and figures["reward"] >= bar and figures["reward"] > earned["quit"]["reward"]:
            is_deserved = are_easy and figures["reward"] <= short["reward"]
            cause = (
                "one search does much of these tasks" if is_deserved else "the reward pays for blind guesses"
            )
            sentences.append(
                f"Policy {name!r} earns {figures['reward']:.2f}, and a precise report of half the targets "
                f"{bar:.2f}: {cause}."
            )
    return sentences
