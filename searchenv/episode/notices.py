"""What the environment tells the model about its budget. A notice ends the turn's last tool message."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

NO_CALL = "No tool was called. Every turn needs at least one tool call."
CUT_OFF = "That turn was cut off, so nothing ran. Write less before you call a tool."
WITHHELD = "A content filter withheld that turn, so nothing ran."


class Notice(NamedTuple):
    text: str
    must_prune: bool = False


@lru_cache(256)
def turns_left(count: int) -> Notice:
    return Notice(f"[{count} turns left]")


def last_turn(finals: Sequence[str]) -> Notice:
    return Notice(f"[Last turn: call {' or '.join(finals)} now. No other tool will run.]")


def with_usage(
    notice: Notice, used: int, budget: int, soft: float, hard: float, forgetting: list[str], finals: list[str]
) -> Notice:
    """For a model that can prune: past `soft` tokens it is nudged to, and past `hard` it has to."""
    text = f"[Token usage: {used}/{budget}]\n{notice.text}"
    if used >= hard:
        return Notice(
            f"{text}\n[The context is full: only {' or '.join(forgetting + finals)} will run.]", True
        )
    if used >= soft:
        return Notice(f"{text}\n[The context is filling up: consider {' or '.join(forgetting)}.]")
    return Notice(text)
