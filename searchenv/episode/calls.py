"""Runs one turn's calls concurrently. The model's mistakes come back as results; only failures are raised."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from searchenv.core.data import Document
from searchenv.core.errors import ConfigError, FormatError, Mistake, ToolError
from searchenv.core.record import Call
from searchenv.core.sync import join_loop
from searchenv.core.text import shorten, well_formed
from searchenv.episode.concurrency import overlapped
from searchenv.episode.turn import ToolCall, Turn
from searchenv.obfuscation.entities import Disguise, map_strings
from searchenv.tools.context import Context
from searchenv.tools.results import Excerpt, Finish, Forget, Listing, Reply, Request
from searchenv.tools.tool import Tool

LONGEST_ERROR = 400


class Result(NamedTuple):
    call: Call
    reply: Reply
    effect: Finish | Forget | Request | None = None
    mistake: Mistake | None = None


class Acted(NamedTuple):
    """A turn whose calls have run, and the reply that it is due: one tool message for each entry."""

    turn: Turn
    results: list[Result]
    replies: list[Reply]


async def run_calls(
    calls: Sequence[ToolCall],
    tools: Mapping[str, Tool],
    context: Context,
    *,
    turn: int,
    only: Collection[str],
    reveal: Callable[[str], str],
) -> list[Result]:
    """One result for each call, in call order. If `only` names tools, no others run."""
    # A final call runs alone. On a last turn there is no later one to ask again in, so the first stands.
    may_finish = len(calls) == 1 or (bool(only) and all(tools[name].final for name in only))
    needs_loop = will_wait = not getattr(context.backend, "answers_at_once", False)
    starts = []
    for index, call in enumerate(calls):
        tool, refusal = tools.get(call.name), None
        if call.error:
            refusal = FormatError(Mistake.BAD_JSON, call.error)
        elif tool is None:
            refusal = FormatError(Mistake.UNKNOWN_TOOL, f"no such tool; the tools are {', '.join(tools)}")
        elif index >= context.config.max_calls:
            refusal = _not_run(f"a turn takes at most {context.config.max_calls} calls")
        elif only and call.name not in only:
            refusal = _not_run(f"there is room only for {' or '.join(only)}")
        elif tool.final and not may_finish:
            refusal = _not_run("call it alone, once you have seen the other results")
        if tool:
            may_finish, needs_loop = may_finish and not tool.final, needs_loop or tool.may_wait
        starts.append(partial(_run, call, tool, refusal, context, turn, reveal))
    if needs_loop:
        await join_loop()
    return await overlapped(starts, will_wait=will_wait)


async def _run(
    call: ToolCall,
    tool: Tool | None,
    refusal: FormatError | None,
    context: Context,
    turn: int,
    reveal: Callable[[str], str],
) -> Result:
    disguise = context._disguise
    record = Call(turn, tool.name if tool else well_formed(shorten(call.name, 40)), {})
    try:
        if refusal:
            raise refusal
        assert tool is not None
        arguments = tool.bind(call.arguments)
        if disguise:
            for name, value in arguments.items():
                arguments[name] = value if tool.is_choice(name) else map_strings(reveal, value)
        record.arguments = to_jsonable_python(arguments)
        return _result(record, tool, await tool.run(context, arguments), disguise)
    except ToolError as mistake:
        record.error = well_formed(shorten(str(mistake), LONGEST_ERROR))
        name = call.name if tool else disguise.show(reveal(shorten(call.name, 40)))
        reply = f"Error in {name or 'a call'}: {disguise.show_message(record.error)}"
        kind = mistake.kind if isinstance(mistake, FormatError) else Mistake.BAD_ARGUMENT
        return Result(record, [reply], mistake=kind)


def _not_run(reason: str) -> FormatError:
    return FormatError(Mistake.NOT_ALLOWED, f"not run; {reason}")


def _result(call: Call, tool: Tool, value: Any, disguise: Disguise) -> Result:
    if isinstance(value, Finish) != tool.final:
        raise ConfigError(f"tool {tool.name!r}: a tool returns ctx.finish(...) exactly if it has final=True")
    if isinstance(value, (Finish, Request)):
        return Result(call, [], value)
    if isinstance(value, Forget):
        if not tool.forgets:
            raise ConfigError(f"tool {tool.name!r} returns ctx.forget(...), so it needs @tool(forgets=True)")
        return Result(call, [f"Pruned {len(value.ids)}."], value)
    if not isinstance(value, list) and isinstance(value, (tuple, Iterator)):
        value = list(value)
    reply: Reply = []
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, (Excerpt, Listing)):
            reply.append(item)
        elif isinstance(item, str):
            reply.append(disguise.show(item))
        else:
            return Result(call, [_as_json(tool, value, disguise)])
    return Result(call, reply or ["No results."])


def _as_json(tool: Tool, value: Any, disguise: Disguise) -> str:
    if _holds_a_document(data := to_jsonable_python(value)):  # with its real id and all its metadata
        raise ConfigError(
            f"tool {tool.name!r} returned a document inside other data; "
            "return what ctx.snippets or ctx.page gives, in a flat list with any text"
        )
    # Disguised before it is JSON, where an escape such as \n would run into the name after it.
    return json.dumps(map_strings(disguise.show, data), ensure_ascii=False)


def _holds_a_document(data: Any) -> bool:
    if isinstance(data, dict):
        is_one = data.keys() in (set(Document.__slots__), set(Listing.__slots__))
        return is_one or any(map(_holds_a_document, data.values()))
    return isinstance(data, list) and any(map(_holds_a_document, data))
