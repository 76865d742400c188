"""Tests an environment against the guarantees, by playing it with seeded calls, sensible and hostile."""

import json
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium

from searchenv.backends.protocol import Backend, Hit, Query, Wrapper
from searchenv.core.config import ConfigSource
from searchenv.core.data import Document, Fact, Task
from searchenv.core.errors import BackendError, Failure, SearchEnvError, UsageError
from searchenv.core.hashing import derive_seed
from searchenv.core.record import Trajectory
from searchenv.envs.environment import Environment
from searchenv.envs.gym import GymEnv
from searchenv.envs.tokens import TokenEpisode
from searchenv.episode.turn import ToolCall, Turn

TOKENS = "tokens in, tokens out"
TEXT = "text stays text"
BLAME = "the model's mistake is an observation; our failure is not a reward"
GOLD = "gold never leaks"
REPRODUCIBLE = "reproducible"
BUDGETS = "budgets hold"
STORED = "nothing is lost"

_MARK = f"zq{derive_seed('mark'):x}"  # not spelled out, since this file may be in the corpus
_AWKWARD = ("'; --", '"', "(((", "%s {0}", "\x00", "-1", "東京 😀", "a" * 300, '<doc id="1">', "../..")


class GuaranteeError(SearchEnvError, AssertionError):
    """An environment broke the guarantee named by `guarantee`."""

    def __init__(self, guarantee: str, detail: str) -> None:
        super().__init__(f'broke the guarantee "{guarantee}": {detail}')
        self.guarantee = guarantee


class _Played(NamedTuple):
    contexts: list[list[int]]
    trajectory: Trajectory


def check_env(
    env: gymnasium.Env[Any, Any] | Environment | ConfigSource,
    *,
    calls: Sequence[ToolCall] = (),
    episodes: int = 12,
) -> None:
    """Raise `GuaranteeError` for the first guarantee that `env` breaks. It needs a tokenizer.

    Args:
        env: A Gymnasium environment with any wrappers, an `Environment`, or a config.
        calls: Valid calls to mix in, for tools whose arguments cannot be guessed from their schema.
    """
    if not isinstance(env, gymnasium.Env):
        given = env if isinstance(env, Environment) else Environment(env)
        env = GymEnv(given.config)
        env.environment = given
    environment = _inner(env).environment
    tasks = random.Random(0).choices(environment.tasks, k=episodes)
    plays = [_play(env, task, seed, calls) for seed, task in enumerate(tasks)]
    for seed, (task, first) in enumerate(zip(tasks, plays, strict=True)):
        _check_ending(first.trajectory)
        again = _play(env, task, seed, calls)
        if (again.contexts, again.trajectory.reward) != (first.contexts, first.trajectory.reward):
            raise GuaranteeError(REPRODUCIBLE, "the same seed and actions gave other ids or another reward")
        if _play(env, _relabelled(task), seed, calls).contexts != first.contexts:
            raise GuaranteeError(GOLD, "the context changes with the task's labels")
        with _probed(environment, down=False):
            context = _play(env, task, seed, calls).contexts[-1]
        if _MARK in environment.chat.codec.decode(context):
            leaked = "a real id, or metadata that the config does not name"
            raise GuaranteeError(GOLD, f"{leaked}, reached the context")
        with _probed(environment, down=True) as probes:
            failed = _play(env, task, seed, calls).trajectory.failed
        if not failed and any(probe.uses for probe in probes):
            raise GuaranteeError(BLAME, "the back end was down, and the episode was scored")


def _relabelled(task: Task) -> Task:
    regions = tuple(replace(region, document=_MARK) for region in task.regions)
    return replace(task, gold=(Fact((_MARK,)),), answers=(_MARK,), regions=regions)


def _play(env: gymnasium.Env[Any, Any], task: Task, seed: int, examples: Sequence[ToolCall]) -> _Played:
    rng, actions = random.Random(seed), list[int]()
    obs, info = env.reset(seed=seed, options={"task": task})
    episode, contexts = _inner(env).episode, [obs.tolist()]
    config = episode.episode.config
    while not episode.done:
        room = info["max_new_tokens"]
        if not 1 <= room <= config.max_tokens - len(obs):
            raise GuaranteeError(BUDGETS, f"{room} new tokens offered after {len(obs)}")
        action, segments = _action(episode, examples, rng)[:room], len(episode.segments)
        actions += action
        try:
            obs, reward, _, _, info = env.step(action)
        except Failure:
            break
        except UsageError as error:
            raise GuaranteeError(BLAME, str(error)) from error
        if not math.isfinite(reward):
            raise GuaranteeError(BLAME, f"a step's reward is {reward}")
        if len(obs) > config.max_tokens:
            raise GuaranteeError(BUDGETS, f"a context of {len(obs)} tokens")
        before, after = contexts[-1] + action, obs.tolist()
        contexts.append(after)
        if len(episode.segments) == segments:
            if after[: len(before)] != before:
                raise GuaranteeError(TOKENS, "a context does not begin with the last and its sample")
            _check_reply(episode, episode.chat.read(action, contexts[-2]), after[len(before) :])
        if after != episode.context:
            raise GuaranteeError(TOKENS, "the observation differs from the trajectory's ids")
    trajectory = _inner(env).trajectory
    trained = [id for s in trajectory.segments for id, loss in zip(s.ids, s.mask, strict=True) if loss]
    if trained != ([] if trajectory.failed else actions):
        raise GuaranteeError(TOKENS, "the ids that carry loss are not the ids that were sampled")
    return _Played(contexts, trajectory)


