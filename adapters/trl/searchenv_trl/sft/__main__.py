"""`python -m searchenv_trl.sft --config sft.yaml`: TRL's `SFTTrainer` on an export's ids, none cut."""

from collections.abc import Sequence
from dataclasses import dataclass

from trl import ModelConfig, SFTConfig, SFTTrainer, TrlParser

from searchenv import ConfigError
from searchenv_trl.launching import dataset, launch, trainer_arguments


@dataclass
class WarmUpArguments:
    train_file: str
    searchenv_weights: str | None = None


def build(arguments: Sequence[str]) -> SFTTrainer:
    parser = TrlParser((WarmUpArguments, SFTConfig, ModelConfig))
    ours, args, model = parser.parse_args_and_config(list(arguments))
    rows = dataset(ours.train_file, "input_ids", "labels")
    longest = max(map(len, rows["input_ids"]))
    if (args.max_length or longest) < longest:
        raise ConfigError(f"max_length must be at least {longest}, or the longest rows lose their reports")
    trainer = SFTTrainer(train_dataset=rows, **trainer_arguments(model, args))
    trainer.searchenv_weights = ours.searchenv_weights
    return trainer


if __name__ == "__main__":
    launch(build)
