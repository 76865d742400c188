"""`plain.py`, compiled, function for function. Text is code points.

`characters` has a row for each code point: what `describe` says of it, or 0 if it is not known yet, and
then how needles spell it.
"""

from typing import Any

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy import int64, uint8, uint32, uint64

from searchenv.backends.text.contract import (
    ANYWHERE,
    AS_CAPITALS,
    DIGIT,
    IN_WORD,
    LONGEST_SPELLING,
    LOWER,
    UPPER,
)
from searchenv.core.compiled import Array, allocating, entry, given, inner
from searchenv.tools.snippets.plain import LONGEST_WORD, MAX_MATCHES

SPACE, UNSPACED, KNOWN = 16, 32, 64  # beside the kinds of the analysis
BLANK = ord(" ")
START, END, NEEDLE = range(3)  # the columns of matches
COMPARED, LETTERS = 3, 32  # a needle's first letters, modulo this, rule out nearly every place
STRIDE = 32  # characters whose words are counted at once; fewer than `LONGEST_WORD`


def describe(kind: int, spelled_length: int, is_space: Any, is_unspaced: Any) -> int:
    return kind | (SPACE if is_space else 0) | (UNSPACED if is_unspaced else 0) | KNOWN | spelled_length << 8


@inner
def _spell(characters: Array, text: Array, kinds: Array, spelled: Array, origins: Array) -> int:
    """Fills the last three. Returns the spelling's length, or -1 if a character is not known."""
    size, known = uint64(0), KNOWN
    for at in range(uint64(len(text))):
        code = text[at]
        about = characters[code, 0]
        kinds[at], known = about, known & about
        if about >> 8 == 1:  # a branch, so that where the next one goes need not wait for this one's load
            spelled[size], origins[size] = characters[code, 1], at
            size += uint64(1)
            continue
        for letter in range(about >> 8):
            spelled[size], origins[size] = characters[code, 1 + letter], at
            size += uint64(1)
    return int64(size) if known else -1


@inner
def _may_begin(by_letter: Array, spelled: Array, at: Any) -> Any:
    """A bit for each needle whose first letters may be those from `at`."""
    possible = by_letter[0, spelled[at] % uint32(LETTERS)]
    for place in range(uint64(1), uint64(COMPARED)):
        possible &= by_letter[place, spelled[at + place] % uint32(LETTERS)]
    return possible


@allocating
def _by_letter(needles: Array, edges: Array) -> Array:
    """For each of the first places and each letter, a bit for each needle that has it there or has ended."""
    by_letter = np.zeros((COMPARED, LETTERS), uint32)
    for n in range(len(edges) - 1):
        for place in range(COMPARED):
            if edges[n] + place < edges[n + 1]:
                by_letter[place, needles[edges[n] + place] % LETTERS] |= 1 << n
            else:
                for letter in range(LETTERS):
                    by_letter[place, letter] |= 1 << n
    return by_letter


@allocating
def _matches(
    spelled: Array,
    size: int,
    origins: Array,
    kinds: Array,
    needles: Array,
    edges: Array,
    rules: Array,
    by_letter: Array,
    matches: Array,
) -> int:
    """Fills `matches`, and returns how many. `spelled` has room past its `size`."""
    resume, taken, count = np.zeros(len(rules), int64), np.zeros(len(rules), int64), 0
    for at in range(size):
        possible = int64(_may_begin(by_letter, spelled, uint64(at)))
        while possible:
            n: int = trailing_zeros(possible)
            possible &= possible - 1
            after = at + edges[n + 1] - edges[n]
            if at < resume[n] or after > size or taken[n] == MAX_MATCHES:
                continue
            for i in range(after - at):
                if spelled[at + i] != needles[edges[n] + i]:
                    break
            else:
                resume[n], start, end = after, int64(origins[at]), int64(origins[after - 1]) + 1
                if _counts(rules[n], kinds, start, end):
                    matches[count, START], matches[count, END], matches[count, NEEDLE] = start, end, n
                    taken[n] += 1
                    count += 1
    return count


@inner
def _kind(kinds: Array, at: int) -> int:
    return kinds[at] if 0 <= at < len(kinds) else 0


@inner
def _counts(rule: int, kinds: Array, start: int, end: int) -> bool:
    before, here = _kind(kinds, start - 1), _kind(kinds, start)
    if rule == AS_CAPITALS:
        for at in range(start, end):
            if not kinds[at] & UPPER:
                return False
        return not (before | _kind(kinds, end)) & IN_WORD
    if rule == ANYWHERE or not before & IN_WORD or (before ^ here) & DIGIT:
        return True
    return here & UPPER != 0 and (before | _kind(kinds, start + 1)) & LOWER != 0


