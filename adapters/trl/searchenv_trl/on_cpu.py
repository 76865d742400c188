"""TRL starts vLLM for a GPU. These changes let a CPU build of vLLM sample beside the trainer."""

from functools import partial
from typing import Any


def let_vllm_share_a_cpu(dtype: str) -> None:
    """`dtype` is the trainer's. Left to choose, vLLM takes bfloat16, which most CPUs have to emulate."""
    import torch
    from trl.generation import vllm_generation
    from vllm.model_executor.layers import utils

    def keep_weights(layer: Any, remove_weight: bool) -> None:
        layer.cpu_linear = torch.nn.functional.linear  # vLLM would pack them away, out of a sync's reach

    utils.dispatch_cpu_unquantized_gemm = keep_weights
    vllm_generation.LLM = partial(vllm_generation.LLM, enforce_eager=True, dtype=dtype)
