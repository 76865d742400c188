"""What a trainer's writer is given: the environment, its rows, and the folder to fill."""

import heapq
import json
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from importlib import resources
from pathlib import Path
from typing import Any

import yaml

from searchenv.core.errors import ConfigError
from searchenv.core.text import well_formed
from searchenv.envs.environment import Environment
from searchenv.rollout.loop import first_agent
from searchenv.rollout.worker import Row
from searchenv.trainers.splits import Splits, choose_splits, stand_ins

CONFIG = "searchenv.yaml"
BATCH_SIZE = 32


@dataclass
class Job:
    """What a trainer's writer is given. Files appear together at the end, each at its `path`.

    Attributes:
        model: A hub name or an absolute path.
        run: With `min_reward`, where a supervised warm-up takes its episodes from.
        validation: The most tasks to validate on, if the user said.
        gpus: On each of `nodes` nodes. None leaves it to the recipe.
        asynchronous: Whether sampling goes on while the trainer steps.
        scheme: `macro` or `self_play`, for a trainer that takes advantages.
        figures: What the command reports. A writer may add to it.
    """

    env: Environment
    model: str
    out: Path
    staging: Path
    seed: int = 0
    run: Path | None = None
    min_reward: float | None = None
    validation: int | None = None
    gpus: int | None = None
    nodes: int = 1
    asynchronous: bool = False
    scheme: str | None = None
    figures: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def splits(self) -> Splits:
        splits = choose_splits(self.env, self.seed, self.validation)
        self.figures |= {"train": len(splits.train), "train_from": splits.train_note}
        self.figures |= {"validation": len(splits.validation), "validation_from": splits.validation_note}
        return splits

    @property
    def max_tokens(self) -> int:
        """The longest sequence, prompt included, at any training step."""
        return self.env.config.peak("max_tokens")

    @property
    def batch_size(self) -> int:
        """Tasks in a step. Trainers drop a batch that is not full."""
        return min(BATCH_SIZE, len(self.splits.train))

    @cached_property
    def prompt_tokens(self) -> int:
        """The longest first prompt. A task that leaves no room to play is refused here, not mid-run."""
        tasks = {task.id: task for task in [*self.splits.train, *self.splits.validation]}.values()
        encode, lengths = self.env.chat.codec.encode, []
        for source in self.env.sources:
            own = (task for task in tasks if self.env.source(task) is source)
            longest = heapq.nlargest(8, own, key=lambda task: len(encode(well_formed(task.question))))
            for step in {0, *source.config.schedule.get("max_tokens", ())}:
                started = (self.env.token_episode(task, step=step) for task in longest)
                lengths += [len(first_agent(played).context) for played in started]
        return max(lengths)

    @property
    def teachers(self) -> dict[str, str]:
        """The teacher for each `data_source` of the rows. Empty unless the run distils."""
        return {name or "searchenv": teacher for name, teacher in self.env.config.teachers().items()}

    def rows(self, validation: bool = False) -> list[dict[str, Any]]:
        """The columns that all trainers share. Adapters read only `searchenv`; `prompt` is for show."""
        tasks = self.splits.validation if validation else self.splits.train
        easier = [()] * len(tasks) if validation else stand_ins(self.env, tasks)
        return [
            {
                "prompt": [{"role": "user", "content": well_formed(task.question)}],
                "data_source": self.env.source(task).name or "searchenv",
                "searchenv": Row(task, index, validation, easier[index]).dumps(),
            }
            for index, task in enumerate(tasks)
        ]

    def path(self, name: str) -> str:
        return str(self.out / name)

    def write_text(self, name: str, text: str) -> str:
        """Like every `write_` method, it returns the file's `path`."""
        (self.staging / name).write_text(text, encoding="utf-8")
        return self.path(name)

    def write_yaml(self, name: str, value: Any) -> str:
        return self.write_text(name, yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=1000))

    def write_recipe(self, name: str, package: str, settings: Mapping[str, Any]) -> str:
        """The `recipe.yaml` of an adapter's package, with these dotted settings filled in."""
        for path, special in ((str(self.out), r"\$\{|[*?[]|::"), (self.model, r"\$\{")):
            if found := re.search(special, path):  # the trainer would expand it as a variable or a pattern
                raise ConfigError(f"the trainer cannot read a path with {found[0]!r} in it: {path}")
        recipe = yaml.safe_load((resources.files(package) / "recipe.yaml").read_text())
        for setting, value in settings.items():
            *sections, last = setting.split(".")
            reduce(lambda outer, section: outer.setdefault(section, {}), sections, recipe)[last] = value
        return self.write_yaml(name, recipe)

    def write_config(self) -> str:
        """The environment's settings, once its prompts are known to fit them."""
        self.figures |= {"prompt_tokens": self.prompt_tokens, "max_tokens": self.max_tokens}
        return self.write_yaml(CONFIG, self.env.config.to_json())

    def write_rows(self, name: str, rows: Iterable[Mapping[str, Any]]) -> str:
        """As Parquet or as JSON lines, by the name's suffix."""
        if name.endswith(".parquet"):
            import pyarrow as pa
            import pyarrow.parquet as pq

            pq.write_table(pa.Table.from_pylist(list(rows)), self.staging / name)
        else:
            with open(self.staging / name, "w") as file:
                file.writelines(json.dumps(row) + "\n" for row in rows)
        return self.path(name)

    def write_launch(self, command: Sequence[str], arguments: Sequence[str] = ()) -> str:
        """`train.sh`: the command, each of `arguments` on a line of its own, then the user's own."""
        from searchenv.trainers.reach import reach  # it loads the HTTP clients

        lines = " \\\n    ".join([shlex.join(command), *map(shlex.quote, arguments), '"$@"'])
        preamble, figures = reach(self.env)
        script = "\n".join(["#!/bin/sh", *preamble, f"exec {lines}\n"])
        self.figures |= figures | {"launch": self.write_text("train.sh", script)}
        (self.staging / "train.sh").chmod(0o755)
        return self.path("train.sh")
