"""The options by which every command names an environment."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from searchenv.core.config import EnvConfig

Corpus = Annotated[str, Argument(help="A corpus folder, or another back end's address.")]
AnyCorpus = Annotated[str | None, Argument(help="A corpus, unless --config has all that is needed.")]
Tokenizer = Annotated[str | None, Option(help="A hub name or a folder.")]
EnvId = Annotated[str | None, Option("--env", help="An environment id; searchenv/Search-v0 by default.")]
ConfigFile = Annotated[Path | None, Option("--config", help="A YAML or TOML file of settings.")]
Teacher = Annotated[str | None, Option(help="To distil from: a hub name, a folder or a server's URL.")]
Tasks = Annotated[str | None, Option(help="A task file, instead of the corpus's own tasks.")]
Split = Annotated[str | None, Option(help="Use only this split's tasks.")]
Seed = Annotated[int, Option(help="The run's seed.")]


def configure(file: Path | None, **flags: Any) -> EnvConfig:
    """The file's settings, under the flags that were given."""
    return EnvConfig.load(file, **{name: value for name, value in flags.items() if value is not None})
