"""The options by which a command names a model to sample from."""

from typing import Annotated, Any

from typer import Option

import searchenv
from searchenv.cli._output import err
from searchenv.core.config import EnvConfig
from searchenv.core.errors import ChatFormatError, ConfigError
from searchenv.core.sync import run_sync
from searchenv.envs.handles import chat_of
from searchenv.rollout.engines import SERVER_KINDS, Engine
from searchenv.rollout.engines.base import TokenEngine
from searchenv.rollout.engines.vocabulary import check_tokenizer

Url = Annotated[
    str | None, Option("--engine", help="A server's URL, or 'transformers' to load the model here.")
]
Model = Annotated[str | None, Option(help="The engine's model, and by default its tokenizer too.")]
Kind = Annotated[str | None, Option("--engine-kind", help=f"{', '.join(SERVER_KINDS)}; detected by default.")]
Temperature = Annotated[float | None, Option(help="1 by default; 0 is greedy.")]
TopP = Annotated[float | None, Option(help="Off by default.")]
TopK = Annotated[int | None, Option(help="Off by default.")]


def trust(config: EnvConfig, url: str) -> dict[str, Any]:
    """The config's leave to run a model's own code, as the engine that would run it takes it."""
    return {"trust_remote_code": config.trust_remote_code} if url == "transformers" else {}


def connect(
    config: EnvConfig, url: str | None, model: str | None, kind: str | None = None, **flags: Any
) -> tuple[Engine | None, EnvConfig]:
    """The engine, if one is named, and the config with its tokenizer and context length where it had none.

    Args:
        **flags: Keywords of `searchenv.engine`. Those that are None were not given.
    """
    flags |= {"model": model, "kind": kind}
    given = {name: value for name, value in flags.items() if value is not None}
    if url is None:
        if given:
            flag = next(iter(given)).replace("kind", "engine-kind").replace("_", "-")
            raise ConfigError(f"--{flag} needs --engine: a server's URL, or 'transformers'")
        return None, config
    engine = searchenv.engine(url, **given, **trust(config, url))
    changes: dict[str, Any] = {}
    if engine.token_exact and config.tokenizer is None:
        try:
            chat_of(EnvConfig.load(config, tokenizer=engine.model))
            changes["tokenizer"] = engine.model
        except ChatFormatError as error:
            if kind or url == "transformers":
                raise ChatFormatError(f"{error}; name the model's tokenizer with --tokenizer") from None
            err.print(f"note: {engine.model} gives no usable tokenizer; to play in ids, add --tokenizer")
            engine = searchenv.engine(url, **given, kind="chat")
    if not isinstance(engine, TokenEngine):
        err.print("note: playing in messages through the chat API, which is not token-exact")
    elif not run_sync(check_tokenizer(engine, chat_of(EnvConfig.load(config, **changes)))):
        err.print(
            f"note: {engine.kind} does not say how {engine.model} tokenises, so the tokenizer is unchecked"
        )
    room, is_default = engine.context_length, config.max_tokens == EnvConfig().max_tokens
    if room and room < config.max_tokens and is_default:
        err.print(f"note: max_tokens is {room}, which is all the context that the engine has")
        changes["max_tokens"] = room
    return engine, EnvConfig.load(config, **changes)
