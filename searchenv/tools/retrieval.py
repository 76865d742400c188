"""The tools that find documents. Which are offered, and with which filters, follows from the back end."""

import re
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from searchenv.backends.absent import MISSING
from searchenv.backends.protocol import Capabilities, Filter, Mode, Query
from searchenv.core.config import EnvConfig
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError, ToolError
from searchenv.tools.context import Context
from searchenv.tools.hidden import Setting
from searchenv.tools.tool import Parameter, Tool, tool

MAX_LIMIT = 15
Limit = Annotated[int, Field(ge=1)]

_DESCRIPTIONS = {
    "bm25": "Search the corpus by keywords. Returns the best documents, each with its id and a snippet.",
    "semantic": "Search the corpus by meaning. Returns the best documents, each with its id and a snippet.",
    "hybrid": "Search the corpus by meaning and keywords. Returns the best documents with ids and snippets.",
}

# For each kind of field: the suffix of a parameter, its comparison, its type and how it reads.
_FILTERS: dict[str, list[tuple[str, Any, type, str]]] = {
    "date": [
        ("_from", "gte", str, "is on or after this YYYY-MM-DD"),
        ("_to", "lte", str, "is on or before this YYYY-MM-DD"),
    ],
    "number": [("_min", "gte", float, "is at least this"), ("_max", "lte", float, "is at most this")],
    "category": [("", "eq", str, "is this")],
}


def search(config: EnvConfig, capabilities: Capabilities) -> Tool:
    """The corpus's best ranked search: semantic where it has vectors, else BM25."""
    return _ranked("search", config.search_mode or capabilities.best_mode, config, capabilities)


def text_search(config: EnvConfig, capabilities: Capabilities) -> Tool | None:
    """BM25. Unless the config lists it, it is offered only where `search` is something else."""
    search_is_bm25 = (config.search_mode or capabilities.best_mode) == "bm25"
    if config.tools is None and (search_is_bm25 or "bm25" not in capabilities.modes):
        return None
    return _ranked("text_search", "bm25", config, capabilities)


def grep(config: EnvConfig, capabilities: Capabilities) -> Tool:
    from searchenv.backends.patterns import first_match

    if config.disguise_entities:
        raise ConfigError(
            "grep cannot be used with disguise_entities: a pattern such as P.ris finds a real name"
        )

    @tool
    async def grep(
        ctx: Context, pattern: str, limit: Limit = 5, max_limit: Setting[Limit] = MAX_LIMIT, **filters: Any
    ) -> Any:
        """Find some documents that match a regular expression. Results are not ranked.

        Args:
            pattern: RE2 syntax, without look-around or backreferences. Start with (?i) to ignore case.
            limit: How many documents to return, at most {max_limit}.
        """
        documents = await _find(ctx, pattern, min(limit, max_limit), "regex", filters)
        excerpts = [
            ctx.snippet_at(document, first_match(pattern, document.text) or 0) for document in documents
        ]
        return excerpts or "No document matches. Try a looser pattern."

    return _offer(grep, "regex", config, capabilities)


def _ranked(name: str, mode: Mode, config: EnvConfig, capabilities: Capabilities) -> Tool:
    @tool(name=name)
    async def ranked(
        ctx: Context, query: str, limit: Limit = 5, max_limit: Setting[Limit] = MAX_LIMIT, **filters: Any
    ) -> Any:
        """Search.

        Args:
            query: What to look for, in plain words.
            limit: How many documents to return, at most {max_limit}.
        """
        documents = await _find(ctx, query, min(limit, max_limit), mode, filters)
        return ctx.snippets(documents, query) or "No results. Try other words, such as a name or a rare term."

    return _offer(replace(ranked, description=_DESCRIPTIONS[mode]), mode, config, capabilities)


async def _find(ctx: Context, text: str, limit: int, mode: Mode, arguments: dict[str, Any]) -> list[Document]:
    if not text.strip():
        raise ToolError("the query is empty")
    for value in (text, *arguments.values()):
        if len(str(value)) > ctx.config.max_query_chars:
            raise ToolError(f"too long; use at most {ctx.config.max_query_chars} characters")
    filters = _filters(ctx.config, arguments) if arguments else ()
    hits = await ctx.backend.search(Query(text, limit, mode, filters))
    return [hit.document for hit in hits]


def _filters(config: EnvConfig, arguments: dict[str, Any]) -> tuple[Filter, ...]:
    return tuple(
        Filter(field, kind, op, value)
        for field, kind in config.filters.items()
        for suffix, op, _, _ in _FILTERS[kind]
        if (value := arguments.get(_identifier(field) + suffix)) is not None
    )


def _offer(base: Tool, mode: Mode, config: EnvConfig, capabilities: Capabilities) -> Tool:
    if config.corpus is None and not capabilities.modes:
        raise ConfigError(MISSING)
    if mode not in capabilities.modes:
        has = ", ".join(sorted(capabilities.modes))
        raise ConfigError(
            f"tool {base.name!r} needs {mode} search, and corpus {config.corpus} has only {has}"
        )
    if config.filters and not capabilities.filters:
        raise ConfigError(f"setting 'filters': the back end of {config.corpus} cannot filter")
    for field, kind in config.filters.items():
        base = base.with_parameters(
            {
                _identifier(field) + suffix: Parameter(type, f"Only documents whose {field} {reads}.", None)
                for suffix, _, type, reads in _FILTERS[kind]
            }
        )
    return base


def _identifier(field: str) -> str:
    return re.sub(r"\W", "_", field)
