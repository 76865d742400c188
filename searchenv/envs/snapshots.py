"""A paused episode as data. Restored anywhere and given the same actions, it goes on as if never stopped.

Observations are stored, not replayed. Aliases, disguises and randomness all follow from the stored draw.
"""

import json
import os
from array import array
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from searchenv.backends.protocol import capabilities_of
from searchenv.core.config import EnvConfig
from searchenv.core.errors import ConfigError, DataError, UsageError, prefixed
from searchenv.core.files import write_whole
from searchenv.core.record import Draw, Span
from searchenv.envs.environment import Environment
from searchenv.envs.tokens import TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.episode.state import State

FORMAT = "searchenv-snapshot"
VERSION = 2

# These say where things are, which may differ between machines. What they hold is checked instead.
_PLACES = {"corpus", "backend", "tasks", "split", "tokenizer", "disguise_entities", "mixture"}


@dataclass
class _Tokens:
    segments: list[list[int]]
    spans: list[Span]
    logprobs: list[list[float] | None]


@dataclass
class _Dump:
    config: dict[str, Any]
    fingerprint: str | None
    names: str | None
    draw: Draw
    state: State
    tokens: _Tokens | None


_DUMP = TypeAdapter(_Dump)


@dataclass(frozen=True)
class Snapshot:
    """Versioned JSON text. It holds the task's labels, so never show it to the actor."""

    text: str

    @classmethod
    def of(cls, episode: Episode | TokenEpisode) -> "Snapshot":
        """Copy an episode between two turns. The episode is not affected."""
        if not isinstance(episode, Episode | TokenEpisode):
            raise UsageError("only a lone episode has a snapshot, and not a team")
        if episode.done:
            raise UsageError("the episode has ended; only a paused one has a snapshot")
        tokens = None
        if isinstance(episode, TokenEpisode):
            logprobs = [None if given is None else list(given) for given in episode.logprobs]
            tokens = _Tokens([ids.tolist() for ids in episode.segments], episode.spans, logprobs)
            episode = episode.episode
        _check_is_json(episode.record.state)
        dump = _Dump(*_identity(episode), episode.setup.draw, episode.state, tokens)
        with prefixed("a snapshot needs task metadata to be JSON data", TypeError, becomes=ConfigError):
            return cls(json.dumps({"format": FORMAT, "version": VERSION} | _DUMP.dump_python(dump)))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Snapshot":
        return cls(Path(path).read_text("utf-8-sig"))

    def save(self, path: str | os.PathLike[str]) -> None:
        write_whole(path, self.text)

    def restore(self, env: Environment, *, branch: int | str | None = None) -> Any:
        """A new `Episode` or `TokenEpisode`, as the snapshot was.

        Args:
            branch: Fork it: policies and tools that follow the episode's seed then go their own way.
        """
        dump = self._dump()
        draw = dump.draw if branch is None else replace(dump.draw, branch=f"{dump.draw.branch}/{branch}")
        restored = env.start(dump.state.record.task, draw, in_tokens=dump.tokens is not None)
        episode = restored.episode if dump.tokens else restored
        if difference := _difference(dump, episode, restored.context if dump.tokens else []):
            raise ConfigError(f"this snapshot was taken with another {difference}")
        dump.state.ledger.mint = episode.setup.mint  # it follows from the draw, and version 1 has none
        episode.state = dump.state
        if dump.tokens:
            restored.segments = [_packed(ids) for ids in dump.tokens.segments]
            restored.spans, restored.logprobs = dump.tokens.spans, dump.tokens.logprobs
        return restored

    def _dump(self) -> _Dump:
        try:
            data = json.loads(self.text)
            if data["format"] == FORMAT and data["version"] <= VERSION:
                return _DUMP.validate_python(_from_version_1(data) if data["version"] == 1 else data)
            problem = (
                f"has format {data['format']!r}, version {data['version']}; a newer searchenv may read it"
            )
        except (ValueError, KeyError, TypeError):
            problem = "is damaged"
        raise DataError(f"this snapshot {problem}")


def _from_version_1(data: dict[str, Any]) -> dict[str, Any]:
    """It has the state's fields, and two of the ledger's, at the top."""
    real_ids = {alias: id for id, alias in dict(data["aliases"]).items()}
    ledger = data | {"mint": {"seed": 0}, "real_ids": real_ids, "read": data["record"]["read"]}
    return data | {"state": data | {"ledger": ledger}}


def _difference(dump: _Dump, fresh: Episode, prompt: list[int]) -> str | None:
    config, fingerprint, names = _identity(fresh)
    stored, length = EnvConfig(**dump.config).to_json(), dump.state.record.prompt_tokens
    stored_prompt = dump.tokens.segments[0][:length] if dump.tokens else []
    is_same = {name: config[name] == stored[name] for name in config if name not in _PLACES}
    is_same["corpus version"] = fingerprint == dump.fingerprint
    is_same["list of names"] = names == dump.names
    is_same["tokenizer or prompt"] = fresh.record.prompt_tokens == length and prompt == stored_prompt
    return next((name for name, same in is_same.items() if not same), None)


def _packed(ids: list[int]) -> "array[int]":
    return array("i" if max(map(abs, ids)) < 2**31 else "q", ids)


def _check_is_json(value: Any) -> None:
    """JSON would quietly turn a tuple into a list and a key into a string, and the tool would then differ."""
    if type(value) in (dict, list):
        for key, item in value.items() if type(value) is dict else (("", item) for item in value):
            if not isinstance(key, str):
                raise ConfigError(f"a snapshot needs ctx.state to be JSON data, and it has the key {key!r}")
            _check_is_json(item)
    elif not isinstance(value, str | int | float | None):
        raise ConfigError(f"a snapshot needs ctx.state to be JSON data, and it has a {type(value).__name__}")


def _identity(episode: Episode) -> tuple[dict[str, Any], str | None, str | None]:
    fingerprint = capabilities_of(episode.setup.backend).fingerprint
    return episode.config.to_json(), fingerprint, episode.setup.disguise.fingerprint
