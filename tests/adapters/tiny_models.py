"""A tiny model that carries a number, by which a test knows which step's weights it has."""

from contextlib import contextmanager

import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from transformers import AutoModelForCausalLM, Qwen3Config, Qwen3ForCausalLM

import searchenv

SIZES = {"hidden_size": 8, "intermediate_size": 8, "head_dim": 4, "num_hidden_layers": 1}


def new():
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1}
    config = Qwen3Config(**SIZES, **heads, tie_word_embeddings=True, architectures=["Qwen3ForCausalLM"])
    return Qwen3ForCausalLM(config)


@contextmanager
def sharded():
    """Under FSDP, on one rank whose collectives need no socket."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    try:
        yield fully_shard(new(), mesh=init_device_mesh("cpu", (1,)))
    finally:
        torch.distributed.destroy_process_group()


def mark(network, number):
    torch.nn.init.constant_(network.model.norm.weight, number)


def mark_of(network):
    return network.model.norm.weight.mean().item()


def mark_in(folder):
    """Once `searchenv eval`'s engine has loaded the folder."""
    searchenv.engine("transformers", model=str(folder))
    network, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return mark_of(network)
