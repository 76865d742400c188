"""Stands for `python` in an exported `train.sh`. All is verl's own, on Ray, but for what needs a GPU.

That is the actor's worker group, which writes down its batches, the rollout server, and their weight sync.
"""

import json
import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import ray
import torch
import transfer_queue as tq
from ray._private.node import Node
from tensordict import TensorDict
from verl.trainer import main_ppo
from verl.trainer.ppo.v1 import trainer_base
from verl.workers.rollout.llm_server import LLMServerManager

from tests.engines.guided_server import GuidedServer


def note(name, value):
    with open(Path(os.environ["NOTES"], name), "a") as file:
        print(json.dumps(value), file=file)


class Actor:
    def __init__(self, resource_pool, **arguments):
        self._dispatch_info = {"actor": list(range(resource_pool.world_size))}

    def spawn(self, prefix_set):
        return dict.fromkeys(prefix_set, self)

    def init_model(self):
        pass

    def compute_log_prob(self, batch):
        ids = tq.kv_batch_get(batch.keys, batch.partition_id, ["input_ids"])["input_ids"]
        zeros = torch.nested.as_nested_tensor([0.0 * row for row in ids.unbind()], layout=torch.jagged)
        fields = TensorDict({"log_probs": zeros, "entropy": zeros}, batch_size=len(batch))
        return tq.kv_batch_put(batch.keys, batch.partition_id, fields)

    def update_actor(self, batch):
        data, rows = tq.kv_batch_get(batch.keys, batch.partition_id), []
        for place, tag in enumerate(batch.tags):
            ids, scores = (data[name][place].tolist() for name in ("input_ids", "rm_scores"))
            names = ("loss_mask", "rollout_log_probs", "advantages")
            aligned = [[0] * tag["prompt_len"] + data[name][place].tolist() for name in names]
            rows.append([batch.keys[place], ids, *aligned, sum(scores)])
        padding = [bool(tag.get("is_padding")) for tag in batch.tags]
        note("batches", {"rows": rows, "padding": padding, "mini_batch": batch.extra_info["mini_batch_size"]})
        return {"metrics": {"mfu": [0.0]}}

    def save_checkpoint(self, folder, *arguments, **keywords):
        Path(folder, "huggingface").mkdir(parents=True)
        Path(folder, "huggingface", "model.safetensors").touch()


class Servers(LLMServerManager):
    rollout_replica_class = None

    async def _initialize_llm_servers(self):
        url, log = os.environ["VLLM_URL"], Path(os.environ["NOTES"], "turns")
        server = ray.remote(GuidedServer).remote(
            url, self.config.searchenv.config, os.environ["HELD_OUT"], log
        )
        self.rollout_replicas, self.server_handles, self.server_addresses = [server], [server], [url]


def weight_sync(config, actor_wg, replicas):
    (server,) = replicas
    return SimpleNamespace(
        sleep_replicas=lambda: None, update_weights=lambda step: ray.get(server.set_version.remote(step))
    )


class Runner(main_ppo.TaskRunnerV1.__ray_actor_class__):
    def run(self, config):
        trainer_base.ResourcePoolManager._check_resource_available = lambda self: None
        trainer_base.RayWorkerGroup, trainer_base.LLMServerManager = Actor, Servers
        trainer_base.CheckpointEngineManager = weight_sync
        close = tq.close

        def list_and_close():
            note("left", {partition: list(keys) for partition, keys in tq.kv_list().items()})
            close()

        tq.close = list_and_close
        super().run(config)


def main():
    # With no dashboard and no usage statistics, that server would still probe the clouds' metadata addresses.
    Node.start_api_server = lambda self, **options: None
    main_ppo.TaskRunnerV1 = ray.remote(Runner)
    _, flag, module, *sys.argv[1:] = sys.argv
    assert flag == "-m"
    runpy.run_module(module, run_name="__main__", alter_sys=True)
