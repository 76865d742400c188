"""What is costly to open is opened once in a process, however many environments use it."""

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from searchenv.backends.absent import NoCorpus
from searchenv.backends.local.manifest import MANIFEST, is_corpus
from searchenv.backends.opening import default_tasks, open_backend
from searchenv.backends.protocol import Backend, capabilities_of
from searchenv.backends.text.contract import Analysis
from searchenv.chat.format import ChatFormat
from searchenv.chat.opening import OpenTokenizer
from searchenv.core.config import EnvConfig
from searchenv.core.data import Task
from searchenv.core.errors import ConfigError
from searchenv.ingest.tasks import load_tasks
from searchenv.obfuscation.names import Names
from searchenv.obfuscation.sources import load_names


def backend_of(config: EnvConfig) -> Backend:
    if config.corpus is None:
        return NoCorpus()
    return _backend(
        config.corpus, json.dumps(config.backend, default=str), _stamp(Path(config.corpus, MANIFEST))
    )


def chat_of(config: EnvConfig) -> ChatFormat:
    if config.tokenizer is None:
        raise ConfigError("setting 'tokenizer' is missing: episodes in token ids need a hub name or a folder")
    options = json.dumps(config.chat_template_kwargs, default=str)
    stamp = _stamp(Path(config.tokenizer, "tokenizer_config.json"))
    return _chat(
        config.tokenizer, stamp, config.trust_remote_code, options, config.call_format, config.stop_token_ids
    )


def tasks_of(config: EnvConfig) -> dict[str, Task]:
    if not config.tasks and config.corpus is None:
        raise ConfigError("setting 'tasks' is missing: with no corpus, give a task file (tasks=, --tasks)")
    given = Path(config.tasks).expanduser() if config.tasks else None
    path = given or default_tasks(config.corpus or "", **config.backend)
    if path is None:
        raise ConfigError(
            f"corpus {config.corpus} has no tasks of its own; give a task file (tasks=, --tasks)"
        )
    stamp = _stamp(path), _stamp(Path(config.corpus or "", MANIFEST))
    corpus: Any = (_folder(config) or backend_of(config)) if config.corpus else None
    return _tasks(path, corpus, stamp)


def names_of(config: EnvConfig) -> Names | None:
    if (source := config.disguise_entities) is None:
        return None
    stamp = _stamp(Path(source)), _stamp(Path(config.corpus or "", MANIFEST))
    return _names(source, _folder(config), capabilities_of(backend_of(config)).text_analysis, stamp)


def _folder(config: EnvConfig) -> Path | None:
    """The corpus folder, unless the corpus is elsewhere."""
    folder = Path(config.corpus or "").expanduser()
    return folder if config.corpus is not None and is_corpus(folder) else None


def _stamp(path: Path) -> Any:
    """Changes when the file is replaced, so that a corpus rebuilt under the same name is reopened."""
    try:
        status = os.stat(path.expanduser())
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


@lru_cache(maxsize=64)
def _backend(corpus: str, options: str, stamp: Any) -> Backend:
    return open_backend(corpus, **json.loads(options))


@lru_cache(maxsize=16)
def _tasks(path: Path, corpus: Path | Backend | None, stamp: Any) -> dict[str, Task]:
    return {task.id: task for task in load_tasks(path, corpus)}


@lru_cache(maxsize=8)
def _names(source: str, corpus: Path | None, analysis: Analysis, stamp: Any) -> Names:
    return load_names(source, corpus, analysis)


@lru_cache(maxsize=8)
def _tokenizer(name: str, stamp: Any, trusted: bool) -> OpenTokenizer:
    return OpenTokenizer(name, trusted)


@lru_cache(maxsize=16)
def _chat(
    name: str, stamp: Any, trusted: bool, options: str, call_format: str | None, stop_ids: tuple[int, ...]
) -> ChatFormat:
    opened = _tokenizer(name, stamp, trusted)
    return ChatFormat(
        opened, template_options=json.loads(options), call_format=call_format, more_stop_ids=stop_ids
    )
