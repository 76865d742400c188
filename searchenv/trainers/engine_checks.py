"""The checks of `searchenv doctor` that sample from a model. Together they make about a dozen requests."""

import asyncio
from collections import Counter
from typing import cast

from searchenv.analysis.alarms import REMEDIES
from searchenv.core.config import EnvConfig
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError, Mistake, describe
from searchenv.core.record import Draw
from searchenv.envs.environment import Environment
from searchenv.envs.tokens import Sample, TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.episode.turn import ToolCall
from searchenv.rollout.engines.base import Engine, Request, TokenEngine
from searchenv.rollout.engines.vocabulary import check_tokenizer
from searchenv.rollout.loop import advance, first_agent
from searchenv.trainers.findings import Finding, fail, ok, skip, warn

PROBE_TOKENS, TURN_TOKENS = 24, 1024
PLAYED_TASKS, PLAYED_TURNS = 4, 2
TOLERATED_ERRORS = 0.25  # in a turn


def serving(engine: Engine, config: EnvConfig) -> Finding:
    try:
        engine.check_context(config.peak("max_tokens"))
    except ConfigError as error:
        return fail(*str(error).split("; "))
    room = f", with room for {engine.context_length:,} tokens" if engine.context_length else ""
    return ok(f"{engine.kind} has {engine.model}{room}")


async def exact_ids(engine: Engine, env: Environment) -> Finding:
    if not isinstance(engine, TokenEngine):
        return warn("a chat API gives no ids", "to train, use vLLM, SGLang or llama.cpp (--engine-kind)")
    if env.config.tokenizer is None:
        return skip("needs the template check to pass")
    chat, prompt = env.chat, first_agent(env.token_episode(env.tasks[0])).context
    stops, codec = chat.stop_token_ids, chat.codec
    try:
        await check_tokenizer(engine, chat)  # before any id can be out of its range
    except ConfigError as error:
        return fail(*str(error).rsplit("; ", 1))

    # No encoder gives one id a letter, so a server that goes through text gets another prompt.
    spelled = [id for letter in "Counting: one, two, three," for id in codec.encode(letter)]
    sample, text = await engine.probe(Request(prompt + spelled, PROBE_TOKENS, stops, 0))
    ours = codec.decode(sample.ids)
    if _letters(ours, codec.added) != _letters(text, codec.added):
        return fail(
            f"the engine reads its ids as {text!r}, and the tokenizer as {ours!r}",
            "give --tokenizer the served model's own",
        )

    # After a whole call a model nearly always ends its turn.
    call = chat.write([ToolCall("search", {"query": "test"})])[:-1]
    ids = (await engine.generate(Request(prompt + call, PROBE_TOKENS, stops, 0))).ids
    if passed := [id for id in ids[:-1] if id in stops]:
        return fail(f"the engine sampled on past stop id {passed[0]}", "mark it as an end token in the model")
    if ids[-1] not in stops and len(ids) < PROBE_TOKENS:
        return fail(
            f"the engine ended a turn at id {ids[-1]} ({codec.decode(ids[-1:])!r}), which is no stop id",
            "add it to stop_token_ids if it ends turns; else make the server return the stop id",
        )
    if sample.logprobs is None:
        return warn("ids come back exact, without log-probabilities", "to train, use vLLM or SGLang")
    ending = "stop id included" if ids[-1] in stops else "though no turn ended to show a stop id"
    return ok(f"ids come back exact, with log-probabilities, {ending}")


async def calls(engine: Engine, env: Environment) -> Finding:
    """Plays the opening turns of a few tasks, and counts their format errors by kind."""
    if isinstance(engine, TokenEngine) and env.config.tokenizer is None:
        return skip("needs the template check to pass")
    episodes = await asyncio.gather(*(_opening(engine, env, task) for task in env.tasks[:PLAYED_TASKS]))
    if failure := next((episode.failure for episode in episodes if episode.failure), None):
        return fail(describe(failure), "mend that engine, tool or back end")
    records = [episode.record for episode in episodes]
    kinds = sum((Counter(record.format_error_kinds) for record in records), Counter[str]())
    turns = sum(record.turns for record in records)
    called = [call.name for record in records for call in record.calls if call.error is None]
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()) or "none"
    detail = f"called {called[0]}" if called else "made no valid call"
    detail = f"the model {detail}; format errors in {turns} turn(s): {counts}"
    if kinds.total() <= TOLERATED_ERRORS * turns:
        return ok(detail)
    commonest = Mistake(kinds.most_common(1)[0][0])
    fix = REMEDIES[commonest]
    if commonest is Mistake.NO_CALL and not isinstance(engine, TokenEngine):
        fix = "turn on the server's parser of tool calls"
    if commonest is Mistake.CUT_OFF and isinstance(engine, TokenEngine):
        detail += f" (this check allows a turn {TURN_TOKENS} tokens at most)"
    elif not called:
        detail += f"; it wrote {str(episodes[0].history.exchanges[-1].turn.get('content'))[-120:]!r}"
    return warn(detail, fix)


async def _opening(engine: Engine, env: Environment, task: Task) -> Episode:
    async def briefly(episode: TokenEpisode) -> Sample:
        limit = min(episode.max_new_tokens, TURN_TOKENS)
        request = Request(episode.context, limit, episode.stop_token_ids, 0)
        return await cast(TokenEngine, engine).generate(request)

    in_tokens = isinstance(engine, TokenEngine)
    played = env.start(task, Draw(), in_tokens=in_tokens)
    await advance(played, briefly if in_tokens else engine, PLAYED_TURNS)
    return first_agent(played).episode if in_tokens else first_agent(played)


def _letters(text: str, added: dict[str, int]) -> str:
    """Servers differ in whether they print added tokens, spacing and broken characters."""
    for token in added:
        text = text.replace(token, "")
    return "".join(filter(str.isalnum, text))
