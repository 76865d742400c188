import asyncio
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import searchenv
from searchenv.cli import _options as options
from searchenv.cli import _synthesis as shared
from searchenv.cli._output import JsonFlag, print_json, progress_bar, report
from searchenv.cli._output import out as console


def command(
    corpus: options.Corpus,
    out: Annotated[Path | None, Option(help="The folder for report.json and a cleaned tasks.jsonl.")] = None,
    run: shared.SavedRun = None,
    engine: shared.Url = None,
    model: shared.Model = None,
    json_schema: shared.JsonSchema = False,
    drop: Annotated[list[str] | None, Option(metavar="CHECK", help="Leave out tasks that it flags.")] = None,
    fix: Annotated[list[str] | None, Option(metavar="CHECK", help="Change labels that it flags.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="CHECK", help="Only report what it flags.")] = None,
    env: options.EnvId = None,
    config: options.ConfigFile = None,
    tasks: options.Tasks = None,
    split: options.Split = None,
    as_json: JsonFlag = False,
) -> None:
    """Check tasks before training. A run adds its rollouts' agreement, and an engine judges each target."""
    from searchenv.analysis.audit.findings import choose_actions
    from searchenv.analysis.audit.job import audit, audited
    from searchenv.clients.chat_api import ChatApi

    if (model or json_schema) and not engine:
        raise searchenv.ConfigError("--model and --json-schema need --engine: the judge's URL")
    actions = choose_actions(drop=shared.names(drop), fix=shared.names(fix), keep=shared.names(keep))
    settings = options.configure(config, corpus=corpus, env=env, tasks=tasks, split=split)
    environment = searchenv.Environment(settings)
    with progress_bar("Tasks", len(audited(environment))) as advance:
        found = asyncio.run(
            audit(
                environment,
                out and out.expanduser(),
                run=searchenv.Run(run) if run else None,
                judge=ChatApi(engine, model) if engine else None,
                json_schema=json_schema,
                actions=actions,
                advance=advance,
            )
        )
    if as_json:
        return print_json(found)
    files = out or "none; give --out for the findings and the cleaned tasks"
    report(_summary(found) | {"files": files}, as_json=False)
    for warning in found["warnings"]:
        console.print(f"note: {warning}", style="yellow", soft_wrap=True)


def _summary(found: dict[str, Any]) -> dict[str, Any]:
    rows = {name: found[name] for name in ("tasks", "kept", "fixed", "run", "judge") if name in found}
    for name, check in found["checks"].items():
        rows[name] = f"{check['tasks']} ({check['action']})" if check["tasks"] else 0
    return rows | {f"policy {name}": earned for name, earned in found["policies"].items()}
