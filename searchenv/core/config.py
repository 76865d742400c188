"""One config that means the same in Gymnasium, the rollout loop and every trainer."""

import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from searchenv.core.config_file import read_settings
from searchenv.core.errors import ConfigError, prefixed
from searchenv.core.scope import FieldKind as FieldKind

CONFIG_VERSION = 1
_SHARED_BY_MEMBERS = {"tokenizer", "chat_template_kwargs", "call_format", "stop_token_ids", "mixture"}
_SHARED_BY_MEMBERS |= {"trust_remote_code", "teacher_weight"}

Location = Annotated[str, BeforeValidator(lambda v: os.fspath(v) if isinstance(v, os.PathLike) else v)]


class Settings(BaseModel):
    """Frozen settings that refuse unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class TeamSettings(Settings):
    """What a team may spend, and how its agents talk. `docs/teams.md` describes each field."""

    max_agents: int = Field(default=8, ge=1, le=256)
    max_depth: int = Field(default=2, ge=1)
    max_tokens: int | None = Field(default=None, ge=1)
    channel: Literal["text", "ids"] = "text"
    message_tokens: int = Field(default=128, ge=1, le=4096)


class EnvConfig(Settings):
    """Everything that defines an environment. `docs/configuration.md` describes each field."""

    version: int = Field(CONFIG_VERSION, ge=1)
    env: str = "searchenv/Search-v0"

    corpus: Location | None = None
    backend: dict[str, Any] = {}
    tasks: Location | None = None
    split: str | None = None
    scope: dict[Literal["filters", "exclude", "values"], Any] = {}

    tokenizer: Location | None = None
    trust_remote_code: bool = False
    chat_template_kwargs: dict[str, Any] = {}
    call_format: Literal["json", "xml", "llama"] | str | None = None
    stop_token_ids: tuple[int, ...] = ()

    system_prompt: str | None = None
    tools: tuple[str, ...] | dict[str, dict[str, Any]] | None = None
    search_mode: Literal["bm25", "semantic", "hybrid"] | None = None
    filters: dict[str, FieldKind] = {}
    show_metadata: tuple[str, ...] = ()
    snippet_words: int = Field(50, ge=1)
    page_chars: int = Field(10_000, ge=100)

    aliases: bool = True
    alias_length: int = Field(6, ge=1, le=13)
    alias_style: Literal["digits", "letters", "hex"] = "digits"
    disguise_entities: Location | None = None
    disguise_tools: bool = False
    share_disguise: bool = False

    max_turns: int = Field(8, ge=1)
    max_tokens: int = Field(16_384, ge=1)
    max_turn_tokens: int = Field(4096, ge=1)
    report_tokens: int | None = Field(None, ge=1)
    max_calls: int = Field(8, ge=1)
    max_query_chars: int = Field(2000, ge=1)
    prune_soft: float = Field(0.5, gt=0, le=1)
    prune_hard: float = Field(0.8, gt=0, le=1)

    team: TeamSettings = TeamSettings()

    reward: dict[str, dict[str, Any]] | None = None
    teacher: Location | None = None
    teacher_weight: FiniteFloat | None = Field(None, gt=0)
    max_hops: int | None = Field(None, ge=1)
    schedule: dict[str, dict[int, FiniteFloat]] = {}
    mixture: dict[str, dict[str, Any]] = {}

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except ValidationError as error:
            raise ConfigError("; ".join(map(_explain, error.errors()))) from None
        if (self.report_tokens or 0) > self.max_turn_tokens:
            raise ConfigError(
                "setting 'report_tokens' is more than a turn may sample; raise max_turn_tokens too"
            )
        if not self.members():
            for step in self.scheduled_steps:
                self.at(step)

    @classmethod
    def load(cls, source: "ConfigSource" = None, /, **overrides: Any) -> "EnvConfig":
        """Start from a config, a mapping or a YAML, TOML or JSON file; keywords win."""
        if isinstance(source, EnvConfig):
            return cls(**_under(source.to_json(), overrides)) if overrides else source
        if source is None or isinstance(source, Mapping):
            return cls(**_under(source or {}, overrides))
        with prefixed(source, ConfigError, becomes=ConfigError):
            return cls(**_under(read_settings(Path(source)), overrides))

    def to_json(self) -> dict[str, Any]:
        """Every setting, so that a stored config keeps its meaning if a default changes."""
        return self.model_dump(mode="json")

    def at(self, step: int) -> "EnvConfig":
        """The config at a training step, with each schedule replaced by its value there."""
        if not self.schedule:
            return self
        settings: dict[str, Any] = self.to_json() | {"schedule": {}}
        for path, points in self.schedule.items():
            steps = sorted(points)
            value = float(np.interp(step, steps, [points[s] for s in steps]))
            if path.startswith("reward."):
                term, _, parameter = path.removeprefix("reward.").rpartition(".")
                if term not in (settings["reward"] or {}):
                    raise ConfigError(f"schedule {path!r}: name {term!r} under 'reward' too")
                settings["reward"][term][parameter] = value
            else:
                settings[path] = value if isinstance(settings.get(path), float) else round(value)
        return EnvConfig(**settings)

    @property
    def scheduled_steps(self) -> list[int]:
        """Step 0, and each at which a schedule has a point, a member's too."""
        own = {step for points in self.schedule.values() for step in points}
        return sorted({0, *own}.union(*(member.scheduled_steps for member, _ in self.members().values())))

    def members(self) -> dict[str, tuple["EnvConfig", float]]:
        """A mixture's configs and weights by name. Each is this config under the member's own settings."""
        members = {}
        for name, settings in self.mixture.items():
            own = dict(settings)
            weight = _number(own.pop("weight", 1))
            with prefixed(f"mixture member {name!r}", ConfigError, becomes=ConfigError):
                if not isinstance(weight, int | float) or not 0 < weight < float("inf"):
                    raise ConfigError(f"its weight is {weight!r}, not a positive number")
                if shared := own.keys() & _SHARED_BY_MEMBERS:
                    raise ConfigError(f"{min(shared)!r} can only be set for the whole mixture")
                if self.scope and own.get("scope"):
                    raise ConfigError(
                        "its scope would replace the mixture's; give each member its whole scope"
                    )
                members[name] = EnvConfig(**_under(self.to_json(), own | {"mixture": {}})), float(weight)
        return members

    def teachers(self) -> dict[str | None, str]:
        """By the member's name, which is None outside a mixture. Empty if there is no teacher."""
        members: dict[str | None, EnvConfig] = {name: own for name, (own, _) in self.members().items()}
        teachers = {name: own.teacher for name, own in (members or {None: self}).items() if own.teacher}
        if teachers and (untaught := [name for name in members if name not in teachers]):
            raise ConfigError(f"mixture member {untaught[0]!r} has no teacher, and others have; give it one")
        if self.teacher_weight and not teachers:
            raise ConfigError("setting 'teacher_weight' needs a teacher")
        return teachers

    def peak(self, name: str) -> int:
        """The largest value that a budget takes during training."""
        if members := self.members():
            return max(member.peak(name) for member, _ in members.values())
        return round(max(self.schedule[name].values())) if name in self.schedule else getattr(self, name)

    @property
    def reserved_tokens(self) -> int:
        """The room kept for the last turn."""
        return self.report_tokens or min(max(self.max_tokens // 8, 128), 1024, self.max_turn_tokens)

    @field_validator("*", mode="before")
    @classmethod
    def _no_flag_for_a_number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool) and cls.model_fields[str(info.field_name)].annotation is not bool:
            raise ValueError(f"it is not a switch, and cannot be {value}")
        return value

    @field_validator("version")
    @classmethod
    def _known_version(cls, version: int) -> int:
        if version > CONFIG_VERSION:
            raise ValueError(f"{version} is from a newer searchenv; this one reads up to {CONFIG_VERSION}")
        return version

    @field_validator("schedule")
    @classmethod
    def _has_points(cls, schedule: dict[str, dict[int, float]]) -> dict[str, dict[int, float]]:
        if empty := [path for path, points in schedule.items() if not points]:
            raise ValueError(f"{empty[0]!r} needs at least one step: value pair")
        return schedule

    @field_validator("tools", mode="before")
    @classmethod
    def _spell_out_tools(cls, tools: Any) -> Any:
        """In YAML, a tool with no settings is a name with nothing after its colon."""
        if isinstance(tools, Mapping) and all(isinstance(own, Mapping | None) for own in tools.values()):
            return {name: dict(own or {}) for name, own in tools.items()}
        names = None if isinstance(tools, str | Mapping) or not isinstance(tools, Iterable) else tuple(tools)
        if tools is not None and (names is None or not all(isinstance(name, str) for name in names)):
            raise ValueError("Input should be a list of names, or a mapping from each to its settings")
        return names

    @field_validator("reward", mode="before")
    @classmethod
    def _spell_out_reward(cls, reward: Any) -> Any:
        """`"ndcg"` and `{"ndcg": 0.5}` are short for `{"ndcg": {"weight": ...}}`."""
        if isinstance(reward, str):
            return {reward: {}}
        if isinstance(reward, Mapping):
            terms = {k: dict(v) if isinstance(v, Mapping) else {"weight": v} for k, v in reward.items()}
            return {k: v | {"weight": _number(v["weight"])} if "weight" in v else v for k, v in terms.items()}
        return reward


ConfigSource = EnvConfig | Mapping[str, Any] | str | os.PathLike[str] | None


def _under(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A setting that is overridden no longer follows the schedule that it had."""
    if isinstance(schedule := settings.get("schedule"), Mapping):
        settings = {**settings, "schedule": {k: v for k, v in schedule.items() if k not in overrides}}
    return {**settings, **overrides}


def _number(value: Any) -> Any:
    """PyYAML reads `1e-3` as text."""
    try:
        return float(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _explain(problem: Mapping[str, Any]) -> str:
    name = ".".join(map(str, problem["loc"]))
    if problem["type"] == "extra_forbidden":
        near = get_close_matches(name, EnvConfig.model_fields, n=1)
        return f"unknown setting {name!r}" + (f" (did you mean {near[0]!r}?)" if near else "")
    if name.startswith("schedule.reward.") and name.count(".") == 3 and name.endswith("[key]"):
        return (
            "setting 'schedule': in TOML, put quotes round a name with dots, such as \"reward.ndcg.weight\""
        )
    message = problem["msg"].removeprefix("Value error, ").replace("valid tuple", "list")
    return f"setting {name!r}: {message}" if name else message
