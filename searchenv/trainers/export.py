"""An export appears whole or not at all, and means the same from any working directory."""

import os
from copy import deepcopy
from pathlib import Path
from typing import Any

from searchenv.core.config import EnvConfig
from searchenv.core.errors import ConfigError
from searchenv.envs.environment import Environment
from searchenv.ingest.staging import staged
from searchenv.rollout.teachers import Teachers, is_served
from searchenv.trainers.exported import warn_of_training
from searchenv.trainers.job import Job
from searchenv.trainers.trainer import trainer_named

# Settings, at any depth, whose value is a local path if it passes its test. Otherwise it is a name.
_FILES_OR_FOLDERS = ("corpus", "tasks", "tokenizer", "teacher", "embedder", "reranker")
_LOCATIONS = dict.fromkeys(_FILES_OR_FOLDERS, os.path.exists) | {"disguise_entities": os.path.isfile}


def export(config: EnvConfig, trainer: str, *, model: str, out: Path, **options: Any) -> dict[str, Any]:
    """Write what `trainer` needs into the new folder `out`, and return figures that say what it holds.

    Args:
        **options: Fields of `Job`.
    """
    target, out = trainer_named(trainer), out.expanduser().resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ConfigError(f"{out} exists, and may hold edited settings or checkpoints; choose another folder")
    if (options.get("run") is None) == target.takes_run:
        raise ConfigError("--trainer sft and --run go together: it writes the best episodes of a saved run")
    settings = _absolute(config.to_json() | {"tokenizer": model})
    env = Environment(_with_tools_paths(settings, Environment(settings)))
    if env.most_segments > 1 and not target.takes_segments:
        raise ConfigError(
            f"{trainer} trains one sequence an episode, so it cannot take a team or a model that prunes"
        )
    if options.get("scheme") and not target.takes_advantages:
        raise ConfigError(f"--scheme: {trainer} gives all the rows of a rollout one advantage; use skyrl")
    if (teachers := env.config.teachers()) and not target.takes_run:
        if not target.takes_teacher:
            raise ConfigError(f"setting 'teacher': {trainer} cannot distil; use verl, prime-rl or trl")
        if env.config.teacher_weight and not target.takes_teacher_weight:
            raise ConfigError(
                f"setting 'teacher_weight': {trainer} distils with no reward; unset it, or use verl"
            )
        if not any(map(is_served, teachers.values())):  # a server need not be up until the launch
            Teachers.check(env)
    with staged(out) as staging:
        job = Job(env, settings["tokenizer"], out, staging, **options)
        target.write(job)
    warn_of_training(job.splits.validation, job.model, fix="export both with one --seed and --validation")
    return {"trainer": trainer, "out": str(out)} | job.figures


def _with_tools_paths(settings: dict[str, Any], env: Environment) -> dict[str, Any]:
    """Only a tool knows which of its settings are paths."""
    settings = deepcopy(settings)
    for source in env.sources:
        if tools := source.tools_with_absolute_paths():
            (settings if source.name is None else settings["mixture"][source.name])["tools"] = tools
    return settings


def _absolute(value: Any, name: str = "") -> Any:
    if name in ("scope", "tools"):  # their keys are the user's own
        return value
    if isinstance(value, dict):
        return {key: _absolute(inner, key) for key, inner in value.items()}
    if isinstance(value, list):
        return [_absolute(inner, name) for inner in value]
    if name in _LOCATIONS and isinstance(value, str) and _LOCATIONS[name](os.path.expanduser(value)):
        return os.path.abspath(os.path.expanduser(value))
    return value
