"""`python -m searchenv_trl.distil --config trl.yaml`. Any setting of the file may follow as a flag."""

from collections.abc import Sequence
from typing import Any

from trl import DistillationConfig, DistillationTrainer, ModelConfig, TrlParser

from searchenv import ConfigError, Row, Teachers, Worker
from searchenv_trl.batches import Batches
from searchenv_trl.launching import SearchArguments, dataset, launch, trainer_arguments
from searchenv_trl.on_cpu import let_vllm_share_a_cpu


class Distiller(DistillationTrainer):
    """TRL's trainer has no `rollout_func`, so this replaces the private method that makes its sequences."""

    batches: Batches

    def _generate(self, prompts: list[str]) -> tuple[Any, ...]:
        def generate(contexts: list[list[int]]) -> Any:
            return self._generate_single_turn(contexts, None, {}), None

        rows = self.batches.play(prompts, generate, self.state.global_step, group=1)
        logged = self._metrics["train" if self.model.training else "eval"]
        for name, value in Worker.figures(self.batches.last).items():
            logged[f"searchenv/{name}"].append(value)
        contexts, responses = [row.prompt for row in rows], [row.response for row in rows]
        return contexts, responses, [row.mask for row in rows], None, []


def build(arguments: Sequence[str]) -> Distiller:
    parser = TrlParser((SearchArguments, DistillationConfig, ModelConfig))
    ours, args, model = parser.parse_args_and_config(list(arguments))
    batches = Batches(ours.searchenv_config, args.seed, ours.searchenv_run, ours.searchenv_max_failures)
    env = batches.worker.env
    teachers = env.config.teachers()
    if not teachers or env.config.teacher_weight or args.teacher_model_name_or_path:
        raise ConfigError(
            "set 'teacher' in searchenv.yaml, and no teacher_weight or teacher_model_name_or_path"
        )
    Teachers.check(env)
    # A teacher that several members share is loaded once, under the last one's name.
    ids = {teacher: member or "searchenv" for member, teacher in teachers.items()}

    def routed(file: str) -> Any:
        rows = dataset(file, "prompt")
        members = (env.source(Row.loads(prompt).task).name for prompt in rows["prompt"])
        return rows.add_column("teacher_id", [ids[teachers[member]] for member in members])

    own = {"dtype": "auto", **(args.teacher_model_init_kwargs or {})}
    args.teacher_model_init_kwargs = dict.fromkeys(ids.values(), own) if len(ids) > 1 else own
    if args.use_cpu and args.use_vllm and args.vllm_mode == "colocate":
        let_vllm_share_a_cpu(model.dtype)
    trainer = Distiller(
        teacher_model={id: teacher for teacher, id in ids.items()} if len(ids) > 1 else next(iter(ids)),
        train_dataset=routed(ours.train_file),
        eval_dataset=routed(ours.validation_file),
        **trainer_arguments(model, args),
    )
    batches.fit(trainer, {})
    trainer.batches, trainer.searchenv_weights = batches, ours.searchenv_weights
    return trainer


if __name__ == "__main__":
    launch(build)
