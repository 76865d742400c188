"""What `train.sh` gives its workers, and the shapes that an export refuses. No trainer is needed."""

import json
import os
import re
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from searchenv_prime_rl import __main__ as prime_rl

import searchenv
from searchenv.cli import main
from searchenv.core import registry
from searchenv.trainers import trainer as trainers

KEY = "a-key-that-no-file-may-hold"
PARTS = {
    "own_rewards.py": "def half(record):\n    import own_helper\n    return own_helper.HALF",
    "own_tools/__init__.py": "",
    "own_tools/notes.py": 'from searchenv import tool\n@tool\ndef note(text: str) -> str:\n    "Note."',
    "own_backend.py": "from searchenv.backends.opening import *\ndef at(to):\n    return open_backend(to)",
    "own_env.py": "import searchenv\nkind = searchenv.Kind('', ['report_helpful_ids'], 'ndcg')",
    "own_helper.py": "HALF = 0.5",
}


@pytest.fixture
def export(demo_corpus, tiny_tokenizer, tmp_path, monkeypatch, capsys, request):
    """The figures, or the error. Two tasks are trained on."""
    monkeypatch.chdir(tmp_path)
    ours = ("SEARCHENV_", "TURBOPUFFER_", "OPENSEARCH_", "OPENAI_")
    for name in [name for name in os.environ if name.startswith(ours)]:
        monkeypatch.delenv(name)
    tasks = searchenv.Environment(corpus=demo_corpus).tasks
    rows = (task.to_json() | {"split": "train" if place else "dev"} for place, task in enumerate(tasks))
    Path("tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))

    def export(trainer, *flags, corpus=demo_corpus, **settings):
        Path("env.yaml").write_text(yaml.safe_dump(settings))
        given = ["--tasks", "tasks.jsonl", "--config", "env.yaml", "--out", "out", "--json", *flags]
        model = request.getfixturevalue("qwen3") if trainer == "prime-rl" else tiny_tokenizer
        status = main(["export", corpus, "--trainer", trainer, "--model", model, *given])
        printed = capsys.readouterr()
        return json.loads(printed.out) if status == 0 else printed.err

    return export


def command(name, body):
    """Puts a script on the PATH that this returns."""
    Path("bin").mkdir(exist_ok=True)
    Path("bin", name).write_text(f"#!{sys.executable}\n{body}")
    Path("bin", name).chmod(0o755)
    return f"{Path('bin').absolute()}:{os.environ['PATH']}"


def launch(body, **variables):
    environment = {"PATH": command("python", body), **variables}
    done = subprocess.run([Path("out/train.sh").absolute()], env=environment, cwd="/", capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode(), done.stderr.decode()


@pytest.mark.slow
def test_train_sh_finds_the_users_modules_from_anywhere(export, demo_corpus, monkeypatch):
    folders = [Path(f"it's $code {place}") for place in range(len(PARTS))]
    for place, (name, text) in enumerate(PARTS.items()):
        file = folders[1 if "tools" in name else place] / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    for folder in folders[:-1]:
        monkeypatch.syspath_prepend(folder.absolute())
    monkeypatch.setenv("PYTHONPATH", str(folders[-1]))
    mixture = {
        "a": {"reward": "own_rewards:half", "tools": ["own_tools.notes:note", "report_helpful_ids"]},
        "b": {"env": "own_env:kind", "corpus": f"own_backend:at://{demo_corpus}"},
    }
    figures = export("verl", mixture=mixture)
    assert f"own_tools must be in {folders[1].absolute()} on every node" in figures["modules"]
    opened = f"import searchenv, own_helper; searchenv.Worker({str(Path('out/searchenv.yaml').absolute())!r})"
    launch(opened)


def test_an_installed_module_is_named_and_its_folder_is_left_out(export):
    assert export("verl", reward="yaml:safe_dump")["modules"] == "install yaml on every node"
    assert "PYTHONPATH" not in Path("out/train.sh").read_text()


def test_built_in_parts_need_nothing(export):
    assert not {"keys", "modules"} & export("verl", env="searchenv/Prune-v1").keys()


@pytest.mark.parametrize("name", ["registered", "__main__:half"])
def test_a_part_that_only_this_process_has_is_said_to_be_missing(export, name, monkeypatch):
    monkeypatch.setitem(registry._parts, ("reward", name), lambda record: 0.5)
    assert "workers will not find" in export("verl", reward=name)["modules"]


@pytest.mark.parametrize("trainer", ["verl", "skyrl", "prime-rl"])
def test_keys_are_named_and_never_written(export, trainer, monkeypatch):
    for name, value in {"SEARCHENV_TOKEN": KEY, "OWN_KEY": KEY, "SEARCHENV_FORWARD": "OWN_KEY"}.items():
        monkeypatch.setenv(name, value)
    figures = export(trainer)
    assert figures["keys"] == "set SEARCHENV_TOKEN, OWN_KEY where train.sh runs"
    assert not any(KEY.encode() in file.read_bytes() for file in Path("out").iterdir())
    shown = "import os; print(os.environ['SEARCHENV_FORWARD'])"
    names, warned = launch(shown, OWN_KEY=KEY, SEARCHENV_FORWARD="LATER")
    assert {"TURBOPUFFER_API_KEY", "OPENSEARCH_PASSWORD", "OWN_KEY", "LATER"} <= set(names.split())
    assert warned == "warning: SEARCHENV_TOKEN was set only for the export\n"


def test_a_judge_with_no_key_is_said_to_have_none(export):
    figures = export("verl", env="searchenv/Answer-v1", reward={"judge": {"url": "http://127.0.0.1:9"}})
    assert figures["keys"] == "the judge gets none unless SEARCHENV_ENGINE_KEY is set where train.sh runs"


def test_a_value_among_the_names_to_forward_is_refused_and_not_shown(export, monkeypatch):
    monkeypatch.setenv("SEARCHENV_FORWARD", f"OWN_KEY={KEY}")
    assert "only names" in (error := export("verl")) and KEY not in error


@pytest.mark.parametrize(
    ("trainer", "flags", "cause"),
    [
        ("verl", "--gpus 8 --nodes 3", "--gpus and --nodes give 24 GPUs"),
        ("skyrl", "--gpus 8 --nodes 3", "--gpus and --nodes give 24 training GPUs"),
        ("skyrl", "--gpus 1 --async", "--async needs --gpus 2"),
        ("prime-rl", "--gpus 1", "--gpus must be 2"),
        ("prime-rl", "--nodes 2", "--nodes: prime-rl"),
    ],
)
def test_a_shape_that_the_trainer_cannot_take_is_refused_by_name(export, trainer, flags, cause):
    assert cause in export(trainer, *flags.split()) and not Path("out").exists()


def test_prime_rl_splits_its_gpus_and_tells_vllm_of_its_share(export):
    export("prime-rl", "--gpus", "11", "--async")
    settings = tomllib.loads(Path("out/rl.toml").read_text())
    assert settings["deployment"] == {"gpus_per_node": 11, "num_train_gpus": 5, "num_infer_gpus": 6}
    assert settings["inference"]["vllm"] == {"data_parallel_size": 6, "tool_call_parser": "hermes"}


@pytest.mark.parametrize(
    ("installed", "tested"), [("0.4.0", "0.4.0"), ("0.5.0", "0.5.0"), ("0.6.0", "0.4.0")]
)
def test_either_tested_skyrl_matches_its_pin(installed, tested, monkeypatch):
    monkeypatch.setattr(trainers, "installed_version", lambda package: installed)
    assert trainers.pins("skyrl") == [trainers.Pin("skyrl", tested, installed)]


def test_ci_installs_each_further_skyrl_that_is_called_tested():
    files = (Path(__file__).parents[2] / "adapters" / "skyrl").glob("requirements-*.txt")
    installed = {re.search(r"^skyrl==(\S+)", file.read_text(), re.M)[1] for file in files}
    assert installed == set(trainers.trainer_named("skyrl").tested["skyrl"][1:])


# Like prime-rl, it resumes from the highest step, and its orchestrator also saves when it is interrupted.
RL = """
import json, os, pathlib, sys
folder = pathlib.Path("out/checkpoints/grpo/checkpoints")
print(max((int(path.name[5:]) for path in folder.glob("step_*")), default=0), file=open("resumed", "a"))
for file in json.loads(os.environ["SAVES"]):
    (folder / file).parent.mkdir(parents=True)
    (folder / file).touch()
sys.exit(int(os.environ["STATUS"]))
"""


@pytest.fixture
def rl(export, monkeypatch):
    """Runs the entry point over a scripted `rl`, and returns its status and the steps that became weights."""
    weights = export("prime-rl")["weights"]
    monkeypatch.setenv("PATH", command("rl", RL))

    def rl(saves, *flags, status=0):
        converted = {}
        monkeypatch.setattr(
            prime_rl, "convert", lambda step, model, out: converted.update({str(out): step.name})
        )
        monkeypatch.setenv("SAVES", json.dumps(saves))
        monkeypatch.setenv("STATUS", str(status))
        return prime_rl.main([str(Path("out/rl.toml").absolute()), *flags]), converted.get(weights)

    return rl


def test_prime_rl_resumes_from_a_whole_checkpoint_and_ends_with_weights(rl):
    assert rl(["step_7/orchestrator/progress.pt"], status=1) == (1, None)
    assert rl(["step_20/trainer/.metadata", "step_40/trainer/__0_0.distcp"], status=3) == (3, None)
    assert rl(["step_500/trainer/.metadata"]) == (0, "step_500")
    assert rl([], status=9) == (0, "step_500")
    assert rl(["step_600/trainer/.metadata"], "--max-steps", "600") == (0, "step_600")
    assert Path("resumed").read_text().split() == ["0", "0", "20", "500"]


@pytest.mark.parametrize("flags", ["--dry-run", "--run.name other", "@ more.toml"])
def test_prime_rl_takes_no_weights_from_a_run_that_is_not_this_one(rl, flags):
    rl(["step_20/trainer/.metadata"], status=1)
    assert rl([], *flags.split()) == (0, None)


def test_prime_rl_is_told_when_its_launcher_is_ended(export):
    export("prime-rl")
    waits = (
        "import signal, sys\nsignal.signal(15, lambda *_: sys.exit(7))\nprint(flush=True)\nsys.stdin.read()"
    )
    arguments, pipes = [sys.executable, "-m", "searchenv_prime_rl", "out/rl.toml"], subprocess.PIPE
    with subprocess.Popen(
        arguments, env={"PATH": command("rl", waits)}, stdin=pipes, stdout=pipes
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 7
