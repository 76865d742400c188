"""Cuts a long document at its headings, else its paragraphs, else its sentences.

A chunk's id comes from its text, not its position: after an edit, a label on a chunk still names the same
words or names nothing, never other words.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import xxhash

from searchenv.core.data import Document

CHUNK_CHARS = 2000  # about 500 tokens, which most embedders read whole
MIN_CHUNK_CHARS = 100

_WINDOW = 1 << 18  # the splitter's time grows faster than its input


def chunks(document: Document, size: int, *, markdown: bool) -> Iterator[Document]:
    """Pieces of at most `size` characters. A document that fits, or a size of 0, is left whole."""
    if not size or len(document.text) <= size or not document.text.strip():
        yield document
        return
    for number, text in enumerate(dict.fromkeys(_pieces(document.text, size, markdown)), 1):
        id = f"{document.id}#{xxhash.xxh3_64_hexdigest(text.encode())[:12]}"
        metadata = {"parent": document.id, **document.metadata, "chunk": number}
        yield Document(id, text, document.title, metadata)


def _pieces(text: str, size: int, markdown: bool) -> Iterator[str]:
    """A heading, or any other scrap, goes with the piece after it."""
    scrap, held = size // 8, ""
    for window in _windows(text, max(_WINDOW, size)):
        for piece in _splitter(size - scrap - 2, markdown).chunks(window):
            held = f"{held}\n\n{piece}" if held else piece
            if len(held) > scrap:
                yield held
                held = ""
    if held:
        yield held


def _windows(text: str, size: int) -> Iterator[str]:
    start = 0
    while len(text) - start > size:
        cuts = (text.rfind(gap, start + size // 2, start + size) for gap in ("\n\n", "\n", " "))
        end = next((cut for cut in cuts if cut > 0), start + size)
        yield text[start:end]
        start = end
    yield text[start:]


@cache
def _splitter(size: int, markdown: bool) -> Any:
    from semantic_text_splitter import MarkdownSplitter, TextSplitter

    return (MarkdownSplitter if markdown else TextSplitter)(size)
