"""What a scripted policy can know of documents: what the conversation's text shows, as a model would."""

import re
from typing import NamedTuple

from searchenv.episode.episode import Episode

_BLOCK = re.compile(r'^<doc id="([^"#]+)(#[^"]*)?"([^\n]*)>\n(.*?)\n</doc>', re.M | re.S)
_TITLE = re.compile(r' title="([^"]*)"')
_SEEN = re.compile(r'\[seen: "[^"]*"\]')
_GAP = re.compile(r"^\.\.\. | \.\.\.$")


class Shown(NamedTuple):
    """A document as one result showed it, with "…" where text was left out."""

    id: str
    title: str
    text: str
    whole: bool


def shown_in(reply: str) -> list[Shown]:
    found = []
    for id, range, attributes, body in _BLOCK.findall(reply):
        title, text = _TITLE.search(attributes), _GAP.sub("…", _SEEN.sub("…", body))
        found.append(Shown(id, title[1] if title else "", text, not range and text == body))
    return found


def results(episode: Episode) -> list[list[Shown]]:
    """What each call so far has shown."""
    return [shown_in(message["content"]) for message in episode.messages if message["role"] == "tool"]
