"""What agents say to each other. It stays inside its tags, and nothing else can spell those tags.

A message in ids is never decoded on its way: its text is only for people, and the receiver gets the ids.
"""

import re
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from searchenv.chat.format import ChatFormat
from searchenv.core.errors import ChatFormatError
from searchenv.core.record import Note
from searchenv.episode.turn import Turn
from searchenv.tools.escape import Escape
from searchenv.tools.results import Block

_TAG = re.compile(r"<(?=/?(?i:message|brief)(?:[\s>/]|\Z))")
_MESSAGE = re.compile(r'(<message from="(\d+)" round="(\d+)">\n).*?(?=\n</message>)', re.S)


def team_escape(escape: Escape) -> Escape:
    return lambda text: _TAG.sub("&lt;", escape(text))


def block_of(note: Note) -> Block:
    return Block(f'<{note.kind} from="{note.sender}" round="{note.round}">\n{note.text}\n</{note.kind}>')


def said_before_calls(ids: list[int], chat: ChatFormat) -> list[int]:
    """The longest start of a turn that its calls can do without, in any chat format."""
    calls = chat.read(ids).calls
    opening = chat.write([])[:-1]  # which closes reasoning, if a turn opens in it

    def cuts_a_call(start: int) -> bool:
        return chat.read(opening + ids[start:]).calls != calls

    return ids[: bisect_left(range(1, len(ids)), True, key=cuts_a_call)]


def without_headers(ids: list[int], chat: ChatFormat) -> list[int]:
    """Some formats name a role, a channel or a recipient in plain words, which are not what was said."""
    if not chat.calls.answer:
        header = chat.codec.encode(chat.calls.reasoning[0].strip())  # such as Gemma's `<|channel>thought`
        if not header or header[0] not in chat.codec.control.values():
            return ids
        starts = [at for at, id in enumerate(ids) if id == header[0] and ids[at : at + len(header)] == header]
        places = {start + offset for start in starts for offset in range(1, len(header))}
        return [id for at, id in enumerate(ids) if at not in places]
    openings, closing = _around_bodies(chat)
    said, is_in_body = [], False
    for id in ids:
        if id in openings or id == closing:
            is_in_body = id != closing
        elif is_in_body:
            said.append(id)
    return said


def _around_bodies(chat: ChatFormat) -> tuple[set[int], int]:
    """Where all text is in a channel: the ids that end a header, and the one that starts the next."""
    encode, (thinking, thought) = chat.codec.encode, chat.calls.reasoning
    return {encode(tag)[-1] for tag in (thinking, *(chat.calls.answer or ())[:1])}, encode(thought)[0]


def harmless(ids: Sequence[int], chat: ChatFormat, escape: Escape) -> list[int]:
    """Without each id that is a control token or unknown, or would complete the spelling of any markup."""
    codec = chat.codec
    reserved = {*codec.added.values(), *codec.control.values(), *chat.stop_token_ids}

    def spells_markup(some: list[int]) -> bool:
        text = f"\n{codec.decode(some)}\n"
        return escape(text) != text

    plain = [id for id in ids if 0 <= id < codec.vocab_size and id not in reserved]
    if not spells_markup(plain):
        return plain
    kept: list[int] = []
    for id in plain:
        if not spells_markup([*kept, id]):
            kept.append(id)
    return kept


class Splicing:
    """One team's chat format, which puts the ids of `sent` messages in place of their text.

    Each is encoded as a control token that no framing has and no text can spell, which is then replaced.
    """

    def __init__(self, chat: ChatFormat) -> None:
        self._chat = chat
        self.sent: dict[tuple[int, int], list[int]] = {}  # by sender and round
        framing = {*chat.reply(["a", "b"]), *chat.reply(["a"], Turn()), *chat.stop_token_ids}
        spare = ((token, id) for token, id in chat.codec.control.items() if id not in framing)
        self._token, self._id = next((each for each in spare if _keeps_newlines(each[0], chat)), ("", -1))
        if chat.reply([f"a\n{self._token}\nb"]).count(self._id) != 1:
            raise ChatFormatError("messages in ids need a control token that the chat template does not use")
        if chat.calls.answer:
            openings, closing = _around_bodies(chat)
            if not {*openings, closing} <= {*chat.codec.added.values(), *chat.codec.control.values()}:
                raise ChatFormatError(
                    f"team.channel 'ids' cannot tell what is said from its header in format "
                    f"{chat.call_format!r}, as no control token stands between them; use 'text'"
                )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._chat, name)

    def pack_reply(self, contents: Sequence[str], turn: Turn | None = None) -> "array[int]":
        bodies = []

        def mark(message: re.Match[str]) -> str:
            body = self.sent.get((int(message[2]), int(message[3])))
            if body is None:  # a tool of the user's sent text
                return message[0]
            bodies.append(body)
            return message[1] + self._token

        ids, at = self._chat.pack_reply([_MESSAGE.sub(mark, content) for content in contents], turn), 0
        for body in bodies:
            at = ids.index(self._id, at)
            ids[at : at + 1] = array(ids.typecode, body)
        return ids


def _keeps_newlines(token: str, chat: ChatFormat) -> bool:
    """Some control tokens, such as ByT5's `<pad>`, swallow the white space beside them."""
    return chat.codec.decode(chat.codec.encode(f"a\n{token}\nb")).count("\n") == 2
