"""SkyRL's trainers. After each save, `searchenv.weights` links to the newest model, and few models are left.

SkyRL limits only its checkpoints, and its asynchronous trainer takes no callbacks.
"""

from pathlib import Path

from searchenv_adapters.saving import keep_newest, link_weights
from skyrl.train.fully_async_trainer import FullyAsyncRayPPOTrainer
from skyrl.train.trainer import RayPPOTrainer


class Trainer(RayPPOTrainer):
    def save_models(self) -> None:
        super().save_models()
        link, keep = self.cfg.searchenv.weights, self.cfg.trainer.max_ckpts_to_keep
        saved = Path(self.cfg.trainer.export_path, f"global_step_{self.global_step}").absolute()
        if not link or not saved.is_dir():  # it may be in a bucket
            return
        link_weights(Path(link).absolute(), saved / "policy")
        keep_newest(saved.parent, self.global_step, keep)


class AsyncTrainer(Trainer, FullyAsyncRayPPOTrainer):
    pass
