"""`python -m searchenv_trl --config trl.yaml`. Any setting of the file may follow as a flag."""

from collections.abc import Sequence

from trl import GRPOConfig, GRPOTrainer, ModelConfig, TrlParser

from searchenv_trl.launching import SearchArguments, dataset, launch, trainer_arguments
from searchenv_trl.on_cpu import let_vllm_share_a_cpu
from searchenv_trl.rollout import Rollout


def build(arguments: Sequence[str]) -> GRPOTrainer:
    parser = TrlParser((SearchArguments, GRPOConfig, ModelConfig))
    ours, args, model = parser.parse_args_and_config(list(arguments))
    rollout = Rollout(ours.searchenv_config, args.seed, ours.searchenv_run, ours.searchenv_max_failures)
    if args.use_cpu and args.use_vllm and args.vllm_mode == "colocate":
        let_vllm_share_a_cpu(model.dtype)
    trainer = GRPOTrainer(
        rollout_func=rollout,
        reward_funcs=rollout.reward,
        train_dataset=dataset(ours.train_file, "prompt"),
        eval_dataset=dataset(ours.validation_file, "prompt"),
        **trainer_arguments(model, args),
    )
    rollout.check(trainer)
    trainer.searchenv_weights = ours.searchenv_weights
    return trainer


def main() -> None:
    launch(build)


if __name__ == "__main__":
    main()
