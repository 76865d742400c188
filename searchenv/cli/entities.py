from pathlib import Path
from typing import Annotated

import typer

from searchenv.backends.local.backend import LocalBackend
from searchenv.cli._output import JsonFlag, progress_bars, report
from searchenv.core.errors import UsageError
from searchenv.core.extras import require
from searchenv.obfuscation.sources import read_list, recognise


def command(
    corpus: Annotated[Path, typer.Argument(help="A corpus folder.")],
    out: Annotated[Path, typer.Option(help="Add the names to this file, one a line.")],
    model: Annotated[str, typer.Option(help="A token-classification model.")] = "dslim/bert-base-NER",
    device: Annotated[str | None, typer.Option(help="Where to run it, such as cuda.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List a corpus's names with an NER model, for the disguise_entities setting."""
    store = LocalBackend(corpus).store
    listed = read_list(out) if out.exists() else []
    names = set(listed)
    require("torch", extra="torch")
    if out.exists() and out.read_bytes().decode("utf-8-sig", "replace").split() != " ".join(listed).split():
        raise UsageError(f"{out} is not UTF-8, so names cannot be added to it; choose another file")
    with progress_bars() as bars, open(out, "a", encoding="utf-8", buffering=1) as file:
        file.write("\n" if names else "")
        documents = bars.track(store, total=len(store), description="Documents")
        texts = (f"{document.title}\n{document.text}" for document in documents)
        for name in recognise(texts, model, device):
            if name not in names:
                names.add(name)
                file.write(name + "\n")
    report({"documents": len(store), "names": len(names)}, as_json)
