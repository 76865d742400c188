import asyncio
import os
from functools import partial
from typing import Annotated

import typer

from searchenv.cli._output import err


def command(
    corpus: Annotated[str, typer.Argument(help="A corpus folder, or any other corpus setting.")],
    host: Annotated[str, typer.Option(help="Off loopback, SEARCHENV_TOKEN must be set.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    mode: Annotated[
        str | None, typer.Option(help="How /retrieve searches. Default: semantic given vectors, else bm25.")
    ] = None,
    topk: Annotated[int, typer.Option(min=1, help="Documents from /retrieve when a request names none.")] = 3,
    reranker: Annotated[str | None, typer.Option(help="A cross-encoder that reorders every search.")] = None,
    cache_mb: Annotated[float, typer.Option(min=0, help="Memory for repeated queries, in each worker.")] = 0,
    workers: Annotated[int, typer.Option(min=1, help="Processes that answer; one for each core.")] = 1,
) -> None:
    """Share a corpus over HTTP, with searchenv workers and with Search-R1, verl and SkyRL clients."""
    from searchenv.backends.served.server import Server, check_host, open_server
    from searchenv.backends.served.wire import TOKEN_VARIABLE
    from searchenv.backends.served.workers import serve, stop_signal

    token = os.environ.get(TOKEN_VARIABLE)
    check_host(host, token)
    make = partial(open_server, corpus, reranker, cache_mb, token=token, mode=mode, topk=topk)

    def announce(url: str) -> None:
        err.print(f"Serving {corpus} at {url} (other trainers' clients: {url}/retrieve)")

    async def serve_here(server: Server) -> None:
        async with server.listen(host, port) as url:
            stopped = stop_signal()
            announce(url)
            await stopped.wait()

    asyncio.run(serve_here(make()) if workers == 1 else serve(make, host, port, workers, announce))