def _check_reply(episode: TokenEpisode, turn: Turn, ids: list[int]) -> None:
    if not episode.done:
        chat, messages = episode.chat, len(episode.episode.history.exchanges[-1].reply)
        control = set(chat.codec.control.values())
        framing = [id for id in chat.reply(["text"] * messages, turn) if id in control]
        if [id for id in ids if id in control] not in (framing, [chat.stop_token_ids[0], *framing]):
            raise GuaranteeError(TEXT, "a reply holds a control token")


def _check_ending(trajectory: Trajectory) -> None:
    if trajectory.failed:
        problem = f"the policy's calls made an episode fail ({trajectory.failure})"
        raise GuaranteeError(BLAME, f"{problem}; raise ToolError where the model's arguments are at fault")
    with suppress(TypeError, ValueError):
        if json.loads(json.dumps(trajectory.record.state, allow_nan=False)) == trajectory.record.state:
            return
    raise GuaranteeError(STORED, "ctx.state is not plain JSON data, so runs and snapshots cannot keep it")


def _action(episode: TokenEpisode, examples: Sequence[ToolCall], rng: random.Random) -> list[int]:
    chat, inner = episode.chat, episode.episode
    if rng.random() < 0.1:
        return [rng.randrange(chat.codec.vocab_size + 9) for _ in range(rng.randrange(20))]
    final = inner.is_last_turn or rng.random() < 0.1
    tools = [tool for tool in inner.setup.tools if tool.final == final] or list(inner.setup.tools)
    words = inner.question.split() or ["the"]
    ids = list(inner.ledger.real_ids) or words
    texts = [*_AWKWARD, " ".join(chat.codec.control)[:400]]

    def value(name: str, schema: dict[str, Any]) -> Any:
        match schema.get("type"):
            case _ if "enum" in schema:
                return rng.choice(schema["enum"])
            case "array":
                return [value(name, schema.get("items", {})) for _ in range(rng.randrange(4))]
            case "object":
                return {key: value(key, inner) for key, inner in schema.get("properties", {}).items()}
            case "integer" | "number":
                return rng.choice([1, 2, 3, 0, -1, 10**12])
            case "boolean":
                return rng.random() < 0.5
        if rng.random() < 0.3:
            return rng.choice(texts)
        return rng.choice(ids) if "id" in name or "citation" in name else " ".join(rng.choices(words, k=3))

    calls = []
    for tool in rng.choices(tools, k=1 if final else rng.randint(1, 3)):
        given = [call.arguments for call in examples if call.name == tool.name]
        required = tool.schema["function"]["parameters"]["required"]
        needed = {name for name in tool.properties if tool.shown_as.get(name, name) in required}
        names = [name for name in tool.properties if name in needed or rng.random() < 0.3]
        guessed = {name: value(name, tool.properties[name]) for name in names}
        arguments = rng.choice(given) if given and rng.random() < 0.6 else guessed
        calls.append(inner.call(tool.name, **arguments))
    return chat.write(calls)


class _Probe(Wrapper):
    """A back end that is either down, or marks all that the policy must not see."""

    def __init__(self, backend: Backend, down: bool) -> None:
        self.backend, self._down = backend, down
        self.uses: list[None] = []  # shared with its copies, which hold the views of tasks

    async def search(self, query: Query) -> list[Hit]:
        self._use()
        return [Hit(_marked(hit.document), hit.score) for hit in await self.backend.search(query)]

    async def fetch(self, ids: Sequence[str]) -> list[Document | None]:
        self._use()
        documents = await self.backend.fetch([id.removeprefix(_MARK) for id in ids])
        return [document and _marked(document) for document in documents]

    def _use(self) -> None:
        self.uses.append(None)
        if self._down:
            raise BackendError("the checker has taken the back end down", retryable=False)


def _marked(document: Document) -> Document:
    return replace(document, id=_MARK + document.id, metadata={**document.metadata, "unnamed": _MARK})


@contextmanager
def _probed(environment: Environment, *, down: bool) -> Iterator[list[_Probe]]:
    probes = [_Probe(source.backend, down) for source in environment.sources]
    try:
        for source, probe in zip(environment.sources, probes, strict=True):
            source.backend = probe
        yield probes
    finally:
        for source, probe in zip(environment.sources, probes, strict=True):
            source.backend = probe.backend


def _inner(env: gymnasium.Env[Any, Any]) -> GymEnv:
    if not isinstance(env.unwrapped, GymEnv):
        raise UsageError(f"{env} is not a searchenv environment")
    return env.unwrapped
