"""Bytes to text, in a stream. Compression and encoding are recognised by content, never by file name."""

import bz2
import gzip
import io
import json
import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from searchenv.core.errors import DataError
from searchenv.ingest import log

MAX_CHARS = 32_000_000  # of one row, message or text file
BLOCK_CHARS = 1 << 20
HEAD_BYTES = 1 << 16

_CONTROL = re.compile(rb"[\x00-\x06\x0e-\x19]")
_UNDECODED = re.compile("[\udc80-\udcff]+")
_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}


def _unpacked(path: Path) -> Any:
    with open(path, "rb") as file:
        start = file.read(10)
    if start.startswith(b"\x1f\x8b"):
        return gzip.open(path)
    if re.match(rb"BZh[1-9]1AY&SY", start):  # text can start with BZh too
        return bz2.open(path)
    if start.startswith(b"\xfd7zXZ\x00"):
        return lzma.open(path)
    if start.startswith(b"\x28\xb5\x2f\xfd"):
        import pyarrow

        return pyarrow.input_stream(str(path), compression="zstd", buffer_size=HEAD_BYTES)
    return open(path, "rb")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    if not path.is_file():
        raise DataError(f"{path}: {'not a regular file' if path.exists() else 'no such file'}")
    try:
        with _unpacked(path) as file:
            yield file
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        if getattr(error, "errno", None):  # the disk's fault, not the file's
            raise
        raise DataError(f"{path}: the compressed data is damaged or cut short ({error})") from error


def head(path: Path) -> bytes:
    with open_bytes(path) as file:
        return file.read(HEAD_BYTES)


def read_blocks(path: Path, encoding: str | None = None) -> Iterator[str]:
    """The file's text in pieces. UTF-8 and UTF-16 need no `encoding`, nor does Western Windows text."""
    encoding = _encoding(path, encoding)
    errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
    line, warned = 1, False
    with open_bytes(path) as file:
        text = io.TextIOWrapper(file, encoding, errors, newline="")
        try:
            while block := text.read(BLOCK_CHARS):
                if not block.isascii() and (first := _UNDECODED.search(block)):
                    place = at_line(path, line + block.count("\n", 0, first.start()))
                    block = _as_windows(block, place)
                    if not warned:
                        log.warning("%s: not UTF-8; read as Windows-1252 (--encoding names another)", place)
                    warned = True
                line += block.count("\n")
                yield block
        except UnicodeError as error:
            raise DataError(f"{path}: not {encoding} text; name its encoding with --encoding") from error


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Lines with their ends. Only CR and LF end one: `str.splitlines` would also cut inside text."""
    rest = ""
    for block in read_blocks(path, encoding):
        rest += block
        if "\n" in block or "\r" in block:
            *lines, rest = io.StringIO(rest, newline="").readlines()
            yield from lines
        if len(rest) > MAX_CHARS:
            raise too_long(path, "a line")
    if rest:
        yield rest


def read_text(path: Path, encoding: str | None = None) -> str:
    text = ""
    for block in read_blocks(path, encoding):
        text += block
        if len(text) > MAX_CHARS:
            raise too_long(path, "the text")
    return unix_lines(text)


def peek_text(path: Path, encoding: str | None = None) -> str:
    """The start of the text, good enough to tell its format by."""
    return unix_lines(head(path).decode(_encoding(path, encoding), "replace"))


def is_encoding(name: str) -> bool:
    try:
        b"a".decode(name, "replace")
    except (LookupError, ValueError):
        return False
    return True


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def at_line(path: Path, line: int) -> str:
    return f"{path}, line {line}"


def too_long(place: Path | str, what: str) -> DataError:
    return DataError(f"{place}: {what} is longer than the limit of {MAX_CHARS:,} characters; split it")


def _encoding(path: Path, given: str | None) -> str:
    start = head(path)
    marked = json.detect_encoding(start)
    if marked in ("utf-8-sig", "utf-16", "utf-32"):  # its other answers are guesses from four bytes
        return marked
    if given:
        return given
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 50:
        return "utf-16-be" if even > odd else "utf-16-le"
    if len(_CONTROL.findall(start)) > 2 + len(start) / 50:
        raise DataError(f"{path}: a binary file of a kind that cannot be read")
    return "utf-8-sig"


def _as_windows(block: str, place: str) -> str:
    """Western text has a stray accent here and there. Runs of such bytes are another script: never guess."""
    runs = _UNDECODED.findall(block)
    in_long_runs = sum(len(run) for run in runs if len(run) > 2)
    if in_long_runs > 3 and in_long_runs > sum(map(len, runs)) / 4:
        raise DataError(f"{place}: not UTF-8; name its encoding with --encoding, such as cp1251 or shift_jis")
    return _UNDECODED.sub(lambda run: run[0].translate(_WINDOWS), block)
