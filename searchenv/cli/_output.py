"""Results go to stdout, as one JSON value if asked; progress and warnings go to stderr."""

import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

import orjson
import typer
from rich import progress
from rich.console import Console
from rich.table import Column, Table

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]

# Markup is off so that brackets in users' text stay text.
out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True, soft_wrap=True)

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """A corpus's or model's text, without the characters that could move the cursor or retitle the window."""
    return _CONTROL.sub(" ", text)


def print_json(value: Any) -> None:
    sys.stdout.write(orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY).decode() + "\n")


def report(figures: Mapping[str, Any], as_json: bool) -> None:
    """Print named figures as a table, or as JSON."""
    if as_json:
        return print_json(figures)
    table = Table(Column(), Column(overflow="fold"), box=None, show_header=False, pad_edge=False)
    for name, value in figures.items():
        table.add_row(name, _cell(value))
    out.print(table)


def progress_bars() -> progress.Progress:
    """Bars on stderr, drawn only on a terminal."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=err,
        transient=True,
        redirect_stdout=False,
        disable=not err.is_terminal,
    )


@contextmanager
def progress_bar(name: str, total: int | None) -> Iterator[Callable[..., None]]:
    """Gives the function that advances one bar: by 1, or by its argument."""
    with progress_bars() as bars:
        yield partial(bars.advance, bars.add_task(name, total=total))


def _cell(value: Any) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_cell(inner)}" for name, inner in value.items())
    if isinstance(value, float):
        return f"{value:,.4f}" if abs(value) < 100 else f"{value:,.0f}"
    return "-" if value is None else str(value)
