"""One table of the saved evaluations, and their differences task by task."""

import asyncio
import json
import subprocess
from pathlib import Path
from typing import Any

import searchenv

METRICS = ("ndcg@10", "recall", "precision", "reward")
PAIRS = (("base", "warm-up"), ("warm-up", "rl"), ("bm25", "rl"))


def play_bm25(runs: Path) -> None:
    """On the tasks that the models played, but under the default budgets, with room for its ten results."""
    tasks = [trajectory.task for trajectory in searchenv.Run(runs / "rl")]
    env = searchenv.Environment(env="searchenv/Search-v1", corpus="corpus")
    with searchenv.RunWriter(runs / "bm25", env, policy="bm25") as run:
        asyncio.run(searchenv.run_groups(env, searchenv.policy("bm25"), tasks, run=run))


def table(runs: Path) -> str:
    rows = [["", *METRICS, "format errors"], ["---"] + ["--:"] * (len(METRICS) + 1)]
    for name in ("base", "warm-up", "rl", "bm25"):
        figures = ask("report", runs / name)
        cells = (cell(figures[metric], figures["intervals"][metric]) for metric in METRICS)
        rows.append([name, *cells, f"{figures['format_errors']:.2f}"])
    for first, second in PAIRS:
        paired = ask("compare", runs / first, runs / second)["metrics"]
        cells = (cell(paired[metric]["difference"], paired[metric]["interval"], "+") for metric in METRICS)
        rows.append([f"{second} less {first}", *cells, ""])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def ask(command: str, *runs: Path) -> dict[str, Any]:
    return json.loads(subprocess.check_output(["searchenv", command, *runs, "--json"]))


def cell(mean: float, interval: list[float], sign: str = "") -> str:
    return f"{mean:{sign}.3f} [{interval[0]:.3f}, {interval[1]:.3f}]"
