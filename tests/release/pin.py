"""Pins a release: `python -m tests.release.pin CHECKOUT QWEN3_TOKENIZER`, on a clean checkout of it.

It writes a folder here, named after the commit, which the tests then hold every later commit to. A pin is
never made again or edited: a test that fails on one has found a break.
"""

import contextlib
import importlib
import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path


def main(checkout, qwen3):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", checkout, *arguments], text=True).strip()

    out = Path(__file__).parent / git("rev-parse", "--short=7", "HEAD")
    if git("status", "--porcelain") or out.exists():
        sys.exit(f"error: {checkout} has changes, or {out.name} is pinned already")
    roots = [checkout, checkout / "corpora", *checkout.glob("adapters/*")]
    sys.path[:0] = map(str, roots)
    making, surface = (importlib.import_module(f"{__package__}.{name}") for name in ("making", "surface"))

    pages = "".join(page.read_text() for page in (checkout / "README.md", *checkout.glob("docs/**/*.md")))
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", pages, re.S))))
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        pins = {"api": surface.describe(documented.__contains__)} | making.make(str(qwen3))
        archive = _archive(Path.cwd())
    for name, module in sys.modules.items():
        if name.startswith("searchenv") and not Path(module.__file__).is_relative_to(checkout):
            sys.exit(f"error: {name} came from {module.__file__}, not from the checkout")

    out.mkdir()
    (out / "files.tar.xz").write_bytes(archive)
    for name, entries in pins.items():
        lines = (f"{json.dumps(k)}:{json.dumps(v, separators=(',', ':'))}" for k, v in entries.items())
        (out / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _archive(root):
    """The files as written, but for absolute paths, which become relative to the archive's root."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:xz") as archive:
        for path in sorted(filter(Path.is_file, root.rglob("*"))):
            data = path.read_bytes().replace(f"{root}/".encode(), b"")
            entry = tarfile.TarInfo(path.relative_to(root).as_posix())
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return packed.getvalue()


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
