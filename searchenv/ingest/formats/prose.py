"""A text, Markdown or PDF file as a title, its text and metadata."""

import math
import re
from contextlib import closing, suppress
from pathlib import Path
from statistics import mode
from typing import Any

import yaml

from searchenv.core.errors import DataError
from searchenv.core.extras import require
from searchenv.ingest.formats.nested import key_in
from searchenv.ingest.formats.streams import MAX_CHARS, open_bytes, read_text, too_long, unix_lines

MAX_PDF_BYTES = 256_000_000
TITLE_WITHIN = 2000  # characters from the start

_FRONT_MATTER = re.compile(r"---[ \t]*\n(.{0,20000}?)\n(?:---|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
_BROKEN_WORD = re.compile(r"[\x02\ufffe]")
_FENCE = re.compile(r"```|^~~~\w*$", re.MULTILINE)
_HASH_TITLE = re.compile(r"^# +(.+?)[ #]*$", re.MULTILINE)
_UNDERLINED_TITLE = re.compile(r"^ *+(?=.*\w)(.++)\n(?:={3,}|\*{3,}|#{3,}) *$", re.MULTILINE)


def read_plain(path: Path, encoding: str | None, *, markdown: bool) -> tuple[str, str, dict[str, Any]]:
    text, metadata = read_text(path, encoding), dict[str, Any]()
    if markdown and (front := _FRONT_MATTER.match(text)):
        with suppress(yaml.YAMLError, RecursionError):
            # The base loader leaves every value a string: `007` and dates stay as written.
            if isinstance(fields := yaml.load(front[1], yaml.BaseLoader), dict):
                text, metadata = text[front.end() :], {k: v for k, v in fields.items() if _is_flat(v)}
    start = _FENCE.split(text[:TITLE_WITHIN])[0]
    heading = (markdown and _HASH_TITLE.search(start)) or _UNDERLINED_TITLE.search(start)
    named = key_in(metadata, "title")
    return str(metadata.pop(named, "") or (heading[1] if heading else "")), text, metadata


def read_pdf(path: Path) -> tuple[str, str, dict[str, Any]]:
    pdfium = require("pypdfium2", extra="files")
    with open_bytes(path) as file:
        data = b"" if path.stat().st_size > MAX_PDF_BYTES else file.read(MAX_PDF_BYTES + 1)
    if max(len(data), path.stat().st_size) > MAX_PDF_BYTES:
        raise DataError(f"{path}: larger than the limit of {MAX_PDF_BYTES:,} bytes for a PDF; split it")
    text = ""
    try:
        with closing(pdfium.PdfDocument(data)) as pdf:
            title, pages = pdf.get_metadata_value("Title"), len(pdf)
            for page in pdf:
                with closing(page):
                    text += _page_text(page, pdfium.raw) + "\n\n"
                if len(text) > MAX_CHARS:
                    raise too_long(path, "the text")
    except pdfium.PdfiumError as error:
        raise DataError(f"{path}: a damaged or password-protected PDF ({error})") from error
    if not text.strip():
        raise DataError(f"{path}: the PDF has no text; a scan needs OCR first")
    return title, _BROKEN_WORD.sub(_mended, unix_lines(text)), {"pages": pages}


def _page_text(page: Any, raw: Any) -> str:
    """PDFium orders words by where they are shown, so the page is first turned until most are upright."""
    text = page.get_textpage()
    count = text.count_chars()
    drawn = [at for at in range(0, count, count // 64 + 1) if not raw.FPDFText_IsGenerated(text, at)]
    turns = [round(-raw.FPDFText_GetCharAngle(text, at) / (math.pi / 2)) % 4 for at in drawn]
    if turns and (upright := 90 * mode(turns)) != page.get_rotation():
        page.set_rotation(upright)
        text = page.get_textpage()
    return str(text.get_text_bounded())


def _mended(mark: re.Match[str]) -> str:
    """PDFium marks any hyphen at a line's end. It is the word's own in COVID-19 and state-of-the-art."""
    before = re.split(r"\s", mark.string[max(0, mark.start() - 40) : mark.start()])[-1]
    after = mark.string[mark.end() : mark.end() + 1]
    is_own = "-" in before or after.isdigit() or (after.isupper() and before[-1:].islower())
    return "-" * is_own


def _is_flat(value: Any) -> bool:
    return all(isinstance(each, str) for each in (value if isinstance(value, list) else [value]))
