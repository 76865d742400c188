"""A reward is a weighted sum of named functions of the record. It is a finite number, or an error by name."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from math import isfinite
from numbers import Real
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from searchenv.core.errors import ConfigError, prefixed
from searchenv.core.record import Outcome, Record
from searchenv.core.registry import resolve
from searchenv.rewards import answers, judging, parts, regions, teaching  # noqa: F401  they register

Scorer = Callable[[Record], Awaitable[tuple[float, dict[str, float]]]]


def scorer(reward: Mapping[str, Mapping[str, Any]]) -> Scorer:
    """Check the config's `reward` now, and return the function that gives a record's reward and its parts."""
    terms = []
    for name, settings in reward.items():
        function, options = resolve("reward", name), dict(settings)
        weight = _finite(options.pop("weight", 1), f"the weight of reward {name!r}")
        with prefixed(f"reward {name!r}", TypeError, becomes=ConfigError):
            inspect.signature(function).bind(None, **options)
        options = {key: _typed(name, function, key, value) for key, value in options.items()}
        terms.append((name.rpartition(":")[2], function, options, weight))

    async def score(record: Record) -> tuple[float, dict[str, float]]:
        total, named = 0.0, dict[str, float]()
        for name, function, options, weight in terms:
            result = function(record, **options)
            result = await result if inspect.isawaitable(result) else result
            values = dict(result) if isinstance(result, Mapping) else {"reward": result}
            values[name] = values.pop("reward", None)
            for part, value in values.items():
                key = f"{name}.{part}" if part in named else part
                named[key] = _finite(value, f"on task {record.task.id!r}, reward {part!r}")
            total += weight * float(values[name])
        return total, named

    return score


def measure(record: Record) -> dict[str, float]:
    """What an episode reports, whatever its reward. With no gold, no ranking is good or bad."""
    ranking = _measure_ranking(record) if record.task.gold else {}
    ranges = regions.measure_regions(record) if record.task.regions else {}
    return ranking | ranges | {"reported_documents": float(len(record.ranking))} | measure_turns(record)


def _measure_ranking(record: Record) -> dict[str, float]:
    return {
        "ndcg@10": parts.ndcg(record, 10),
        "ndcg": parts.ndcg(record),
        "recall": parts.recall(record),
        "precision": parts.precision(record),
        "f1": parts.f_beta(record),
        "trajectory_recall": parts.trajectory_recall(record),
    }


def measure_turns(record: Record) -> dict[str, float]:
    return {
        "reported": float(record.outcome is Outcome.REPORTED),
        "turns": float(record.turns),
        "calls": float(len(record.calls)),
        "format_errors": float(record.format_errors),
        "invented_ids": float(record.invented_ids),
        "sampled_tokens": float(record.sampled_tokens),
        "observed_tokens": float(record.observed_tokens),
    }


def measure_answer(record: Record) -> dict[str, float]:
    scores = {"exact_match": answers.exact_match(record), "answer_f1": answers.answer_f1(record)}
    return scores | measure(record)


def _typed(name: str, function: Callable[..., Any], key: str, value: Any) -> Any:
    """A parameter as its hint says. Unchecked, a bad one could fail just the episodes that reach its use."""
    try:
        hint = TypeAdapter(get_type_hints(function, include_extras=True)[key])
    except (KeyError, NameError, TypeError):
        return value
    try:
        try:
            return hint.validate_python(value)
        except ValidationError as error:
            if error.errors()[0]["type"] != "int_from_float":
                raise
            return hint.validate_python(round(value))  # a schedule passes through fractions
    except ValidationError as error:
        raise ConfigError(f"reward {name!r}, parameter {key!r}: {error.errors()[0]['msg']}") from None


def _finite(value: Any, what: str) -> float:
    if not isinstance(value, Real) or not isfinite(value):
        raise ConfigError(f"{what} is {value!r}, not a finite number")
    return float(value)
