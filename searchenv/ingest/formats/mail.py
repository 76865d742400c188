"""Email, one message a file or many in an mbox. Attachments are named in metadata, not read."""

import codecs
import email
import email.policy
import io
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from email.message import EmailMessage
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

from searchenv.core.errors import DataError
from searchenv.ingest.formats.streams import MAX_CHARS, at_line, is_encoding, open_bytes, unix_lines
from searchenv.ingest.formats.web import page_text

MAX_MESSAGE_BYTES = 4 * MAX_CHARS  # with its attachments

_SEPARATOR = re.compile(rb"From \S+ .*\d:\d\d.*\d{4}")  # not a sentence that starts with "From"
_HEADER_OR_BLANK = re.compile(rb"[\w-]+:|From |\s*$")
_ESCAPED = re.compile(rb"^>(>*From )")


def messages(path: Path, *, many: bool) -> Iterator[tuple[str, bytes]]:
    """Each message with its place. `mailbox` cannot stream, nor read a compressed file."""
    with open_bytes(path) as file:
        start, message = 1, bytearray()
        lines = io.TextIOWrapper(file, "latin-1")  # for any line end; each part has its own encoding
        for number, text in enumerate(iter(lambda: lines.readline(MAX_CHARS), ""), 1):
            line = text.encode("latin-1").removeprefix(codecs.BOM_UTF8)
            if many and _SEPARATOR.match(line[:300]):
                if message.strip():
                    yield at_line(path, start), bytes(message)
                start, message = number, bytearray()
                continue
            if many and number == 1 and not _HEADER_OR_BLANK.match(line):
                raise DataError(f"{at_line(path, 1)}: not an mbox, which starts with `From SENDER DATE`")
            message += _ESCAPED.sub(rb"\1", line) if many else line
            if len(message) > MAX_MESSAGE_BYTES:
                raise DataError(
                    f"{at_line(path, start)}: larger than the limit of {MAX_MESSAGE_BYTES:,} bytes"
                )
        yield at_line(path, start), bytes(message)


def read_message(data: bytes) -> tuple[str, str, dict[str, Any]]:
    """The subject, text and metadata. Who wrote to whom and when is in the text too, where search sees it."""
    return _read(email.message_from_bytes(data.lstrip(), policy=email.policy.default))


def _read(message: EmailMessage) -> tuple[str, str, dict[str, Any]]:
    metadata: dict[str, Any] = {name: _header(message, name) for name in ("from", "to", "cc")}
    with suppress(ValueError, OverflowError):  # the day as the sender saw it
        metadata["date"] = parsedate_to_datetime(_header(message, "date")).date().isoformat()
    heading = "".join(f"{name.capitalize()}: {value}\n" for name, value in metadata.items() if value)
    for name in ("message-id", "in-reply-to"):
        metadata[name.replace("-", "_")] = _header(message, name).strip("<> ")
    metadata["attachments"] = [_mended(file) for part in message.walk() if (file := part.get_filename())]
    text = f"{heading}\n{_body(message)}".strip()
    return _header(message, "subject"), text, {name: value for name, value in metadata.items() if value}


def _header(message: EmailMessage, name: str) -> str:
    raw = next((value for key, value in message.raw_items() if key.lower() == name), "")
    # As free text: the parser of addresses raises on some that real mail has.
    header = email.policy.default.header_factory("subject", " ".join(_mended(raw).split()))
    return " ".join(str(header).split())


def _body(part: Any) -> str:
    """All that a reader sees without opening an attachment, and any forwarded message."""
    kind, subtype = part.get_content_type().split("/")
    if part.is_multipart() and subtype == "rfc822":
        inner = part.get_payload(0)
        if part.get("content-transfer-encoding", "").lower() == "base64":  # which the parser leaves encoded
            encoded = str(inner.get_payload()).encode("ascii", "ignore")
            subject, text, _ = read_message(b64decode(encoded + b"=="))
        else:
            subject, text, _ = _read(inner)
        return f"Subject: {subject}\n{text}" if subject else text
    if part.is_attachment() or (part.get_filename() and part.get_content_disposition() != "inline"):
        return ""
    if part.is_multipart() and subtype == "alternative":
        plain_first = sorted(part.get_payload(), key=lambda each: each.get_content_type() != "text/plain")
        return next(filter(None, map(_body, plain_first)), "")
    if part.is_multipart():
        return "\n\n".join(filter(None, map(_body, part.get_payload())))
    data = part.get_payload(decode=True)
    if kind != "text" or subtype not in ("plain", "html") or not data:
        return ""
    text = unix_lines(_decoded(data, part.get_content_charset() or "utf-8"))
    return (page_text(text)[1] if subtype == "html" else text).strip()


def _mended(header: str) -> str:
    return _decoded(header.encode("utf-8", "surrogateescape"), "utf-8")


def _decoded(data: bytes, declared: str) -> str:
    """Mail often misstates its encoding, and what it calls Latin-1 is Windows-1252."""
    is_trusted = declared != "iso-8859-1" and is_encoding(declared)
    for encoding in (declared, "utf-8") if is_trusted else ("utf-8",):
        with suppress(UnicodeError):
            return data.decode(encoding)
    return data.decode("cp1252", "replace")
