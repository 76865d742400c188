"""The episode in token ids.

Sampled ids are appended as they came, and only they carry loss. Within a segment each context is a prefix of
the next. Every rule about turns and budgets is the message-level episode's; this adds none.
"""

from array import array
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from searchenv.chat.format import ChatFormat
from searchenv.core.errors import Failure, UsageError
from searchenv.core.record import Segment, Span, Trajectory
from searchenv.episode.calls import Acted
from searchenv.episode.episode import Episode
from searchenv.episode.setup import Setup
from searchenv.episode.turn import Step


@dataclass(frozen=True, slots=True)
class Sample:
    """What an engine sampled for one turn, its stop id included."""

    ids: Sequence[int]
    logprobs: Sequence[float] | None = None
    policy_version: int | str | None = None


class TokenEpisode:
    """One play of a task, in ids. `Environment.token_episode` makes one.

    Attributes:
        episode: The message-level episode underneath, for reading only.
        chat: The model's chat format.
    """

    def __init__(self, setup: Setup, chat: ChatFormat) -> None:
        self.chat, self.episode = chat, Episode(setup, chat)
        self.segments = [chat.pack_prompt(self.episode.messages, self.episode.tools)]
        self.spans: list[Span] = []
        self.logprobs: list[Sequence[float] | None] = []

    @property
    def context(self) -> list[int]:
        """All the ids to sample the next turn from."""
        return self.segments[-1].tolist()

    def context_array(self) -> NDArray[np.int64]:
        return np.frombuffer(self.segments[-1], self.segments[-1].typecode).astype(np.int64)

    @property
    def stop_token_ids(self) -> list[int]:
        return list(self.chat.stop_token_ids)

    @property
    def max_new_tokens(self) -> int:
        return self.episode.max_new_tokens

    @property
    def done(self) -> bool:
        return self.episode.done

    @property
    def failure(self) -> Failure | None:
        return self.episode.failure

    def fail(self, error: Exception) -> None:
        """End the episode with no reward, as when the engine did not answer."""
        self.episode.fail(error)

    async def step(self, sample: Sample | Iterable[int], logprobs: Sequence[float] | None = None) -> Step:
        """Play one turn of sampled ids. A turn that does not end on a stop id was cut off."""
        acted = await self.act(sample, logprobs)
        return acted if isinstance(acted, Step) else await self.answer(acted)

    async def act(
        self, sample: Sample | Iterable[int], logprobs: Sequence[float] | None = None
    ) -> Acted | Step:
        sampled, version = sample, None
        if isinstance(sample, Sample):
            sampled, logprobs, version = sample.ids, sample.logprobs, sample.policy_version
        ids = _integers(sampled)
        if logprobs is not None and len(logprobs) != len(ids):
            raise UsageError(f"got {len(logprobs)} log-probabilities for {len(ids)} sampled ids")
        given = None if logprobs is None else array("d", logprobs)
        acted = await self.episode.act(self.chat.read(ids, self.segments[-1]))
        if isinstance(acted, Step) and not acted.accepted:
            return acted
        start = len(self.segments[-1])
        self.spans.append(Span(len(self.segments) - 1, start, start + len(ids), version))
        self.logprobs.append(given)
        self._append(ids)
        return acted

    async def answer(self, acted: Acted) -> Step:
        step = await self.episode.answer(acted)
        if step.rewritten:
            self._start_segment()
        elif not self.episode.done:
            self._append_reply(step.tokens, close=acted.turn.cut_off)
        return step

    def fork(self, setup: Setup) -> "TokenEpisode":
        """Another episode with this one's context. The ids that it inherits carry no loss there."""
        child = copy(self)
        child.episode, child.segments = self.episode.fork(setup), [self.segments[-1][:]]
        child.spans, child.logprobs = [], []
        return child

    @property
    def trajectory(self) -> Trajectory:
        """The finished episode, for training."""
        trajectory = self.episode.trajectory
        trajectory.segments = self.training_segments()
        if not trajectory.segments:
            trajectory.segments = [Segment(self.segments[0].tolist(), [0] * len(self.segments[0]))]
        trajectory.spans = [span for span in self.spans if span.segment < len(trajectory.segments)]
        if trajectory.failed:  # even for a caller that does not check
            trajectory.segments = [segment.without_loss() for segment in trajectory.segments]
        return trajectory

    def training_segments(self, first_turn: int = 0) -> list[Segment]:
        """The segments in which turns from `first_turn` on were sampled, with loss on those turns."""
        turns = zip(self.spans[first_turn:], self.logprobs[first_turn:], strict=True)
        sampled = [(span, given) for span, given in turns if span.end > span.start]
        has_logprobs = all(given is not None for _, given in sampled)
        segments: dict[int, Segment] = {}
        for span, given in sampled:
            if span.segment not in segments:
                ids = self.chat.codec.unpack(self.segments[span.segment])
                segments[span.segment] = Segment(
                    ids, [0] * len(ids), [0.0] * len(ids) if has_logprobs else None
                )
            segment = segments[span.segment]
            segment.mask[span.start : span.end] = [1] * (span.end - span.start)
            if segment.logprobs is not None:
                segment.logprobs[span.start : span.end] = given or ()
        return list(segments.values())

    def _append(self, ids: list[int]) -> None:
        try:
            self.segments[-1].fromlist(ids)
        except OverflowError:  # four bytes hold any vocabulary's ids, but an action can be anything
            self.segments[-1] = array("q", self.segments[-1].tolist() + ids)

    def _append_reply(self, reply: Any, *, close: bool) -> None:
        if close:
            self._append([self.chat.stop_token_ids[0]])
        segment = self.segments[-1]
        segment.extend(reply if reply.typecode == segment.typecode else reply.tolist())

    def _start_segment(self) -> None:
        """Lay the context out again after a prune. Earlier sampled ids are copied, and carry no loss here."""
        self.segments.append(self.segments[0][: self.episode.record.prompt_tokens])
        for span, exchange in zip(self.spans, self.episode.history.exchanges, strict=True):
            sampled = self.segments[span.segment][span.start : span.end].tolist()
            turn = self.chat.read(sampled, self.segments[-1])
            self._append(sampled)
            contents = [message["content"] for message in exchange.visible_reply]
            self._append_reply(self.chat.pack_reply(contents, turn), close=turn.cut_off)


def _integers(ids: Any) -> list[int]:
    try:
        if isinstance(ids, (str, bytes)):
            raise TypeError
        return array("q", list(ids.tolist() if hasattr(ids, "tolist") else ids)).tolist()
    except (TypeError, OverflowError):
        raise UsageError(
            "an action is a flat sequence of integer token ids, as the engine sampled them"
        ) from None
