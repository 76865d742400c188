"""Makes attempts until enough are kept. The tasks depend on the model's replies, never on their timing."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any

from searchenv.backends.local.manifest import TASKS, is_corpus
from searchenv.backends.local.store import Store
from searchenv.clients.chat_api import ChatApi
from searchenv.core.concurrency import each
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError, Failure, OutageError, UsageError, prefixed
from searchenv.envs.environment import Environment
from searchenv.envs.handles import tasks_of
from searchenv.ingest.tasks import write_tasks
from searchenv.rollout.runs import Run
from searchenv.synthesis import judge
from searchenv.synthesis.model import CHARS_PER_TOKEN, TRIES, Model, listing
from searchenv.synthesis.outputs import claimed, write_report
from searchenv.synthesis.writing import drafting
from searchenv.synthesis.writing.briefs import MAX_HOPS, Brief, Briefs, family
from searchenv.synthesis.writing.splitting import split_by_cluster

SAMPLED_BRIEFS = 20
DRAFT_TOKENS, VERDICT_TOKENS = 200, 30  # usual replies, without reasoning

Results = dict[int, Task | str]  # for each attempt, its task or the reason that it has none


@dataclass(frozen=True)
class Settings:
    """`docs/questions.md` describes each. Prices are for a million tokens."""

    count: int = 100
    max_attempts: int | None = None
    hops: Sequence[int] = (2, 3)
    seed: int = 0
    held_out: float = 0.1
    concurrency: int = 16
    max_tokens: int = 2048
    json_schema: bool = False
    input_price: float | None = None
    output_price: float | None = None

    @property
    def attempts(self) -> int:
        return self.max_attempts or 5 * self.count

    def cost(self, input_tokens: float, output_tokens: float) -> float | None:
        if self.input_price is None and self.output_price is None:
            return None
        return (input_tokens * (self.input_price or 0) + output_tokens * (self.output_price or 0)) / 1e6


class Job:
    """Writes questions for an environment's corpus; given a run, for what its policy missed."""

    def __init__(self, env: Environment, settings: Settings, run: Run | None = None) -> None:
        corpus = Path(env.config.corpus or "").expanduser()
        if not env.config.corpus or not is_corpus(corpus):
            raise ConfigError("questions are written for one corpus folder; build it with `searchenv index`")
        if not settings.hops or not all(2 <= hops <= MAX_HOPS for hops in settings.hops):
            raise ConfigError(f"hops must be from 2 to {MAX_HOPS}")
        self.env, self.settings, self.run, self.store = env, settings, run, Store(corpus / "documents")
        known = _task_set(env, run) if run is not None else ()
        self.briefs = Briefs(self.store, env.backend, settings.hops, settings.seed, run, known)

    async def estimate(self) -> dict[str, Any]:
        """Calls, tokens and cost from a sample of real prompts. It calls no model."""
        settings = self.settings
        briefs = [await self.briefs.make(n) for n in range(min(SAMPLED_BRIEFS, settings.attempts))]

        def figures(times: int, at_worst: bool) -> dict[str, Any]:
            work = [_work(brief, len(brief.documents) if at_worst else brief.hops) for brief in briefs]
            calls, read = (times * mean(column) for column in zip(*work, strict=True))
            usual = times * DRAFT_TOKENS + (calls - times) * VERDICT_TOKENS
            written = calls * settings.max_tokens if at_worst else usual
            counts = {"calls": round(calls), "input_tokens": round(read), "output_tokens": round(written)}
            return counts | {"cost": settings.cost(read, written)}

        return {
            "if_all_are_kept": figures(min(settings.count, settings.attempts), False),
            "at_worst": figures(settings.attempts * TRIES, True),
        }

    async def write(
        self, api: ChatApi, out: Path, advance: Callable[[], None] = lambda: None
    ) -> dict[str, Any]:
        """Write `tasks.jsonl` and a report into `out`, or continue there. Returns the report."""
        settings = self.settings
        defining = {
            "corpus version": self.env.fingerprint,
            "model": await api.model_name(),
            "run": None if self.run is None else [str(self.run.folder.resolve()), len(self.run)],
        } | {name: getattr(settings, name) for name in ("seed", "hops", "max_tokens", "json_schema")}
        with claimed(out, "generate", defining):
            model, results = Model(api, out, settings.max_tokens, settings.json_schema), Results()
            try:
                await self._attempt_all(model, results, advance)
            except Failure as failure:
                if model.usage["calls"]:  # else an earlier, longer file would give way to part of itself
                    self._save(results, model, out)
                raise OutageError(f"{failure}. Replies are saved: run the command again to resume") from None
            return self._save(results, model, out)

    async def _attempt_all(self, model: Model, results: Results, advance: Callable[[], None]) -> None:
        """Never more are under way than are still wanted, so none is paid for and then left over."""
        settings, kept = self.settings, set[str]()
        numbers = (number for number in range(settings.attempts))

        async def keep_one(_: int) -> None:
            for number in numbers:
                try:
                    brief = await self.briefs.make(number)
                    task = await drafting.attempt(brief, model, self.env.backend, self.briefs.reserved)
                except drafting.Rejected as rejection:
                    results[number] = str(rejection)
                except Exception:
                    numbers.close()  # the others finish the attempt that they are on, and make no more
                    raise
                else:
                    results[number] = task
                    if task.id not in kept:
                        kept.add(task.id)
                        advance()
                        return
                await asyncio.sleep(0)  # saved replies never wait, and Ctrl-C needs the loop to turn

        await each(range(settings.count), keep_one, limit=settings.concurrency, cancel=False)

    def _save(self, results: Results, model: Model, out: Path) -> dict[str, Any]:
        kept, rejected = dict[str, Task](), Counter[str]()
        for _, result in sorted(results.items()):
            if isinstance(result, str) or result.id in kept:
                rejected[result if isinstance(result, str) else "duplicate"] += 1
            else:
                kept[result.id] = result
        held_out = self.settings.held_out if self.run is None else 0  # aimed questions are for training
        tasks = split_by_cluster(list(kept.values()), self._family, held_out)
        write_tasks(tasks, out / TASKS)
        report = {
            "tasks": len(tasks),
            "attempts": len(results),
            "yield": len(tasks) / len(results) if results else None,
            "rejected": dict(rejected.most_common()),
            "splits": dict(Counter(task.split for task in tasks).most_common()),
            **model.usage,
            "cost": self.settings.cost(model.usage["input_tokens"], model.usage["output_tokens"]),
            "task_file": str(out / TASKS),
        }
        write_report(out, "generate", report)
        return report

    def _family(self, id: str) -> str:
        document = self.store.get(id)
        return family(document) if document else id


def _work(brief: Brief, targets: int) -> tuple[int, float]:
    """The calls and input tokens of an attempt that reaches every check."""
    length = len(listing(brief.documents)) / len(brief.documents)
    writing = len(drafting.WRITE) + len(drafting.material(brief))
    answering = (targets + 1) * len(judge.ANSWER) + targets * targets * length
    copying = targets * (len(judge.COPIES) + drafting.COPY_CANDIDATES * length)
    return 2 + 2 * targets, (writing + answering + copying) / CHARS_PER_TOKEN


def _task_set(env: Environment, run: Run) -> list[Task]:
    """The tasks that the run was drawn from, whose held-out ones must not be trained on."""
    problem = f"cannot read the tasks of run {run.folder}, so name them with --tasks"
    with prefixed(problem, UsageError, OSError, becomes=ConfigError):
        return list(tasks_of(env.config if env.config.tasks else run.config).values())
