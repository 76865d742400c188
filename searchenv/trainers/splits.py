"""Which tasks train and which validate. No task is in both, even under two members of a mixture."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice

from searchenv.core.config import EnvConfig
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError, DataError
from searchenv.core.hashing import derive_seed
from searchenv.envs.environment import MAX_MIXTURE_TASKS, Environment
from searchenv.envs.source import Source, hops_of

VALIDATION = ("dev", "validation", "test")  # in order of preference
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 500


@dataclass(frozen=True)
class Splits:
    """`train` repeats a mixture's tasks by weight. The notes say where each list came from."""

    train: list[Task]
    validation: list[Task]
    train_note: str
    validation_note: str


def choose_splits(env: Environment, seed: int, size: int | None = None) -> Splits:
    parts = [_split(source, seed) for source in env.sources]
    if len(parts) == 1:
        return parts[0]
    held = {task.question for part in parts for task in part.validation}
    parts = [replace(part, train=[t for t in part.train if t.question not in held]) for part in parts]
    if empty := [source.name for source, part in zip(env.sources, parts, strict=True) if not part.train]:
        raise DataError(f"every training question of {empty[0]!r} is one that a member validates on")
    span = max(len(part.train) / weight for part, weight in zip(parts, env.weights, strict=True))
    counts = [round(span * weight) for weight in env.weights]
    if sum(counts) > MAX_MIXTURE_TASKS:
        raise ConfigError("setting 'mixture': a member has too small a weight for its number of tasks")
    named = {source.name: part for source, part in zip(env.sources, parts, strict=True)}
    return Splits(
        [
            task
            for part, count in zip(parts, counts, strict=True)
            for task in islice(cycle(part.train), count)
        ],
        [task for part in parts for task in part.validation],
        "; ".join(f"{name}: {part.train_note}" for name, part in named.items()),
        "; ".join(f"{name}: {part.validation_note}" for name, part in named.items()),
    )


def stand_ins(env: Environment, train: list[Task]) -> list[tuple[Task, ...]]:
    """A trainer draws its own rows, so each carries a training task for every stage that is below its own."""
    pools: dict[tuple[str | None, int], Iterator[Task]] = {}
    for source in env.sources:
        stages = [round(hops) for hops in source.config.schedule.get("max_hops", {}).values()]
        for hops in range(min(stages, default=0), max(stages, default=0)):
            within = [t for t in train if env.source(t) is source and hops_of(t) <= hops]
            if not within:
                raise ConfigError(f"schedule 'max_hops': no training task has at most {hops} hop(s)")
            pools[source.name, hops] = cycle(within)
    return [
        tuple(
            next(pool)
            for (name, hops), pool in reversed(pools.items())
            if name == env.source(task).name and hops < hops_of(task)
        )
        for task in train
    ]


def _ever_allowed(source: Source, task: Task) -> bool:
    return any(source.allows(task, step) for step in source.config.schedule.get("max_hops", [0]))


def _split(source: Source, seed: int) -> Splits:
    everything = Source(EnvConfig.load(source.config, split=None), source.name).tasks
    tasks = [task for task in everything if _ever_allowed(source, task)]
    present = {task.split for task in tasks}
    reserved = [name for name in VALIDATION if name in present]
    name = source.config.split or ("train" if "train" in present else None)
    if name is None and reserved and present == set(reserved):
        name = reserved[0]
    if name:
        chosen = source.tasks if source.config.split else tasks  # which refuses an unknown split by name
        train, note = [t for t in chosen if t.split == name and _ever_allowed(source, t)], f"split {name!r}"
    else:
        train = [task for task in tasks if task.split not in reserved]
        note = f"tasks outside {', '.join(map(repr, reserved))}" if reserved else "all tasks"

    if other := next((split for split in reserved if split != name), None):
        validation, validation_note = [task for task in tasks if task.split == other], f"split {other!r}"
    else:
        prefix = f"{source.name}/" if source.name else ""  # members that share tasks hold out the same ones
        shuffled = sorted(train, key=lambda task: derive_seed(seed, "hold-out", task.id.removeprefix(prefix)))
        validation = shuffled[: min(max(round(len(train) * HELD_OUT_SHARE), 1), MOST_HELD_OUT)]
        validation_note, held = f"held out from {note} with seed {seed}", {task.id for task in validation}
        train = [task for task in train if task.id not in held]
    if not train:
        whose = f" of {source.name!r}" if source.name else ""
        raise DataError(f"training needs at least two tasks{whose}: one to train on and one to validate on")
    return Splits(train, validation, note, validation_note)
