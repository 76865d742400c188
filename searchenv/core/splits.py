"""Split names as people and hubs write them. A name is understood exactly, or not at all."""

import re
from collections.abc import Iterable
from typing import Literal

Role = Literal["train", "validation", "test"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validate", "validation"), "validation"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), "validation"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_WORD = re.compile(r"(?i:h[eo]ld[-_ ]?out)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHARD = re.compile(
    r"(?:[-_. ](?:shard|part|chunk)[-_. ]?\d+(?:[-_]?of[-_]?\d+)?|[-_. ]\d+[-_]?of[-_]?\d+|[-_. ]00\d+)"
    r"(?:-[0-9a-f]{16})?$",
    re.IGNORECASE,
)


def without_shard(name: str) -> str:
    """`test-00000-of-00002` is `test`."""
    return _SHARD.sub("", name)


def split_word(name: str) -> str | None:
    """The word of `HotpotDev_v1.json` that names a split. None if none does, or two that disagree."""
    words = (re.sub(r"[-_ ]|(?:set|data|split)$", "", word.lower()) for word in _WORD.findall(name))
    found = [word for word in words if word in _ROLES]
    roles = {_ROLES[word] for word in found}
    if roles == {"validation", "test"}:  # held out either way
        return next(word for word in found if _ROLES[word] == "test")
    return found[0] if len(roles) == 1 else None


def role_of(name: str | None) -> Role | None:
    return _ROLES.get(split_word(name or "") or "")


def meant_by(asked: str, names: Iterable[str]) -> list[str]:
    """The splits of that name, whatever their case or shard. Failing those, `val` finds `dev`, and so on."""
    names = sorted(names)
    same = [name for name in names if asked.casefold() in (name.casefold(), without_shard(name).casefold())]
    role = _ROLES.get(asked.casefold())
    return same or [name for name in names if role and role_of(name) == role]
