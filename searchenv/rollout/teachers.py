"""A teacher reads each segment id for id as the student had it, and only sampled ids keep its scores.

A reply is used whole or not at all. A teacher's fault fails the episode, and never becomes a number.
"""

import math
import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Protocol

from searchenv.chat.codec import load_tokenizer
from searchenv.core.concurrency import results_of
from searchenv.core.errors import ChatFormatError, ConfigError, EngineError, describe, prefixed
from searchenv.core.record import Segment, Trajectory
from searchenv.core.sync import run_sync
from searchenv.envs.environment import Environment
from searchenv.rollout.diagnostics import TEACHER
from searchenv.rollout.engines import engine
from searchenv.rollout.engines.base import TokenEngine
from searchenv.rollout.engines.vocabulary import check_tokenizer

KEY_VARIABLE = "SEARCHENV_TEACHER_KEY"
_SAME_IDS = "choose a teacher with the student's tokenizer"
ROUNDING = 1e-3  # how far above 0 a certain token's log-probability may come out


class Scorer(Protocol):
    async def score(self, ids: Sequence[int], /) -> Sequence[float]:
        """The log-probability of each id but the first. It raises a `Failure` when it cannot say."""
        ...


class Teachers:
    """The teacher of each member of a mixture, or the one of a plain config.

    Args:
        scorers: Engines or anything else with their `score`, by the member's name, or one for all. By default
            those that the config's `teacher` names are checked, and then loaded or connected to.
    """

    def __init__(self, env: Environment, scorers: Scorer | Mapping[str, Scorer] | None = None) -> None:
        self._env, members = env, [source.name for source in env.sources]
        self._scorers: Mapping[str | None, Scorer]
        if scorers is None:
            if not (named := env.config.teachers()):
                raise ConfigError("there is no teacher; set 'teacher' in the config, or give scorers")
            self.check(env)
            is_trusted = env.config.trust_remote_code
            engines = {teacher: connect(teacher, is_trusted) for teacher in dict.fromkeys(named.values())}
            self._scorers = {member: engines[teacher] for member, teacher in named.items()}
        elif isinstance(scorers, Mapping):
            if set(scorers) != set(members):
                raise ConfigError(f"the teachers are for {list(scorers)}, and the members are {members}")
            self._scorers = dict(scorers.items())
        else:
            self._scorers = dict.fromkeys(members, scorers)

    @staticmethod
    def check(env: Environment) -> None:
        """Refuse a teacher of the config that reads our ids as other tokens, or has too short a context.

        No weights are loaded. A server must be up, and is asked to score a few ids.
        """
        named = env.config.teachers()
        for teacher in dict.fromkeys(named.values()):
            taught = [source for source in env.sources if named[source.name] == teacher]
            longest = max(source.config.peak("max_tokens") for source in taught)
            with prefixed(f"teacher {teacher}", ConfigError, ChatFormatError, becomes=ConfigError):
                (_check_server if is_served(teacher) else _check_files)(teacher, env, longest)

    async def score(self, trajectory: Trajectory) -> None:
        """Put `teacher_logprobs` into the extras of every segment, or raise a `Failure` and change none."""
        if not trajectory.segments:
            raise ConfigError("a teacher scores token ids, and this episode was played in messages")
        scorer = self._scorers[self._env.source(trajectory.task).name]
        scores = await results_of(trajectory.segments, partial(_sampled_scores, scorer))
        for segment, own in zip(trajectory.segments, scores, strict=True):
            segment.extras[TEACHER] = own


def is_served(teacher: str) -> bool:
    return "://" in teacher


def connect(teacher: str, trust_remote_code: bool = False) -> TokenEngine:
    """A server that has several models takes the name after a `#`."""
    url, _, model = teacher.partition("#")
    opened = engine(url, model or None, key_variable=KEY_VARIABLE) if is_served(teacher) else None
    opened = opened or engine("transformers", teacher, trust_remote_code=trust_remote_code)
    if not isinstance(opened, TokenEngine):
        raise ConfigError("a chat API cannot score given ids; serve the teacher with vLLM or SGLang")
    return opened


async def _sampled_scores(scorer: Scorer, segment: Segment) -> list[float]:
    ids, mask = segment.ids, segment.mask
    given = await scorer.score(ids) if any(mask) else [0.0] * (len(ids) - 1)
    if len(given) != len(ids) - 1:
        raise EngineError(f"the teacher gave {len(given)} scores for {len(ids)} ids, not one fewer")
    scores = [value if sampled else 0.0 for value, sampled in zip([0.0, *given], mask, strict=True)]
    if wrong := [value for value in scores if not (math.isfinite(value) and value <= ROUNDING)]:
        raise EngineError(f"the teacher gave {wrong[0]} as a log-probability")
    return scores


def _check_server(teacher: str, env: Environment, longest: int) -> None:
    server = connect(teacher)
    _check_room(server.context_length, longest + 1)  # it has to sample one id to score any
    try:
        is_checked = run_sync(check_tokenizer(server, env.chat))
    except ConfigError as error:
        raise ConfigError(f"{str(error).rpartition('; ')[0]}; {_SAME_IDS}") from None
    if not is_checked:
        raise ConfigError("it does not answer /tokenize, so its vocabulary cannot be checked")
    run_sync(server.score(env.chat.reply(["Ready."])))


def _check_files(teacher: str, env: Environment, longest: int) -> None:
    is_trusted = env.config.trust_remote_code
    theirs = load_tokenizer(teacher, is_trusted).get_vocab()
    from transformers import AutoConfig

    ours = env.chat.tokenizer.get_vocab()
    if moved := [(id, token) for token, id in ours.items() if theirs.get(token) != id]:
        id, token = min(moved)
        raise ConfigError(
            f"it lacks {len(moved):,} of the student's tokens, as {token!r} at id {id}; {_SAME_IDS}"
        )
    try:
        config = AutoConfig.from_pretrained(os.path.expanduser(teacher), trust_remote_code=is_trusted)
        config = config.get_text_config()
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read its config.json: {describe(error)[:300]}") from None
    _check_room(getattr(config, "max_position_embeddings", None), longest + 1)


def _check_room(context: int | None, needed: int) -> None:
    if context and context < needed:
        raise ConfigError(f"it has room for {context} tokens and needs {needed}; lower max_tokens")
