from pathlib import Path
from typing import Annotated

from typer import Option

from searchenv.analysis.viewer.page import TRANSCRIPTS, write_page
from searchenv.cli import _runs as runs
from searchenv.cli._output import JsonFlag, report


def command(
    run: runs.RunName,
    out: Annotated[Path | None, Option(help="The page to write. Default: view.html in the run.")] = None,
    transcripts: Annotated[
        int, Option(min=0, help="About how many episodes to include in full.")
    ] = TRANSCRIPTS,
    task: Annotated[list[str] | None, Option(help="Include this task's episodes in full too.")] = None,
    tokenizer: Annotated[str | None, Option(help="Where the run's tokenizer is, if it has moved.")] = None,
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Run the tokenizer's own code, if it has any.")
    ] = False,
    corpus: Annotated[
        str | None, Option(help="Where to read missed targets, if not in the run's corpus folder.")
    ] = None,
    pass_metric: runs.PassMetric = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a saved run as one web page, which works offline."""
    saved = runs.open_run(run)
    page = out or saved.folder / "view.html"
    counts = write_page(
        saved,
        page,
        transcripts=transcripts,
        tasks=task or (),
        tokenizer=tokenizer,
        trust_remote_code=trust_remote_code,
        corpus=corpus,
        pass_metric=pass_metric,
    )
    report({"page": str(page), **counts}, as_json)
