"""verl starts its own workers, so the handover waits for them in an actor that ends with the job."""

from functools import cache
from typing import Any

import ray
from searchenv_adapters.handover import Handover, gather

ACTOR = "searchenv-handover"


@ray.remote(num_cpus=0)
class _Keeper:
    def __init__(self, kept: Handover) -> None:
        self._kept = kept

    def kept(self) -> Handover:
        return self._kept


def offer() -> Any:
    """In the launcher, once Ray is up. The offer stands while the result is held."""
    keeper = _Keeper.options(name=ACTOR).remote(gather())  # type: ignore[attr-defined]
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
    ray.get(keeper.kept.remote()).adopt()
