"""`@tool` turns a function into a tool. Its schema comes from the type hints and the docstring."""

import inspect
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, NotRequired, get_type_hints

import docstring_parser
import orjson
from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from searchenv.core.errors import ConfigError, ToolError
from searchenv.core.spelling import read_literal
from searchenv.tools.context import Context
from searchenv.tools.hidden import Hidden

REQUIRED: Any = inspect.Parameter.empty

# A tool that stands in for a built-in one, under its name, need not repeat its traits.
_IMPLIED: dict[str, dict[str, Any]] = {
    "prune": {"forgets": True},
    "report_helpful_ids": {"reports": {"ids": "ids"}},
    "submit_answer": {"reports": {"ids": "citations", "answer": "answer"}},
}


class Parameter(NamedTuple):
    annotation: Any
    description: str = ""
    default: Any = REQUIRED


@dataclass(frozen=True)
class Tool:
    """A function that the policy can call.

    Attributes:
        final: Whether it ends the episode, by returning `Context.finish`. It is all that a last turn accepts.
        forgets: Whether it may take documents out of the context, by returning `Context.forget`.
        reports: For a final tool, which of its parameters take the `ids`, `regions` and `answer`, if it says.
        shown_as: Other names for the policy to see, for the tool (under "") and for its parameters.
        settings: What the config has given for its `Setting` parameters.
    """

    name: str
    description: str
    function: Callable[..., Any]
    parameters: Mapping[str, Parameter]
    context_parameter: str | None
    validator: TypeAdapter[dict[str, Any]] = field(repr=False)
    properties: Mapping[str, Any] = field(repr=False)
    final: bool = False
    forgets: bool = False
    reports: Mapping[str, str] = field(default_factory=dict)
    shown_as: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    hidden: Hidden = field(default_factory=Hidden, repr=False)

    @cached_property
    def may_wait(self) -> bool:
        """Whether it needs an event loop even if the back end does not. This package's own tools never do."""
        return not str(getattr(self.function, "__module__", "")).startswith(f"{__package__}.")

    @property
    def shown_name(self) -> str:
        return self.shown_as.get("", self.name)

    @property
    def schema(self) -> dict[str, Any]:
        """The tool as chat templates and the OpenAI API take it."""
        shown = {name: self.shown_as.get(name, name) for name in self.parameters}
        parameters = {
            "type": "object",
            "properties": {shown[name]: schema for name, schema in self.properties.items()},
            "required": [shown[name] for name, p in self.parameters.items() if p.default is REQUIRED],
        }
        function = {"name": self.shown_name, "description": self.description, "parameters": parameters}
        return orjson.loads(orjson.dumps({"type": "function", "function": function}))  # shares nothing

    def is_choice(self, parameter: str) -> bool:
        """Whether the schema lists its values, which the model then has to be able to send as they are."""
        schema = self.properties[parameter]
        return not {"enum", "const"}.isdisjoint(schema.get("items", schema))

    def with_parameters(self, more: Mapping[str, Parameter]) -> "Tool":
        """The same tool with more parameters, which its function takes as `**keywords`."""
        if clash := more.keys() & self.parameters.keys():
            raise ConfigError(f"tool {self.name!r} already has a parameter {min(clash)!r}")
        parameters = {**self.parameters, **more}
        return replace(self, parameters=parameters, **_compile(self.name, parameters))

    def with_settings(self, settings: Mapping[str, Any]) -> "Tool":
        """The same tool under these settings. Their names in braces are filled in where it is described."""
        values = self.hidden.checked({**self.settings, **settings}, self.name)
        slots = {name: parameter.default for name, parameter in self.hidden.every_setting.items()} | values

        def filled(text: str) -> str:
            return re.sub(r"\{(\w+)\}", lambda slot: str(slots.get(slot[1], slot[0])), text)

        properties = {
            name: schema | ({"description": filled(schema["description"])} if "description" in schema else {})
            for name, schema in self.properties.items()
        }
        return replace(self, settings=values, description=filled(self.description), properties=properties)

    def bind(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Check the model's arguments. Undeclared, null and empty ones are dropped."""
        given = {}
        for name, schema in self.properties.items():
            value = arguments.get(self.shown_as.get(name, name))
            if value is None or value == "":
                continue
            if isinstance(value, str) and schema.get("type") in ("array", "object"):
                with suppress(orjson.JSONDecodeError):  # XML-style calls give every value as text
                    value = read_literal(value)
            elif isinstance(value, bool) and schema.get("type") == "string":
                value = str(value).lower()
            given[name] = value
        try:
            return self.validator.validator.validate_python(given)
        except ValidationError as error:
            problem = error.errors()[0]
            name = str(problem["loc"][0])
            reason = "missing or empty" if problem["type"] == "missing" else problem["msg"]
            raise ToolError(f"argument {self.shown_as.get(name, name)}: {reason}") from None

    async def run(self, context: Context, arguments: Mapping[str, Any]) -> Any:
        hidden = {self.context_parameter: context} if self.context_parameter else {}
        if self.settings or self.hidden.resources:
            hidden = await self.hidden.arguments(context, self.settings)
        result = self.function(**hidden, **arguments)
        return await result if inspect.isawaitable(result) else result


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    final: bool = False,
    forgets: bool = False,
    reports: Mapping[str, str] | None = None,
) -> Any:
    """Make a tool of a function, sync or async.

    A parameter annotated `Context`, `Setting[TYPE]` or with a `resource` is filled in, and hidden from the
    model. The function returns text, what the context's methods return, or a list of those. It raises
    `ToolError` for the model's mistake; any other exception ends the episode as failed. The last three
    keywords are traits, which `Tool` describes.
    """
    if function is None:
        return partial(tool, name=name, final=final, forgets=forgets, reports=reports)
    made = _from_function(function, name or function.__name__)
    for role, parameter in (reports or {}).items():
        if not final or role not in ("ids", "regions", "answer") or parameter not in made.parameters:
            raise ConfigError(
                f"tool {made.name!r}: reports maps 'ids', 'regions' and 'answer' to a final tool's parameters"
            )
    declared: dict[str, Any] = {"final": final, "forgets": forgets, "reports": reports}
    return replace(made, **_IMPLIED.get(made.name, {}) | {k: v for k, v in declared.items() if v})


