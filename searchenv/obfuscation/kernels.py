"""`Names.find` and the replacement of what it finds, compiled. Text is code points.

`characters` has what `describe` says of each code point, or 0 if it is not known yet. `words` has a row for
each word of a name, and `slots` is a hash table of those rows. `sieve` has a bit for the outline of each word
that can end a name, which rules out most words of a text before they are hashed.
"""

import numpy as np
from numba import types
from numpy import int32, int64, uint8, uint32, uint64

from searchenv.core.compiled import Array, entry, given, inner

COLUMNS = 4
LETTERS, PHRASES, NUMBER, ALONE = range(COLUMNS)  # the first two are where the word's own begin

LOWER_CASE = (1 << 21) - 1  # the bits of a character's lower case
IN_WORD, LOWER, UPPER, TITLE, KNOWN = (1 << bit for bit in range(21, 26))
CASED = LOWER | UPPER | TITLE
UNDERSCORE, NEWLINE, TO_CAPITAL = ord("_"), ord("\n"), ord("a") - ord("A")


def describe(character: str) -> int:
    case = (
        LOWER
        if character.islower()
        else UPPER
        if character.isupper()
        else TITLE
        if character.istitle()
        else 0
    )
    return ord(character.lower()) | case | (IN_WORD if character.isalnum() else 0) | KNOWN


@inner
def _mix(mixed: int, letter: int) -> int:
    return (uint64(mixed) ^ uint64(letter & LOWER_CASE)) * uint64(0x9E3779B97F4A7C15)  # type: ignore[return-value]


@inner
def _slot(letters: Array, start: int, end: int, slots: int) -> int:
    mixed = _mix(0, 0)
    for at in range(uint64(start), uint64(end)):
        mixed = _mix(mixed, letters[at])
    return int64(mixed >> uint64(32)) & (slots - 1)


