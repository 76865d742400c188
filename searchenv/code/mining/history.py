"""A commit as a task: its message asks, its parent is searched, and its changed lines are the labels."""

from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

import searchenv
from searchenv import ConfigError
from searchenv.code.mining.changes import LeftOut, is_generated, regions_of
from searchenv.code.mining.messages import gives_away, question_of
from searchenv.code.paths import id_of
from searchenv.code.trees import Folder, Repository, libgit2

MAX_QUESTION_CHARS = 20_000  # a longer one would leave little of the default context
MOST_DELTAS = 200  # with generated files and both halves of each rename
MOST_REGIONS = 30


class Limits(NamedTuple):
    """A change beyond `files` or `lines` is sweeping. `tasks` is for each repository, newest first."""

    files: int = 6
    lines: int = 300
    tasks: int | None = None


def tasks_in_history(
    name: str,
    repository: Repository,
    rev: str,
    limits: Limits,
    left_out: Counter[str],
    advance: Callable[[], None],
) -> list[searchenv.Task]:
    """Oldest first, and none before its own ancestor, whatever their clocks said."""
    if (tip := repository.commit(rev)) is None:
        raise ConfigError(f"{repository.path} has no commit {rev!r}")
    order, found, root = libgit2().enums.SortMode, dict[str, searchenv.Task](), None
    for commit in repository.git.walk(tip.id, order.TOPOLOGICAL | order.TIME):
        if len(found) == limits.tasks:
            break
        advance()
        try:
            question = _question(commit)
            root = repository.root(commit.parents[0])  # held, so that the next shares it
            task = _task(name, repository, commit, question, root, limits)
        except LeftOut as reason:
            left_out[str(reason)] += 1
            continue
        except (KeyError, libgit2().GitError) as error:
            raise ConfigError(
                f"{repository.path}: cannot read commit {commit.id} ({error}); "
                "clone it whole, without --filter"
            ) from None
        # Of a change and its cherry-pick the earlier stands, since the later's tree may hold the answer.
        if found.pop(key := " ".join(question.casefold().split()), None):
            left_out["repeated_message"] += 1
        found[key] = task
    return list(reversed(found.values()))


def _question(commit: Any) -> str:
    if len(commit.parent_ids) != 1:
        raise LeftOut("merge" if commit.parent_ids else "no_parent")
    if b"[bot]" in commit.author.raw_name:
        raise LeftOut("routine")
    try:
        message = commit.raw_message.decode(commit.message_encoding or "utf-8", "replace")
    except LookupError:
        message = commit.raw_message.decode(errors="replace")
    if len(message) > MAX_QUESTION_CHARS:
        raise LeftOut("long_message")
    return question_of(message)


def _task(
    name: str, repository: Repository, commit: Any, question: str, root: Folder, limits: Limits
) -> searchenv.Task:
    patches = _written(repository, commit, root, limits)
    if sum(sum(patch.line_stats[1:]) for patch in patches) > limits.lines:
        raise LeftOut("sweeping")
    if not (patches := [patch for patch in patches if not _only_spacing(patch)]):
        raise LeftOut("only_spacing_or_moves")
    if len(regions := regions_of(patches, root)) > MOST_REGIONS:
        raise LeftOut("sweeping")
    if gives_away(question, regions, root):
        raise LeftOut("gives_the_place_away")
    when = datetime.fromtimestamp(0, UTC) + timedelta(seconds=min(max(commit.commit_time, 0), 2**37))
    return searchenv.Task(
        f"{name}@{str(commit.id)[:12]}",
        question,
        metadata={"fix": str(commit.id), "date": when.isoformat()},
        scope=searchenv.Scope(values={"repository": name, "commit": str(commit.parent_ids[0])}),
        regions=tuple(regions),
    )


def _written(repository: Repository, commit: Any, root: Folder, limits: Limits) -> list[Any]:
    """The patches of the files that a person wrote. Those of the others are never computed."""
    diff = commit.parents[0].tree.diff_to_tree(commit.tree, context_lines=0)
    if len(diff) > max(MOST_DELTAS, 2 * limits.files):
        raise LeftOut("sweeping")
    after = repository.root(commit)

    def is_written(delta: Any) -> bool:
        sides = root.find(id_of(delta.old_file.raw_path)), after.find(id_of(delta.new_file.raw_path))
        return not any(file.note or is_generated(file) for file in sides if file)

    diff.find_similar(libgit2().enums.DiffFind.FIND_RENAMES)
    written = [at for at, delta in enumerate(diff.deltas) if is_written(delta)]
    if not written:
        raise LeftOut("generated" if len(diff) else "no_existing_lines")
    if len(written) > limits.files:
        raise LeftOut("sweeping")
    return [diff[at] for at in written]


def _only_spacing(patch: Any) -> bool:
    def side(origin: str) -> bytes:
        lines = (line.raw_content for hunk in patch.hunks for line in hunk.lines if line.origin == origin)
        return b"".join(b"".join(lines).split())

    return side("-") == side("+")
