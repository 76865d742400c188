"""Split names as people and hubs write them. A name is understood exactly, or not at all."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

Role = Literal["train", "validation", "test"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("train", "training", "trn"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validate", "validation"), "validation"),
    **dict.fromkeys(("eval", "evaluation", "holdout", "heldout"), "validation"),
    **dict.fromkeys(("test", "testing", "tst"), "test"),
}
_VAGUE = ("eval", "evaluation", "valid")  # beside another split's word, these say something else
_WORD = re.compile(r"(?i:h[eo]ld[-_ ]?out)|[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SHARD = re.compile(
    r"(?:[-_. ](?:shard|part|chunk)[-_. ]?\d+(?:[-_]?of[-_]?\d+)?|[-_. ]\d+[-_]?of[-_]?\d+|[-_. ]00\d+)"
    r"(?:-[0-9a-f]{16})?$",
    re.IGNORECASE,
)


def without_shard(name: str) -> str:
    """`test-00000-of-00002` is `test`."""
    return _SHARD.sub("", name)


def role_of(name: str | None) -> Role | None:
    """None if no word of the name gives a role, or two disagree."""
    roles = {_ROLES[word] for word in _split_words(name or "")}
    if roles == {"validation", "test"}:  # held out either way
        return "test"
    return roles.pop() if len(roles) == 1 else None


def splits_of_files(paths: Sequence[Sequence[str]]) -> list[str | None]:
    """The first split word of each file's name, or else of its folders, given as the parts of its path."""
    found = [next((word for part in reversed(path) for word in _split_words(part)), None) for path in paths]
    stems = [path[-1].partition(".")[0] if path else "" for path in paths]
    if not any(found) and all(re.search(glued, " ".join(stems), re.I) for glued in ("train", "test|dev|val")):
        return list(stems)  # `nqtrain` and `nqtest`: an export will ask which is which
    return found


def meant_by(asked: str, names: Iterable[str]) -> list[str]:
    """The splits of that name, whatever their case or shard. Failing those, `val` finds `dev`, and so on."""
    names = sorted(names)
    same = [name for name in names if asked.casefold() in (name.casefold(), without_shard(name).casefold())]
    role = _ROLES.get(asked.casefold())
    return same or [name for name in names if role and role_of(name) == role]


def _split_words(name: str) -> list[str]:
    words = [re.sub(r"[-_ ]|(?:set|data|split)$", "", word.lower()) for word in _WORD.findall(name)]
    found = [word for word in words if word in _ROLES]
    return [word for word in found if word not in _VAGUE] or found
