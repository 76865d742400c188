"""The preflight before GPU time. Every check runs that can, and each fault comes with its fix."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from statistics import fmean
from typing import Any

from searchenv.backends.protocol import Query, capabilities_of
from searchenv.chat.template import BASE_TEMPLATE
from searchenv.core.config import EnvConfig
from searchenv.core.errors import SearchEnvError
from searchenv.core.registry import names
from searchenv.core.sync import run_sync
from searchenv.envs.environment import Environment
from searchenv.envs.handles import chat_of
from searchenv.episode.turn import ToolCall
from searchenv.rollout.engines import Engine
from searchenv.rollout.groups import run_groups
from searchenv.rollout.loop import first_agent
from searchenv.rollout.scripted import oracle
from searchenv.rollout.teachers import Teachers
from searchenv.trainers import engine_checks
from searchenv.trainers.findings import Finding, fail, ok, skip, warn
from searchenv.trainers.trainer import pins

PLAYED_TASKS = 8
TOKENS_FOR_A_SEARCH = 600  # five results with the default snippets
BYTES_IN_A_SUBWORD = 4
_PROSE = "Which of the documents in this corpus answer the question?"

# The fix for an error that a check raises. The error itself names the cause.
FIXES = {
    "template": "give the model's own tokenizer with --tokenizer, or a template in chat_template_kwargs",
    "corpus": "correct that setting, start the back end, or build the corpus with `searchenv index`",
    "tasks": "give a labelled task file with --tasks, or write one with `searchenv generate`",
    "budget": "raise max_tokens, or shorten the system prompt or that question",
    "teacher": "correct that setting, or start the teacher's server",
    "trainer": "name a trainer that `searchenv export` knows",
    "engine": "start the server, and check --engine and --model",
}


def examine(
    config: EnvConfig, trainer: str | None = None, connect: Callable[[], Engine] | None = None
) -> Iterator[tuple[str, Finding]]:
    """Each check's name and finding, as it completes. A check is skipped if one that it needs has failed."""
    failed: set[str] = set()
    made: dict[str, Any] = {}

    def run(name: str, check: Callable[[], Finding], *needs: str) -> tuple[str, Finding]:
        if unmet := [need for need in needs if need in failed]:
            finding = skip(f"needs the {unmet[0]} check to pass")
        else:
            try:
                finding = check()
            except SearchEnvError as error:
                usual = FIXES["engine" if "engine" in needs else "corpus"]
                finding = fail(str(error), FIXES.get(name, usual))
        if finding.status in ("fail", "skip"):
            failed.add(name)
        return name, finding

    def corpus() -> Finding:
        usable = {"tokenizer": None} if "template" in failed else {}  # a bad one need not hide other faults
        made["env"] = Environment(config, **usable)
        return _corpus(made["env"])

    def engine() -> Finding:
        assert connect is not None
        made["engine"] = connect()
        return engine_checks.serving(made["engine"], config)

    yield run("template", partial(_template, config))
    yield run("parser", partial(_parser, config), "template")
    yield run("stop ids", partial(_stop_ids, config), "template")
    yield run("corpus", corpus)
    yield run("scorer", lambda: _scorer(made["env"]), "corpus")
    yield run("tasks", lambda: ok(f"{len(made['env'].tasks):,} to play"), "corpus")
    yield run("gold", lambda: run_sync(_gold(made["env"])), "corpus", "tasks")
    yield run("budget", lambda: _budget(made["env"]), "corpus", "tasks")
    yield run("episodes", lambda: run_sync(_episodes(made["env"])), "budget")
    if config.teacher or any(member.teacher for member, _ in config.members().values()):
        yield run("teacher", lambda: _teachers(made["env"]), "corpus", "template")
    yield run("trainer", partial(_trainer, trainer))
    if connect:
        yield run("engine", engine)
        for name, check in (("ids", engine_checks.exact_ids), ("calls", engine_checks.calls)):
            yield run(name, lambda: run_sync(check(made["engine"], made["env"])), "engine", "budget")  # noqa: B023


def _template(config: EnvConfig) -> Finding:
    if config.tokenizer is None:
        return skip("no tokenizer is set; add --tokenizer")
    template = chat_of(config).template
    tools = "its own" if template.has_tools else "the system prompt's"
    whose = "the model has none, and the built-in one " * (template.source == BASE_TEMPLATE)
    return ok(f"{whose}extends turn by turn, with {tools} list of tools")


def _parser(config: EnvConfig) -> Finding:
    chat = chat_of(config)
    calls = [ToolCall("search", {"query": 'a "b" <c> \\ é 東京'}), ToolCall("read", {"id": "048213#1:9"})]
    if list(chat.read(chat.write(calls)).calls) != calls:
        return fail("a call changes when it is encoded and read back", "use the model's own tokenizer")
    return ok(f"reads {chat.call_format} calls")


def _stop_ids(config: EnvConfig) -> Finding:
    chat = chat_of(config)
    control = {id: token for token, id in chat.codec.control.items()}
    control |= {id: chat.codec.decode([id]) for id in chat.codec.twins_of(list(control))}
    within = set(chat.write([ToolCall("search", {"query": "a"})], "<think>a</think>")[:-1])
    if wrong := [id for id in chat.stop_token_ids if id not in control or id in within]:
        return fail(
            f"{wrong[0]} ({chat.codec.decode(wrong[:1])!r}) is not a token that ends a turn",
            "remove it from stop_token_ids, or from eos_token_id in the model's generation_config.json",
        )
    return ok(", ".join(f"{id} {control[id]}" for id in chat.stop_token_ids))


