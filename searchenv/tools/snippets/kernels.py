"""`plain.py`, compiled, function for function. Text is code points.

`characters` has a row for each code point: what `describe` says of it, or 0 if it is not known yet, and
then how needles spell it.
"""

from typing import Any

import numpy as np
from numba import types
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


def describe(kind: int, spelled_length: int, is_space: Any, is_unspaced: Any) -> int:
    return kind | (SPACE if is_space else 0) | (UNSPACED if is_unspaced else 0) | KNOWN | spelled_length << 8


@inner
def _spell(characters: Array, text: Array, kinds: Array, spelled: Array, origins: Array) -> int:
    """Fills the last three. Returns the spelling's length, or -1 if a character is not known."""
    size, known = uint64(0), KNOWN
    for at in range(uint64(len(text))):
        code = text[at]
        about = characters[code, 0]
        kinds[at], spelled[size], origins[size] = about, characters[code, 1], at
        known &= about
        for more in range(1, about >> 8):
            spelled[size + uint64(more)], origins[size + uint64(more)] = characters[code, 1 + more], at
        size += uint64(about >> 8)
    return int64(size) if known else -1


@inner
def _pair(first: int, second: int) -> Any:
    return (uint64(first) & uint64(31)) << uint64(5) | uint64(second) & uint64(31)


@allocating
def _matches(
    spelled: Array,
    origins: Array,
    kinds: Array,
    needles: Array,
    edges: Array,
    rules: Array,
    by_pair: Array,
    places: Array,
    matches: Array,
) -> int:
    """Fills `matches`, and returns how many. `by_pair` has a bit for each needle that a pair may begin."""
    hopeful = uint64(0)
    for at in range(uint64(len(spelled) - 1)):  # its last is padding
        places[hopeful] = at
        hopeful += uint64(by_pair[_pair(spelled[at], spelled[at + uint64(1)])] != 0)
    resume, taken, count = np.zeros(len(rules), int64), np.zeros(len(rules), int64), 0
    for place in places[:hopeful]:
        at = int64(place)
        possible = by_pair[_pair(spelled[at], spelled[at + 1])]
        for n in range(len(rules)):
            after = at + edges[n + 1] - edges[n]
            if not possible >> n & 1 or at < resume[n] or after >= len(spelled) or taken[n] == MAX_MATCHES:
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
def _end(kinds: Array, at: int, words: int) -> int:
    for _ in range(words):
        at = _past(kinds, at, LONGEST_WORD, int64(SPACE))
        if at == len(kinds):
            break
        kind = int64(kinds[uint64(at)] & UNSPACED)
        at = _past(kinds, at, 2 if kind else LONGEST_WORD, kind)
    return len(kinds) if _past(kinds, at, LONGEST_WORD, int64(SPACE)) == len(kinds) else at


@entry((given(np.int32, 2), given(uint32), given(int64), types.int64, types.int64))
def windows(characters: Array, pieces: Array, shape: Array, texts: int, words: int) -> list[tuple[int, int]]:
    """Each text's window. It stops short at a text with a character that is not known.

    `pieces` is the texts and then the needles, end to end. `shape` is their lengths, then the needles' rules.
    """
    count, longest = (len(shape) - texts) // 2, 0
    edges = np.zeros(texts + count + 1, int64)
    for n in range(texts + count):
        edges[n + 1], longest = edges[n] + shape[n], max(longest, shape[n])
    by_pair = np.zeros(32 * 32, int64)
    for n in range(count):
        at = edges[texts + n]
        for second in range(32):
            if shape[texts + n] == 1 or pieces[at + 1] & 31 == second:
                by_pair[_pair(pieces[at], uint32(second))] |= 1 << n

    room = LONGEST_SPELLING * longest + 1
    spelled, origins, places = np.empty(room, uint32), np.empty(room, uint32), np.empty(room, uint32)
    all_kinds, matches = np.empty(longest, uint8), np.empty((MAX_MATCHES * count, 3), int64)
    found = [(0, 0) for _ in range(0)]
    for n in range(texts):
        text, kinds = pieces[edges[n] : edges[n + 1]], all_kinds[: shape[n]]
        size = _spell(characters, text, kinds, spelled, origins)
        if size < 0:
            break
        window = _, width = 0, _end(kinds, int64(0), words)
        if width < len(text):
            rules = shape[texts + count :]
            hits = _matches(
                spelled[: size + 1], origins, kinds, pieces, edges[texts:], rules, by_pair, places, matches
            )
            first, last = _densest(matches[:hits], edges[texts:], width * 4 // 5)
            if last > width and matches[hits - 1, END] > width:
                window = _window_around(text, kinds, first, last, words, width)
        found.append(window)
    return found
