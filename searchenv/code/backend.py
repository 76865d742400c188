"""The back end. A task's scope names a repository and a commit, and its view holds that commit's files alone.

A view has no history, and no argument of a tool names an object, so nothing later can be reached from it.
"""

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from types import MappingProxyType

import searchenv
from searchenv import ConfigError
from searchenv.code import scanning
from searchenv.code.paths import as_id
from searchenv.code.ranking import CAPABILITIES, rank
from searchenv.code.trees import File, Folder, Repository, libgit2

MANIFEST = "environment.json"


class Repositories:
    """Opens a folder that `searchenv mine` wrote or, as `gitrepo://PATH`, one repository.

    Args:
        repositories: Where each is now, by name, if it has moved.
        kept_commits: How many stay in memory after their last episode has ended.
        grep_budget: The work for one `grep`: bytes scanned, times the pattern's cost.
    """

    capabilities = CAPABILITIES
    default_limits = MappingProxyType({"timeout": 600, "deadline": 600})  # a first search reads every file

    def __init__(
        self,
        folder: str,
        *,
        repositories: Mapping[str, str] | None = None,
        kept_commits: int = 64,
        grep_budget: int = 1_000_000_000,
    ) -> None:
        libgit2()
        for name, value in {"kept_commits": kept_commits, "grep_budget": grep_budget}.items():
            if not isinstance(value, int) or value < 0:
                raise ConfigError(f"back-end option {name!r} must be a whole number: {value!r}")
        if not isinstance(repositories, Mapping | None):
            raise ConfigError("back-end option 'repositories' maps each name to a path")
        place = Path(folder).expanduser().absolute()
        listed = json.loads((place / MANIFEST).read_bytes()) if (place / MANIFEST).is_file() else {}
        paths = {**listed.get("repositories", {place.name: "."}), **(repositories or {})}
        self._paths = {name: place / Path(path).expanduser() for name, path in paths.items()}
        self._open = cache(Repository)
        self._root = lru_cache(kept_commits)(self._read_root)
        self._grep_budget = grep_budget

    def within(self, scope: searchenv.Scope) -> "Commit":
        if scope.filters:
            raise ConfigError("files have no metadata for a scope to filter on; it can exclude paths")
        name = scope.values.get("repository") or (min(self._paths) if len(self._paths) == 1 else None)
        if not isinstance(name, str) or name not in self._paths or not scope.values.get("commit"):
            raise self._unplaced()
        root = self._root(name, str(scope.values["commit"]))
        return Commit(root, tuple(f"{as_id(path)}/" for path in scope.exclude), self._grep_budget)

    async def search(self, query: searchenv.Query) -> list[searchenv.Hit]:
        raise self._unplaced()

    async def fetch(self, ids: Sequence[str]) -> list[searchenv.Document | None]:
        raise self._unplaced()

    async def grep(self, pattern: str, glob: str, limit: int) -> scanning.Grep:
        raise self._unplaced()

    async def paths(self, glob: str) -> list[str]:
        raise self._unplaced()

    def _read_root(self, name: str, commit: str) -> Folder:
        if not (path := self._paths[name]).exists():
            raise ConfigError(
                f"repository {name!r} is not at {path}; "
                f"say where with backend: {{repositories: {{{name}: PATH}}}}"
            )
        repository = self._open(path)
        if (found := repository.commit(commit)) is None:
            raise ConfigError(f"{path} has no commit {commit!r}; fetch it, with all of its history")
        return repository.root(found)

    def _unplaced(self) -> Exception:
        return ConfigError(
            "code search needs a scope whose values give a 'commit' and a 'repository', "
            f"one of: {', '.join(sorted(self._paths))}"
        )


class Commit:
    """Each file is a document, whose id and title are its path. `grep` and `paths` keep to the scope too."""

    capabilities = CAPABILITIES

    def __init__(self, root: Folder, excluded: tuple[str, ...], grep_budget: int) -> None:
        self._root, self._excluded, self._grep_budget = root, excluded, grep_budget

    async def search(self, query: searchenv.Query) -> list[searchenv.Hit]:
        if CAPABILITIES.choose_mode(query.mode) == "regex":
            found = await self.grep(query.text, "", query.limit)
            documents = await self.fetch([match.path for match in found.matches])
            return [searchenv.Hit(document, 1.0) for document in documents if document]
        ranked = await asyncio.to_thread(lambda: rank(self._files(), query.text, query.limit))
        return [searchenv.Hit(_document(file), score) for file, score in ranked]

    async def fetch(self, ids: Sequence[str]) -> list[searchenv.Document | None]:
        files = (None if self._is_excluded(id) else self._root.find(id) for id in ids)
        return [_document(file) if file else None for file in files]

    async def grep(self, pattern: str, glob: str, limit: int) -> scanning.Grep:
        return await asyncio.to_thread(
            lambda: scanning.grep(self._files(glob), pattern, limit, self._grep_budget)
        )

    async def paths(self, glob: str) -> list[str]:
        return [file.path for file in await asyncio.to_thread(self._files, glob)]

    def _files(self, glob: str = "") -> list[File]:
        files = self._root.files()
        if self._excluded:
            files = [file for file in files if not self._is_excluded(file.path)]
        return scanning.globbed(files, glob) if glob else files

    def _is_excluded(self, path: str) -> bool:
        """It is, or a folder that holds it. Each exclusion ends with a slash."""
        return f"{path}/".startswith(self._excluded)


def _document(file: File) -> searchenv.Document:
    metadata = {"note": file.note} if file.note else {}
    return searchenv.Document(file.path, file.data.decode(), file.path, metadata)
