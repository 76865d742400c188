"""Labels that a run's rollouts disagree with, together. These are suspicions: siblings can share a mistake.

A rollout that stops early leaves out good gold, and one that goes astray reports wrong documents. So where a
task has an answer to look for, only the rollouts whose report contains it are witnesses.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping, Sequence
from statistics import mean

from searchenv.analysis.audit.findings import Finding
from searchenv.analysis.audit.gold import Corpus, bears_answer, literal_answers
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError
from searchenv.core.record import Outcome
from searchenv.rewards.metrics import precision
from searchenv.rollout.runs import Run

FEWEST_REPORTS = 4
LATEST_REPORTS = 32  # of a task, since a training run's first ones say little
FEWEST_WITNESSES = 2
AGREED = 0.5  # more than this share of the witnesses report a missing label
RARE = 0.15  # at most this share of all reports have a spurious one
LOWEST_PRECISION = 0.5  # of the run; a policy that reports everything agrees with itself about anything

Reports = Sequence[Sequence[str]]


def reports_of(run: Run, tasks: Mapping[str, Task]) -> tuple[Mapping[str, Reports], str | None]:
    """The reports of each task that has enough of them; or none, with the reason."""
    found: defaultdict[str, deque[Sequence[str]]] = defaultdict(lambda: deque(maxlen=LATEST_REPORTS))
    played = False
    for trajectory in run:
        task = tasks.get(trajectory.task.id)
        if task and task.question == trajectory.task.question:
            played = True
            if trajectory.outcome is Outcome.REPORTED and trajectory.record.ranking and task.gold:
                found[task.id].append(trajectory.record.ranking)
    if not played:
        raise ConfigError(f"run {run.folder} played none of these tasks")
    enough = {id: reports for id, reports in found.items() if len(reports) >= FEWEST_REPORTS}
    if not enough:
        return {}, f"no task has {FEWEST_REPORTS} reports to compare; make the run with --group 8"
    exact = mean(precision(ids, tasks[id].gold) for id, reports in enough.items() for ids in reports)
    if exact < LOWEST_PRECISION:
        return {}, f"its precision is {exact:.2f}, too low for its agreement to be evidence"
    return enough, None


async def check_agreement(task: Task, reports: Reports, corpus: Corpus) -> list[Finding]:
    witnesses = reports
    if literal_answers(task):
        reported = await corpus.documents(list({id for ids in reports for id in ids}))
        bearing = {id for id, document in reported.items() if bears_answer(document, task)}
        witnesses = [ids for ids in reports if not bearing.isdisjoint(ids)]
    votes = Counter(id for ids in witnesses for id in ids)
    majority = [id for id, count in votes.items() if count > AGREED * len(witnesses)]
    agreed = [id for id in majority if votes[id] >= FEWEST_WITNESSES]
    if not agreed:
        return []
    findings, gold = [], {id for fact in task.gold for id in fact.documents}
    for fact in task.gold:
        count = sum(not set(fact.documents).isdisjoint(ids) for ids in reports)
        if count <= RARE * len(reports):
            detail = f"in {count} of {len(reports)} reports, which agree on other documents"
            findings.append(Finding(task.id, "likely_spurious", detail, fact.documents))
    for id in agreed:
        if id not in gold:
            detail = f"in {votes[id]} of the {len(witnesses)} reports that count"
            findings.append(Finding(task.id, "likely_missing", detail, (id,)))
    return findings
