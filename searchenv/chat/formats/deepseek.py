"""DeepSeek: JSON between control tokens in V3 and R1, and tags of its own markup language in V4."""

import re
from collections.abc import Callable, Sequence

import orjson

from searchenv.chat.calls import CallFormat, as_text, blocks, dumps, section, tagged_arguments
from searchenv.core.spelling import read_literal
from searchenv.episode.turn import ToolCall

_CALLS, _END_CALLS = "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
_CALL, _SEPARATOR, _END_CALL = "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"
_FENCED = re.compile(rf"\s*function{_SEPARATOR}([^\n]*)\n\s*+```(?:json)?+(.*)```\s*", re.S)
_DSML = "｜DSML｜"


def _in_tokens(
    read: Callable[[str], ToolCall], spell: Callable[[ToolCall], str], between: str, steady: bool, parser: str
) -> CallFormat:
    def write(calls: Sequence[ToolCall]) -> str:
        each = (_CALL + spell(call) + _END_CALL for call in calls)
        return _CALLS + between.join(each) + _END_CALLS if calls else ""

    parse = blocks(_CALLS, _END_CALLS, section(_CALL, _END_CALL, read))
    return CallFormat(parse, write, (_CALLS, _SEPARATOR), steady=steady, vllm_parser=parser)


def _read_fenced(body: str) -> ToolCall:
    if not (call := _FENCED.fullmatch(body)):
        return ToolCall("", error="it must have its type, a name, and its arguments in a code fence")
    return ToolCall.from_parts(call[1].strip(), call[2])


def _spell_fenced(call: ToolCall) -> str:
    return f"function{_SEPARATOR}{call.name}\n```json\n{dumps(call.arguments)}\n```"


def _read_bare(body: str) -> ToolCall:
    name, has_arguments, arguments = body.partition(_SEPARATOR)
    if not has_arguments:
        return ToolCall("", error="it must have a name and then its arguments")
    return ToolCall.from_parts(name.strip(), arguments)


def _spell_bare(call: ToolCall) -> str:
    return call.name + _SEPARATOR + dumps(call.arguments)


def _in_markup(prefix: str, calls_tag: str, parser: str) -> CallFormat:
    outer, invoke, parameter = prefix + calls_tag, f"{prefix}invoke", f"{prefix}parameter"
    pattern = re.compile(
        rf'\s*<{parameter} name="([^"]*)" string="(true|false)">((?:(?!<{parameter} ).)*?)</{parameter}>',
        re.S,
    )

    def read(body: str) -> ToolCall:
        name, _, rest = body.partition('">')
        if (found := tagged_arguments(pattern, rest)) is None:
            return ToolCall(name, error="a parameter block is malformed")
        try:
            arguments = {p[1]: p[3] if p[2] == "true" else read_literal(p[3]) for p in found}
            return ToolCall.from_parts(name, arguments)
        except orjson.JSONDecodeError:
            return ToolCall(name, error="a parameter that is not a string must be valid JSON")

    def spell(call: ToolCall) -> str:
        lines = (
            f'<{parameter} name="{key}" string="{dumps(isinstance(v, str))}">{as_text(v)}</{parameter}>'
            for key, v in call.arguments.items()
        )
        return f'<{invoke} name="{call.name}">\n' + "\n".join(lines) + f"\n</{invoke}>\n"

    def write(calls: Sequence[ToolCall]) -> str:
        return f"\n\n<{outer}>\n{''.join(map(spell, calls))}</{outer}>" if calls else ""

    parse = blocks(f"<{outer}>", f"</{outer}>", section(f'<{invoke} name="', f"</{invoke}>", read))
    return CallFormat(parse, write, (_DSML,), vllm_parser=parser)


# The first templates of V3 and R1 forget to open the results of every turn but the first.
V3 = _in_tokens(_read_fenced, _spell_fenced, "\n", steady=False, parser="deepseek_v3")
V3_1 = _in_tokens(_read_bare, _spell_bare, "", steady=True, parser="deepseek_v31")
V4 = _in_markup(_DSML, "tool_calls", "deepseek_v4")
V4_1 = _in_markup(f"{_DSML} ", "calls", "deepseek_v41")
