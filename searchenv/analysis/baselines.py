"""One-shot retrieval: the whole question as the only query, in the task's scope, and the top ten reported."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from searchenv.backends.protocol import Query, capabilities_of
from searchenv.backends.served.wire import MAX_QUERY_CHARS
from searchenv.core.concurrency import each
from searchenv.core.data import Task
from searchenv.core.errors import DataError, Failure, ToolError
from searchenv.core.files import write_whole
from searchenv.core.log import logger
from searchenv.envs.environment import Environment

FILE, VERSION = "baselines.json", 1
DEPTH, CONCURRENCY = 10, 32

Baselines = dict[str, dict[str, list[str]]]  # by search mode, then by task


async def one_shot(env: Environment, tasks: Iterable[Task]) -> Baselines:
    """By BM25, and by the mode of the policy's `search`. An outage costs the baselines, and nothing else."""
    baselines: Baselines = defaultdict(dict)

    async def search(task: Task) -> None:
        source = env.source(task)
        backend, text = source.view(task)[1], task.question[:MAX_QUERY_CHARS]
        offered = capabilities_of(backend)
        if text != task.question:
            logger.warning("baselines search only the first %d characters of task %r", len(text), task.id)
        for mode in sorted({"bm25", source.config.search_mode or offered.best_mode} & offered.modes):
            hits = await backend.search(Query(text, DEPTH, offered.choose_mode(mode)))
            baselines[mode][task.id] = [hit.document.id for hit in hits]

    try:
        await each(tasks, search, limit=CONCURRENCY)
    except (Failure, ToolError) as failure:
        logger.warning("no baselines, since a search failed: %s", failure)
        return {}
    return dict(baselines)


def save_baselines(folder: Path, baselines: Baselines) -> None:
    """Those of other tasks that the folder holds are kept."""
    saved = load_baselines(folder)
    merged = saved | {mode: saved.get(mode, {}) | rankings for mode, rankings in baselines.items()}
    if merged != saved:
        write_whole(folder / FILE, json.dumps({"version": VERSION, "rankings": merged}))


def load_baselines(folder: Path) -> Baselines:
    try:
        saved = json.loads((folder / FILE).read_bytes())
        if saved["version"] <= VERSION:
            return saved["rankings"]
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{folder / FILE} is damaged; delete it, and `eval` will write it again") from None
    raise DataError(f"{folder / FILE} has format version {saved['version']}; upgrade searchenv to read it")