def _from_function(function: Callable[..., Any], name: str) -> Tool:
    docstring = docstring_parser.parse(inspect.getdoc(function) or "")
    if not docstring.description:
        raise ConfigError(f"tool {name!r} needs a docstring: it is what the model reads")
    described = {entry.arg_name: " ".join((entry.description or "").split()) for entry in docstring.params}
    hints = get_type_hints(function, include_extras=True)
    parameters, hidden = {}, Hidden.of(function)
    for key, parameter in inspect.signature(function).parameters.items():
        if key in hidden or parameter.kind is parameter.VAR_KEYWORD:
            continue
        if key not in hints or parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
            raise ConfigError(f"tool {name!r}: parameter {key!r} needs a type hint, and must take a keyword")
        parameters[key] = Parameter(hints[key], described.get(key, ""), parameter.default)
    description = " ".join(docstring.description.split())
    return Tool(
        name, description, function, parameters, hidden.context, hidden=hidden, **_compile(name, parameters)
    )


def _compile(name: str, parameters: Mapping[str, Parameter]) -> dict[str, Any]:
    fields = {
        k: p.annotation if p.default is REQUIRED else NotRequired[p.annotation] for k, p in parameters.items()
    }
    lenient = with_config(ConfigDict(coerce_numbers_to_str=True, allow_inf_nan=False))
    try:
        validator = TypeAdapter(lenient(TypedDict(name, fields)))  # type: ignore[operator]
        schema = validator.json_schema()
    except PydanticUserError as error:
        raise ConfigError(f"tool {name!r}: a parameter's type has no JSON form ({error.code})") from error
    properties = {}
    for key, parameter in parameters.items():
        properties[key] = _plain(schema["properties"][key], schema.get("$defs", {}))
        if parameter.description:
            properties[key]["description"] = parameter.description
        if isinstance(parameter.default, str | int | float):
            properties[key]["default"] = parameter.default
    return {"validator": validator, "properties": properties}


def _plain(schema: Any, definitions: Mapping[str, Any]) -> Any:
    """Drop what costs prompt tokens and tells the model nothing: titles, references and "or null"."""
    if isinstance(schema, list):
        return [_plain(item, definitions) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _plain(definitions.get(name, {}), {k: v for k, v in definitions.items() if k != name})
    choices = [choice for choice in schema.get("anyOf", []) if choice != {"type": "null"}]
    if len(choices) == 1:
        return _plain(choices[0], definitions)
    return {k: _plain(v, definitions) for k, v in schema.items() if not (k == "title" and isinstance(v, str))}
