import asyncio
import json
from dataclasses import asdict
from functools import partial
from typing import Annotated

from typer import Argument, Option

import searchenv
from searchenv.cli import _engine as engines
from searchenv.cli import _options as options
from searchenv.cli._output import JsonFlag, err, harmless, out, print_json
from searchenv.core.errors import prefixed
from searchenv.core.scope import Scope
from searchenv.core.text import shorten
from searchenv.rollout.asking import Found, for_use


def command(
    corpus: options.Corpus,
    question: Annotated[str | None, Argument(help="Leave it out with --mcp.")] = None,
    engine: engines.Url = None,
    model: engines.Model = None,
    engine_kind: engines.Kind = None,
    temperature: engines.Temperature = None,
    top_p: engines.TopP = None,
    top_k: engines.TopK = None,
    policy: Annotated[str | None, Option(help="Instead of a model: bm25 or module:name.")] = None,
    tokenizer: options.Tokenizer = None,
    env: options.EnvId = None,
    config: options.ConfigFile = None,
    member: Annotated[str | None, Option(help="Which member to use, if the config is a mixture.")] = None,
    rollouts: Annotated[int, Option(min=1, help="Episodes to play and fuse.")] = 1,
    limit: Annotated[int | None, Option(min=1, help="The most documents to return.")] = None,
    seed: options.Seed = 0,
    scope: Annotated[str | None, Option(metavar="JSON", help="Instead of the config's scope.")] = None,
    mcp: Annotated[bool, Option("--mcp", help="Serve this as an MCP tool, on stdin and stdout.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Let a trained model search for the documents that answer a question."""
    if (policy is None) == (engine is None):
        raise searchenv.ConfigError("give either --engine, with the URL of a served model, or --policy")
    if mcp == (question is not None):
        raise searchenv.ConfigError("give either a question or --mcp")
    trained = for_use(options.configure(config, tokenizer=tokenizer, env=env), member)
    if scope is not None:
        with prefixed("--scope is not JSON", json.JSONDecodeError, becomes=searchenv.ConfigError):
            trained = searchenv.EnvConfig.load(trained, scope=Scope.from_json(json.loads(scope)).to_json())
    trained = searchenv.EnvConfig.load(trained, corpus=corpus)
    sampler, settings = engines.connect(
        trained, engine, model, engine_kind, temperature=temperature, top_p=top_p, top_k=top_k
    )
    actor, environment = sampler or searchenv.policy(policy or ""), searchenv.Environment(settings)
    find = partial(searchenv.ask, environment, actor, rollouts=rollouts, limit=limit, seed=seed)
    if question is None:
        from searchenv.cli._mcp import server

        return server(find).run()
    found = asyncio.run(find(question))
    if not as_json:
        return _show(found)
    documents = [asdict(document) | {"score": score} for document, score in found.hits]
    outcomes = [trajectory.outcome.value for trajectory in found.trajectories]
    regions = {"regions": [region.to_json() for region in found.regions]} if found.regions else {}
    print_json({"documents": documents, "answer": found.answer, "outcomes": outcomes} | regions)


def _show(found: Found) -> None:
    for trajectory in found.trajectories:
        if trajectory.outcome is not searchenv.Outcome.REPORTED:
            err.print(f"note: a rollout ended with no report: {trajectory.failure or trajectory.outcome}")
    if found.answer:
        out.print(harmless(found.answer) + "\n", style="bold", soft_wrap=True)
    if not found.hits:
        err.print("No document was reported.")
    for rank, (document, _) in enumerate(found.hits, 1):
        out.print(harmless(f"{rank}. {document.id} {document.title}"), style="bold", soft_wrap=True)
        regions = [region for region in found.regions if region.document == document.id]
        for label, text in [_excerpt(document, region) for region in regions] or [("", document.text)]:
            out.print(f"  {label}" + shorten(" ".join(harmless(text[:2000]).split()), 400), soft_wrap=True)


def _excerpt(document: searchenv.Document, region: searchenv.Region) -> tuple[str, str]:
    if region.unit == "chars":
        return f"#{region.start}:{region.end} ", document.text[region.start : region.end]
    lines = document.text.split("\n")[region.start : region.end]
    return f"{region.start + 1}-{region.end}: ", "\n".join(lines)
