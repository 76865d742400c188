"""A Hugging Face folder from a prime-rl checkpoint, which holds only sharded training state.

Every tensor of the model comes from the checkpoint, and the reverse, or nothing is written.
"""

import shutil
import sys
from pathlib import Path

from searchenv import ConfigError, SearchEnvError

_PREFIX = "app.model."


def convert(step: Path, model: str, out: Path) -> None:
    """`step` is a folder `step_N` of a run that began from `model`. It replaces earlier weights in `out`."""
    if not (step / "trainer" / ".metadata").exists():
        raise ConfigError(f"{step} holds no whole checkpoint; give a folder checkpoints/step_N")
    if out.exists() and any(out.iterdir()) and not (out / "step.txt").exists():
        raise ConfigError(f"{out} holds other files than a checkpoint's weights; move them away")
    import torch
    import torch.distributed.checkpoint as dcp
    import transformers

    reader, config = dcp.FileSystemReader(step / "trainer"), transformers.AutoConfig.from_pretrained(model)
    stored = reader.read_metadata().state_dict_metadata
    saved = {key.removeprefix(_PREFIX) for key in stored if key.startswith(_PREFIX)}
    network = getattr(transformers, config.architectures[0]).from_pretrained(model, dtype=torch.bfloat16)
    tensors = network.state_dict()
    filled = {tensors[name].data_ptr() for name in saved & tensors.keys()}  # tied tensors are one
    odd = saved - tensors.keys() | {name for name, each in tensors.items() if each.data_ptr() not in filled}
    if odd:
        raise ConfigError(
            f"{step} and {model} differ in {len(odd)} tensors, such as {min(odd)}; "
            "for LoRA or a mixture of experts, take the weights from prime-rl's filesystem broadcast"
        )
    dcp.load({_PREFIX + name: tensors[name] for name in saved}, storage_reader=reader, no_dist=True)

    shutil.rmtree(draft := out.with_name(f"{out.name}.new"), ignore_errors=True)
    network.save_pretrained(draft)
    transformers.AutoTokenizer.from_pretrained(model).save_pretrained(draft)
    (draft / "step.txt").write_text(f"{step.absolute()}\n")
    shutil.rmtree(out, ignore_errors=True)
    draft.rename(out)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit("usage: python -m searchenv_prime_rl.weights CHECKPOINTS/step_N MODEL OUT")
    try:
        convert(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
    except (SearchEnvError, OSError) as error:
        sys.exit(f"error: {error}")
