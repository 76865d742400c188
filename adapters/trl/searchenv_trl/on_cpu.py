"""TRL starts vLLM for a GPU. These two changes let a CPU build of vLLM sample beside the trainer."""

from functools import partial
from typing import Any


def let_vllm_share_a_cpu() -> None:
    import torch
    from trl.generation import vllm_generation
    from vllm.model_executor.layers import utils

    def keep_weights(layer: Any, remove_weight: bool) -> None:
        layer.cpu_linear = torch.nn.functional.linear  # vLLM would pack them away, out of a sync's reach

    utils.dispatch_cpu_unquantized_gemm = keep_weights
    vllm_generation.LLM = partial(vllm_generation.LLM, enforce_eager=True)
