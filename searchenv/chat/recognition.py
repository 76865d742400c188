"""Which call format a template writes. No model is given another family's unless the user names it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from searchenv.chat import probes
from searchenv.chat.calls import CallFormat
from searchenv.chat.formats import BUILT_IN, format_named
from searchenv.chat.template import BASE_TEMPLATE, History, Template
from searchenv.core.errors import ChatFormatError
from searchenv.core.log import logger
from searchenv.core.registry import names

_RESULT = "zqresult"


def recognise(
    renderer: Any, control: Collection[str], options: Mapping[str, Any], configured: str | None
) -> tuple[str, Template]:
    """The name of the call format, and the template as it has to be rendered."""
    template = _with_traits(Template.of(renderer, options))
    chosen = {configured: format_named(configured)} if configured else {}
    if template.source == BASE_TEMPLATE:
        _check_is_base(template, control, configured)
        return _as_text(template, configured or "json")
    if found := _written_by(template, chosen, control):
        return found
    if configured and not template.has_tools:
        return _as_text(template, configured)
    if found := _written_by(template, BUILT_IN, control) or _written_by(template, _others(), control):
        if configured:
            reason = f"it writes {found[0]!r} calls, but call_format is {configured!r}; unset call_format"
            raise template.refusal(reason)
        return found
    return _unread(template, control, configured)


def _unread(template: Template, control: Collection[str], configured: str | None) -> tuple[str, Template]:
    """No format reads the template's calls. If that is since it writes none, its tokens tell the family."""
    turns = [turn for _, turn in _turns(template, BUILT_IN["llama"])]  # which makes a single call
    own = next((turn for turn in turns if probes.VALUE in turn), None)
    family = configured or _family_of(control, None if template.has_tools else template.source)
    if family and not own:
        plain = template.but(calls=format_named(family), history=History.CALLS_AS_TEXT)
        has_results = any(_RESULT in turn for _, turn in _turns(plain, plain.calls, [plain.history]))
        return (family, plain) if has_results else _as_text(template, family)
    reason = f"no parser reads its tool calls, which look like {(own or ''.join(turns[:1]))[:200]!r}"
    if template.has_tools:
        raise template.refusal(f"{reason}; add a format of your own")
    if own:
        name = template.renderer.name_or_path
        logger.warning("%s: %s; it is asked for JSON instead, as call_format: json would", name, reason)
    return _as_text(template, "json")


def _as_text(template: Template, name: str) -> tuple[str, Template]:
    return name, template.but(calls=format_named(name), history=History.ALL_AS_TEXT)


def _with_traits(template: Template) -> Template:
    try:
        prompt = template.render(probes.OPENING, probes.TOOLS)
    except ChatFormatError:
        template = template.but(has_system=False)
        prompt = template.render(probes.OPENING, probes.TOOLS)
    if prompt.count(probes.SYSTEM) != 1 or prompt.count(probes.QUESTION) != 1:
        raise template.refusal("it drops or repeats the system prompt or the question")
    return template.but(has_tools=probes.NAMES[0] in prompt)


def _others() -> dict[str, CallFormat]:
    """Not those that a config has named by import path, or the outcome would depend on what ran before."""
    return {name: format_named(name) for name in names("format") if name not in BUILT_IN and ":" not in name}


def _has_tokens(format: CallFormat, among: Collection[str]) -> bool:
    return bool(format.tokens) and all(token in among for token in format.tokens)


def _family_of(control: Collection[str], source: str | None = None) -> str | None:
    """The first format whose tokens are in the vocabulary, and in the template's source if that is given."""
    for name, format in BUILT_IN.items():
        if _has_tokens(format, control) and (source is None or _has_tokens(format, source)):
            return name
    return None


def _written_by(
    template: Template, formats: Mapping[str, CallFormat], control: Collection[str]
) -> tuple[str, Template] | None:
    """Of the formats that read the template's own calls, the first that also writes them to the letter."""
    loose = None
    for name, format in formats.items():
        # A fine-tune can inherit a template whose call tokens it has never had.
        if not (template.has_tools or _has_tokens(format, control)):
            continue
        calls = probes.distinct(probes.calls_for(format, 2))
        written = format.write(calls)
        for history, turn in _turns(template, format):
            end = probes.end_of_calls(turn, written)
            read = format.parse(turn[:end]) if end else []
            if [(c.name, c.arguments) for c in read] == [(c.name, c.arguments) for c in calls]:
                found = name, template.but(calls=format, history=history)
                if written.strip() in turn:
                    return found
                loose = loose or found
    return loose


def _turns(
    template: Template, format: CallFormat, shapes: Iterable[History] = (History.OBJECTS, History.JSON_TEXT)
) -> Iterator[tuple[History, str]]:
    """The text that follows the question when it is answered with calls, for each shape that renders."""
    messages = [*probes.OPENING, *probes.exchange(probes.calls_for(format, 2), [_RESULT] * 2)]
    for history in shapes:
        with suppress(ChatFormatError):
            text = template.but(history=history).render(messages, probes.TOOLS)
            yield history, text.rpartition(probes.QUESTION)[2]


def _check_is_base(template: Template, control: Collection[str], configured: str | None) -> None:
    if template.options.get("eos_token") not in control:
        raise template.refusal("it has none, and the built-in one needs an EOS token")
    if not configured and (family := _family_of(control)):
        raise template.refusal(
            f"it has none, though its vocabulary has {BUILT_IN[family].tokens[0]}; give the model's own as "
            "chat_template in chat_template_kwargs, or for a base model set call_format: json"
        )
