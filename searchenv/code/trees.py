"""A repository's trees, from git's objects. Nothing is checked out or run, and no link is followed.

Commits share every folder and file that they have in common, and each lives as long as some commit holds it.
So memory grows with what differs between the commits in use, and not with their number.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from searchenv import ConfigError
from searchenv.code.paths import spelled

MAX_FILE_BYTES = 1 << 20
MAX_DEPTH, MAX_ENTRIES = 64, 2_000_000

_LINK, _SUBMODULE, _FOLDER = 0o120000, 0o160000, 0o040000


def libgit2() -> Any:
    try:
        import pygit2
    except ImportError as error:
        raise ConfigError(
            "code search needs pygit2; install searchenv's 'code' extra: "
            "pip install '.[code]' in the checkout"
        ) from error
    return pygit2


@dataclass(slots=True, weakref_slot=True, eq=False)
class File:
    """It is read on first use. Two threads may both do that, to the same effect."""

    path: str
    repository: "Repository"
    oid: Any
    mode: int
    bag: Any = None  # its words and its path's, once it has been ranked
    _content: tuple[bytes, str] | None = None

    @property
    def data(self) -> bytes:
        """Valid UTF-8, with git's own line numbers. It is empty if there is a `note`."""
        return (self._content or self._read())[0]

    @property
    def note(self) -> str:
        """What it is, if it is not text."""
        return (self._content or self._read())[1]

    def _read(self) -> tuple[bytes, str]:
        if self.mode == _SUBMODULE:
            self._content = b"", "a submodule, whose files are not here"
        elif (size := self.repository.size_of(self.oid)) > MAX_FILE_BYTES:
            self._content = b"", f"too large to search or read: {size:,} bytes"
        elif b"\0" in (data := self.repository.git.odb.read(self.oid)[1])[:8000]:  # git's own test
            self._content = b"", f"a binary file of {size:,} bytes"
        elif self.mode == _LINK:
            self._content = b"", f"a link to {data[:200].decode(errors='replace')!r}, which is not followed"
        else:
            data = data if data.isascii() else data.decode("utf-8-sig", "replace").encode()
            self._content = data.replace(b"\r\n", b"\n"), ""
        return self._content


@dataclass(frozen=True, slots=True, weakref_slot=True, eq=False)
class Folder:
    path: str  # with a slash at its end, except for the root
    entries: tuple["File | Folder", ...]

    def files(self) -> list[File]:
        """At any depth, in git's order."""
        found: list[File] = []
        for entry in self.entries:
            found += entry.files() if isinstance(entry, Folder) else (entry,)
        return found

    def find(self, path: str) -> File | None:
        for entry in self.entries:
            if path.startswith(entry.path):
                if isinstance(entry, Folder):
                    return entry.find(path)
                if entry.path == path:
                    return entry
        return None


class Repository:
    def __init__(self, path: Path) -> None:
        pygit2, self.path = libgit2(), path
        try:
            self.git = pygit2.Repository(os.fspath(path), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
        except pygit2.GitError as error:
            raise ConfigError(f"{path} is not a git repository that can be read ({error})") from None
        self._shared: WeakValueDictionary[tuple[str, Any, int], File | Folder] = WeakValueDictionary()

    def commit(self, name: str) -> Any:
        """The commit that git knows by this name, or None."""
        try:
            return self.git.revparse_single(name).peel(libgit2().Commit)
        except (KeyError, ValueError, libgit2().GitError):
            return None

    def root(self, commit: Any) -> Folder:
        return self._entry("", commit.tree_id, _FOLDER, count())

    def size_of(self, oid: Any) -> int:
        try:
            return self.git.odb.read_header(oid)[1]
        except KeyError:
            raise self._lacks(oid) from None

    def _entry(self, path: str, oid: Any, mode: int, made: Iterator[int]) -> Any:
        if (entry := self._shared.get((path, oid, mode))) is not None:
            return entry
        if next(made) > MAX_ENTRIES or path.count("/") > MAX_DEPTH:
            raise ConfigError(f"{self.path}: a commit has over {MAX_ENTRIES:,} files or {MAX_DEPTH} levels")
        entry = self._folder(path, oid, made) if mode == _FOLDER else File(path, self, oid, mode)
        return self._shared.setdefault((path, oid, mode), entry)

    def _folder(self, path: str, oid: Any, made: Iterator[int]) -> Folder:
        if (tree := self.git.get(oid)) is None:
            raise self._lacks(oid)
        entries = []
        for each in tree:
            mode = int(each.filemode)
            name = spelled(each.raw_name) + "/" * (mode == _FOLDER)
            entries.append(self._entry(path + name, each.id, mode, made))
        return Folder(path, tuple(entries))

    def _lacks(self, oid: Any) -> Exception:
        return ConfigError(f"{self.path} lacks object {oid}; clone it whole, without --filter")


def lines_of(text: str) -> list[str]:
    """As git counts them: only a line feed ends one."""
    return text.removesuffix("\n").split("\n") if text else []
