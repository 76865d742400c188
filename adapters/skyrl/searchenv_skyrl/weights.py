"""SkyRL's trainers. After each save, `searchenv.weights` links to the newest model, and few models are left.

SkyRL limits only its checkpoints, and its asynchronous trainer takes no callbacks.
"""

import logging
import re
import shutil
from pathlib import Path

from skyrl.train.fully_async_trainer import FullyAsyncRayPPOTrainer
from skyrl.train.trainer import RayPPOTrainer


class Trainer(RayPPOTrainer):
    def save_models(self) -> None:
        super().save_models()
        link, keep = self.cfg.searchenv.weights, self.cfg.trainer.max_ckpts_to_keep
        saved = Path(self.cfg.trainer.export_path, f"global_step_{self.global_step}").absolute()
        if not link or not saved.is_dir():  # it may be in a bucket
            return
        _point(Path(link).absolute(), saved / "policy")
        if keep > 0:
            found = (re.fullmatch(r"global_step_(\d+)", folder.name) for folder in saved.parent.iterdir())
            steps = sorted(int(name[1]) for name in found if name and int(name[1]) <= self.global_step)
            for step in steps[:-keep]:
                shutil.rmtree(saved.with_name(f"global_step_{step}"), ignore_errors=True)


class AsyncTrainer(Trainer, FullyAsyncRayPPOTrainer):
    pass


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
