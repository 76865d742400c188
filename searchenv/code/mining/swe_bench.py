"""SWE-bench's rows as tasks: the issue asks, and the fix's `patch`, not its tests, gives the labels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import searchenv
from searchenv import ConfigError
from searchenv.code.mining.changes import LeftOut, regions_of
from searchenv.code.mining.history import MAX_QUESTION_CHARS
from searchenv.code.trees import Repository, libgit2

COLUMNS = ("instance_id", "base_commit", "problem_statement", "patch")


def tasks_in_rows(
    rows: Iterable[Mapping[str, Any]],
    repositories: Mapping[str, Repository],
    left_out: Counter[str],
    advance: Callable[[], None],
) -> dict[str, list[searchenv.Task]]:
    """By repository, oldest first. A row belongs to whichever clone has its commit."""
    found, ids, root = defaultdict(list), set(), None
    for number, row in enumerate(rows, 1):
        advance()
        if lacks := [name for name in COLUMNS if not isinstance(row.get(name), str)]:
            raise ConfigError(f"row {number} has no {lacks[0]!r}; SWE-bench's have {', '.join(COLUMNS)}")
        try:
            if row["instance_id"] in ids:
                raise LeftOut("repeated_id")
            ids.add(row["instance_id"])
            if not 0 < len(question := row["problem_statement"].strip()) <= MAX_QUESTION_CHARS:
                raise LeftOut("long_message" if question else "short_message")
            name, commit = _home(row["base_commit"], repositories)
            root = repositories[name].root(commit)  # held, so that the next shares it
            regions = regions_of(_patches(row["patch"]), root)
        except LeftOut as reason:
            left_out[str(reason)] += 1
            continue
        task = searchenv.Task(
            row["instance_id"],
            question,
            split=str(row.get("split") or "") or None,
            metadata={"date": str(row["created_at"])} if row.get("created_at") else {},
            scope=searchenv.Scope(values={"repository": name, "commit": str(commit.id)}),
            regions=tuple(regions),
        )
        found[name].append((commit.commit_time, task))
    return {name: [task for _, task in sorted(own, key=lambda at: at[0])] for name, own in found.items()}


def _home(id: str, repositories: Mapping[str, Repository]) -> tuple[str, Any]:
    for name, repository in repositories.items():
        if (commit := repository.commit(id)) is not None:
            return name, commit
    raise LeftOut("commit_in_no_clone")


def _patches(text: str) -> list[Any]:
    try:
        return list(libgit2().Diff.parse_diff(text if text.endswith("\n") else f"{text}\n"))
    except (ValueError, KeyError, libgit2().GitError):
        raise LeftOut("patch_does_not_apply") from None
