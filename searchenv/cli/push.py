import asyncio
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from searchenv.cli._output import JsonFlag, err, progress_bar, report
from searchenv.core.errors import UsageError


def command(
    corpus: Annotated[Path, Argument(help="A corpus folder.")],
    namespace: Annotated[str, Argument(help="opensearch://HOST:PORT/INDEX, turbopuffer://NAME or NAME.")],
    filter: Annotated[
        list[str] | None, Option(help="A metadata field to make filterable; repeatable. Default: all.")
    ] = None,
    regex: Annotated[bool, Option(help="Index for grep, which stores the text once more.")] = True,
    replace: Annotated[bool, Option("--replace", help="Delete whatever else the name holds.")] = False,
    region: Annotated[str | None, Option(help="turbopuffer's. Default: TURBOPUFFER_REGION.")] = None,
    shards: Annotated[
        int | None, Option(min=1, max=1024, help="OpenSearch's. Default: one for each 10M documents.")
    ] = None,
    replicas: Annotated[
        int | None, Option(min=0, max=1024, help="OpenSearch's further copies of each shard. Default: 1.")
    ] = None,
    ann: Annotated[
        bool | None, Option(help="Use OpenSearch's k-NN plugin. Default: if the folder has an ANN index.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Upload a corpus to OpenSearch or turbopuffer, with its vectors and tasks. Run it again to resume."""
    from searchenv.backends.local.manifest import read_manifest
    from searchenv.backends.services.attached import service_of

    own: dict[str, dict[str, Any]] = {
        "opensearch": {"shards": shards, "replicas": replicas, "ann": ann},
        "turbopuffer": {"region": region},
    }
    options = own.pop(service := service_of(namespace))
    for other, theirs in own.items():
        if given := [name for name, value in theirs.items() if value is not None]:
            raise UsageError(f"--{given[0]} is only for {other}://")
    folder, push = corpus.expanduser(), _to_opensearch if service == "opensearch" else _to_turbopuffer
    with progress_bar("Uploading", read_manifest(folder)["documents"]) as advance:
        options |= {"filters": filter or None, "regex": regex, "replace": replace}
        figures = asyncio.run(push(folder, namespace, advance=advance, tell=err.print, **options))
    report(figures, as_json)


async def _to_opensearch(folder: Path, address: str, **options: Any) -> dict[str, Any]:
    from searchenv.backends.opensearch.address import Address
    from searchenv.backends.opensearch.cluster import Cluster
    from searchenv.backends.opensearch.push import push

    return await push(folder, Cluster(Address.of(address)), **options)


async def _to_turbopuffer(folder: Path, address: str, **options: Any) -> dict[str, Any]:
    from searchenv.backends.turbopuffer.address import Address
    from searchenv.backends.turbopuffer.admin import administer
    from searchenv.backends.turbopuffer.push import push

    async with administer(Address.of(address, options.pop("region"))) as admin:
        return await push(folder, admin, **options)
