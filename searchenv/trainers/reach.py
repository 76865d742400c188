"""What workers need that an export does not hold: keys, and the user's own modules.

Only the names of variables are written. `train.sh` lists them in SEARCHENV_FORWARD, and an adapter whose
workers do not inherit its environment hands on their values, and PYTHONPATH, in memory.
"""

import os
import re
import shlex
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from searchenv.backends.local.manifest import MANIFEST, read_manifest
from searchenv.backends.opensearch import address as opensearch
from searchenv.backends.served import wire
from searchenv.backends.turbopuffer import address
from searchenv.clients import embedding_api, model_server, openai
from searchenv.core import registry
from searchenv.core.errors import ConfigError
from searchenv.envs.environment import Environment
from searchenv.envs.source import Source

FORWARD = "SEARCHENV_FORWARD"
_OURS = (
    wire.TOKEN_VARIABLE,
    model_server.KEY_VARIABLE,
    embedding_api.KEY_VARIABLE,
    address.KEY_VARIABLE,
    "TURBOPUFFER_REGION",
    "TURBOPUFFER_BASE_URL",
    *opensearch.VARIABLES,
)


def reach(env: Environment) -> tuple[list[str], dict[str, str]]:
    """The lines of `train.sh` before its command, and what the export reports of them.

    It reads this process's variables and imports, so `env` must have been opened in it.
    """
    own = os.environ.get(FORWARD, "").split()  # the user's own variables to hand on
    if not all(re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) for name in own):
        raise ConfigError(f"{FORWARD} takes only names of variables, with spaces between them")
    present, keys = _keys(env, own)
    folders, modules = _modules(env)
    names = " ".join(dict.fromkeys([*_OURS, openai.KEY_VARIABLE, *own]))
    lines = [
        "# Workers get these variables from this script's environment. Put no key in a file.",
        f'export {FORWARD}="{names} ${{{FORWARD}:-}}"',
    ]
    for name in present:  # set for the export, and so expected at the launch
        lines.append(f'[ "${{{name}:+set}}" ] || echo "warning: {name} was set only for the export" >&2')
    if folders:  # where the modules that are not installed are imported from
        lines.append(
            f'export PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}"{shlex.quote(os.pathsep.join(folders))}'
        )
    return lines, {name: "; ".join(notes) for name, notes in (("keys", keys), ("modules", modules)) if notes}


def _keys(env: Environment, own: list[str]) -> tuple[list[str], list[str]]:
    """A corpus that needs a key has opened with it. A judge and an embedder have not been asked yet."""
    names, notes = [*_OURS, *own], []
    for user, url, name in dict.fromkeys(asked for source in env.sources for asked in _servers(source)):
        accepted = openai.key_variables(url, name)
        names += accepted
        if not any(map(os.environ.get, accepted)):
            notes.append(f"the {user} gets none unless {name} is set where train.sh runs")
    notes += [f"{name} is not set" for name in own if not os.environ.get(name)]
    present = [name for name in dict.fromkeys(names) if os.environ.get(name)]
    return present, [f"set {', '.join(present)} where train.sh runs"] * bool(present) + notes


def _servers(source: Source) -> Iterator[tuple[str, str, str]]:
    if "judge" in source.reward:
        yield "judge", source.reward["judge"]["url"], model_server.KEY_VARIABLE
    embedder, folder = source.config.backend.get("embedder"), Path(source.config.corpus or "")
    if not embedder and os.path.isfile(folder / MANIFEST):
        embedder = (read_manifest(folder).get("vectors") or {}).get("embedder", {}).get("url")
    if "://" in str(embedder):
        yield "embedder", str(embedder), embedding_api.KEY_VARIABLE


def _modules(env: Environment) -> tuple[list[str], list[str]]:
    parts = dict.fromkeys(part for source in env.sources for part in _parts(source))
    packages = {re.split("[.:]", name)[0]: None for _, name in parts if ":" in name}
    folders, notes = [], []
    for kind, name in parts:
        if ":" in name:
            continue
        if plugins := entry_points(group=f"searchenv.{kind}s", name=name):
            notes += [f"install {plugin.module.partition('.')[0]} on every node" for plugin in plugins]
        elif not _is_built_in(kind, name) and _package_of(registry.resolve(kind, name)) not in packages:
            notes.append(f"workers will not find the registered {kind} {name!r}; name it as module:name")
    for package in (package for package in packages if package != "searchenv"):
        roots = _roots(package)
        if package == "__main__" or not roots or any(os.pathsep in root for root in roots):
            notes.append(f"workers will not find {package}; move its parts to a module on PYTHONPATH")
        elif loose := [root for root in roots if not _is_installed(root)]:
            folders += loose
            notes.append(f"{package} must be in {', '.join(loose)} on every node")
        else:
            notes.append(f"install {package} on every node")
    if folders:  # those modules may import others from there
        listed = filter(os.path.exists, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        folders += [root for root in map(os.path.abspath, listed) if not _is_installed(root)]
    return list(dict.fromkeys(folders)), list(dict.fromkeys(notes))


def _parts(source: Source) -> Iterator[tuple[registry.PartKind, str]]:
    config = source.config
    yield "env", config.env
    yield from (("tool", name) for name in (source.kind.tools if config.tools is None else config.tools))
    yield from (("reward", name) for name in source.reward)
    if config.corpus and not os.path.exists(config.corpus):
        with suppress(ConfigError):  # the built-in schemes are not in the registry
            registry.resolve("backend", name := config.corpus.partition("://")[0])
            yield "backend", name


def _is_built_in(kind: registry.PartKind, name: str) -> bool:
    if kind == "env":  # a `Kind` does not know its module
        return name.startswith("searchenv/")
    return _package_of(registry.resolve(kind, name)) == "searchenv"


def _package_of(part: Any) -> str:
    return getattr(getattr(part, "function", part), "__module__", "").partition(".")[0]


def _roots(package: str) -> list[str]:
    """The folders on `sys.path` that this package was found in. A namespace package may have several."""
    module = sys.modules.get(package)
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return [os.path.dirname(os.path.abspath(place)) for place in places if place]


def _is_installed(root: str) -> bool:
    """Such a folder is this Python's own, and would break a trainer's."""
    homes = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return any(Path(root).is_relative_to(home) for home in homes)
