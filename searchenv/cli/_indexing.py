"""The options and the report that `index` and `update` share."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import TypeAdapter
from typer import Context, Option

from searchenv.cli._output import err, progress_bars, report
from searchenv.core.errors import ConfigError
from searchenv.ingest import log
from searchenv.ingest.folders import ASSET, HIDDEN

SHOWN = 20

Out = Annotated[Path, Option(help="The corpus folder to create.")]
Tasks = Annotated[list[Path] | None, Option(help="A file or folder of tasks: the corpus's default set.")]
Queries = Annotated[
    list[Path] | None, Option(help="A file or folder of queries or TREC topics, with --qrels.")
]
Qrels = Annotated[list[Path] | None, Option(help="Judgements for --queries. Repeat it for each split.")]
Embedder = Annotated[str | None, Option(help="Adds semantic search: a hub name, a folder or an API's URL.")]
EmbedderOption = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="Such as device=cuda.")]
ChunkSize = Annotated[
    int | None, Option(help="In characters, 0 for none. Default: 2000 for files; rows are kept.")
]
Column = Annotated[list[str] | None, Option(metavar="ROLE=NAME", help="Names a column, such as text=body.")]
Encoding = Annotated[str | None, Option(help="Of text files that are not UTF-8, UTF-16 or Windows-1252.")]
DateFormat = Annotated[str | None, Option(help="Metadata in this form, such as %d/%m/%Y, becomes ISO dates.")]
Decimal = Annotated[str | None, Option(help="The mark before a fraction, . or ,: it settles what 1,234 is.")]
Subset = Annotated[str | None, Option(help="The subset, split or table to read, where there are several.")]
Include = Annotated[list[str] | None, Option(metavar="GLOB", help="In folders, read only these files.")]
Exclude = Annotated[list[str] | None, Option(metavar="GLOB", help="In folders, leave these out.")]


def keywords(context: Context) -> dict[str, Any]:
    """The shared options that this command was given, as `index` and `update` take them."""
    flags = context.params
    labels = {name: flags[name] or () for name in ("tasks", "queries", "qrels")}
    reading = ("chunk_size", "encoding", "date_format", "decimal", "subset", "include", "exclude")
    return {
        "embedder": flags["embedder"],
        "embedder_options": embedder_options(flags["embedder_option"]),
        "columns": pairs(flags["column"], "--column"),
        **labels,
        **{name: flags[name] for name in reading},
    }


def pairs(entries: list[str] | None, flag: str) -> dict[str, str]:
    if bad := [entry for entry in entries or () if "=" not in entry]:
        raise ConfigError(f"{flag} takes KEY=VALUE, not {bad[0]!r}")
    return dict(entry.split("=", 1) for entry in entries or ())


def embedder_options(entries: list[str] | None) -> dict[str, Any]:
    options: dict[str, Any] = pairs(entries, "--embedder-option")
    for name, kind in {"ann": bool, "threads": int, "max_length": int}.items():  # a prefix stays as typed
        if name in options:
            try:
                options[name] = TypeAdapter(kind).validate_python(options[name])
            except ValueError:
                raise ConfigError(f"--embedder-option {name} must be of type {kind.__name__}") from None
    return options


@contextmanager
def stages() -> Iterator[Any]:
    """Progress bars, with the readers' warnings printed above them."""
    handler = logging.Handler()
    handler.emit = lambda record: err.print(record.getMessage())  # type: ignore[method-assign]
    log.addHandler(handler)
    try:
        with progress_bars() as bars:
            yield lambda stage, total: partial(bars.advance, bars.add_task(stage, total=total))
    finally:
        log.removeHandler(handler)


def show(figures: dict[str, Any], as_json: bool) -> None:
    skipped, touched = figures["skipped_files"], figures.get("touched_tasks", [])
    unreadable = [name for name, reason in skipped.items() if reason not in (ASSET, HIDDEN)]
    named = skipped if len(skipped) <= SHOWN else unreadable[:SHOWN]
    for name in named:
        err.print(f"skipped {name}: {skipped[name]}")
    if touched:
        err.print(f"tasks whose gold was touched: {', '.join(touched[:SHOWN])}")
    if max(len(skipped), len(touched)) > SHOWN:
        err.print(f"the full list is in {figures['corpus']}/report.json")
    if not as_json:
        figures |= {name: len(each) for name, each in figures.items() if isinstance(each, list | dict)}
        figures = {name.replace("_", " "): each for name, each in figures.items() if each or name == "tasks"}
    report(figures, as_json)
