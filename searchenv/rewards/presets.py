"""Whole rewards. Each returns its value as `reward`, beside the parts that went into it.

`docs/rewards.md` says which coefficients are published and which are ours.
"""

from itertools import groupby

from pydantic import PositiveFloat

from searchenv.core.record import Record
from searchenv.rewards import parts
from searchenv.rewards.traits import built_in

REPORT_CREDIT = 0.1


@built_in("gold")
def default(
    record: Record, length_soft: parts.Limit = None, length_hard: parts.Limit = None
) -> dict[str, float]:
    """Costs only scale the NDCG term, and never to zero, so quit <= miss < any hit whatever they are."""
    ndcg, precision = parts.ndcg(record), parts.precision(record)
    quality = ndcg * (0.7 + 0.3 * precision)
    return {"ndcg": ndcg, "precision": precision} | scaled(record, quality, length_soft, length_hard)


def scaled(record: Record, quality: float, soft: float | None, hard: float | None) -> dict[str, float]:
    """The credit for a valid report, plus `quality` less at most 20% for format and 30% for length."""
    valid, format, length = parts.valid_report(record), parts.format(record), parts.length(record, soft, hard)
    earned = (1 - REPORT_CREDIT) * quality * (0.8 + 0.2 * format) * (0.7 + 0.3 * length)
    reward = REPORT_CREDIT * valid + earned
    return {"valid_report": valid, "format": format, "length": length, "reward": reward}


@built_in("gold")
def sid1(
    record: Record, length_soft: parts.Limit = None, length_hard: parts.Limit = None
) -> dict[str, float]:
    """SID-1's NDCG with no cutoff, under which wrong ids at the end are free."""
    return _with_format_and_length(record, "ndcg", parts.ndcg(record), length_soft, length_hard)


@built_in("gold")
def sid1_f1(
    record: Record, length_soft: parts.Limit = None, length_hard: parts.Limit = None
) -> dict[str, float]:
    """The same with F1, for short and precise reports."""
    return _with_format_and_length(record, "f1", parts.f_beta(record), length_soft, length_hard)


@built_in("gold", bounds=(0, 2))
def context1(
    record: Record, beta: PositiveFloat = 4.0, turns_soft: float = 64, turns_hard: float = 128
) -> dict[str, float]:
    """Context-1's F-beta and trajectory recall, less its penalties for turns and for pruning in a row."""
    listed = record.task.metadata.get("answer_documents", ())
    bearing = {str(id) for id in (listed if isinstance(listed, list | tuple) else [listed]) if id is not None}
    scores = {
        "f_beta": parts.f_beta(record, beta),
        "trajectory_recall": parts.trajectory_recall(record),
        "answer_bonus": float(any(id in bearing for id in record.ranking)),
        "prune_penalty": min(0.1 * _prunes_beyond_three(record), 0.5),
        "turn_penalty": 0.5 * (1 - parts.turns(record, turns_soft, turns_hard)),
    }
    earned = 0.7 * scores["f_beta"] + 0.3 * scores["trajectory_recall"] + scores["answer_bonus"]
    penalised = max(earned - scores["prune_penalty"] - scores["turn_penalty"], min(0.001, earned))
    return scores | {"reward": parts.valid_report(record) * penalised}


def _with_format_and_length(
    record: Record, name: str, quality: float, soft: float | None, hard: float | None
) -> dict[str, float]:
    format, length = parts.valid_report(record) * parts.format(record), parts.length(record, soft, hard)
    reward = 0.1 * format + 0.9 * quality * (0.9 + 0.1 * length)
    return {name: quality, "format": format, "length": length, "reward": reward}


def _prunes_beyond_three(record: Record) -> int:
    runs = groupby(call.name in record.forgetting_tools for call in record.calls)
    streaks = [len(list(calls)) for are_prunes, calls in runs if are_prunes]
    return sum(max(0, streak - 3) for streak in streaks)
