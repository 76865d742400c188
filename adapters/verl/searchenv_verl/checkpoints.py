"""After each save, `searchenv.weights` links to the newest model, and few checkpoints are left.

verl's own limit forgets those from before a resume, and leaves each step's queue and data loader behind.
"""

from pathlib import Path
from typing import Any

from searchenv_adapters.saving import keep_newest, link_weights
from verl.trainer.ppo.checkpoint_callback import CheckpointCallback


class Checkpoints(CheckpointCallback):
    def on_save(
        self, trainer: Any, global_step: int, checkpoint_dir: str, async_save: bool = False, **kwargs: Any
    ) -> None:
        if async_save:  # it is not whole yet, so the older ones are still needed
            return
        saved, link = Path(checkpoint_dir).absolute(), self.config.searchenv.get("weights")
        if link and (model := next(saved.glob("actor/**/huggingface/*.safetensors"), None)):
            link_weights(Path(link).absolute(), model.parent)
        keep_newest(saved.parent, global_step, self.config.trainer.max_actor_ckpt_to_keep or 0)
