"""One self-contained page. Its summary covers the whole run, however few episodes it lists or holds.

Text from a run reaches the page only as JSON with no `<` in it, and the scripts only ever make text nodes of
it. The page's content policy lets nothing else run and nothing load.
"""

import base64
import gzip
import hashlib
import os
import shlex
from collections import defaultdict
from collections.abc import Collection
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import orjson

from searchenv.analysis.baselines import load_baselines
from searchenv.analysis.evaluation import Evaluation, systems
from searchenv.analysis.statistics import Means
from searchenv.analysis.viewer.rows import Row, choose, rows_of
from searchenv.analysis.viewer.score import Explainer
from searchenv.analysis.viewer.spelling import find_speller
from searchenv.analysis.viewer.targets import Targets
from searchenv.analysis.viewer.transcript import transcript
from searchenv.core.errors import DataError
from searchenv.core.files import write_whole
from searchenv.core.record import Trajectory
from searchenv.core.text import shorten
from searchenv.rollout.diagnostics import of_episode
from searchenv.rollout.runs import Run

HERE = Path(__file__).parent
SCRIPTS = (
    "dom",
    "address",
    "plots",
    "summary",
    "absent",
    "list",
    "tokens",
    "score",
    "team",
    "episode",
    "main",
)
TRANSCRIPTS = 512
LONGEST_QUESTION = 1000  # characters, in the list
PLOTTED = ("reward", "ndcg@10", "recall", "teacher_divergence")  # by training step


def write_page(
    run: Run,
    out: Path,
    *,
    transcripts: int = TRANSCRIPTS,
    tasks: Collection[str] = (),
    tokenizer: str | None = None,
    trust_remote_code: bool = False,
    corpus: str | None = None,
    pass_metric: str | None = None,
) -> dict[str, int]:
    """Returns how many episodes the run has, the page lists, and the page holds in full."""
    if unknown := set(tasks) - {key.task for key in run.places}:
        raise DataError(f"run {run.folder} has no task {min(unknown)!r}")
    if out.exists() and not (out.is_file() and out.suffix.lower() in (".html", ".htm")):
        raise DataError(f"{out} exists, and is not a page to replace; name an .html file")
    keys, explain, targets = run.group_keys(), Explainer(run.config), Targets(run, corpus)
    groups, questions, summary = _survey(run, pass_metric)
    rows = choose(groups, transcripts, tasks)
    held = [row for row in rows if row.held]

    def load(row: Row) -> Trajectory:
        return run.load(run.places[keys[row.group][row.place]])

    example = next((each for each in map(load, held) if each.segments), None)
    speller, no_tokens = find_speller(run, tokenizer, example, trust_remote_code) if example else (None, "")
    packs = {}
    for number, own in groupby(held, attrgetter("group")):
        group = {row.place: load(row) for row in own}
        episodes = {place: transcript(each, speller) | explain(each) for place, each in group.items()}
        config = explain.config_of(next(iter(group.values())).task)
        packs[number] = _pack({"episodes": episodes, "missed": targets.missed_by(group.values(), config)})

    counts = {"episodes": len(run), "listed": len(rows), "transcripts": len(held)}
    part = "".join(f"@{part}" for part in (run.step, run.role) if part is not None)
    flags = {
        "transcripts": None if transcripts == TRANSCRIPTS else transcripts,
        "tokenizer": speller.name if speller and speller.name != run.config.tokenizer else None,
        "trust-remote-code": trust_remote_code or None,
        "corpus": os.path.abspath(corpus) if corpus and os.path.isdir(corpus) else corpus,
        "pass-metric": pass_metric,
        "out": None if out == run.folder / "view.html" else out.absolute(),
    }
    data = summary | {
        "name": run.folder.resolve().name + part,
        "command": _command(f"{run.folder.resolve()}{part}", [*flags.items(), *(("task", t) for t in tasks)]),
        "settings": run.settings,
        "about": run.header["about"],
        "counts": counts,
        "rows": rows,
        "questions": {row.task: questions[row.task] for row in rows},
        "longest_question": LONGEST_QUESTION,
        "no_tokens": no_tokens,
        "packs": packs,
        # As text, since an action can be any 64-bit integer and JavaScript's numbers are not.
        "pieces": _pack([[text, *map(str, ids)] for text, ids in speller.numbers] if speller else []),
    }
    out.parent.mkdir(parents=True, exist_ok=True)
    write_whole(out, _html(data))
    return counts


def _survey(run: Run, pass_metric: str | None) -> tuple[list[list[Row]], dict[str, str], dict[str, Any]]:
    """Each group's rows, each task's question, and the summary, with the figures as `report` makes them."""
    evaluation, by_step = Evaluation(pass_metric), defaultdict[int, Means](Means)
    groups, questions = [], {}
    for number, group in enumerate(run.groups()):
        evaluation.add(group)
        groups.append(rows_of(number, group))
        questions[group[0].task.id] = shorten(group[0].task.question, LONGEST_QUESTION)
        for trajectory in group:
            if trajectory.reward is not None:
                values = {"reward": trajectory.reward} | trajectory.metrics | of_episode(trajectory)
                plotted = {name: value for name, value in values.items() if name.split("/")[-1] in PLOTTED}
                by_step[trajectory.draw.step].add(plotted)
    evaluation.add_baselines(load_baselines(run.folder))
    figures = evaluation.figures()
    steps = [{"step": step, **by_step[step].figures()} for step in sorted(by_step)]
    return groups, questions, {"figures": figures, "systems": list(systems(figures).items()), "steps": steps}


def _command(run: str, flags: list[tuple[str, Any]]) -> str:
    """What writes this page again, from any folder."""
    given = [
        f"--{name}" if value is True else f"--{name}={shlex.quote(str(value))}"
        for name, value in flags
        if value is not None
    ]
    return " ".join(["searchenv view", shlex.quote(run), *given])


def _pack(value: Any) -> str:
    """The browser unpacks it only when it is needed."""
    text = orjson.dumps(value, option=orjson.OPT_NON_STR_KEYS)
    return base64.b64encode(gzip.compress(text, 6, mtime=0)).decode()


def _html(data: dict[str, Any]) -> str:
    style = (HERE / "page.css").read_text("utf-8")
    script = '"use strict";\n' + "\n".join((HERE / f"{name}.js").read_text("utf-8") for name in SCRIPTS)
    text = orjson.dumps(data, option=orjson.OPT_NON_STR_KEYS).decode().replace("<", "\\u003c")

    def allowed(source: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"

    policy = f"default-src 'none'; img-src data:; style-src {allowed(style)}; script-src {allowed(script)}"
    page = (HERE / "page.html").read_text("utf-8")
    return page.format(policy=policy, style=style, data=text, script=script)