@inner
def _outline(letters: Array, start: int, end: int, sieve: Array) -> tuple[int, int]:
    """A word's byte and bit in the sieve, by its length and four of its letters: no loop waits on its end."""
    mixed = _mix(0, end - start)
    for at in (start, (2 * start + end) // 3, (start + 2 * end - 1) // 3, end - 1):
        mixed = _mix(mixed, letters[uint64(at)])
    return uint64(mixed >> uint64(35)) & uint64(len(sieve) - 1), 1 << int64(mixed >> uint64(32) & uint64(7))


@entry((given(int64, 2), given(uint32)))
def tables_of(words: Array, letters: Array) -> tuple[Array, Array]:
    """`sieve` and `slots`."""
    size = 16
    while size < 4 * len(words):
        size *= 2
    sieve, slots = np.zeros(size, uint8), np.full(size, -1, int32)
    for row in range(len(words) - 1):
        start, end = words[row, LETTERS], words[row + 1, LETTERS]
        slot = _slot(letters, start, end, size)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = row
        if words[row, ALONE] or words[row, PHRASES] < words[row + 1, PHRASES]:
            byte, bit = _outline(letters, start, end, sieve)
            sieve[byte] |= bit
    return sieve, slots


@inner
def _split(about: Array, edges: Array) -> int:
    """Notes where words start and end, in turn, with no branch to mispredict. Returns how many words."""
    count, was_in_word = uint64(0), False
    for at in range(uint64(len(about))):
        is_in_word = about[at] & IN_WORD != 0
        edges[count] = at
        count += uint64(is_in_word != was_in_word)
        was_in_word = is_in_word
    edges[count] = len(about)
    return (int64(count) + 1) // 2


@inner
def _cases(about: Array, start: int, end: int) -> int:
    cases = 0
    for at in range(uint64(start), uint64(end)):
        cases |= about[at] & CASED
    return cases


@inner
def _joins(text: Array, start: int, end: int) -> bool:
    """Whether this gap between two words leaves them one name."""
    if end - start > 3:
        return False
    for at in range(start, end):
        if text[at] == NEWLINE or (text[at] == UNDERSCORE and end - start > 1):
            return False
    return True


@inner
def _sift(sieve: Array, about: Array, edges: Array, count: int, sifted: Array) -> int:
    """Lists the words that may end a name, and returns how many."""
    kept = uint64(0)
    for word in range(count):
        byte, bit = _outline(about, edges[uint64(2 * word)], edges[uint64(2 * word + 1)], sieve)
        sifted[kept] = word
        kept += uint64(sieve[byte] & bit != 0)
    return int64(kept)


@inner
def _spells(words: Array, letters: Array, row: int, about: Array, start: int, end: int) -> bool:
    own = words[row, LETTERS]
    if words[row + 1, LETTERS] - own != end - start:
        return False
    for i in range(end - start):  # noqa: SIM110
        if letters[uint64(own + i)] != about[uint64(start + i)] & LOWER_CASE:
            return False
    return True


@inner
def _row(slots: Array, words: Array, letters: Array, about: Array, start: int, end: int) -> int:
    slot = _slot(about, start, end, len(slots))
    while slots[slot] >= 0 and not _spells(words, letters, slots[slot], about, start, end):
        slot = (slot + 1) & (len(slots) - 1)
    return slots[slot]


@inner
def _find(
    slots: Array,
    words: Array,
    letters: Array,
    phrases: Array,
    text: Array,
    about: Array,
    edges: Array,
    sifted: Array,
    rows: Array,
) -> None:
    """Sets `rows` for those of the text's words that belong to a name."""
    for last in sifted:
        row = _row(slots, words, letters, about, edges[2 * last], edges[2 * last + 1])
        if row < 0 or words[row, ALONE]:
            rows[last] = row
            continue
        at = words[row, PHRASES]
        while at < words[row + 1, PHRASES]:
            length, first = phrases[at], last + 1 - phrases[at]
            fits = first >= 0 and (length > 1 or _cases(about, edges[2 * last], edges[2 * last + 1]) != LOWER)
            word = last - 1
            while fits and word >= first:
                start, end = edges[2 * word], edges[2 * word + 1]
                fits = _spells(words, letters, phrases[at + 1 + word - first], about, start, end)
                fits = fits and _joins(text, end, edges[2 * word + 2])
                word -= 1
            for word in range(length if fits else 0):
                rows[first + word] = phrases[at + 1 + word]
            at += 1 + length


@inner
def _copy(source: Array, start: int, end: int, target: Array, at: int) -> int:
    for i in range(uint64(end - start)):
        target[uint64(at) + i] = source[uint64(start) + i]
    return at + end - start


_NAMES = given(uint8), given(int32), given(int64, 2), given(uint32), given(int64)
_STAND_INS = given(uint32), given(int64)


@entry((given(uint32), *_NAMES, *_STAND_INS, given(bytes), given(bytes), *[types.int64] * 3))
def replace(
    characters: Array,
    sieve: Array,
    slots: Array,
    words: Array,
    letters: Array,
    phrases: Array,
    stand_ins: Array,
    stand_in_edges: Array,
    packed: bytes,
    sizes: bytes,
    stride: int,
    shift: int,
    longest_stand_in: int,
) -> tuple[Array, list[int]]:
    """The texts as shown, end to end, and their edges. It gives none if a character is not known."""
    texts, lengths = np.frombuffer(packed, uint32), np.frombuffer(sizes, int64)
    about, known, ends = np.empty(len(texts), uint32), KNOWN, [0]
    for at in range(uint64(len(texts))):
        about[at] = characters[texts[at]]
        known &= about[at]
    most_words = len(texts) // 2 + len(lengths)
    shown, size, begin = np.empty(len(texts) + most_words * longest_stand_in, uint32), 0, 0
    edges = np.empty(len(texts) + 2, int64)
    sifted, rows = np.empty(most_words, int64), np.empty(most_words, int64)
    for length in lengths[: len(lengths) if known else 0]:
        text, own, copied = texts[begin : begin + length], about[begin : begin + length], 0
        count = _split(own, edges)
        kept, rows[:count] = _sift(sieve, own, edges, count, sifted), -1
        _find(slots, words, letters, phrases, text, own, edges, sifted[:kept], rows)
        for word in range(count):
            if rows[word] >= 0:
                start, end = edges[2 * word], edges[2 * word + 1]
                first = _copy(text, copied, start, shown, size)
                place = (words[rows[word], NUMBER] * stride + shift) % (len(stand_in_edges) - 1)
                size, copied = (
                    _copy(stand_ins, stand_in_edges[place], stand_in_edges[place + 1], shown, first),
                    end,
                )
                cases = _cases(own, start, end)
                capitals = 0 if cases == LOWER else size - first if cases == UPPER and end - start > 1 else 1
                for at in range(first, first + capitals):
                    shown[at] -= TO_CAPITAL
        size, begin = _copy(text, copied, length, shown, size), begin + length
        ends.append(size)
    return shown[:size], ends
