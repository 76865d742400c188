"""What the entry points share. A launch goes on from its last whole checkpoint, and ends with a model."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from datasets import Dataset
from trl import ModelConfig, get_peft_config, get_quantization_config

from searchenv import SearchEnvError

LATEST = "latest"


@dataclass
class SearchArguments:
    searchenv_config: str
    train_file: str
    validation_file: str
    searchenv_run: str | None = None
    searchenv_max_failures: int = 64
    searchenv_weights: str | None = None


def dataset(file: str, *columns: str) -> Dataset:
    rows = map(json.loads, Path(file).read_bytes().splitlines())
    return Dataset.from_list([{column: row[column] for column in columns} for row in rows])


def trainer_arguments(model: ModelConfig, args: Any) -> dict[str, Any]:
    """What every trainer takes from the two configs. `args.model_init_kwargs` wins over `model`."""
    args.model_init_kwargs = {
        "revision": model.model_revision,
        "attn_implementation": model.attn_implementation,
        "dtype": model.dtype,
        **(args.model_init_kwargs or {}),
    }
    return {
        "model": model.model_name_or_path,
        "args": args,
        "peft_config": get_peft_config(model),
        "quantization_config": get_quantization_config(model),
    }


def launch(build: Callable[[Sequence[str]], Any]) -> None:
    """Train what `build` makes of the command line. Its `searchenv_weights` says where the model goes."""
    try:
        trainer = build(sys.argv[1:])
        asked = trainer.args.resume_from_checkpoint
        trainer.train(resume_from_checkpoint=_latest(trainer.args.output_dir) if asked == LATEST else asked)
    except SearchEnvError as error:
        sys.exit(f"error: {error}")
    trainer.save_model()
    if trainer.searchenv_weights:
        if hasattr(trainer.model, "merge_and_unload"):  # no engine loads an adapter as a model
            trainer.model = trainer.model.merge_and_unload()
        trainer.save_model(trainer.searchenv_weights)


def _latest(folder: str) -> str | None:
    whole = [state.parent for state in Path(folder).glob("checkpoint-*/trainer_state.json")]  # written last
    steps = {int(step): str(each) for each in whole if (step := each.name.partition("-")[2]).isdecimal()}
    return steps[max(steps)] if steps else None
