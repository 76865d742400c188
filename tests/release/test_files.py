"""What a release wrote opens whole today, and can be played on."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

import searchenv
from searchenv.backends.local.manifest import read_manifest
from searchenv.experimental import Snapshot
from tests.release import observing
from tests.release.observing import command, differences
from tests.release.pins import RELEASES, each, pinned

each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)


@each("corpora")
def test_a_corpus_searches_as_it_did_and_can_be_updated(files, name, pin, tmp_path):
    read_manifest(Path(name), check_all=True)
    assert differences(pin["seen"], observing.corpus(name, pin["queries"])) == []

    (tmp_path / "new.jsonl").write_text('{"id": "new", "text": "bird w77"}\n')
    made = searchenv.update(name, tmp_path / "next", tmp_path / "new.jsonl")
    assert (made.added, made.changed, made.removed) == (1, 0, 0)
    assert made.reused_embeddings == (made.documents - 1 if name == "vectors" else 0)
    assert command("eval", str(made), "--policy", "oracle")["recall"] == 1


@each("snapshots")
def test_a_snapshot_goes_on_as_if_never_stopped(release, files, name, pin):
    case = pinned(release, "episodes")[name]
    env = searchenv.Environment(case["settings"])
    episode = Snapshot.load(pin["file"]).restore(env)
    expected = case["seen"] | {"max_new_tokens": case["seen"]["max_new_tokens"][len(episode.spans) :]}
    for restored in (Snapshot.of(episode).restore(env), episode):
        assert differences(expected, observing.play(restored, case["actions"])) == []


@each_release
def test_so_does_one_in_messages(files):
    episode = Snapshot.load("snapshots/messages.json").restore(searchenv.Environment(corpus="corpus"))
    ended = asyncio.run(searchenv.play(episode, searchenv.policy("bm25")))
    assert (ended.record.turns, ended.record.ranking[0]) == (2, "lighthouse")


@each("runs")
def test_a_run_reads_reports_rescores_and_shows(files, name, pin, tmp_path):
    assert differences(pin["seen"], observing.run(name)) == []
    rescored = command("rescore", name, "--reward", "recall", "--out", str(tmp_path / "rescored"))
    assert rescored["reward"] == pytest.approx(pin["seen"]["report"]["recall"])
    command("compare", name, str(tmp_path / "rescored"))
    command("view", name, "--out", str(tmp_path / "view.html"))


@each("runs", lambda name, pin: pin["eval"])
def test_a_run_resumes(files, name, pin, tmp_path):
    folder, before = str(shutil.copytree(name, tmp_path / "run")), pin["seen"]["report"]
    figures = command("eval", *pin["eval"], "--group", "3", "--out", folder)
    assert figures["episodes"] == 3 * before["tasks"]
    lines = sum(len(path.read_bytes().splitlines()) for path in Path(folder).glob("episodes-*"))
    assert lines == figures["episodes"]  # none was played again


@each("configs")
def test_a_config_means_what_it_did(files, name, pin):
    env = searchenv.Environment(name)
    assert differences(pin["config"], observing.plain(env.config.to_json())) == []
    today = observing.play(env.token_episode(env.tasks[0], step=5), pin["actions"], observing.digest)
    assert differences(pin["seen"], today) == []


@each("exports")
def test_a_worker_plays_an_exports_rows(files, name, pin):
    rows = {file: observing.rows(file) for file in pin["rows"]}
    assert differences(pin["rows"], {file: list(map(observing.row, own)) for file, own in rows.items()}) == []
    worker, policy = searchenv.Worker(f"{name}/searchenv.yaml"), observing.replaying(pin["actions"])
    played = asyncio.run(worker.play(rows[min(rows)][0], policy, visit="0.0"))
    assert differences(pin["seen"], observing.trajectory(played)) == []
    assert differences(pin["figures"], worker.figures([played])) == []


@each_release
def test_a_run_gives_the_warm_up_that_it_gave(files, tmp_path):
    arguments = ["--trainer", "sft", "--model", "tokenizer", "--run", "runs/tokens", "--min-reward", "0"]
    command("export", "corpus", *arguments, "--out", str(tmp_path / "sft"))
    then, now = (
        list(map(json.loads, Path(folder, "sft/train.jsonl").read_text().splitlines()))
        for folder in ("exports", tmp_path)
    )
    assert then and differences(then, now) == []