@allocating
def _densest(matches: Array, edges: Array, width: int) -> tuple[int, int]:
    inside = np.zeros(len(edges), int64)
    best, stretch, score, left = 0, (0, 0), 0, 0
    for right in range(len(matches)):
        end, needle = matches[right, END], matches[right, NEEDLE]
        inside[needle] += 1
        if inside[needle] == 1:
            score += edges[needle + 1] - edges[needle] + 4
        while left < right and (end - matches[left, START] > width or inside[matches[left, NEEDLE]] > 1):
            first = matches[left, NEEDLE]
            inside[first] -= 1
            if not inside[first]:
                score -= edges[first + 1] - edges[first] + 4
            left += 1
        if score > best:
            best, stretch = score, (matches[left, START], end)
    return stretch


@inner
def _window_around(
    text: Array, kinds: Array, first: int, last: int, words: int, width: int
) -> tuple[int, int]:
    start, end = max(0, min(first - (width - (last - first)) // 2, len(text) - width, first)), 0
    for candidate in (start, first):
        start = _word_start(text, kinds, candidate, first)
        end = _end(kinds, start, words)
        if end >= last and end > first:
            break
    return start, end


@inner
def _word_start(text: Array, kinds: Array, at: int, limit: int) -> int:
    if at == 0 or kinds[at - 1] & SPACE:
        return at
    for space in range(at, min(at + LONGEST_WORD, limit)):
        if text[space] == BLANK:
            return space + 1
    for space in range(at - 1, max(0, at - LONGEST_WORD) - 1, -1):
        if text[space] == BLANK:
            return space + 1
    return at


@inner
def _past(kinds: Array, at: int, most: int, kind: int) -> int:
    """The end of up to `most` characters that are all spaces, all unspaced or, for a `kind` of 0, neither."""
    limit = min(at + most, len(kinds))
    while at < limit and kinds[uint64(at)] & (SPACE | UNSPACED) == kind:
        at += 1
    return at


@inner
def _whole_words(kinds: Array, at: int) -> tuple[int, int]:
    """How many words end within a `STRIDE`, and how far on the last does. None if some are unspaced."""
    count, last, seen = uint8(0), uint8(0), uint8(0)
    for i in range(uint64(STRIDE)):
        kind, following = kinds[uint64(at) + i], kinds[uint64(at) + i + uint64(1)]
        ends = uint8(following & ~kind & SPACE != 0)
        count, last, seen = uint8(count + ends), max(last, uint8(ends * (i + uint64(1)))), uint8(seen | kind)
    return 0 if seen & UNSPACED else int64(count), int64(last)


@inner
def _end(kinds: Array, at: int, words: int) -> int:
    while at + STRIDE < len(kinds):
        count, length = _whole_words(kinds, at)
        if not 0 < count <= words:
            break
        at, words = at + length, words - count
    for _ in range(words):
        at = _past(kinds, at, LONGEST_WORD, int64(SPACE))
        if at == len(kinds):
            break
        kind = int64(kinds[uint64(at)] & UNSPACED)
        at = _past(kinds, at, 2 if kind else LONGEST_WORD, kind)
    return len(kinds) if _past(kinds, at, LONGEST_WORD, int64(SPACE)) == len(kinds) else at


@entry((given(np.int32, 2), given(bytes), given(bytes), types.int64, types.int64))
def windows(characters: Array, packed: bytes, sizes: bytes, texts: int, words: int) -> list[tuple[int, int]]:
    """Each text's window. It stops short at a text with a character that is not known.

    `packed` is the texts and then the needles, end to end. `sizes` is their lengths, then the needles' rules.
    """
    pieces, shape = np.frombuffer(packed, uint32), np.frombuffer(sizes, int64)
    count, longest = (len(shape) - texts) // 2, 0
    edges = np.zeros(texts + count + 1, int64)
    for n in range(texts + count):
        edges[n + 1], longest = edges[n] + shape[n], max(longest, shape[n])
    own, rules = edges[texts:], shape[texts + count :]
    by_letter = _by_letter(pieces, own)

    room = LONGEST_SPELLING * longest + COMPARED
    spelled, origins = np.empty(room, uint32), np.empty(room, uint32)
    all_kinds, matches = np.empty(longest, uint8), np.empty((MAX_MATCHES * count, 3), int64)
    found = [(0, 0) for _ in range(0)]
    for n in range(texts):
        text, kinds = pieces[edges[n] : edges[n + 1]], all_kinds[: shape[n]]
        size = _spell(characters, text, kinds, spelled, origins)
        if size < 0:
            break
        window = _, width = 0, _end(kinds, int64(0), words)
        if width < len(text):
            hits = _matches(spelled, size, origins, kinds, pieces, own, rules, by_letter, matches)
            first, last = _densest(matches[:hits], own, width * 4 // 5)
            if last > width and matches[hits - 1, END] > width:
                window = _window_around(text, kinds, first, last, words, width)
        found.append(window)
    return found
