"""A real Ray cluster on loopback that was started without the user's key or module, and `train.sh` on it."""

import json
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import searchenv
from searchenv.cli import main

LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# Ray's API server asks the clouds' metadata addresses where it is, even with usage statistics off.
HEAD = """
import sys, ray
ray._private.node.Node.start_api_server = lambda *arguments, **options: None
cluster = ray.init("local", num_cpus=4, num_gpus=0, object_store_memory=10**8, _temp_dir=sys.argv[1])
print(cluster.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""
# With no GPU the run cannot go on, so the module ends it once a worker has imported it.
MODULE = """
import os
if os.getenv("ON_THE_CLUSTER"):
    keys = (os.getenv(name, "") for name in ("SEARCHENV_TOKEN", "OWN_KEY"))
    raise RuntimeError("arrived " + " ".join(key[::-1] for key in keys))
def reward(record):
    return 1.0
"""


@contextmanager
def running(environment):
    with tempfile.TemporaryDirectory() as logs:  # a socket's path must be short
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": logs}
        environment = environment | {"ON_THE_CLUSTER": "1", "RAY_enable_worker_prestart": "0"}
        with subprocess.Popen([sys.executable, "-c", HEAD, logs], env=environment, **options) as head:
            address = head.stdout.readline().strip()
            assert address.startswith("127.0.0.1:"), "Ray did not start, as happens on a very busy machine"
            yield address, Path(logs)


def check_handover(trainer, corpus, model, folder, monkeypatch, overrides=()):
    module, out = f"own_{trainer}", folder / "out"
    (folder / "code").mkdir()
    (folder / "code" / f"{module}.py").write_text(MODULE)
    monkeypatch.syspath_prepend(folder / "code")
    tasks = [task.to_json() | {"split": None} for task in searchenv.Environment(corpus=corpus).tasks]
    (folder / "tasks.jsonl").write_text("".join(json.dumps(task) + "\n" for task in tasks))
    (folder / "env.yaml").write_text(f"reward: '{module}:reward'")
    given = [
        "--config",
        folder / "env.yaml",
        "--tasks",
        folder / "tasks.jsonl",
        "--model",
        model,
        "--out",
        out,
    ]
    # With more GPUs, SkyRL would first wait for two, to see whether they can reach each other.
    assert main(["export", corpus, "--trainer", trainer, *map(str, given), "--gpus", "1"]) == 0

    keys = {"SEARCHENV_TOKEN": uuid.uuid4().hex, "OWN_KEY": uuid.uuid4().hex}
    environment = os.environ | LOOPBACK | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hub")}
    environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    with running(environment) as (address, logs):
        environment |= keys | {"RAY_ADDRESS": address, "SEARCHENV_FORWARD": "OWN_KEY"}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 1200}
        said = subprocess.run([out / "train.sh", *overrides], env=environment, cwd=folder, **options).stdout
        assert "arrived " + " ".join(key[::-1] for key in keys.values()) in said, said[-4000:]
        files = [path for root in (logs, folder) for path in root.rglob("*") if path.is_file()]
        assert any(path.name == "raylet.out" for path in files)
        for key in keys.values():
            assert key not in said and not [path for path in files if key.encode() in path.read_bytes()]
