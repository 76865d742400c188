"""What a folder holds. Every file is either given to a reader or listed with the reason why not."""

import os
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from searchenv.backends.local.manifest import is_corpus
from searchenv.ingest.formats.hub import is_about_data, is_saved_dataset
from searchenv.ingest.formats.kinds import plain_path

HIDDEN, ASSET = "hidden", "an image, script or other asset"
OTHER = "not part of the dataset"

_ASSETS = ".css .js .map .svg .png .jpg .jpeg .gif .ico .webp .woff .woff2 .ttf .eot .otf .mp3 .mp4 .pyc"


def walk(
    root: Path,
    include: Sequence[str],
    exclude: Sequence[str],
    skip: Callable[[Path, str], None],
    is_dataset: Callable[[Path], bool],
    only: Sequence[Path] = (),
) -> Iterator[Path]:
    """The files and datasets under `root`, in order of name. Links are followed, each folder once."""
    wanted = {each for path in only for each in (path, *path.parents)}
    visited, stack = set[Path](), [root]
    while stack:
        path = stack.pop()
        name = path.relative_to(root).as_posix()
        included = any(fnmatch(name, each) or fnmatch(path.name, each) for each in include)
        excluded = any(fnmatch(name, each.rstrip("/")) or fnmatch(path.name, each) for each in exclude)
        if excluded and path != root:
            continue
        if path != root and path.name.startswith((".", "~$")):
            skip(path, HIDDEN)
        elif (only and path not in wanted) or (not included and is_about_data(path)):
            skip(path, OTHER)
        elif not os.path.isdir(path) or (is_saved_dataset(path) and path != root):
            if included or (not include and plain_path(path).suffix.lower() not in _ASSETS.split()):
                yield path
            elif not include:
                skip(path, ASSET)
        elif is_corpus(path):
            skip(path, "a corpus folder")
        elif path.resolve() in visited:
            skip(path, "a link to a folder already read")
        else:
            visited.add(path.resolve())
            try:
                if path != root and not only and is_dataset(path):
                    yield path
                else:
                    stack += sorted(path.iterdir(), reverse=True)
            except OSError as error:
                skip(path, error.strerror or "cannot be listed")
