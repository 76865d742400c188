"""SkyRL's settings are checked against the environment's. One that would not be honoured is refused."""

import pkgutil
from dataclasses import asdict, dataclass, field
from functools import reduce
from typing import Any

from omegaconf import OmegaConf
from skyrl.train.config import SkyRLTrainConfig

from searchenv import ConfigError, Worker
from searchenv.experimental import MacroRollout, SelfPlay

# Each with its name for the episodes that n_samples_per_prompt counts.
SCHEMES: dict[str | None, Any] = {"macro": (MacroRollout, "branches"), "self_play": (SelfPlay, "proposers")}
# SkyRL 0.4.0's defaults, which 0.5.0 changed. A config that leaves them out trains alike in both.
_UNSTATED = {"policy_loss_type": "regular", "loss_reduction": "token_mean", "grpo_norm_by_std": True}


@dataclass
class SearchEnvSettings:
    """The arguments of `searchenv.Worker`, an experimental scheme with its own, and the weights' link."""

    config: str = ""
    seed: int = 0
    run: str | None = None
    max_failures: int = 64
    scheme: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    weights: str | None = None


@dataclass
class Config(SkyRLTrainConfig):
    searchenv: SearchEnvSettings = field(default_factory=SearchEnvSettings)


def load(file: str, overrides: list[str]) -> Config:
    unstated = {"trainer": {"algorithm": _UNSTATED}}
    merged = OmegaConf.merge(unstated, OmegaConf.load(file), OmegaConf.from_dotlist(overrides))
    return Config.from_cli_overrides(OmegaConf.to_container(merged, resolve=True))


def open_worker(config: Config) -> Worker:
    """This process's worker, once the settings have passed."""
    ours = config.searchenv
    worker = Worker.shared(ours.config, ours.seed, ours.run, ours.max_failures)
    _check(config, worker)
    return worker


def open_scheme(config: Config, worker: Worker, policy: Any) -> Any:
    ours = config.searchenv
    if ours.scheme not in SCHEMES:
        raise ConfigError(f"SkyRL setting searchenv.scheme={ours.scheme!r}: choose macro or self_play")
    scheme, siblings = SCHEMES[ours.scheme]
    options = {siblings: config.generator.n_samples_per_prompt, "max_failures": ours.max_failures}
    options |= ours.options
    if isinstance(options.get("judge"), str):
        options["judge"] = pkgutil.resolve_name(options["judge"])
    try:
        return scheme(worker.env, policy, run=worker.run, **options)
    except TypeError as error:
        raise ConfigError(f"SkyRL setting searchenv.options: {error}") from None


def _check(config: Config, worker: Worker) -> None:
    def value(name: str) -> Any:
        return reduce(lambda outer, key: outer.get(key), name.split("."), settings)

    def refuse(name: str, reason: str) -> None:
        raise ConfigError(f"SkyRL setting {name}={value(name)!r}: {reason}")

    settings: Any = asdict(config)
    engine = "generator.inference_engine"
    ours = "the chat format is the environment's; set it in searchenv.yaml"
    scored = "an episode that runs out of budget is scored by the environment, and stays in the loss"
    unsupported = {
        "trainer.algorithm.dynamic_sampling.type": "it needs groups of equal size; use zero_variance_filter",
        "generator.apply_overlong_filtering": scored,
        "generator.zero_reward_on_non_stop": scored,
        "generator.chat_template.name_or_path": ours,
        "generator.chat_template_kwargs": ours,
        "generator.vision_language_generator": "episodes are text",
        f"{engine}.enable_return_routed_experts": "the generator does not pass routed experts on",
        f"{engine}.enable_return_sample_support_set": "the generator does not pass sample support on",
    }
    lengths = {f"{engine}.engine_init_kwargs.max_model_len": "max_tokens"}
    for sampling in ("generator.sampling_params", "generator.eval_sampling_params"):
        unsupported[f"{sampling}.stop"] = "a turn has to end at its stop id"
        lengths[f"{sampling}.max_generate_length"] = "max_turn_tokens"
    if worker.has_segments:
        unsupported["trainer.algorithm.use_kl_in_reward"] = "only a pruned episode's last segment would count"
    if config.searchenv.scheme:
        given = "a scheme's samples come with their advantages, which must be left as they are"
        for name in ("grpo_norm_by_std", "use_kl_in_reward", "advantage_batch_normalize"):
            unsupported[f"trainer.algorithm.{name}"] = given
        if config.trainer.algorithm.advantage_estimator != "grpo":
            refuse("trainer.algorithm.advantage_estimator", given)

    if worker.env.config.teachers():
        raise ConfigError("setting 'teacher': SkyRL cannot distil; use verl, prime-rl or trl")
    if not config.generator.step_wise_trajectories:
        refuse("generator.step_wise_trajectories", "only with it can a failed episode leave the baseline")
    for name, reason in unsupported.items():
        if value(name):
            refuse(name, reason)
    for name, budget in lengths.items():
        if (value(name) or 0) < (least := worker.env.config.peak(budget)):
            refuse(name, f"it must be at least {least}, the environment's {budget}")
