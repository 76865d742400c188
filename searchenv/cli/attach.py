from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from searchenv.backends.protocol import Backend, Query
from searchenv.cli._indexing import EmbedderOption, embedder_options
from searchenv.cli._output import JsonFlag, err, report
from searchenv.core.errors import ConfigError

_FIXING = {
    "opensearch": "an index with a write block, such as a clone, cannot",
    "turbopuffer": "`searchenv namespace branch` makes a fixed copy",
}


def command(
    namespace: Annotated[str, Argument(help="opensearch://HOST:PORT/INDEX, turbopuffer://NAME or NAME.")],
    out: Annotated[Path, Option(help="The folder to create, and then give as the corpus.")],
    text: Annotated[str, Option(help="The attribute that holds a document's text.")] = "text",
    title: Annotated[str | None, Option(help="The attribute that holds its title.")] = None,
    id: Annotated[str, Option(help="The attribute that tasks name it by: filterable and unique.")] = "id",
    metadata: Annotated[
        list[str] | None, Option(help="An attribute to read as metadata; repeatable.")
    ] = None,
    embedder: Annotated[
        str | None, Option(help="The model that made its vectors, for semantic search.")
    ] = None,
    embedder_option: EmbedderOption = None,
    vector: Annotated[str | None, Option(help="The attribute that holds them. Default: vector.")] = None,
    tasks: Annotated[Path | None, Option(help="A file of tasks: the corpus's default set.")] = None,
    region: Annotated[str | None, Option(help="turbopuffer's. Default: TURBOPUFFER_REGION.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Use an OpenSearch index or a turbopuffer namespace as a corpus, without copying or changing it."""
    from searchenv.backends.local.manifest import TASKS
    from searchenv.backends.models.embedder import new_embedder
    from searchenv.backends.opening import open_service
    from searchenv.backends.services.attached import Attachment, service_of
    from searchenv.clients.gate import Limits
    from searchenv.core.sync import run_sync
    from searchenv.ingest.staging import staged
    from searchenv.ingest.tasks import load_tasks, read_tasks, write_tasks

    if not embedder and (vector or embedder_option):
        raise ConfigError("name the model that made the vectors with --embedder")
    service = service_of(namespace)
    where = _place(service, namespace, region)
    questions = read_tasks(tasks) if tasks else []  # so that a bad file is refused before any long work
    with staged(out.expanduser()) as folder:
        model = new_embedder(embedder, **embedder_options(embedder_option)) if embedder else None
        mapping = Attachment(
            **where,
            id=id,
            text=text,
            title=title,
            metadata=tuple(metadata or ()),
            vector=(vector or "vector") if model else None,
            embedder=model.spec.to_json() if model else None,
        )
        backend = open_service(mapping, Limits(), {})
        if repeated := backend.repeated_ids():
            raise ConfigError(
                f"several rows have {repeated[0]!r} in attribute {id!r}; --id needs a unique one"
            )
        questions = load_tasks(tasks, backend) if tasks else []
        gold = sorted({id for task in questions[:200] for fact in task.gold for id in fact.documents})
        absent = run_sync(backend.fetch(gold)).count(None)
        if gold and absent == len(gold):
            raise ConfigError(
                f"no gold id, such as {gold[0]!r}, is in attribute {id!r}; name another with --id"
            )
        if model and not run_sync(_finds_its_own_documents(backend)):
            err.print(f"Documents are not found by their own text; check that {embedder} made the vectors")
        mapping.write(folder)
        if questions:
            write_tasks(questions, folder / TASKS)
    for note in model.notes if model else ():
        err.print(note)
    if absent:
        err.print(f"{absent} of the {len(gold)} gold ids that were checked are not in {backend.address}")
    if not backend.capabilities.fingerprint:
        err.print(f"{backend.address} can change during a run; {_FIXING[service]}")
    modes = sorted(backend.capabilities.modes)
    shown = modes if as_json else ", ".join(modes)
    report({"corpus": str(out), "modes": shown, "tasks": len(questions)}, as_json)


def _place(service: str, name: str, region: str | None) -> dict[str, Any]:
    from searchenv.backends.opensearch import address as opensearch
    from searchenv.backends.turbopuffer import address as turbopuffer

    if service == "turbopuffer":
        address = turbopuffer.Address.of(name, region)
        return {"namespace": address.namespace, "region": address.region}
    if region:
        raise ConfigError("--region is only for turbopuffer://")
    return {"namespace": str(opensearch.Address.of(name))}


async def _finds_its_own_documents(backend: Backend) -> bool:
    """Another model with as many dimensions would raise no error, and rank at random."""
    found = []
    for document, _ in await backend.search(Query("any document", 8, "semantic")):
        hits = await backend.search(Query(document.text, 1, "semantic"))
        found.append(any(hit.document.text == document.text for hit in hits))
    return 2 * sum(found) >= len(found)
