"""Every error belongs to one of three parties, and the party decides what happens next.

The user's mistake (`UsageError`) stops the program with one line. The model's mistake (`ToolError`) becomes
an observation. Our failure (`Failure`) ends the episode with no reward.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum


class Mistake(StrEnum):
    """The kinds of format error. Each is declared where it arises, and every format error has exactly one."""

    CUT_OFF = "cut_off"
    NO_CALL = "no_call"
    BAD_JSON = "bad_json"  # a call that cannot be parsed, whatever its format
    UNKNOWN_TOOL = "unknown_tool"
    BAD_ARGUMENT = "bad_argument"
    INVENTED_ID = "invented_id"
    NOT_ALLOWED = "not_allowed"  # a call that the turn's rules did not let run


class SearchEnvError(Exception):
    """Base of every error that searchenv raises."""


class UsageError(SearchEnvError, ValueError):
    """A setting, file or call that the user has to correct. The message names the cause."""


class ConfigError(UsageError):
    """A setting is unknown, out of range or cannot be honoured."""


class DataError(UsageError):
    """A file of documents, tasks or episodes cannot be read."""


class CorpusError(UsageError):
    """A corpus is missing, partial, damaged or from a newer release."""


class ChatFormatError(UsageError):
    """A tokenizer cannot be loaded, or its chat template cannot be extended turn by turn."""


class ToolError(SearchEnvError):
    """The model's mistake. Raised in a tool, its message is the reply and the episode goes on."""


class FormatError(ToolError):
    """A mistake that names its kind. Any other `ToolError` is a tool's refusal of its arguments."""

    def __init__(self, kind: Mistake, message: str) -> None:
        super().__init__(message)
        self.kind = kind


class Failure(SearchEnvError):
    """Our failure. The episode ends as `failed`, and the model never sees the message.

    Args:
        retryable: Whether the same request may succeed later.
        retry_after: Seconds that the service asked us to wait.
    """

    def __init__(self, message: str, *, retryable: bool = True, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class BackendError(Failure):
    """A search back end did not answer."""


class Throttled(BackendError):
    """A back end was told to slow down, as by a 429. The request is retried, with fewer in flight."""


class EngineError(Failure):
    """An inference engine did not answer."""


class OutageError(SearchEnvError):
    """So many episodes failed in a row that the run has stopped."""


def describe(error: BaseException) -> str:
    """One line with the error's type, since some errors have no message."""
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")


@contextmanager
def prefixed(place: object, *caught: type[Exception], becomes: type[Exception]) -> Iterator[None]:
    """Raises any of the `caught` errors again as `becomes`, with `place` in front of its message."""
    try:
        yield
    except caught as error:
        raise becomes(f"{place}: {error}") from None
