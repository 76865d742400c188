"""The text of each token. Ids are never spelled by a tokenizer that does not give the episode's own text."""

import os
from collections.abc import Sequence
from functools import lru_cache

from searchenv.analysis.viewer.paths import folders_named
from searchenv.chat.codec import Codec
from searchenv.chat.opening import OpenTokenizer
from searchenv.core.errors import ChatFormatError
from searchenv.core.log import logger
from searchenv.core.record import Trajectory
from searchenv.rollout.runs import Run

LONGEST_PIECE = 16  # ids; a byte-level tokenizer may split several characters in a row

Piece = tuple[str, tuple[int, ...]]  # a text, and the ids that spell it


class Speller:
    """Cuts the text of ids where the tokens meet.

    Attributes:
        name: The tokenizer's hub name or absolute path.
        numbers: Of every piece so far. A page holds each piece once, and its episodes hold these.
    """

    def __init__(self, codec: Codec, name: str = "") -> None:
        self.codec, self.name, self.numbers = codec, name, dict[Piece, int]()
        self._anchor = codec.encode("a")[-1:]  # some decoders drop a space at the start of a text
        self._skip = len(codec.decode(self._anchor))
        self._piece = lru_cache(maxsize=1 << 18)(lambda *ids: (self.text(ids), ids))

    def text(self, ids: Sequence[int]) -> str:
        return self.codec.decode([*self._anchor, *ids])[self._skip :]

    def pieces(self, ids: list[int]) -> list[Piece]:
        """Ids that spell a character only together are one piece."""
        pieces, start = [], 0
        while start < len(ids):
            piece = self._piece(ids[start])
            if piece[0].endswith("\ufffd"):
                tries = (self._piece(*ids[start : start + n]) for n in range(2, LONGEST_PIECE))
                piece = next((each for each in tries if not each[0].endswith("\ufffd")), piece)
            pieces.append(piece)
            start += len(piece[1])
        whole = self.text(ids)
        return pieces if "".join([text for text, _ in pieces]) == whole else [(whole, tuple(ids))]

    def numbered(self, ids: list[int]) -> list[int]:
        return [self.numbers.setdefault(piece, len(self.numbers)) for piece in self.pieces(ids)]

    def fits(self, trajectory: Trajectory) -> bool:
        """Whether this is the vocabulary that the episode was played in."""
        codec, segments = self.codec, trajectory.segments
        turns = [codec.decode(segments[span.segment].ids[span.start : span.end]) for span in trajectory.spans]
        texts = [message["content"] for message in trajectory.messages if message["role"] == "assistant"]
        if any(texts):
            return all(any(turn.startswith(text) for turn in turns) for text in texts if text)
        question = self.text(codec.encode(question_as_shown(trajectory))).strip()  # as it is normalised
        return question in codec.decode(segments[0].ids)


def question_as_shown(trajectory: Trajectory) -> str:
    return next(message["content"] for message in trajectory.messages if message["role"] == "user")


def find_speller(
    run: Run, given: str | None, example: Trajectory, trust_remote_code: bool
) -> tuple[Speller | None, str]:
    """The first tokenizer that fits `example`, or why there is none. A `given` one has to load.

    A run may be someone else's, so its config never decides whether a tokenizer's code is run.
    """
    if not (name := given or run.config.tokenizer):
        return None, "the run names no tokenizer"
    if given:
        folders = [os.path.abspath(given)] if os.path.isdir(given) else []
    else:  # a run is often named after its model, as in runs/gpt2
        folders = [str(folder) for folder in folders_named(name, run) if any(folder.glob("tokenizer*"))]
    why = ""
    for place in folders or [name]:
        try:
            speller = Speller(OpenTokenizer(place, trust_remote_code).codec, place)
        except ChatFormatError as error:
            why = str(error).replace("set trust_remote_code: true in the config", "give --trust-remote-code")
            if given:
                raise ChatFormatError(why) from None
            why = why if folders else f"tokenizer {name} is no folder near the run, and {why}"
            continue
        if speller.fits(example):
            return speller, ""
        why = f"tokenizer {place} is not the one that this run was played in"
    logger.warning("%s; the page shows messages, not tokens, until --tokenizer names the run's own", why)
    return None, why
