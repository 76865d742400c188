"""An export's own `train.sh`, through verl's `fit()` on real Ray and TransferQueue, with real vLLM."""

import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pytest
import yaml

import searchenv
from searchenv.cli import main
from tests.adapters.contract import Sequence, trained_turns
from tests.engines.processes import CONTEXT, PATIENCE, kill, launch

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
HELD_OUT, STEPS = "source", 2
SETTINGS = {
    "env": "searchenv/Prune-v1",
    "system_prompt": "Find the documents.",
    "tools": ["search", "prune", "report_helpful_ids"],
    "snippet_words": 5,
    "alias_length": 3,
    "max_turns": 3,
    "max_tokens": CONTEXT,
    "max_turn_tokens": 96,
    "report_tokens": 96,
    "prune_soft": 0.9,
    "prune_hard": 0.95,
}
# They make the run small, and its results readable.
OVERRIDES = f"""
    trainer.total_training_steps={STEPS} trainer.logger=[file] actor_rollout_ref.rollout.n=4
    actor_rollout_ref.rollout.agent.num_workers=2 reward.num_workers=1 data.dataloader_num_workers=0
    transfer_queue.backend.SimpleStorage.num_data_storage_units=1 ray_kwargs.ray_init.num_cpus=6
    +ray_kwargs.ray_init.object_store_memory=200000000
"""


def export(corpus, model, work):
    tasks = searchenv.Environment(corpus=corpus).tasks
    rows = (task.to_json() | {"split": "dev" if task.id == HELD_OUT else "train"} for task in tasks)
    (work / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (work / "env.yaml").write_text(yaml.safe_dump(SETTINGS))
    flags = ["--tasks", work / "tasks.jsonl", "--config", work / "env.yaml", "--out", work / "export"]
    assert main(["export", corpus, "--trainer", "verl", "--model", model, *map(str, flags)]) == 0
    return work / "export"


@pytest.fixture(scope="module")
def fit(_server, demo_corpus, folder, tmp_path_factory):
    _server.start()
    work = tmp_path_factory.mktemp("verl")
    out, python = export(demo_corpus, folder, work), work / "python"
    python.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -c "import tests.engines.verl_on_cpu as m; m.main()" "$@"'
    )
    python.chmod(0o755)
    with tempfile.TemporaryDirectory() as short:  # Ray's sockets need a short path
        process = launch(
            [out / "train.sh", *OVERRIDES.split(), f"searchenv.run={work / 'episodes'}"],
            work / "log",
            cwd=work,
            PATH=f"{work}:{os.environ['PATH']}",
            PYTHONPATH=f"{os.environ['PYTHONPATH']}:{ROOT}",
            RAY_TMPDIR=short,
            HF_DATASETS_CACHE=str(work / "datasets"),
            VERL_FILE_LOGGER_PATH=str(work / "logged"),
            NOTES=str(work),
            VLLM_URL=_server.url,
            HELD_OUT=HELD_OUT,
        )
        try:
            assert process.wait(PATIENCE) == 0, (work / "log").read_text()[-8000:]
        finally:
            kill(process)

    def read(name):
        return [json.loads(line) for line in (work / name).read_text().splitlines()]

    batches = read("batches")
    for batch in batches:
        rows = [Sequence(*row) for row in batch["rows"]]
        batch["rows"] = [row for row, padding in zip(rows, batch["padding"], strict=True) if not padding]
        batch["padding"] = [row for row, padding in zip(rows, batch["padding"], strict=True) if padding]
    return SimpleNamespace(
        out=out,
        batches=batches,
        rows=[row for batch in batches for row in batch["rows"]],
        turns=read("turns"),
        logged={entry["step"]: entry["data"] for entry in read("logged")},
        left=read("left")[0],
        played=list(searchenv.Run(work / "episodes" / "train")),
    )


def episodes(fit):
    """Each trained episode's rows, by its group and sibling."""
    found = defaultdict(list)
    for row in sorted(fit.rows, key=lambda row: row.group):
        group, sibling, _ = row.group.split("_")
        found[group, int(sibling)].append(row)
    return found


def test_loss_falls_once_on_each_id_that_vllm_sampled_in_its_own_context_and_on_no_other(fit):
    kept = [t for t in fit.turns if t["task"] != HELD_OUT and t["plan"] not in ("down", "lone")]
    sampled = sorted(tuple(map(tuple, turn["turn"])) for turn in kept)
    assert len(sampled) == STEPS * 2 * (2 + 2 + 3) and trained_turns(fit.rows) == sampled
    codec = searchenv.Environment(fit.out / "searchenv.yaml").chat.codec
    assert any(
        list(ids) != codec.encode(codec.decode(ids)) for _, ids, _ in sampled
    )  # re-encoding would show


def test_a_pruned_episode_is_two_rows_and_the_second_has_lost_a_document(fit):
    pruned = [rows for rows in episodes(fit).values() if len(rows) > 1]
    assert [len(rows) for rows in pruned] == [2] * STEPS * 2
    codec = searchenv.Environment(fit.out / "searchenv.yaml").chat.codec
    for rows in pruned:
        assert [codec.decode(row.ids).count("doc_length") for row in rows] == [2, 1]


def test_an_advantage_is_the_reward_less_the_mean_of_the_siblings_that_did_not_fail(fit):
    rewards = {(t.draw.visit, t.draw.sibling): t.reward for t in fit.played if not t.failed}
    for (group, sibling), rows in episodes(fit).items():
        reward, earned = rewards[group, sibling], [r for (visit, _), r in rewards.items() if visit == group]
        assert len(earned) == 3 and abs(reward - fmean(earned)) > 0.01
        for row in rows:
            assert (row.reward, row.advantage) == pytest.approx((reward, reward - fmean(earned)), abs=1e-5)


def test_failures_are_logged_and_a_group_with_no_baseline_is_replaced(fit):
    assert all("the engine is down" in trajectory.failure for trajectory in fit.played if trajectory.failed)
    assert [fit.logged[step]["searchenv/outcome/failed"] for step in (1, 2)] == pytest.approx([5 / 12, 2 / 8])
    assert fit.logged[1]["training/rollout_failure/evicted_samples"] == 1
    assert len(episodes(fit)) == STEPS * 2 * 3


def test_a_step_is_one_update_and_its_padding_carries_no_loss(fit):
    assert len(fit.batches) == STEPS
    for batch in fit.batches:
        assert len(batch["rows"]) + len(batch["padding"]) == batch["mini_batch"]
        assert not any(any(row.mask) for row in batch["padding"])


def test_the_run_validates_links_its_weights_and_leaves_no_rows_queued(fit):
    assert all(fit.logged[step]["val-core/searchenv/reward/mean@1"] > 0 for step in (0, STEPS))
    assert f"global_step_{STEPS}" in (fit.out / "weights" / "model.safetensors").resolve(strict=True).parts
    assert not fit.left.get("train") and not fit.left.get("val")
