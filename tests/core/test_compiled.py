"""Kernels compile once on a machine, and every way of running gives the same episodes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import searchenv

PLAY = """
import asyncio, json, sys
tried = []
if sys.argv[2] == "without numba":
    sys.modules["numba"] = None
else:
    from numba.core import event

    class Noting(event.Listener):
        def on_start(self, started): pass
        def on_end(self, ended): tried.append(ended.data["dispatcher"])

    event.register("numba:compile", Noting())
import searchenv
env = searchenv.Environment(corpus=sys.argv[1], disguise_entities="titles")
groups = asyncio.run(searchenv.run_groups(env, searchenv.policy("follow")))
# A worker that looks for cached code and finds none also starts to compile, and stops with no signature.
compiled = {kernel.py_func.__name__ for kernel in tried if kernel.signatures}
print(json.dumps({
    "episodes": [[played.messages, played.reward] for played, in groups],
    "scorer": env.backend.capabilities.scorer,
    "compiled": sorted(compiled & {"search", "windows", "replace"}),
    "source": searchenv.__file__,
}))
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compiled") / "world"
    searchenv.world(folder, documents=3000, tasks=30)
    return folder


def start(corpus, mode="", cwd=None, **variables):
    command = [sys.executable, "-c", PLAY, str(corpus), mode]
    return subprocess.Popen(command, stdout=subprocess.PIPE, cwd=cwd, env=os.environ | variables)


def outcome(child):
    printed, _ = child.communicate()
    assert child.returncode == 0
    return json.loads(printed)


@pytest.fixture(scope="module")
def usual(corpus):
    return outcome(start(corpus))


@pytest.mark.slow
def test_without_numba_the_episodes_are_the_same(corpus, usual):
    assert usual["scorer"].startswith("compiled")
    for child, cause in [
        (start(corpus, "without numba"), "numba cannot be imported"),
        (start(corpus, NUMBA_DISABLE_JIT="1"), "NUMBA_DISABLE_JIT"),
    ]:
        played = outcome(child)
        assert played["episodes"] == usual["episodes"] and cause in played["scorer"]


@pytest.mark.slow
def test_workers_that_start_together_on_a_read_only_install_compile_once(corpus, usual, tmp_path):
    install = tmp_path / "site" / "searchenv"
    shutil.copytree(Path(searchenv.__file__).parent, install, ignore=shutil.ignore_patterns("__pycache__"))
    for package in install.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()  # nothing can be written there, even by root
    variables = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "NUMBA_CACHE_DIR": ""}

    workers = [*map(outcome, [start(corpus, cwd=install.parent, **variables) for _ in range(4)])]
    assert all(worker["source"].startswith(str(install)) for worker in workers)
    assert sorted(name for worker in workers for name in worker["compiled"]) == [
        "replace",
        "search",
        "windows",
    ]
    assert all(worker["episodes"] == usual["episodes"] for worker in workers)
    assert outcome(start(corpus, cwd=install.parent, **variables))["compiled"] == []


@pytest.mark.slow
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="Haswell is an x86 CPU")
def test_the_kernels_are_exact_on_a_cpu_without_avx512(tmp_path):
    variables = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    tests = "backends/test_kernels.py", "tools/test_snippets.py", "obfuscation/test_matcher.py"
    command = [sys.executable, "-m", "pytest", "-q", *(Path(__file__).parents[1] / test for test in tests)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
