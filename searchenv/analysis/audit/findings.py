"""What an audit can find, and what each finding does to the cleaned task file."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from searchenv.core.data import Fact, Task
from searchenv.core.errors import ConfigError

Action = Literal["drop", "fix", "keep"]

# A run's flags change nothing by default: fitting labels to a policy also rewards its mistakes.
ACTIONS: dict[str, Action] = {
    "unlabelled": "drop",
    "absent_gold": "drop",
    "unreachable_gold": "drop",
    "duplicate_gold": "fix",
    "unlabelled_copy": "fix",
    "duplicate_question": "drop",
    "leaked_question": "drop",
    "shared_gold": "keep",
    "one_search": "keep",
    "skipped_hop": "keep",
    "likely_spurious": "keep",
    "likely_missing": "keep",
    "judged_spurious": "fix",
    "unjudged": "keep",
}
FROM_RUN = ("likely_spurious", "likely_missing")
FROM_JUDGE = ("judged_spurious", "unjudged")
_REMOVES = ("absent_gold", "unreachable_gold", "likely_spurious", "judged_spurious")
_JOINS = ("duplicate_gold", "unlabelled_copy")
FIXABLE = (*_REMOVES, *_JOINS, "likely_missing")


@dataclass(frozen=True, slots=True)
class Finding:
    task: str
    check: str
    detail: str
    documents: tuple[str, ...] = ()


def choose_actions(drop: Iterable[str], fix: Iterable[str], keep: Iterable[str]) -> dict[str, Action]:
    """The defaults, under the checks that the user named for each action."""
    choices: dict[Action, Iterable[str]] = {"drop": drop, "fix": fix, "keep": keep}
    chosen: dict[str, Action] = {}
    for action, checks in choices.items():
        for check in checks:
            if check not in (known := FIXABLE if action == "fix" else ACTIONS):
                raise ConfigError(f"cannot {action} {check!r}; choose from {', '.join(known)}")
            if chosen.setdefault(check, action) != action:
                raise ConfigError(f"cannot both {chosen[check]} and {action} {check!r}")
    return ACTIONS | chosen


def cleaned(task: Task, findings: Sequence[Finding], actions: Mapping[str, Action]) -> Task | None:
    """The task with its fixes, which `metadata["audit"]` lists. None if it is dropped or has no gold left."""
    if any(actions[finding.check] == "drop" for finding in findings):
        return None
    if not (fixes := [finding for finding in findings if actions[finding.check] == "fix"]):
        return task
    gold = list(task.gold)
    # A fact goes with the copies that joined it.
    for fix in sorted(fixes, key=lambda fix: fix.check in _REMOVES):
        touched = [fact for fact in gold if not set(fact.documents).isdisjoint(fix.documents)]
        if fix.check in _REMOVES:
            gold = [fact for fact in gold if fact not in touched]
        elif not touched:
            gold.append(Fact(fix.documents))
        elif fix.check == "duplicate_gold":
            ids = tuple(dict.fromkeys(id for fact in touched for id in fact.documents))
            gold[gold.index(touched[0])] = Fact(ids, max(fact.grade for fact in touched))
            gold = [fact for fact in gold if fact not in touched[1:]]
        else:
            wider = {fact: tuple(dict.fromkeys(fact.documents + fix.documents)) for fact in touched}
            gold = [Fact(wider.get(fact, fact.documents), fact.grade) for fact in gold]
    metadata = {**task.metadata, "audit": sorted({fix.check for fix in fixes})}
    regions = tuple(each for each in task.regions if any(each.document in fact.documents for fact in gold))
    return replace(task, gold=tuple(gold), metadata=metadata, regions=regions) if gold else None
