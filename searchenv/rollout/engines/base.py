"""What engines share. Every sampling setting is explicit, because each server has defaults of its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from searchenv.chat.codec import load_tokenizer
from searchenv.core.errors import ChatFormatError, ConfigError
from searchenv.core.hashing import derive_seed
from searchenv.core.log import FirstWarning
from searchenv.envs.tokens import Sample, TokenEpisode
from searchenv.episode.episode import Episode

VOCABULARY_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json", "vocab.txt")


@dataclass(frozen=True)
class Sampling:
    """By default the model's own distribution, as on-policy RL assumes. A `top_k` of 0 keeps every token."""

    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    extra: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not (0 <= self.temperature < float("inf") and self.top_k >= 0):
            raise ConfigError("temperature and top_k must be 0 or more")
        if not (0 < self.top_p <= 1 and 0 <= self.min_p <= 1):
            raise ConfigError("top_p must be above 0 and at most 1, and min_p from 0 to 1")


class Request(NamedTuple):
    context: list[int]
    max_new_tokens: int
    stop_token_ids: Sequence[int]
    seed: int


class Engine(ABC):
    """A policy that samples from a model.

    Attributes:
        token_exact: Whether it takes and gives ids. If not, it plays in messages.
        context_length: The longest context that it can fill, where it says.
        policy_version: Set this as the weights change. It is recorded for turns that the server leaves bare.
    """

    kind: str
    token_exact = True

    def __init__(self, model: str, sampling: Sampling, context_length: int | None) -> None:
        self.model, self.sampling, self.context_length = model, sampling, context_length
        self.policy_version: int | str | None = None
        self._warn = FirstWarning()

    @abstractmethod
    async def __call__(self, episode: Any) -> Any: ...

    @property
    def about(self) -> dict[str, Any]:
        """What a saved run records. It has no address or key."""
        return {"engine": self.kind, "model": self.model, **asdict(self.sampling)}

    def check_context(self, max_tokens: int) -> None:
        """Refuse at once a budget that only long episodes would find to be too large."""
        if self.context_length and max_tokens > self.context_length:
            raise ConfigError(
                f"max_tokens is {max_tokens}, but {self.kind} gives {self.model} room for "
                f"{self.context_length}; lower max_tokens, or serve the model with a longer context"
            )


class TokenEngine(Engine):
    trust_remote_code = False

    @abstractmethod
    async def generate(self, request: Request) -> Sample:
        """The sampled ids as they came, with the stop id if there was one."""

    @abstractmethod
    async def probe(self, request: Request) -> tuple[Sample, str]:
        """A sample, and its text as the engine itself reads it."""

    async def score(self, ids: Sequence[int]) -> list[float]:
        """The model's own log-probability of each id but the first, given those before it."""
        raise ConfigError(f"{self.kind} cannot score given ids; use vLLM, SGLang or transformers")

    async def encode(self, text: str) -> list[int] | None:
        """The model's own ids for a text, with none added, or None if they cannot be had.

        By default they come from the tokenizer that is saved with the model.
        """
        folder = Path(self.model).expanduser()
        is_bare = folder.is_dir() and not any((folder / name).exists() for name in VOCABULARY_FILES)
        if is_bare and not (folder / "tokenizer_config.json").exists():
            return None
        try:
            tokenizer = load_tokenizer(self.model, self.trust_remote_code)
            if is_bare and set(VOCABULARY_FILES) & set(tokenizer.vocab_files_names.values()):
                return None  # transformers has made up an empty tokenizer; one of bytes needs no file
            return tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]
        except ChatFormatError:
            return None

    async def __call__(self, episode: TokenEpisode) -> Sample:
        if not isinstance(episode, TokenEpisode):
            raise ConfigError(f"{self.kind} plays in token ids, so the environment needs a tokenizer")
        self.check_context(episode.episode.config.max_tokens)
        version, limit, stops = self.policy_version, episode.max_new_tokens, episode.stop_token_ids
        sample = await self.generate(Request(episode.context, limit, stops, turn_seed(episode.episode)))
        episode.chat.check_sample(sample.ids, sample.logprobs)
        if 0 < len(sample.ids) < limit - 1 and sample.ids[-1] not in stops:
            message = "%s ended a turn at id %d, which is not in stop_token_ids; such turns count as cut off"
            self._warn(message, self.kind, sample.ids[-1])
        return replace(sample, policy_version=version) if sample.policy_version is None else sample


def turn_seed(episode: Episode) -> int:
    """31 bits, which every server accepts."""
    return derive_seed(episode.setup.seed, episode.setup.draw.sibling, episode.record.turns) % 2**31
