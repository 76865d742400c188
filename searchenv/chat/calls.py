"""What a model family declares about its tool calls. The rest of a chat format is learnt from its template.

A parser takes one turn's text and never raises: each attempt at a call gives a call or a reason.
"""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter
from typing import Any

import orjson

from searchenv.core.spelling import read_json
from searchenv.episode.turn import ToolCall

Parser = Callable[[str], list[ToolCall]]

THINK, END_THINK = "<think>", "</think>"
MOST_QUOTED_TAGS = 8  # in one call; with no limit, a turn of broken calls would take quadratic time


def plain_id(name: str, place: int) -> str:
    """Nine letters and digits, which every template accepts."""
    return f"call{place:05}"


@dataclass(frozen=True)
class CallFormat:
    """How one family of models writes tool calls. Register it as a `format`, or name it in `call_format`.

    Attributes:
        parse: A turn's text, without its stop token, to its calls. It skips reasoning and never raises:
            a broken call is a `ToolCall` with an `error`.
        write: Calls to their text, as the model would sample it.
        tokens: Control tokens that only this family's vocabulary has.
        markers: Further strings to escape in documents, in case the vocabulary spells them in pieces.
        reasoning: What opens and closes reasoning, with its white space.
        answer: What goes around text that is said to the user, if all text must be in a channel.
        gap: What goes between text and the calls.
        role_tokens: Tokens that end a turn by opening the next message.
        call_id: The id that the template expects, for a tool's name and a call's place in its turn.
        parallel: Whether the template renders several calls in a turn.
        steady: False if some of the family's templates frame only their first results properly.
        notices_as_results: Whether a turn with no call is answered by a tool message, not by the user.
        vllm_parser: vLLM's `--tool-call-parser`, for trainers that play in messages.
    """

    parse: Parser
    write: Callable[[Sequence[ToolCall]], str]
    tokens: tuple[str, ...] = ()
    markers: tuple[str, ...] = ()
    reasoning: tuple[str, str] = (THINK, END_THINK)
    answer: tuple[str, str] | None = None
    gap: str = ""
    role_tokens: tuple[str, ...] = ()
    call_id: Callable[[str, int], str] = plain_id
    parallel: bool = True
    steady: bool = True
    notices_as_results: bool = False
    vllm_parser: str | None = None


def blocks(
    opening: str,
    closing: str,
    read: Parser,
    *,
    reasoning: tuple[str, str] | None = (THINK, END_THINK),
    reopening: str | None = None,
) -> Parser:
    """A parser that gives `read` what stands between two patterns, outside reasoning.

    A block that cannot be read is tried up to each later closing, so a closing inside a string is text.

    Args:
        reopening: Where a block that was left open ends. By default, at the next opening.
    """
    start, end = reasoning or ("", "")
    thoughts = f"{re.escape(start)}|{re.escape(end)}|" if reasoning else ""
    openings = re.compile(thoughts + opening)
    reopening = opening if reopening is None else reopening
    endings = re.compile(f"(?:{closing})(?P<closed>)" + (f"|{reopening}" if reopening else ""))

    def block(text: str, at: int) -> tuple[list[ToolCall], int]:
        first = None
        for ending in islice(endings.finditer(text, at), MOST_QUOTED_TAGS + 1):
            if ending["closed"] is None:
                first = first or ([_UNCLOSED], ending.start())
                continue
            calls = read(text[at : ending.start()])
            if not any(map(_ERROR, calls)):
                return calls, ending.end()
            first = first or (calls, ending.end())
        return first or ([_UNCLOSED], len(text))

    def parse(text: str) -> list[ToolCall]:
        calls: list[ToolCall] = []
        at = 0
        while at < len(text) and (found := openings.search(text, at)):
            if reasoning and found[0] == start:
                at = text.find(end, found.end())
                at = len(text) if at < 0 else at + len(end)
            elif reasoning and found[0] == end:  # templates take all that comes before it as reasoning
                calls, at = [], found.end()
            else:
                more, at = block(text, found.end())
                calls += more
        return calls

    return parse


_ERROR = attrgetter("error")
_UNCLOSED = ToolCall("", error="its closing tag is missing")


def section(opening: str, closing: str, read: Callable[[str], ToolCall]) -> Parser:
    """A reader for a block that holds one or more calls, each between two patterns."""
    parse = blocks(opening, closing, lambda body: [read(body)], reasoning=None)
    return lambda body: parse(body) or [ToolCall("", error="its block holds no call")]


def json_call(body: str, arguments: str = "arguments") -> ToolCall:
    try:
        value = read_json(body)
    except orjson.JSONDecodeError as error:
        return ToolCall("", error=f"it is not valid JSON (at character {error.pos})")
    return object_call(value, arguments)


def object_call(value: Any, arguments: str = "arguments") -> ToolCall:
    if not isinstance(value, dict):
        return ToolCall("", error="it must be a JSON object with a name and arguments")
    return ToolCall.from_parts(value.get("name"), value.get(arguments, value.get("parameters")))


def tagged_arguments(pattern: re.Pattern[str], text: str) -> list[re.Match[str]] | None:
    """The matches that make up the whole text, or None if anything else is in it."""
    matches, at = [], 0
    while match := pattern.match(text, at):
        matches.append(match)
        at = match.end()
    return None if text[at:].strip() else matches


def dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)
