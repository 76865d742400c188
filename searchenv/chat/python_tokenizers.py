"""Tokenizers with no `tokenizer.json`. One of bytes gets a twin that has; any other is called as it is."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import orjson

from searchenv.chat.byte_table import CHARACTER_OF

# What makes a whole character of a byte: nothing, a first byte before it, or further bytes after it.
_COMPLETIONS = [(b"", b""), (b"\xc3", b""), (b"", b"\x80"), (b"", b"\x80\x80"), (b"", b"\xa0\x80")]
_COMPLETIONS += [(b"", b"\x80\x80\x80"), (b"", b"\x90\x80\x80")]
MOST_BYTE_IDS = 4096


class Called:
    """A Python tokenizer, called as `apply_chat_template` calls it."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def encode(self, text: str) -> list[int]:
        return self._tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"]

    def decode(self, ids: Sequence[int]) -> str:
        # Its own `decode` would tidy spaces, and put some around each added token.
        return self._tokenizer.convert_tokens_to_string(self._tokenizer.convert_ids_to_tokens(list(ids)))


def added_tokens_of(tokenizer: Any) -> list[dict[str, Any]]:
    """As `tokenizer.json` lists them."""
    return [
        {"id": id, "content": token.content, "normalized": False}
        | {flag: getattr(token, flag) for flag in ("single_word", "lstrip", "rstrip", "special")}
        for id, token in sorted(getattr(tokenizer, "added_tokens_decoder", {}).items())
    ]


def byte_twin(tokenizer: Any, size: int) -> tuple[bytes, list[tuple[int, str]]] | None:
    """A spec in which an id is a byte plus an offset, and in hex what each other plain id spells.

    The caller must check it against the tokenizer.
    """
    called, added = Called(tokenizer), added_tokens_of(tokenizer)
    if size > MOST_BYTE_IDS or len(first := called.encode("a")) != 1:
        return None
    offset = first[0] - ord("a")
    vocabulary = {CHARACTER_OF[byte]: byte + offset for byte in range(256)}
    vocabulary |= {token["content"]: token["id"] for token in added}
    others = sorted(set(range(size)) - set(vocabulary.values()))
    if offset < 0 or len(vocabulary) + len(others) != size:
        return None
    vocabulary |= {f"<id {id}>": id for id in others}  # no merge leads to these
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    spec = {"version": "1.0", "added_tokens": added, "pre_tokenizer": level, "decoder": level}
    spec["model"] = {"type": "BPE", "vocab": vocabulary, "merges": []}
    return orjson.dumps(spec), [(id, _spelling(called, id, offset).hex()) for id in others]


def _spelling(called: Called, id: int, offset: int) -> bytes:
    """Decoding drops or replaces half a character, so a byte is read from a whole one that it is part of."""
    for before, after in _COMPLETIONS:
        with suppress(ValueError, LookupError, TypeError):
            ids = [*(byte + offset for byte in before), id, *(byte + offset for byte in after)]
            text = called.decode(ids)
            whole = text.encode()
            if text and "\ufffd" not in text and whole.startswith(before) and whole.endswith(after):
                return whole[len(before) : len(whole) - len(after)]
    return "\ufffd".encode()
