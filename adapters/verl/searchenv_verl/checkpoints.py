"""After each save, `searchenv.weights` links to the newest model, and few checkpoints are left.

verl's own limit forgets those from before a resume, and leaves each step's queue and data loader behind.
"""

import logging
import re
import shutil
from pathlib import Path
from typing import Any

from verl.trainer.ppo.checkpoint_callback import CheckpointCallback


class Checkpoints(CheckpointCallback):
    def on_save(
        self, trainer: Any, global_step: int, checkpoint_dir: str, async_save: bool = False, **kwargs: Any
    ) -> None:
        if async_save:  # it is not whole yet, so the older ones are still needed
            return
        saved, link = Path(checkpoint_dir).absolute(), self.config.searchenv.get("weights")
        if link and (model := next(saved.glob("actor/**/huggingface/*.safetensors"), None)):
            _point(Path(link).absolute(), model.parent)
        if (keep := self.config.trainer.max_actor_ckpt_to_keep or 0) > 0:
            found = (re.fullmatch(r"global_step_(\d+)", folder.name) for folder in saved.parent.iterdir())
            for step in sorted(int(name[1]) for name in found if name and int(name[1]) <= global_step)[
                :-keep
            ]:
                shutil.rmtree(saved.with_name(f"global_step_{step}"), ignore_errors=True)


def _point(link: Path, folder: Path) -> None:
    draft = link.with_name(f"{link.name}.new")
    try:
        draft.unlink(missing_ok=True)
        draft.symlink_to(folder.relative_to(link.parent) if folder.is_relative_to(link.parent) else folder)
        draft.replace(link)
    except OSError as error:  # some shared file systems have no links, which must not end the run
        logging.getLogger("searchenv").warning(
            "the weights are in %s; cannot link to them: %s", folder, error
        )
