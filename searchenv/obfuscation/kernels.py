"""`Names.find` and the replacement of what it finds, compiled. Text is code points.

`characters` has what `describe` says of each code point, or 0 if it is not known yet. `words` has a row for
each word of a name, and `slots` is a hash table of those rows.
"""

import numpy as np
from numba import types
from numpy import int32, int64, uint32, uint64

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
def _slot(letters: Array, start: int, end: int, slots: int) -> int:
    mixed = uint64(0)
    for at in range(uint64(start), uint64(end)):
        mixed = (mixed ^ uint64(letters[at] & LOWER_CASE)) * uint64(0x9E3779B97F4A7C15)
    return int64(mixed >> uint64(32)) & (slots - 1)


@entry((given(int64, 2), given(uint32)))
def slots_of(words: Array, letters: Array) -> Array:
    size = 16
    while size < 8 * len(words):
        size *= 2
    slots = np.full(size, -1, int32)
    for row in range(len(words) - 1):
        slot = _slot(letters, words[row, LETTERS], words[row + 1, LETTERS], size)
        while slots[slot] >= 0:
            slot = (slot + 1) & (size - 1)
        slots[slot] = row
    return slots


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
def _row(slots: Array, words: Array, letters: Array, about: Array, start: int, end: int) -> int:
    slot = _slot(about, start, end, len(slots))
    while slots[slot] >= 0:
        row = slots[slot]
        own = words[row, LETTERS]
        if words[row + 1, LETTERS] - own == end - start:
            for i in range(end - start):
                if letters[uint64(own + i)] != about[uint64(start + i)] & LOWER_CASE:
                    break
            else:
                return row
        slot = (slot + 1) & (len(slots) - 1)
    return -1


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
def _find(
    slots: Array,
    words: Array,
    letters: Array,
    phrases: Array,
    text: Array,
    about: Array,
    edges: Array,
    rows: Array,
    is_name: Array,
) -> None:
    """Fills `rows` and `is_name`, for each of the text's words."""
    for last in range(len(rows)):
        rows[last] = row = _row(slots, words, letters, about, edges[2 * last], edges[2 * last + 1])
        is_name[last] = row >= 0 and words[row, ALONE] != 0
        if row < 0 or is_name[last]:
            continue
        at = words[row, PHRASES]
        while at < words[row + 1, PHRASES]:
            length, first = phrases[at], last + 1 - phrases[at]
            fits = first >= 0 and (length > 1 or _cases(about, edges[2 * last], edges[2 * last + 1]) != LOWER)
            word = last - 1
            while fits and word >= first:
                fits = rows[word] == phrases[at + 1 + word - first]
                fits = fits and _joins(text, edges[2 * word + 1], edges[2 * word + 2])
                word -= 1
            if fits:
                is_name[first : last + 1] = True
            at += 1 + length


@inner
def _copy(source: Array, start: int, end: int, target: Array, at: int) -> int:
    for i in range(uint64(end - start)):
        target[uint64(at) + i] = source[uint64(start) + i]
    return at + end - start


_TABLES = given(int32), given(int64, 2), given(uint32), given(int64), given(uint32), given(int64)


@entry((given(uint32), *_TABLES, given(bytes), given(bytes), types.int64, types.int64, types.int64))
def replace(
    characters: Array,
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
    edges, rows, is_name = (
        np.empty(len(texts) + 2, int64),
        np.empty(most_words, int64),
        np.empty(most_words, np.bool_),
    )
    for length in lengths[: len(lengths) if known else 0]:
        text, own, copied = texts[begin : begin + length], about[begin : begin + length], 0
        count = _split(own, edges)
        _find(slots, words, letters, phrases, text, own, edges, rows[:count], is_name)
        for word in range(count):
            if is_name[word]:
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
