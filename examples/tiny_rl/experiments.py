"""The runs. Each is evaluated on questions that share no name or document with its training questions."""

import json
import random
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from searchenv import Environment, Fact, Query, Task

from . import setting
from .evaluation import bm25, evaluate
from .model import Model
from .training import Optimizer, grpo_loss, warm_up


@dataclass(frozen=True)
class Experiment:
    seed: int = 2
    settings: dict[str, Any] = field(default_factory=dict)  # of the training environment
    questions: int | None = None  # to train on; by default all
    noisy: bool = False
    incomplete: bool = False
    scaled: bool = False  # whether advantages are divided by their group's deviation
    warm_up_steps: int = 600
    steps: int = 400
    evaluate_every: int = 50
    split: str = "test"
    held_out: int | None = None  # questions to evaluate on; by default all


FEW = Experiment(questions=32, evaluate_every=100)
EXPERIMENTS = {
    **{f"seed-{seed}": Experiment(seed) for seed in (2, 3, 4)},  # seed 1 was used for tuning
    "few-disguised": FEW,
    "few-aliased": replace(FEW, settings={"disguise_entities": None}),
    "few-plain": replace(FEW, settings={"disguise_entities": None, "aliases": False}),
    "noisy-labels": Experiment(noisy=True, evaluate_every=100),
    "missing-labels": Experiment(incomplete=True, evaluate_every=100),
    "scaled-advantages": Experiment(scaled=True, evaluate_every=100),
    "length-cost": Experiment(settings={"reward": {"search_v1": {"length_cost": 0.3}}}, evaluate_every=100),
    "default-reward": Experiment(settings={"reward": "default"}, evaluate_every=100),
}


async def run(name: str, experiment: Experiment, out: Path) -> dict[str, Any]:
    """Leaves NAME.json and NAME.pt in `out`."""
    config, seed = setting.build(out), experiment.seed
    model = await warmed_up(Environment(config, split="train"), experiment, out)
    seed_everything(seed)
    env = Environment(config, split="train", **experiment.settings)
    tasks = env.tasks[: experiment.questions]
    if experiment.noisy:
        tasks = [await with_unneeded_target(env, task) for task in tasks]
    if experiment.incomplete:
        tasks = list(map(with_missing_target, tasks))
    real = Environment(config, split=experiment.split, disguise_entities=None)
    held_out = real.tasks[: experiment.held_out]

    result: dict[str, Any] = {"bm25": await bm25(real, held_out), "curve": []}
    optimizer, started = Optimizer(model, 0.004), time.process_time()
    for step in range(experiment.steps + 1):
        if step % experiment.evaluate_every == 0 or step == experiment.steps:
            point = {"step": step, **await evaluate(model, real, held_out)}
            if experiment.questions:
                point["training_ndcg"] = (await evaluate(model, env, tasks))["ndcg"]
            result["curve"].append(point | {"cpu_seconds": round(time.process_time() - started)})
            print(name, *(f"{key}={value}" for key, value in result["curve"][-1].items()), flush=True)
        if step < experiment.steps:
            loss = await grpo_loss(model, env, tasks, seed, step, experiment.scaled)
            optimizer.step(loss, (step + 0.5) / experiment.steps)
    torch.save(model.state_dict(), out / f"{name}.pt")
    (out / f"{name}.json").write_text(json.dumps(result, indent=1))
    return result


async def warmed_up(env: Environment, experiment: Experiment, out: Path) -> Model:
    """Experiments with the same seed share one warm-up."""
    seed, steps = experiment.seed, experiment.warm_up_steps
    seed_everything(seed)
    model, saved = Model(len(env.chat.tokenizer)), out / f"warm-up-{seed}-{steps}.pt"
    if not saved.exists():
        started = time.process_time()
        await warm_up(model, env, steps, seed)
        torch.save(model.state_dict(), saved)
        print(f"warm-up seed={seed} cpu_seconds={time.process_time() - started:.0f}", flush=True)
    model.load_state_dict(torch.load(saved))
    return model


async def with_unneeded_target(env: Environment, task: Task) -> Task:
    """A labeller's mistake: one of the question's best three hits is marked gold, though it is not needed."""
    needed = {id for fact in task.gold for id in fact.documents}
    hits = [hit.document.id for hit in await env.backend.search(Query(task.question, 3, "bm25"))]
    return replace(task, gold=(*task.gold, Fact((random.choice([id for id in hits if id not in needed]),))))


def with_missing_target(task: Task) -> Task:
    """The opposite mistake: half of the two-hop questions lose the label of one hop or the other."""
    is_hit = len(task.gold) > 1 and random.random() < 0.5
    return replace(task, gold=(random.choice(task.gold),)) if is_hit else task


def seed_everything(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
