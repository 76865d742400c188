"""The entry point: SkyRL's own experiment, with our generator."""

import sys
from typing import Any

import ray
from searchenv_adapters import handover
from skyrl.train.entrypoints.main_base import BasePPOExp
from skyrl.train.utils.utils import initialize_ray, validate_cfg

from searchenv import UsageError
from searchenv_skyrl import settings
from searchenv_skyrl.generator import SearchGenerator
from searchenv_skyrl.schemes import SchemeGenerator
from searchenv_skyrl.weights import AsyncTrainer, Trainer


class SearchExperiment(BasePPOExp):
    def get_generator(self, cfg: settings.Config, tokenizer: Any, inference_engine_client: Any) -> Any:
        generator = SchemeGenerator if cfg.searchenv.scheme else SearchGenerator
        return generator(cfg, tokenizer, inference_engine_client)

    def get_trainer(self, **arguments: Any) -> Any:
        return (AsyncTrainer if self.cfg.trainer.fully_async.enabled else Trainer)(**arguments)


@ray.remote(num_cpus=1)
def train(config: settings.Config, handed: handover.Handover) -> None:
    handed.adopt()
    settings.open_worker(config)  # this node may lack a file or a module, and no GPU is taken yet
    SearchExperiment(config).run()


def main() -> None:
    if len(sys.argv) < 2:
        sys.exit("usage: python -m searchenv_skyrl CONFIG [NAME=VALUE...]")
    config = settings.load(sys.argv[1], sys.argv[2:])
    validate_cfg(config)
    try:
        worker = settings.open_worker(config)  # before any GPU is taken
        if config.searchenv.scheme:
            settings.open_scheme(config, worker, None)
    except UsageError as error:
        sys.exit(f"error: {error}")
    initialize_ray(config)
    ray.get(train.remote(config, handover.gather()))
