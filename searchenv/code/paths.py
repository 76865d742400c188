"""A file's id is its path, spelled as one short line that a model can copy. No path is ever opened."""

import re
import unicodedata
from urllib.parse import quote, unquote_to_bytes

import xxhash

import searchenv

LONGEST_NAME = 120  # bytes, of one file's or folder's own name
LONGEST_GLOB = 200

_SPECIAL = frozenset('%"<>:#\\')  # our own markup, and the escape itself
_PLAIN = re.compile(rb"[\w.+@=,()\[\]{}$-]{1,%d}" % LONGEST_NAME)
_GLOB = re.compile(r"\*\*/|\*\*|\[[!^]?[^\]/]+\]|\{[^{}]*,[^{}]*\}|.", re.S)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def spelled(name: bytes) -> str:
    """One part of a path. What is not printable, or not UTF-8, is written as in a URL."""
    if _PLAIN.fullmatch(name):
        return name.decode()
    if len(name) > LONGEST_NAME:
        name = b"%s~%s~%s" % (name[:60], xxhash.xxh3_64_hexdigest(name).encode(), name[-20:])
    text = name.decode(errors="surrogateescape")
    is_stable = unicodedata.is_normalized("NFC", text)  # or a tokenizer would compose it into another name
    text = "".join(
        c
        if c.isprintable() and c not in _SPECIAL and (is_stable or c.isascii())
        else quote(c, errors="surrogateescape")
        for c in text
    )
    return re.sub(r"^ | $", "%20", text)


def id_of(path: bytes) -> str:
    return "/".join(map(spelled, path.split(b"/")))


def as_id(typed: str) -> str:
    """The id that a model means, whether it wrote the path as it was shown or as it is."""
    parts = [part for part in typed.strip().split("/") if part not in ("", ".")]
    return "/".join(spelled(unquote_to_bytes(part.encode(errors="replace"))) for part in parts)


def glob_pattern(glob: str) -> str:
    """An RE2 pattern for ids. A glob with no slash matches at any depth, and a folder matches all in it."""
    if len(glob) > LONGEST_GLOB:
        raise searchenv.ToolError(f"the glob is too long; use at most {LONGEST_GLOB} characters")
    depth = "" if "/" in glob.rstrip("/") else _WILDCARDS["**/"]
    glob = "/".join(part for part in glob.strip().split("/") if part not in ("", "."))
    # Such names as app/[id].tsx are common, so a glob also matches itself.
    return f"^(?:{depth}{_translated(glob or '**')}|{re.escape(as_id(glob))})(?:/|$)"


def _translated(glob: str) -> str:
    pattern = ""
    for token in _GLOB.findall(glob.encode(errors="replace").decode()):
        if len(token) == 1 or token in _WILDCARDS:
            pattern += _WILDCARDS.get(token) or re.escape(token)
        elif token[0] == "{":
            pattern += f"(?:{'|'.join(map(_translated, token[1:-1].split(',')))})"
        else:
            members = re.escape(token[1:-1].lstrip("!^")).replace(r"\-", "-")
            pattern += f"[{'^' * (token[1] in '!^')}{members}]"
    return pattern
