"""What the policy has been shown: under which ids, and which ranges of each document."""

from dataclasses import dataclass, field

from searchenv.obfuscation.ids import Mint

Range = tuple[int, int]  # half-open, in code points


@dataclass(slots=True)
class Ledger:
    """Results are drafted on a copy, so that text which does not fit leaves no trace."""

    mint: Mint
    aliases: dict[str, str] = field(default_factory=dict)  # real id to shown id, in order of first sight
    real_ids: dict[str, str] = field(default_factory=dict)
    seen: dict[str, tuple[Range, ...]] = field(default_factory=dict)  # sorted and disjoint
    read: tuple[str, ...] = ()

    def copy(self) -> "Ledger":
        return Ledger(self.mint, self.aliases.copy(), self.real_ids.copy(), self.seen.copy(), self.read)

    def alias(self, id: str) -> str:
        """The id's alias, whether or not it has been shown yet."""
        return self.aliases.get(id) or self.mint.alias(id, self.real_ids)

    def real_id(self, shown: str) -> str | None:
        """Resolve `id` or `id#start:end`. An id sent as a JSON number has lost its leading zeros."""
        alias = shown if shown in self.real_ids else shown.partition("#")[0].strip()
        return self.real_ids.get(alias) or self.real_ids.get(alias and alias.zfill(self.mint.length))

    def note(self, id: str, alias: str, start: int, end: int, *, read: bool) -> None:
        self.aliases[id], self.real_ids[alias] = alias, id
        if read and id not in self.read:
            self.read += (id,)
        if id not in self.seen:
            self.seen[id] = ((start, end),)
            return
        apart = []
        for other in self.seen[id]:
            if other[1] < start or end < other[0]:
                apart.append(other)
            else:
                start, end = min(start, other[0]), max(end, other[1])
        self.seen[id] = tuple(sorted([*apart, (start, end)]))
