"""A config, opened. It makes episodes, and holds nothing that belongs to any one of them."""

import heapq
from collections.abc import Iterator
from functools import cached_property
from itertools import cycle, islice, starmap
from math import ceil
from typing import Any

from searchenv.backends.protocol import Backend, capabilities_of
from searchenv.chat.format import ChatFormat
from searchenv.core.config import ConfigSource, EnvConfig
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError, DataError
from searchenv.core.folder import named_by
from searchenv.core.record import Draw
from searchenv.envs import handles
from searchenv.envs.source import Source
from searchenv.envs.tokens import TokenEpisode
from searchenv.episode.episode import Episode
from searchenv.episode.meter import Estimate
from searchenv.tools.tool import Tool

MAX_MIXTURE_TASKS = 20_000_000


def as_its_corpus_says(config: EnvConfig) -> EnvConfig:
    """Where `env` is left at its default, a folder that names its own environment has its way."""
    if members := config.members():
        named = {}
        for name, (member, _) in members.items():
            if (own := as_its_corpus_says(member).env) != member.env:
                named[name] = config.mixture[name] | {"env": own}
        return EnvConfig.load(config, mixture=config.mixture | named) if named else config
    env = named_by(config.corpus).env if config.env == EnvConfig.model_fields["env"].default else None
    return EnvConfig.load(config, env=env) if env else config


class Environment:
    """Makes episodes of one config. Keep one for each process: thousands of episodes can share it.

    Args:
        config: An `EnvConfig`, a mapping, or a YAML or TOML file.
        **settings: Fields of `EnvConfig`, which win over it.
    """

    def __init__(self, config: ConfigSource = None, **settings: Any) -> None:
        self.config = as_its_corpus_says(EnvConfig.load(config, **settings))
        members = self.config.members()
        sources = [Source(member, name) for name, (member, _) in members.items()]
        self.sources = sources or [Source(self.config)]
        self.weights = [weight for _, weight in members.values()] or [1.0]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.config,), self._contents()  # handles do not pickle: they reopen

    def __setstate__(self, contents: dict[str, str | None]) -> None:
        for name, found in self._contents().items():
            if contents.get(name) not in (None, found):
                raise ConfigError(f"this environment was pickled with another {name} than is now at its path")

    def _contents(self) -> dict[str, str | None]:
        vocabulary = self.chat.summary.vocabulary.ids_digest if self.config.tokenizer else None
        return {"corpus version": self.fingerprint, "list of names": self.names, "tokenizer": vocabulary}

    @cached_property
    def chat(self) -> ChatFormat:
        return handles.chat_of(self.config)

    @property
    def backend(self) -> Backend:
        """The corpus's back end; in a mixture, the first member's."""
        return self.sources[0].backend

    @backend.setter
    def backend(self, backend: Backend) -> None:
        self.sources[0].backend = backend

    @property
    def tools(self) -> list[Tool]:
        """Every tool that an episode may be offered."""
        return list({tool.name: tool for source in self.sources for tool in source.tools}.values())

    @property
    def fingerprint(self) -> str | None:
        """Names the corpus version, where the back end knows it."""
        return "+".join(filter(None, (capabilities_of(s.backend).fingerprint for s in self.sources))) or None

    @property
    def names(self) -> str | None:
        """The fingerprint of the names that are disguised."""
        return "+".join(source.names.fingerprint for source in self.sources if source.names) or None

    @property
    def most_segments(self) -> int:
        """In one trajectory. Each agent of a team has one, and any turn may start one by pruning."""
        forgets = any(tool.forgets for source in self.sources for tool in source.tools)
        agents = [source.config.team.max_agents for source in self.teams]
        return max([self.config.peak("max_turns") if forgets else 1, *agents])

    @property
    def teams(self) -> list[Source]:
        """The sources that a team plays."""
        return [source for source in self.sources if source.kind.team]

    @cached_property
    def tasks(self) -> list[Task]:
        """The tasks of the config's split, or all, less those without the labels that the reward needs.

        A mixture lists each at least once, and repeats some so that any stretch of it follows the weights.
        """
        if len(self.sources) == 1:
            return self.sources[0].tasks
        members = list(zip(self.sources, self.weights, strict=True))
        span = max(len(source.tasks) / weight for source, weight in members)
        if span * sum(self.weights) > MAX_MIXTURE_TASKS:
            raise ConfigError("setting 'mixture': a member has too small a weight for its number of tasks")

        def spaced(source: Source, weight: float) -> Iterator[tuple[float, Task]]:
            tasks = islice(cycle(source.tasks), ceil(span * weight - 1e-6))
            return (((n + 0.5) / weight, task) for n, task in enumerate(tasks))

        return [task for _, task in heapq.merge(*starmap(spaced, members), key=lambda at: at[0])]

    def tasks_at(self, step: int) -> list[Task]:
        """Those of `tasks` that are within `max_hops` at this training step."""
        if all(s.config.max_hops is None and "max_hops" not in s.config.schedule for s in self.sources):
            return self.tasks
        if allowed := [task for task in self.tasks if self.source(task).allows(task, step)]:
            return allowed
        raise ConfigError(f"at step {step}, no task is within max_hops")

    def task(self, id: str) -> Task:
        """Any task by its id, whatever its split."""
        for source in self.sources:
            if str(id) in source.all_tasks:
                return source.all_tasks[str(id)]
        raise DataError(f"there is no task with the id {id!r}")

    def source(self, task: Task) -> Source:
        for source in self.sources:
            if source.name is None or source.name == task.metadata.get("source"):
                return source
        raise DataError(f"task {task.id!r} needs metadata['source'] to name a member of the mixture")

    def episode(
        self, task: Task | str, *, seed: int = 0, visit: int | str = 0, sibling: int = 0, step: int = 0
    ) -> Episode:
        """Start an episode in messages. The keywords are the fields of `Draw`.

        Tokens are counted with the config's tokenizer, or estimated if it has none.
        """
        return self.start(task, Draw(seed, visit, sibling, step), in_tokens=False)

    def token_episode(
        self, task: Task | str, *, seed: int = 0, visit: int | str = 0, sibling: int = 0, step: int = 0
    ) -> TokenEpisode:
        """Start an episode in token ids. The keywords are the fields of `Draw`."""
        return self.start(task, Draw(seed, visit, sibling, step), in_tokens=True)

    def start(self, task: Task | str, draw: Draw, *, in_tokens: bool) -> Any:
        """An episode, or a team where one plays."""
        task = task if isinstance(task, Task) else self.task(task)
        source = self.source(task)
        setup, chat = source.setup(task, draw), self.chat if in_tokens or self.config.tokenizer else None
        if source.kind.team:
            return source.kind.team(setup, chat, in_tokens)
        return TokenEpisode(setup, self.chat) if in_tokens else Episode(setup, chat or Estimate())
