"""The ids that the policy sees. They carry nothing of the real id, and two documents never share one."""

from collections.abc import Container
from dataclasses import dataclass
from string import ascii_lowercase

from xxhash import xxh3_64_intdigest


@dataclass(frozen=True, slots=True)
class Mint:
    """Hashes a real id under a seed. A seed that never changes gives ids that are stable across episodes."""

    seed: int
    length: int = 6
    style: str = "digits"

    def alias(self, id: str, taken: Container[str]) -> str:
        key, attempt = id.encode("utf-8", "surrogatepass"), 0
        while True:
            number = xxh3_64_intdigest(key, self.seed + attempt)
            length = self.length + attempt // 16  # short ids can run out, so collisions lengthen them
            if self.style == "digits":
                alias = str(number % 10**length).zfill(length)
            elif self.style == "hex":
                alias = f"{number % 16**length:x}".zfill(length)
            else:
                alias = _in_letters(number, length)
            if alias not in taken:
                return alias
            attempt += 1


def _in_letters(number: int, length: int) -> str:
    return "".join(ascii_lowercase[number // 26**place % 26] for place in range(length))
