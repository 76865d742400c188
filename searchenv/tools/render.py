"""A tool's reply as text. A document enters the ledger only if its block is part of that text."""

import sys
from dataclasses import dataclass
from typing import Any

from searchenv.core.config import EnvConfig
from searchenv.core.data import Document
from searchenv.core.text import shorten
from searchenv.tools.escape import Escape
from searchenv.tools.ledger import Ledger, Range
from searchenv.tools.results import Block, Excerpt, Listing, Reply

SHORTEST_SEEN = 100  # a marker for less would cost more tokens than it saves
SHORTEST_PAGE = 100
LONGEST_ATTRIBUTE = 300


@dataclass(frozen=True, slots=True)
class Renderer:
    config: EnvConfig
    escape: Escape

    def reply(self, reply: Reply, ledger: Ledger, allowance: int = sys.maxsize) -> list[Block]:
        """Render about `allowance` characters. Results are cut between documents, pages anywhere."""
        blocks: list[Block] = []
        for item in reply:
            block: Block | None
            if isinstance(item, Excerpt):
                block = self._document(item, ledger, allowance)
            elif isinstance(item, Listing):
                block = self._listing(item, ledger, allowance)
            elif isinstance(item, str):
                whole = len(item) <= allowance
                block = Block(self.escape(item if whole else f"{item[:allowance]} [cut: no room]").strip())
            else:
                block = item if len(item.text) <= allowance else None
            if block is None:
                return [*blocks, Block(f"[{len(reply) - len(blocks)} not shown: no room]")]
            blocks.append(block)
            allowance -= len(block.text)
            if allowance < 0:
                allowance = 0
        return blocks

    def _document(self, excerpt: Excerpt, ledger: Ledger, allowance: int) -> Block | None:
        document, start, end = excerpt.document, excerpt.start, excerpt.end
        alias, length = ledger.alias(document.id), len(document.text)
        hidden = None
        if excerpt.is_page:
            end = min(end, start + self.config.page_chars, start + allowance)
            if allowance < SHORTEST_PAGE:
                return None
        elif document.id in ledger.seen:
            hidden = _seen_within(ledger.seen[document.id], start, end)
        if hidden == [(start, end)]:
            reference, body = alias, _marker(start, end)
        else:
            reference = alias if end - start == length else f"{alias}#{start}:{end}"
            body = _with_markers(document.text, start, end, hidden) if hidden else document.text[start:end]
            body = self.escape(f"{'... ' if start else ''}{body}{' ...' if end < length else ''}")
        title = f' title="{self._quote(document.title)}"' if document.title else ""
        fields = self._fields(document) if document.metadata else ""
        text = f'<doc id="{reference}" doc_length={length}{title}{fields}>\n{body}\n</doc>'
        if end < excerpt.end:
            text += f'\n[continues at "{alias}#{end}:{excerpt.end}"]'
        if len(text) > allowance and not excerpt.is_page:
            return None
        ledger.note(document.id, alias, start, end, read=excerpt.is_page)
        return Block(text, document.id)

    def _listing(self, listing: Listing, ledger: Ledger, allowance: int) -> Block | None:
        name = self.escape(listing.name).replace('"', "&quot;").replace("\n", "&#10;")
        body, room = self.escape(listing.text), allowance - len(name) - len('<doc id="">\n\n</doc>')
        if room < 0:
            return None
        if len(body) > room:
            if not (body := body[: room + 1].rpartition("\n")[0]):
                return None
            body += "\n[cut: no room]"
        ledger.note(listing.id, name, 0, 0, read=listing.is_read)
        return Block(f'<doc id="{name}">\n{body}\n</doc>' if body else name, listing.id)

    def _fields(self, document: Document) -> str:
        fields = ""
        for name in dict.fromkeys((*self.config.show_metadata, *self.config.filters)):
            if (value := document.metadata.get(name)) not in (None, "", []):
                fields += f" {name}={self._value(value)}"
        return fields

    def _value(self, value: Any) -> str:
        if isinstance(value, int | float):
            return str(value)
        return f'"{self._quote(", ".join(map(str, value)) if isinstance(value, list) else str(value))}"'

    def _quote(self, text: str) -> str:
        text = " ".join(text.split())
        if len(text) > LONGEST_ATTRIBUTE:
            text = shorten(text, LONGEST_ATTRIBUTE)
        return self.escape(text).replace('"', "&quot;")


def _seen_within(seen: tuple[Range, ...], start: int, end: int) -> list[Range]:
    overlaps = [(max(left, start), min(right, end)) for left, right in seen]
    return [(a, b) for a, b in overlaps if b - a >= SHORTEST_SEEN or (a, b) == (start, end)]


def _with_markers(text: str, start: int, end: int, hidden: list[Range]) -> str:
    body = ""
    for left, right in hidden:
        body += f"{text[start:left]} {_marker(left, right)} ".lstrip(" ")
        start = right
    return body + text[start:end]


def _marker(start: int, end: int) -> str:
    return f'[seen: "#{start}:{end}"]'
