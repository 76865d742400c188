"""Which tasks train and which validate. No question is on both sides, even under two members of a mixture."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, cycle, islice

from searchenv.analysis.audit.leaks import wording
from searchenv.core.config import EnvConfig
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError, DataError
from searchenv.core.hashing import derive_seed
from searchenv.core.log import logger
from searchenv.core.splits import role_of
from searchenv.envs.environment import MAX_MIXTURE_TASKS, Environment
from searchenv.envs.source import Source, hops_of

HELD_OUT_SHARE, MOST_VALIDATED = 0.1, 500


@dataclass(frozen=True)
class Splits:
    """`train` repeats a mixture's tasks by weight. The notes say where each list came from.

    Attributes:
        held: The `wording` of every question that must not train, validated on or not.
    """

    train: list[Task]
    validation: list[Task]
    held: frozenset[str]
    train_note: str
    validation_note: str


def choose_splits(env: Environment, seed: int, size: int | None = None) -> Splits:
    """`size` is how many tasks to validate on. A mixture's members share it equally."""
    members = len(env.sources)
    shares = [max(((size or MOST_VALIDATED) + n) // members, 1) for n in range(members)]
    parts = [
        _split(source, seed, share, is_asked=size is not None)
        for source, share in zip(env.sources, shares, strict=True)
    ]
    held = frozenset().union(*(part.held for part in parts))
    parts = [_without(held, part, source) for source, part in zip(env.sources, parts, strict=True)]
    if members == 1:
        return parts[0]
    span = max(len(part.train) / weight for part, weight in zip(parts, env.weights, strict=True))
    counts = [round(span * weight) for weight in env.weights]
    if sum(counts) > MAX_MIXTURE_TASKS:
        raise ConfigError("setting 'mixture': a member has too small a weight for its number of tasks")
    named = {source.name: part for source, part in zip(env.sources, parts, strict=True)}
    repeated = (islice(cycle(part.train), count) for part, count in zip(parts, counts, strict=True))
    return Splits(
        list(chain.from_iterable(repeated)),
        [task for part in parts for task in part.validation],
        held,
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


def _split(source: Source, seed: int, size: int, is_asked: bool) -> Splits:
    usable = Source(EnvConfig.load(source.config, split=None), source.name).tasks
    tasks = [task for task in usable if _ever_allowed(source, task)]
    present = sorted({task.split for task in tasks}, key=lambda name: name or "")
    training = _training_splits(source, present)
    train, note = [task for task in tasks if task.split in training], _describe(training, present)

    # Unusable and too long tasks count too: another environment or stage may test on them.
    reserved = {task.split for task in source.all_tasks.values()}.difference(training)
    reserved = {name for name in reserved if role_of(name) in ("validation", "test")}
    held = {wording(task.question) for task in source.all_tasks.values() if task.split in reserved}

    others = [name for name in present if name in reserved]
    if validating := [name for name in others if role_of(name) == "validation"] or others:
        pool, origin = [task for task in tasks if task.split in validating], _describe(validating, present)
        chosen = {task.id for task in _sample(pool, size, seed, source)}
        validation = [task for task in pool if task.id in chosen]
        origin += f", {size} of {len(pool)} with seed {seed}" if len(pool) > size else ""
    else:
        size = size if is_asked else min(max(round(len(train) * HELD_OUT_SHARE), 1), size)
        validation, origin = _sample(train, size, seed, source), f"held out from {note} with seed {seed}"
        chosen = {task.id for task in validation}
        train = [task for task in train if task.id not in chosen]
    if not train:
        fix = "lower --validation" if is_asked else "training needs at least two tasks"
        raise DataError(f"no task{_of(source)} is left to train on beside those to validate on; {fix}")
    held.update(wording(task.question) for task in validation)
    return Splits(train, validation, frozenset(held), note, origin)


def _training_splits(source: Source, present: list[str | None]) -> Sequence[str | None]:
    named = [name for name in present if name]
    if source.config.split:
        return sorted({task.split or "" for task in source.tasks})
    if training := [name for name in named if role_of(name) == "train"]:
        return training
    unknown = [name for name in named if role_of(name) is None]
    if unknown and len(present) > 1:  # one name for all tasks, such as their file's, hides no test set
        raise ConfigError(
            f"cannot tell whether split {unknown[0]!r}{_of(source)} is for training; "
            f"name the one that is with --split: {', '.join(named)}"
        )
    if unknown or None in present:
        return unknown or [None]
    training = [name for name in named if role_of(name) == "validation"] or named
    logger.warning("no split%s is for training, so %s trains", _of(source), _describe(training, present))
    return training


def _without(held: frozenset[str], part: Splits, source: Source) -> Splits:
    train = [task for task in part.train if wording(task.question) not in held]
    if not train:
        raise DataError(f"every training question{_of(source)} is one that is held out too")
    if leaked := len(part.train) - len(train):
        logger.warning("left out %d training task(s)%s whose question is held out too", leaked, _of(source))
    return replace(part, train=train, held=held)


def _sample(tasks: list[Task], size: int, seed: int, source: Source) -> list[Task]:
    prefix = f"{source.name}/" if source.name else ""  # members that share tasks hold out the same ones
    return sorted(tasks, key=lambda task: derive_seed(seed, "hold-out", task.id.removeprefix(prefix)))[:size]


def _describe(chosen: Sequence[str | None], present: Sequence[str | None]) -> str:
    if None not in chosen:
        return f"split {', '.join(map(repr, chosen))}"
    others = ", ".join(repr(name) for name in present if name)
    return f"tasks outside {others}" if others else "all tasks"


def _of(source: Source) -> str:
    return f" of {source.name!r}" if source.name else ""
