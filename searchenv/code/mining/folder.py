"""Writes mined tasks as a folder that serves as a corpus. It appears whole or not at all."""

import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import searchenv
from searchenv import ConfigError
from searchenv.code.backend import MANIFEST
from searchenv.code.mining.history import Limits, tasks_in_history
from searchenv.code.mining.swe_bench import tasks_in_rows
from searchenv.code.trees import Repository


def mine(
    paths: Sequence[Path],
    out: Path,
    *,
    rows: Iterable[Mapping[str, Any]] | None = None,
    rev: str = "HEAD",
    limits: Limits | None = None,
    held_out: float = 0.2,
    advance: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Write the tasks of these repositories' history, or of SWE-bench's `rows`, and return their counts.

    Args:
        held_out: The newest share of each repository's tasks, half for validation and then half for test.
    """
    out, limits, left_out = out.expanduser().absolute(), limits or Limits(), Counter[str]()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ConfigError(f"{out} exists; choose another folder")
    if not 0 <= held_out <= 1:
        raise ConfigError(f"the share to hold out is from 0 to 1, not {held_out}")
    repositories = _named(paths)
    if rows is None:
        found = {
            name: tasks_in_history(name, repository, rev, limits, left_out, advance)
            for name, repository in repositories.items()
        }
    else:
        found = tasks_in_rows(rows, repositories, left_out, advance)
    tasks = [task for own in found.values() for task in _split(own[-(limits.tasks or 0) :], held_out)]
    if not tasks:
        reasons = ", ".join(f"{count} {reason}" for reason, count in left_out.most_common())
        raise ConfigError(f"nothing makes a task; left out: {reasons or 'nothing'}")
    places = {name: str(repositories[name].path) for name, own in found.items() if own}
    manifest = {"version": 1, "env": "searchenv/Code-v0", "backend": "gitrepo", "repositories": places}
    _write(out, manifest, tasks)
    splits = dict(Counter(task.split for task in tasks))
    return {"out": str(out), "tasks": len(tasks), "splits": splits, "left_out": dict(left_out.most_common())}


def _named(paths: Sequence[Path]) -> dict[str, Repository]:
    repositories: dict[str, Repository] = {}
    for path in dict.fromkeys(path.expanduser().resolve() for path in paths):
        name = (path.parent if path.name == ".git" else path).name.removesuffix(".git")
        if name in repositories:
            raise ConfigError(f"{repositories[name].path} and {path} have one name; rename either")
        repositories[name] = Repository(path)
    return repositories


def _split(tasks: list[searchenv.Task], held_out: float) -> Iterator[searchenv.Task]:
    """By time, so that no tree that trains holds the answer to a task that does not."""
    held = round(len(tasks) * held_out)
    splits = ["train"] * (len(tasks) - held) + ["validation"] * (held // 2) + ["test"] * (held - held // 2)
    return (replace(task, split=task.split or split) for task, split in zip(tasks, splits, strict=True))


def _write(out: Path, manifest: dict[str, Any], tasks: list[searchenv.Task]) -> None:
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}-", dir=out.parent) as scratch:
        (staging := Path(scratch, "folder")).mkdir()
        (staging / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
        (staging / "tasks.jsonl").write_text("".join(json.dumps(task.to_json()) + "\n" for task in tasks))
        staging.replace(out)
