"""Fits a turn's replies into the room that is left. Every candidate is measured, never estimated."""

from collections.abc import Callable, Sequence, Sized
from typing import NamedTuple

from searchenv.episode.meter import Meter
from searchenv.episode.notices import Notice
from searchenv.episode.turn import Turn
from searchenv.tools.ledger import Ledger
from searchenv.tools.render import Renderer
from searchenv.tools.results import Block, Reply

Blocks = list[list[Block]]  # one list for each tool message
CLOSE_ENOUGH = 16  # characters
_NO_NOTICE = Block("")


class Draft(NamedTuple):
    """Tool messages that are not yet committed, with the ledger as it would be after them."""

    blocks: Blocks
    contents: list[str]
    tokens: Sized
    ledger: Ledger
    notice: Notice


def join(blocks: Blocks) -> list[str]:
    # Some templates trim a message and some do not; with no white space at its ends they all agree.
    return ["\n".join([block.text for block in message]).strip() for message in blocks]


def fit(
    replies: Sequence[Reply],
    notice: Callable[[int], Notice],
    room: int,
    ledger: Ledger,
    renderer: Renderer,
    meter: Meter,
    turn: Turn,
    *,
    may_cut: bool,
) -> Draft | None:
    """The fullest draft within `room` tokens, with the notice inside its last message. Calls share alike."""

    def draft(allowance: int) -> Draft:
        copy = ledger.copy()
        blocks = [renderer.reply(reply, copy, allowance) for reply in replies]
        blocks[-1].append(_NO_NOTICE)
        wanted = notice(0)
        for _ in range(4):  # a notice may state the reply's size, of which it is a part
            written = wanted
            blocks[-1][-1] = Block(written.text)
            contents = join(blocks)
            tokens = meter.pack_reply(contents, turn)
            wanted = notice(len(tokens))
            if wanted == written:
                break
        return Draft(blocks, contents, tokens, copy, written)

    # No token is this long on average, so a huge reply is cut before anything encodes it.
    whole = draft(max(room, 0) * 64)
    if len(whole.tokens) <= room:
        return whole
    if not may_cut:
        return None
    best = draft(0)
    if len(best.tokens) > room:
        return None
    fits, too_much = 0, max(map(len, whole.contents))
    while too_much - fits > CLOSE_ENOUGH:
        middle = (fits + too_much) // 2
        candidate = draft(middle)
        if len(candidate.tokens) <= room:
            best, fits = candidate, middle
        else:
            too_much = middle
    return best
