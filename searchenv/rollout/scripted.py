"""Policies with no model. They act through the same ids, parser and tools as one."""

import random
from collections.abc import Awaitable, Callable, Sequence
from functools import wraps

from searchenv.core.data import Fact
from searchenv.core.errors import ConfigError
from searchenv.core.hashing import derive_seed
from searchenv.core.registry import register, resolve
from searchenv.envs.tokens import Sample, TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.episode.turn import ToolCall, Turn
from searchenv.rollout.loop import Policy
from searchenv.rollout.reading import results
from searchenv.tools.retrieval import MAX_LIMIT

Script = Callable[[Episode], Awaitable[Sequence[ToolCall]]]


def scripted(script: Script) -> Policy:
    """Make a policy, for either level, of an async function from the episode to its next calls."""

    @wraps(script)
    async def act(episode: Episode | TokenEpisode) -> Sample | Turn:
        if isinstance(episode, Episode):
            return Turn(await script(episode))
        ids = episode.chat.write(await script(episode.episode), context=episode.segments[-1])
        return Sample(ids[: episode.max_new_tokens])

    return act


def _built_in(name: str) -> Callable[[Script], Policy]:
    """Registers a policy, for which an environment may have a script of its own."""

    def declare(usual: Script) -> Policy:
        @wraps(usual)
        async def script(episode: Episode) -> Sequence[ToolCall]:
            return await episode.setup.scripts.get(name, usual)(episode)

        return register("policy", name, scripted(script))

    return declare


def shown_ids(episode: Episode) -> list[str]:
    """The ids in the conversation, in order, read off its text as a model would."""
    return list(dict.fromkeys(shown.id for reply in results(episode) for shown in reply))


def keyword_search(episode: Episode, query: str, limit: int) -> ToolCall:
    tool = "text_search" if any(tool.name == "text_search" for tool in episode.setup.tools) else "search"
    return episode.call(tool, query=query[: episode.config.max_query_chars], limit=limit)


def finish(episode: Episode, ids: Sequence[str], answer: str = "") -> ToolCall:
    """The call that ends this kind of episode."""
    reporting = [tool for tool in episode.setup.tools if tool.reports]
    if not reporting:
        raise ConfigError("a scripted policy needs a final tool that says what it `reports`")
    tool = max(reporting, key=lambda tool: "answer" in tool.reports)
    values = {"answer": answer or "unknown", "ids": list(ids)}
    arguments = {tool.reports[role]: values[role] for role in values if role in tool.reports}
    return episode.call(tool.name, **arguments)


@_built_in("bm25")
async def bm25(episode: Episode) -> list[ToolCall]:
    """Search the question, and report the top ten."""
    if episode.record.turns == 0:
        return [keyword_search(episode, episode.question, 10)]
    return [finish(episode, shown_ids(episode))]


@_built_in("oracle")
async def oracle(episode: Episode) -> list[ToolCall]:
    """Knows the labels, but must still get each document shown: it searches for the document's own words."""
    return await seek(episode, episode.task.gold, next(iter(episode.task.answers), ""))


async def seek(episode: Episode, gold: Sequence[Fact], answer: str = "") -> list[ToolCall]:
    """The next calls towards a report of exactly these facts."""
    setup, aliases, config = episode.setup, episode.ledger.aliases, episode.config
    facts = sorted(gold, key=lambda fact: -fact.grade)
    missing = [id for fact in facts if aliases.keys().isdisjoint(fact.documents) for id in fact.documents]
    tried = {(call.arguments.get("query"), call.arguments.get("limit")) for call in episode.record.calls}
    searches = []
    if missing and not episode.is_last_turn:
        for document in filter(None, await setup.backend.fetch(missing)):
            words = " ".join(f"{document.title} {document.text[:300]}".split()[:40])
            query = setup.escape(setup.disguise.show(words))[: config.max_query_chars]
            limits = [n for n in (2, MAX_LIMIT) if (episode.reveal(query), n) not in tried]
            searches += [keyword_search(episode, query, limit) for limit in limits[:1]]
    if searches:
        return searches[: config.max_calls]
    found = (next((id for id in fact.documents if id in aliases), None) for fact in facts)
    ids = [entry for id in dict.fromkeys(filter(None, found)) for entry in _as_labelled(episode, id)]
    return [finish(episode, ids, setup.disguise.show(answer))]


def _as_labelled(episode: Episode, id: str) -> list[str]:
    """A document's labelled ranges if the final tool takes ranges, or else its id."""
    alias, takes_ranges = episode.ledger.aliases[id], any("regions" in t.reports for t in episode.setup.tools)
    return [
        f"{alias}#{each.start}:{each.end}" if each.unit == "chars" else f"{alias}:{each.start + 1}-{each.end}"
        for each in episode.task.regions
        if each.document == id and takes_ranges
    ] or [alias]


@_built_in("random")
async def random_policy(episode: Episode) -> list[ToolCall]:
    """Search a random word of the question, and report a random few of the results."""
    rng = random.Random(derive_seed(episode.setup.seed, episode.record.turns))
    if episode.record.turns == 0:
        return [keyword_search(episode, rng.choice(episode.question.split() or ["a"]), 10)]
    ids = shown_ids(episode)
    return [finish(episode, rng.sample(ids, min(len(ids), rng.randint(1, 5))))]


def policy(name: str) -> Policy:
    """A policy by its name, such as `bm25`, `follow`, `oracle` or `random`, or by its import path."""
    return resolve("policy", name)
