"""The conversation, both as the model now sees it and with nothing pruned."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

from searchenv.core.record import Message
from searchenv.episode.fitting import Blocks, join
from searchenv.episode.turn import ToolCall
from searchenv.tools.results import Block


@dataclass(slots=True)
class Exchange:
    """An assistant turn and its tool messages. `blocks` is what pruning has left of them."""

    turn: Message
    reply: list[Message] = field(default_factory=list)
    blocks: Blocks | None = None

    @property
    def visible_reply(self) -> list[Message]:
        if self.blocks is None:
            return self.reply
        return [
            message | {"content": text} for message, text in zip(self.reply, join(self.blocks), strict=True)
        ]


@dataclass(slots=True)
class History:
    system_prompt: str
    question: str
    exchanges: list[Exchange] = field(default_factory=list)

    @property
    def messages(self) -> list[Message]:
        return self._opening() + [message for e in self.exchanges for message in (e.turn, *e.visible_reply)]

    @property
    def unpruned(self) -> list[Message]:
        return self._opening() + [message for e in self.exchanges for message in (e.turn, *e.reply)]

    def add_turn(self, message: Message) -> None:
        self.exchanges.append(Exchange(message))

    def add_reply(
        self, contents: list[str], calls: Sequence[ToolCall], blocks: Blocks | None
    ) -> list[Message]:
        reply = []
        for place, content in enumerate(contents):
            reply.append({"role": "tool", "content": content})
            if place < len(calls) and (id := calls[place].id) is not None:
                reply[-1]["tool_call_id"] = id
        self.exchanges[-1].reply, self.exchanges[-1].blocks = reply, blocks
        return list(reply)

    def prune(self, ids: Container[str]) -> Iterator[tuple[Blocks, Blocks]]:
        """Take out these documents' blocks. Yields each reply that changed, before and after."""
        for exchange in self.exchanges:
            before = exchange.blocks or []
            if any(block.document in ids for blocks in before for block in blocks):
                exchange.blocks = [
                    [block for block in blocks if block.document not in ids] or [Block("[pruned]")]
                    for blocks in before
                ]
                yield before, exchange.blocks

    def _opening(self) -> list[Message]:
        system = [{"role": "system", "content": self.system_prompt}] if self.system_prompt else []
        return [*system, {"role": "user", "content": self.question}]
