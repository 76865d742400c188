"""Decoding for byte-level vocabularies, where a token is a fixed run of bytes whatever stands beside it."""

from collections.abc import Callable, Iterable

# Such a vocabulary spells a visible Latin-1 byte as itself, and the others in order from U+0100.
_VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {chr(byte): byte for byte in _VISIBLE} | {
    chr(0x100 + place): byte for place, byte in enumerate(sorted(set(range(0x100)) - set(_VISIBLE)))
}
CHARACTER_OF = {byte: character for character, byte in _BYTE_OF.items()}


class ByteTable(dict[int, bytes]):
    """Each id's bytes, worked out when it is first met."""

    def __init__(self, token_of: Callable[[int], str | None], vocab_size: int) -> None:
        self._token_of, self._vocab_size = token_of, vocab_size

    def decode(self, ids: Iterable[int]) -> str:
        return b"".join(map(self.__getitem__, ids)).decode("utf-8", "replace")

    def __missing__(self, id: int) -> bytes:
        if not 0 <= id < self._vocab_size:
            return "\ufffd".encode()
        token = self._token_of(id) or ""
        try:
            self[id] = bytes(map(_BYTE_OF.__getitem__, token))
        except KeyError:  # an added token may be spelled in plain text
            self[id] = token.encode()
        return self[id]
