from pathlib import Path
from typing import Annotated

import typer

from searchenv.cli._output import JsonFlag, progress_bar, report
from searchenv.code.mining.folder import mine
from searchenv.code.mining.history import Limits
from searchenv.ingest.formats.rows import Reading, read_rows

_USUAL = Limits()


def command(
    repositories: Annotated[list[Path], typer.Argument(metavar="REPO...", help="Git clones, bare or not.")],
    out: Annotated[Path, typer.Option(help="A new folder, which then serves as CORPUS.")],
    swe_bench: Annotated[
        Path | None, typer.Option(help="A file of SWE-bench's rows, to take instead of the history.")
    ] = None,
    rev: Annotated[str, typer.Option(help="The newest commit to mine.")] = "HEAD",
    limit: Annotated[int | None, typer.Option(min=1, help="Only the newest N tasks of each.")] = None,
    max_files: Annotated[int, typer.Option(min=1, help="A commit with more is sweeping.")] = _USUAL.files,
    max_lines: Annotated[int, typer.Option(min=1, help="So is one that changes more.")] = _USUAL.lines,
    held_out: Annotated[float, typer.Option(help="The newest share, for validation and test.")] = 0.2,
    as_json: JsonFlag = False,
) -> None:
    """Write code-search tasks from the history of git repositories."""
    rows = (row for _, row in read_rows(swe_bench.expanduser(), Reading())) if swe_bench else None
    with progress_bar("Changes", None) as advance:
        limits = Limits(max_files, max_lines, limit)
        figures = mine(
            repositories, out, rows=rows, rev=rev, limits=limits, held_out=held_out, advance=advance
        )
    report(figures, as_json)
