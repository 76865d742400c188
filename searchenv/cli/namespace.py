import asyncio
from typing import Annotated, Any, Literal

import typer

from searchenv.cli._output import JsonFlag, err, report
from searchenv.core.errors import UsageError


def command(
    action: Literal["status", "warm", "pin", "unpin", "branch"],
    namespace: Annotated[str, typer.Argument(help="NAME or turbopuffer://NAME.")],
    replicas: Annotated[int | None, typer.Option(min=1, help="For pin: each is billed by the hour.")] = None,
    to: Annotated[str | None, typer.Option(help="For branch: the name of the read-only clone.")] = None,
    region: Annotated[str | None, typer.Option(help="Default: TURBOPUFFER_REGION.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show, warm, pin, unpin or branch a turbopuffer namespace."""
    from searchenv.backends.turbopuffer.address import Address
    from searchenv.backends.turbopuffer.admin import administer

    if (action == "pin") != (replicas is not None):
        raise UsageError("pin, and only pin, takes --replicas N; each replica is billed until you unpin")
    if (action == "branch") != (to is not None):
        raise UsageError("branch, and only branch, takes --to NAME")

    async def run() -> dict[str, Any]:
        async with administer(Address.of(namespace, region)) as admin:
            if action == "warm":
                await admin.warm()
            elif action in ("pin", "unpin"):
                await admin.pin(replicas or 0)
            elif to is not None:
                admin = await admin.branch(to)
            return await admin.status()

    status = asyncio.run(run())
    report(status, as_json)
    if status["pinned_replicas"]:
        err.print(f"Billed by the hour until: searchenv namespace unpin {status['corpus']}")
