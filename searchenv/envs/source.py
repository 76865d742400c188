"""One corpus under one config: its back end, tools, tasks and reward, and the setup of each episode."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, lru_cache
from types import MappingProxyType
from typing import Any

from pydantic_core import to_jsonable_python

from searchenv.backends.protocol import Backend, capabilities_of
from searchenv.backends.scoped import check_returned, checked_filters, scoped
from searchenv.core.config import EnvConfig
from searchenv.core.data import Fact, Task
from searchenv.core.errors import ConfigError, DataError, Failure, prefixed
from searchenv.core.hashing import derive_seed
from searchenv.core.log import logger
from searchenv.core.record import Draw
from searchenv.core.registry import resolve
from searchenv.core.scope import FieldKind, Scope
from searchenv.core.splits import meant_by
from searchenv.core.sync import run_sync
from searchenv.envs import handles
from searchenv.envs.kinds import Kind
from searchenv.envs.scoping import reads_metadata, scope_of
from searchenv.episode.setup import Setup
from searchenv.obfuscation.entities import Disguise
from searchenv.obfuscation.ids import Mint
from searchenv.obfuscation.wording import other_names
from searchenv.rewards.scoring import Scorer, scorer
from searchenv.rewards.traits import Terms, labels_lacking, labels_needed
from searchenv.tools.escape import escaper
from searchenv.tools.hidden import holds_path
from searchenv.tools.snippets.finder import finder_for
from searchenv.tools.tool import Tool

TASKS_CHECKED, FETCH_BATCH = 100, 1000


def hops_of(task: Task) -> float:
    """0 if the task does not say. From a CSV file, the number comes as text."""
    try:
        return float(task.metadata.get("hops") or 0)
    except (TypeError, ValueError):
        raise DataError(f"task {task.id!r}: its hops, {task.metadata['hops']!r}, are not a number") from None


def _about(task: Task) -> AbstractContextManager[None]:
    return prefixed(f"task {task.id!r}", DataError, becomes=DataError)


class Source:
    """In a mixture it has a name, which its tasks carry as `metadata["source"]` and in front of their ids."""

    def __init__(self, config: EnvConfig, name: str | None = None) -> None:
        self.kind: Kind = resolve("env", config.env)
        if not isinstance(self.kind, Kind):
            raise ConfigError(f"env {config.env!r} is not a searchenv.Kind")
        config = EnvConfig.load(config, **self.kind.fixed)
        self.config, self.name = config, name
        self.backend = handles.backend_of(config)
        if config.filters and hasattr(self.backend, "check_filters"):
            self.backend.check_filters(config.filters)
        self.tools = self._tools()
        finder_for(capabilities_of(self.backend).text_analysis)  # its kernel loads now, not inside a step
        self.reward = self._reward_of(config)
        self.needs = labels_needed(self.reward, self.kind.needs)
        reports = [tool.reports for tool in self.tools if tool.final]
        if "answers" in self.needs and all(taken and "answer" not in taken for taken in reports):
            raise ConfigError("the reward scores an answer, and no tool takes one; use searchenv/Answer-v1")
        if "regions" in self.needs and all(taken and "regions" not in taken for taken in reports):
            raise ConfigError("the reward scores ranges, and no tool takes them; use report_ranges")
        self.names = handles.names_of(config)
        self._escape = handles.chat_of(config).escape if config.tokenizer else escaper()
        self.at = lru_cache(maxsize=8)(self._at)
        for step in config.scheduled_steps:  # a bad value must not wait for its step
            self.at(step)

    @cached_property
    def all_tasks(self) -> dict[str, Task]:
        tasks = handles.tasks_of(self.config)
        if self.name is None:
            return tasks
        has_own = (task.metadata.get("source", self.name) != self.name for task in tasks.values())
        if reads_metadata(self.config.scope, "source") and any(has_own):
            raise ConfigError(
                f"setting 'scope' reads the 'source' of the tasks of {self.name!r}, "
                "where a mixture puts its member's name; rename that field"
            )
        named = (
            replace(t, id=f"{self.name}/{t.id}", metadata={**t.metadata, "source": self.name})
            for t in tasks.values()
        )
        return {task.id: task for task in named}

    @cached_property
    def split_tasks(self) -> list[Task]:
        """Those of the config's split, or all, whatever labels they have."""
        tasks, split = self.all_tasks.values(), self.config.split
        if split is None:
            return list(tasks)
        splits = sorted({task.split for task in tasks if task.split})
        if not (meant := meant_by(split, splits)):
            where = f" of {self.name!r}" if self.name else ""
            raise ConfigError(
                f"no task{where} is in split {split!r}; the splits are: {', '.join(splits) or 'none'}"
            )
        return [task for task in tasks if task.split in meant]

    @cached_property
    def tasks(self) -> list[Task]:
        chosen = self.split_tasks
        usable = [task for task in chosen if not self.lacks(task)]
        needs = " and ".join(self.needs)
        if not usable:
            raise DataError(f"{self.config.env} needs tasks with {needs or 'a question'}, and none has")
        if len(usable) < len(chosen):
            logger.warning("left out %d task(s) without %s", len(chosen) - len(usable), needs)
        fields = self._scopes_fields(usable)
        if fields and capabilities_of(self.backend).filters and hasattr(self.backend, "check_filters"):
            self.backend.check_filters(fields)
        if fields:
            check_returned(self.backend, fields)
        is_scoped = self.config.scope or any(task.scope.filters or task.scope.exclude for task in usable)
        if (self.config.tasks or is_scoped) and self.config.corpus and "gold" in self.needs:
            self._warn_of_absent_gold(usable[:: 1 + len(usable) // TASKS_CHECKED])
        return usable

    def allows(self, task: Task, step: int) -> bool:
        """Whether the curriculum has reached this task. One that gives no hop count is always in it."""
        max_hops = self.at(step if self.config.schedule else 0)[0].max_hops
        return max_hops is None or hops_of(task) <= max_hops

    def setup(self, task: Task, draw: Draw) -> Setup:
        if lacks := self.lacks(task):
            raise DataError(f"task {task.id!r} has no {lacks[0]}, which its reward needs")
        config, score = self.at(draw.step if self.config.schedule else 0)
        if config.teacher and labels_lacking(task, self.needs):
            score = scorer({})
        seed = derive_seed(draw.seed, task.id, draw.visit, draw.sibling)
        looks = derive_seed(draw.seed, task.id, draw.visit) if config.share_disguise else seed
        seed = derive_seed(seed, draw.branch) if draw.branch else seed
        rng = random.Random(looks) if config.disguise_tools else None
        tools = self._reworded(rng) if rng else self.tools
        disguise = Disguise(self.names, derive_seed(looks, "names"))
        scope, backend = self.view(task)
        return Setup(
            config=config,
            task=task,
            draw=draw,
            seed=seed,
            backend=backend,
            tools=tools,
            system_prompt=self._system_prompt(config, tools, rng),
            question=disguise.show(task.question),
            mint=Mint(looks if config.aliases else 0, config.alias_length, config.alias_style),
            disguise=disguise,
            escape=self._escape,
            score=score,
            measure=self.kind.measure,
            source=self.name,
            values=MappingProxyType(deepcopy(dict(scope.values))),  # or a tool could change its task
            scripts=self.kind.scripts,
        )

    def view(self, task: Task) -> tuple[Scope, Backend]:
        """A task's whole scope, and the back end within it. Every search for a task goes through here."""
        with _about(task):
            scope = scope_of(task, self.config.scope)
            if (scope.filters or scope.exclude) and self.config.corpus is None:
                raise DataError(
                    "with no corpus, a scope's filters and exclusions apply to nothing; use values"
                )
            return scope, scoped(self.backend, scope)

    def _scopes_fields(self, tasks: list[Task]) -> dict[str, FieldKind]:
        """The fields that scopes filter on. A task whose scope is at fault must not wait for its turn."""
        fields: dict[str, FieldKind] = {}
        for task in tasks if self.config.scope else (task for task in tasks if task.scope.filters):
            with _about(task):
                fields |= {f.field: f.kind for f in checked_filters(scope_of(task, self.config.scope))}
        return fields

    def _at(self, step: int) -> tuple[EnvConfig, Scorer]:
        config = self.config.at(step)
        return config, scorer(self._reward_of(config))

    def _reward_of(self, config: EnvConfig) -> Terms:
        return (EnvConfig(reward=self.kind.reward) if config.reward is None else config).reward or {}

    def lacks(self, task: Task) -> list[str]:
        is_reward_only_logged = self.config.teacher and not self.config.teacher_weight
        return [] if is_reward_only_logged else labels_lacking(task, self.needs)

    async def unmet_facts(self, tasks: list[Task]) -> list[tuple[Task, Fact]]:
        """Those that no document within their task's scope meets. Tasks with one scope share a fetch."""
        alike, unmet = defaultdict(list), []
        for task in tasks:
            with _about(task):
                alike[repr(scope_of(task, self.config.scope))].append(task)
        for own in alike.values():
            ids = list({id: None for task in own for fact in task.gold for id in fact.documents})
            backend, found = self.view(own[0])[1], set()
            for start in range(0, len(ids), FETCH_BATCH):
                found |= {each.id for each in await backend.fetch(ids[start : start + FETCH_BATCH]) if each}
            unmet += [(task, fact) for task in own for fact in task.gold if found.isdisjoint(fact.documents)]
        return unmet

    def _warn_of_absent_gold(self, tasks: list[Task]) -> None:
        """A task file may be another corpus's, or name parents and titles that the back end cannot find."""
        try:
            unmet = run_sync(self.unmet_facts(tasks))
        except Failure:  # the episodes will report it
            return
        if unmet:
            logger.warning(
                "%d of %d tasks checked, such as %r, have gold that is not in %s or not in their scope, "
                "so cannot earn full reward",
                *(len({task.id for task, _ in unmet}), len(tasks), unmet[0][0].id, self.config.corpus),
            )

    def _system_prompt(self, config: EnvConfig, tools: list[Tool], rng: random.Random | None) -> str:
        """`{max_turns}` and a tool's name in braces are filled in. Other braces are text."""
        prompt = self.kind.instructions if config.system_prompt is None else config.system_prompt
        if not isinstance(prompt, str):
            prompt = " ".join(rng.choice(wordings) if rng else wordings[0] for wordings in prompt)
        values = {tool.name: tool.shown_name for tool in tools} | {"max_turns": str(config.max_turns)}
        return re.sub(r"\{(\w+)\}", lambda slot: values.get(slot[1], slot[0]), prompt).strip()

    def _reworded(self, rng: random.Random) -> list[Tool]:
        taken = {tool.name for tool in self.tools}
        shuffled = rng.sample(self.tools, len(self.tools))
        return [
            replace(tool, shown_as=other_names(tool.name, tool.parameters, taken, rng)) for tool in shuffled
        ]

    def tools_with_absolute_paths(self) -> dict[str, Any] | None:
        """The `tools` setting as it reads from any folder, if one of their settings is a path."""
        listed, paths = self._listed_tools(), {}
        for name, settings in listed.items():
            given = tool.settings if (tool := self._tool(name, settings)) else {}
            paths[name] = {key: to_jsonable_python(given[key]) for key in given if holds_path(given[key])}
        return {name: {**listed[name], **paths[name]} for name in listed} if any(paths.values()) else None

    def _listed_tools(self) -> Mapping[str, Mapping[str, Any]]:
        listed = self.kind.tools if self.config.tools is None else self.config.tools
        if not isinstance(listed, Mapping) and len(set(listed)) < len(listed):
            raise ConfigError(
                f"setting 'tools': two tools are named {Counter(listed).most_common(1)[0][0]!r}"
            )
        return listed if isinstance(listed, Mapping) else {name: {} for name in listed}

    def _tool(self, name: str, settings: Mapping[str, Any]) -> Tool | None:
        part = resolve("tool", name)
        try:  # a function of the config and the back end's capabilities may stand for a tool
            tool = part if isinstance(part, Tool) else part(self.config, capabilities_of(self.backend))
        except TypeError as error:
            raise ConfigError(f"tool {name!r} is not decorated with @searchenv.tool") from error
        return tool and tool.with_settings(settings)

    def _tools(self) -> list[Tool]:
        tools = [tool for listed in self._listed_tools().items() if (tool := self._tool(*listed))]
        if repeated := [name for name, count in Counter(tool.name for tool in tools).items() if count > 1]:
            raise ConfigError(f"setting 'tools': two tools are named {repeated[0]!r}")
        if not any(tool.final for tool in tools):
            raise ConfigError("setting 'tools': none of them ends the episode; add report_helpful_ids")
        if self.kind.team and any(tool.forgets for tool in tools):
            raise ConfigError("setting 'tools': a team's agents cannot prune; they fork to get more room")
        return tools
