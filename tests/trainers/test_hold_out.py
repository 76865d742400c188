"""`eval` scores what an export held out, and says when it is given what was trained on."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

import searchenv
from searchenv.cli import main


@pytest.fixture
def command(demo_corpus, tiny_tokenizer, tmp_path, monkeypatch, capsys, caplog):
    """Runs a command on a corpus of 30 tasks with no splits, and returns its figures and warnings."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo_corpus, "corpus"), shutil.copytree(tiny_tokenizer, "base")
    lens = searchenv.Environment(corpus=demo_corpus).task("lens").to_json()
    tasks = [lens | {"id": f"t{n}", "question": f"{lens['question']} {n}", "split": None} for n in range(30)]
    Path("corpus/tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))

    def command(line):
        name, *flags = line.split()
        caplog.clear()
        assert main([name, "corpus", *flags, "--json"]) == 0
        printed = capsys.readouterr()
        return json.loads(printed.out), printed.err + caplog.text

    return command


def exported(folder):
    if (parquet := Path(folder, "validation.parquet")).exists():
        rows = pq.read_table(parquet).to_pylist()
    else:
        rows = map(json.loads, Path(folder, "validation.jsonl").read_text().splitlines())
    return {searchenv.Row.loads(row.get("searchenv") or row["prompt"]).task.id for row in rows}


@pytest.mark.parametrize("trainer", ["verl", "trl", "sft --run teacher"])
def test_validation_is_exactly_the_exports_hold_out(command, trainer):
    command("eval --policy follow --out teacher")
    command(f"export --trainer {trainer} --model base --validation 7 --seed 5 --out x")
    figures, said = command("eval --config x/searchenv.yaml --split validation --out scored")
    assert {each.task.id for each in searchenv.Run("scored")} == exported("x") and figures["tasks"] == 7
    assert "trained_on" not in figures and "trains on" not in said

    figures, said = command("eval --config x/searchenv.yaml")
    assert figures["trained_on"] == 23 and "trains on 23 of these 30 tasks" in said


def test_a_mixtures_hold_out_is_scored_by_member(command):
    Path("mix.yaml").write_text(yaml.safe_dump({"mixture": {"a": {}, "b": {"max_turns": 3}}}))
    command("export --trainer verl --model base --config mix.yaml --out x")
    figures, _ = command("eval --config x/searchenv.yaml --split validation --out scored")
    assert {each.task.id for each in searchenv.Run("scored")} == exported("x")
    assert figures["tasks"] == 6 and {"a/reward", "b/reward"} < figures.keys()


def test_a_warm_up_that_trained_on_the_hold_out_is_named(command):
    command("eval --policy follow --out teacher")
    command("export --trainer sft --model base --run teacher --validation 3 --out warm")
    shutil.copytree("base", "warm/model")
    assert "trains on" not in command("export --trainer trl --model warm/model --validation 3 --out same")[1]
    _, said = command("export --trainer trl --model warm/model --validation 10 --out wider")
    assert "warm trains on 7 of these 10 tasks" in said
    assert command("eval --config wider/searchenv.yaml --split validation")[0]["trained_on"] == 7


@pytest.mark.parametrize(
    ("flags", "version"), [("", "v1"), ("--env searchenv/Search-v0", "v0"), ("--config own.yaml", "v0")]
)
def test_export_chooses_v1_only_when_told_nothing_and_says_so(command, flags, version):
    Path("own.yaml").write_text("max_turns: 3")
    _, said = command(f"export --trainer trl --model base --out x {flags}")
    assert searchenv.EnvConfig.load("x/searchenv.yaml").env == f"searchenv/Search-{version}"
    assert ("exporting searchenv/Search-v1" in said) == (not flags)


@pytest.mark.parametrize(
    ("trainer", "flag"),
    [("trl", "--gpus 2"), ("trl", "--nodes 2"), ("trl", "--async"), ("sft", "--nodes 2"), ("sft", "--async")],
)
def test_a_cluster_that_trl_cannot_use_is_refused_by_name(command, capsys, trainer, flag):
    command("eval --out teacher")
    run = "--run teacher" if trainer == "sft" else ""
    assert main(f"export corpus --trainer {trainer} --model base --out x {run} {flag}".split())
    assert f"{flag.split()[0]}: " in capsys.readouterr().err and not Path("x").exists()


def test_eval_and_audit_read_a_splits_name_as_export_does(command):
    tasks = [json.loads(line) for line in Path("corpus/tasks.jsonl").read_text().splitlines()[:4]]
    names = ["Train", "Dev-00000-of-00002", "Dev-00001-of-00002", "test"]
    Path("t.jsonl").write_text(
        "\n".join(json.dumps(t | {"split": s}) for t, s in zip(tasks, names, strict=True))
    )
    for line in ("eval --split dev", "eval --split validation", "audit --split DEV"):
        assert command(f"{line} --tasks t.jsonl")[0]["tasks"] == 2


def test_the_hold_out_is_found_with_the_exports_own_task_file_and_any_other_split_is_noted(command):
    tasks = [json.loads(line) for line in Path("corpus/tasks.jsonl").read_text().splitlines()]
    rows = (task | {"split": "dev" if n < 20 else "train"} for n, task in enumerate(tasks))
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    command("export --trainer trl --model base --tasks t.jsonl --validation 5 --out x")
    figures, said = command("eval --config x/searchenv.yaml --split Validation --tasks t.jsonl")
    assert figures["tasks"] == 5 and "note" not in said
    figures, said = command("eval --config x/searchenv.yaml --split dev")
    assert figures["tasks"] == 20 and "need not be the hold-out" in said


def test_a_run_of_the_hold_out_says_so_and_takes_no_other_tasks(command, capsys):
    command("export --trainer trl --model base --out x")
    command("eval --config x/searchenv.yaml --split validation --out scored")
    assert searchenv.Run("scored").config.split == "validation"
    assert main(["rescore", "scored", "--reward", "recall", "--out", "again"]) == 0
    assert main(["eval", "corpus", "--config", "x/searchenv.yaml", "--out", "scored"])
    assert "split" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["train.jsonl", "train.parquet"])
def test_a_folder_that_only_has_an_exports_file_names_is_no_export(command, name):
    Path("searchenv.yaml").write_text("max_turns: 5")
    rows = [{"id": "q", "question": "Why?"}]
    pq.write_table(pa.Table.from_pylist(rows), name) if "parquet" in name else Path(name).write_text(
        json.dumps(rows[0])
    )
    assert command("eval --config searchenv.yaml")[0]["tasks"] == 30


def test_a_warm_up_whose_rows_hold_no_question_is_matched_by_id(command):
    command("eval --policy follow --out teacher")
    command("export --trainer sft --model base --run teacher --out warm")
    rows = map(json.loads, Path("warm/train.jsonl").read_text().splitlines())
    Path("warm/train.jsonl").write_text(
        "".join(json.dumps({k: v for k, v in row.items() if k != "question"}) + "\n" for row in rows)
    )
    assert command("eval --config warm/searchenv.yaml")[0]["trained_on"] == 27


def test_a_teacher_that_cannot_answer_is_warned_of(command):
    for policy in ("follow", "oracle"):
        command(f"eval --env searchenv/Answer-v1 --policy {policy} --out {policy}")
        _, said = command(f"export --trainer sft --model base --run {policy} --out {policy}-warm")
        assert ("27 of these 27 episodes end with a wrong answer" in said) == (policy == "follow")
