"""What the policy did in one turn."""

from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, field
from typing import Any

import orjson

from searchenv.core.record import Message
from searchenv.core.spelling import read_json

MAX_DEPTH = 32


@dataclass(frozen=True, slots=True)
class ToolCall:
    """An attempted call, as the model wrote it. `error` says why it could not be parsed."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str | None = None
    error: str | None = None

    @classmethod
    def from_parts(cls, name: Any, arguments: Any, id: str | None = None) -> "ToolCall":
        """Accept whatever a model put for the name and the arguments. JSON text stands for its value."""
        if not isinstance(name, str) or not name:
            return cls("", id=id, error="the call has no name")
        try:
            if isinstance(arguments, str):
                arguments = read_json(arguments.strip() or "{}")
        except orjson.JSONDecodeError:
            return cls(name, id=id, error="its arguments are not valid JSON")
        if arguments is not None and not isinstance(arguments, dict):
            return cls(name, id=id, error="its arguments must be a JSON object")
        if arguments and _is_deeper(arguments, MAX_DEPTH):
            return cls(name, id=id, error="its arguments are nested too deeply")
        return cls(name, arguments or {}, id)


@dataclass(frozen=True, slots=True)
class Turn:
    """One assistant turn.

    Attributes:
        message: The assistant message to keep in the history. By default it is made from the calls.
        tokens: How many tokens were sampled. By default the message is measured.
        cut_off: Whether sampling hit a limit. Such a turn runs nothing.
        withheld: Whether a service's content filter took it. It spends a turn, and is no format error.
    """

    calls: Sequence[ToolCall] = ()
    message: Message | None = None
    tokens: int | None = None
    cut_off: bool = False
    withheld: bool = False

    @classmethod
    def from_message(cls, message: Message, *, tokens: int | None = None, cut_off: bool = False) -> "Turn":
        """Read an assistant message in the OpenAI shape. It is kept unchanged."""
        calls = []
        for entry in message.get("tool_calls") or ():
            function = entry.get("function") or entry
            calls.append(
                ToolCall.from_parts(function.get("name"), function.get("arguments"), entry.get("id"))
            )
        return cls(calls, message, tokens, cut_off)


class Step(list[Message]):
    """What came of a turn: the list of tool messages that follow it, which is empty if the episode ended.

    Attributes:
        accepted: False if the turn would not fit in the context, and was refused whole.
        rewritten: Whether earlier messages have changed, as they do when the model prunes.
        tokens: The messages as they were measured: their ids, where there is a tokenizer.
    """

    def __init__(
        self,
        messages: Iterable[Message] = (),
        *,
        accepted: bool = True,
        rewritten: bool = False,
        tokens: Sized = (),
    ) -> None:
        super().__init__(messages)
        self.accepted, self.rewritten, self.tokens = accepted, rewritten, tokens


def _is_deeper(value: dict[str, Any] | list[Any], depth: int) -> bool:
    if depth == 0:
        return True
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, (dict, list)) and _is_deeper(item, depth - 1):
            return True
    return False
