import asyncio
from pathlib import Path
from typing import Annotated

from typer import Option

import searchenv
from searchenv.cli import _options as options
from searchenv.cli import _synthesis as shared
from searchenv.cli._output import JsonFlag, err, progress_bar, report


def command(
    corpus: options.Corpus,
    out: Annotated[Path | None, Option(help="The folder for tasks.jsonl. Give it again to resume.")] = None,
    engine: shared.Url = None,
    model: shared.Model = None,
    count: Annotated[int, Option(min=1, help="How many questions to keep.")] = 100,
    max_attempts: Annotated[int | None, Option(min=1, help="Default: five times the count.")] = None,
    hops: Annotated[str, Option(help="Documents to ask for in a question, such as 2 or 2-4.")] = "2-3",
    held_out: Annotated[float, Option(min=0, max=0.4, help="The share for each of dev and test.")] = 0.1,
    run: shared.SavedRun = None,
    estimate: Annotated[bool, Option("--estimate", help="Print the estimate, and call no model.")] = False,
    input_price: Annotated[float | None, Option(min=0, help="For a million tokens.")] = None,
    output_price: Annotated[float | None, Option(min=0, help="For a million tokens.")] = None,
    max_tokens: Annotated[int, Option(min=1, help="For one reply, reasoning included.")] = 2048,
    json_schema: shared.JsonSchema = False,
    concurrency: Annotated[int, Option(min=1, help="Attempts under way at once.")] = 16,
    config: options.ConfigFile = None,
    tasks: Annotated[str | None, Option(help="With --run: its task file, if that has moved.")] = None,
    seed: options.Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Have a model write and verify multi-hop questions for a corpus, or for what a run got wrong."""
    from searchenv.clients.chat_api import ChatApi
    from searchenv.synthesis.writing.job import Job, Settings

    if not estimate and not (engine and out):
        raise searchenv.ConfigError("give --engine URL and --out FOLDER, or --estimate")
    settings = Settings(
        count=count,
        max_attempts=max_attempts,
        hops=shared.lengths(hops),
        seed=seed,
        held_out=held_out,
        concurrency=concurrency,
        max_tokens=max_tokens,
        json_schema=json_schema,
        input_price=input_price,
        output_price=output_price,
    )
    env = searchenv.Environment(options.configure(config, corpus=corpus, tasks=tasks))
    job = Job(env, settings, searchenv.Run(run) if run else None)
    expected = asyncio.run(job.estimate())
    if estimate or not engine or not out:
        return report(expected, as_json)
    api = ChatApi(engine, model)
    for case, figures in expected.items():
        amounts = ", ".join(f"{name} {round(n, 2):,}" for name, n in figures.items() if n is not None)
        err.print(f"estimate {case}: {amounts}".replace("_", " "))
    with progress_bar("Questions", count) as advance:
        made = asyncio.run(job.write(api, out.expanduser(), advance))
    if made["tasks"] < count:
        err.print(f"kept {made['tasks']} of the {count} asked for; raise --max-attempts to go on from here")
    report(made, as_json)
