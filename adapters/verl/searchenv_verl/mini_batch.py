"""A mini-batch that has room for every segment of every episode shrinks to the rows that a batch has.

The update is the same. verl would fill the room with masked rows, and run the model on each.
"""

from collections.abc import Callable
from math import gcd
from typing import Any


def fitter(config: Any) -> Callable[[int], None]:
    """A function of a batch's rows that sets the size in `config`, where verl reads it at each step."""
    actor, group = config.actor_rollout_ref.actor, config.actor_rollout_ref.rollout.n
    most, gpus = actor.ppo_mini_batch_size, config.trainer.nnodes * config.trainer.n_gpus_per_node

    def fit(rows: int) -> None:
        if most > config.data.train_batch_size:
            groups = -(-rows // group)
            actor.ppo_mini_batch_size = min(most, groups + -groups % (gpus // gcd(gpus, group)))

    return fit
