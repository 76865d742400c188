"""The launcher's keys and PYTHONPATH reach each process that opens the environment, in memory only.

A running cluster inherits neither. verl prints its config and its `runtime_env`, which Ray may log, so they
wait in an actor that ends with the job.
"""

import os
import sys
from functools import cache
from typing import Any

import ray

ACTOR = "searchenv-handover"


@ray.remote(num_cpus=0)
class _Keeper:
    def __init__(self, variables: dict[str, str], folders: list[str]) -> None:
        self._kept = variables, folders

    def kept(self) -> tuple[dict[str, str], list[str]]:
        return self._kept


def offer() -> Any:
    """In the launcher, once Ray is up. The offer stands while the result is held."""
    names = os.environ.get("SEARCHENV_FORWARD", "").split()
    variables = {name: os.environ[name] for name in names if os.environ.get(name)}
    folders = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    keeper = _Keeper.options(name=ACTOR).remote(variables, folders)  # type: ignore[attr-defined]
    ray.get(keeper.kept.remote())
    return keeper


@cache
def receive() -> None:
    if not ray.is_initialized():
        return
    try:
        keeper = ray.get_actor(ACTOR)
    except ValueError:  # verl was started by its own entry point
        return
    variables, folders = ray.get(keeper.kept.remote())
    os.environ.update(variables)
    sys.path += [folder for folder in folders if folder not in sys.path]