def _corpus(env: Environment) -> Finding:
    modes = []
    for source in (source for source in env.sources if source.config.corpus is not None):
        # Where it differs from task to task, there is nothing to search without one.
        backend = source.view(source.tasks[0])[1] if hasattr(source.backend, "within") else source.backend
        modes.append(capabilities_of(backend).choose_mode(source.config.search_mode))
        run_sync(backend.search(Query("test", 1, modes[-1])))
    if not modes:
        return ok("none is set, and the tools need none")
    return ok(f"opens, and answers {' and '.join(dict.fromkeys(modes))} search")


def _scorer(env: Environment) -> Finding:
    names = dict.fromkeys(filter(None, (capabilities_of(source.backend).scorer for source in env.sources)))
    if not names:
        return skip("the back end does not name one")
    if any(name.startswith("Tantivy") for name in names):
        return warn("; ".join(names), "compiled search needs numba, and `searchenv update` on an old corpus")
    return ok("; ".join(names))


async def _gold(env: Environment) -> Finding:
    count, unmet = 0, []
    for source in (source for source in env.sources if source.config.corpus is not None):
        count += sum(len(task.gold) for task in source.tasks)
        unmet += [(task.id, fact.documents[0]) for task, fact in await source.unmet_facts(source.tasks)]
    if unmet:
        task, document = unmet[0]
        return fail(
            f"{len(unmet):,} label(s) name no document of the corpus, or none in their task's scope, "
            f"such as {document!r} in task {task!r}",
            "use the corpus that these tasks were labelled on, or remove those labels",
        )
    return ok(f"all {count:,} labels are met by a document") if count else skip("the tasks have none")


def _budget(env: Environment) -> Finding:
    longest = heapq.nlargest(64, env.tasks, key=lambda task: len(task.question.encode(errors="replace")))
    steps = {0, *env.config.schedule.get("max_tokens", ())}
    episodes = [first_agent(env.episode(task, step=step)) for task in longest for step in steps]
    prompt = max(episode.used_tokens for episode in episodes)
    room = min(e.config.max_tokens - e.config.reserved_tokens - e.used_tokens for e in episodes)
    detail = f"the longest prompt takes {'' if env.config.tokenizer else 'about '}{prompt:,} tokens"
    detail += f", which leaves {room:,} to search in"
    if not (env.config.tokenizer and len(env.chat.codec.encode(_PROSE)) > 0.9 * len(_PROSE)):
        return ok(detail) if room >= TOKENS_FOR_A_SEARCH else warn(detail, "raise max_tokens")
    detail += f"; a token is a byte, so a budget holds about 1/{BYTES_IN_A_SUBWORD} of the usual text"
    if room < BYTES_IN_A_SUBWORD * TOKENS_FOR_A_SEARCH:
        return warn(detail, "raise max_tokens")
    ten_ids = ["0" * env.config.alias_length] * 10
    report = len(env.chat.write([ToolCall("report_helpful_ids", {"ids": ten_ids})]))
    if min(episode.config.reserved_tokens for episode in episodes) < report:
        return warn(detail, f"raise report_tokens and max_turn_tokens: a report of ten ids takes {report}")
    return ok(detail)


async def _episodes(env: Environment) -> Finding:
    for source in env.sources:
        can_search = any(tool.name in ("search", "text_search") for tool in source.tools)
        if not (can_search and any(tool.reports for tool in source.tools)):
            return skip("the script needs a built-in search, and a final tool that says what it reports")
    played = [group[0] for group in await run_groups(env, oracle, env.tasks[:PLAYED_TASKS])]
    if failure := next((trajectory.failure for trajectory in played if trajectory.failed), None):
        return fail(failure, "mend that tool, reward or back end; `searchenv play` shows each turn")
    reward = fmean(trajectory.reward or 0 for trajectory in played)
    detail = f"a script that knows the labels earns {reward:.2f} on {len(played)} task(s)"
    return ok(detail) if reward > 0 else warn(detail, "check the labels, the reward and the budgets")


def _teachers(env: Environment) -> Finding:
    Teachers.check(env)
    return ok(f"{len(set(env.config.teachers().values()))} with the student's ids, and room for its episodes")


def _trainer(trainer: str | None) -> Finding:
    """The named trainer must be here as tested. With none named, those that are here are only compared."""
    listed = [pins(name) for name in ([trainer] if trainer else names("trainer"))]
    chosen = [pin for own in listed if own and (trainer or own[0].installed) for pin in own]
    if not chosen:
        return skip("it has no pins" if trainer else "none is installed here")
    if wrong := [pin for pin in chosen if pin.installed != pin.tested]:
        return (fail if trainer else warn)(
            "; ".join(f"{p.package} is {p.installed or 'not installed'}, not {p.tested}" for p in wrong),
            "pip install " + " ".join(f"{pin.package}=={pin.tested}" for pin in wrong),
        )
    return ok(", ".join(f"{pin.package} {pin.tested}" for pin in chosen))
