"""What the commands that score runs share: naming a run, and printing its figures."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from rich.table import Column, Table
from typer import Argument, Option

from searchenv.analysis.evaluation import COSTS, RANKING, systems
from searchenv.cli._output import err, out, print_json, report
from searchenv.core.errors import DataError
from searchenv.core.record import ACTOR
from searchenv.rollout.diagnostics import BY_KIND
from searchenv.rollout.runs import Run

RunName = Annotated[str, Argument(help="A run folder. FOLDER@STEP or FOLDER@ROLE is that part of it.")]
PassMetric = Annotated[
    str | None, Option(help="An episode passes if this metric is 1. Default: exact_match or recall.")
]
TrecFolder = Annotated[Path | None, Option("--trec", help="Write TREC run and qrels files here.")]


def open_run(name: str) -> Run:
    """Roles have different rewards, so a run with several is read one role at a time."""
    chosen: dict[str, Any] = {}
    while "@" in name and not Path(name).exists():
        name, _, part = name.rpartition("@")
        chosen |= {"step": int(part)} if part.isdecimal() else {"role": part}
    run = Run(name, **chosen)
    if not len(run):
        where = "".join(f" {'at step' if what == 'step' else 'of role'} {chosen[what]}" for what in chosen)
        raise DataError(f"run {run.folder} has no episode{where}")
    roles = sorted({key.role for key in run.places})
    if len(roles) == 1:
        return run
    suffixes = " or ".join(f"@{role}" for role in roles)
    choice = f"run {run.folder} has several roles; add {suffixes} to its name"
    if ACTOR not in roles:
        raise DataError(choice)
    err.print(f"note: {choice}. This is @{ACTOR}")
    return Run(name, run.step, ACTOR)


def show(figures: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(figures)

    def cell(name: str) -> str:
        return estimate(figures[name], figures["intervals"][name])

    if compared := systems(figures):
        rows = [[label, *(cell(prefix + name) for name in RANKING)] for label, prefix in compared.items()]
        print_table(["mean [95%]", *RANKING], rows)
    lines = {name: figures[name] for name in ("tasks", "episodes", "failed", "outcomes")}
    estimated = figures["intervals"].keys() - {*RANKING, *COSTS, "ndcg"}
    lines |= {name: cell(name) for name in figures["intervals"] if name in estimated and "/" not in name}
    lines |= {name: value for name, value in figures.items() if name.endswith("/reward")}  # of each member
    lines |= {name: figures[name] for name in (*COSTS, "seconds", "format_errors") if name in figures}
    diagnostics = dict(figures["diagnostics"])
    lines |= {f"  {kind}": count for kind, name in BY_KIND.items() if (count := diagnostics.pop(name, 0))}
    others = ("invented_ids", "engine", "token_exact", "backend", "last_failure")
    report(lines | {name: figures[name] for name in others if name in figures} | diagnostics, as_json=False)
    for warning in figures["warnings"].values():
        out.print(f"note: {warning}", style="yellow", soft_wrap=True)


def estimate(mean: float, interval: Sequence[float] | None, sign: str = "") -> str:
    digits = 0 if abs(mean) >= 100 else 3
    ends = f" [{interval[0]:.{digits}f}, {interval[1]:.{digits}f}]" if interval else ""
    return f"{mean:{sign}.{digits}f}{ends}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(*(Column(name, overflow="fold") for name in header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    out.print(table, "")
