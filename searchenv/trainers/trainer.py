"""A trainer as `export` and `doctor` know it. Each is declared beside its adapter, and imports no trainer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from searchenv.core.extras import installed_version
from searchenv.core.registry import names, register, resolve
from searchenv.trainers.job import Job


@dataclass(frozen=True)
class Trainer:
    """`register("trainer", name, trainer)` gives it a name. What it cannot take is refused at export.

    Attributes:
        write: Writes its dataset, config and launch script.
        tested: The versions of each package that its adapter is tested with, the recommended one first.
        takes_segments: Whether several sequences can share one reward, and count once in the baseline.
        takes_advantages: Whether a rollout's samples can each come with an advantage, as a scheme's do.
        takes_run: Whether it learns from a saved run, and plays nothing.
        takes_teacher: Whether it distils from the config's `teacher`.
        takes_teacher_weight: Whether it can add a teacher's signal to the outcome's.
    """

    write: Callable[[Job], None]
    tested: Mapping[str, Sequence[str]] = field(default_factory=dict)
    takes_segments: bool = True
    takes_advantages: bool = False
    takes_run: bool = False
    takes_teacher: bool = False
    takes_teacher_weight: bool = False


class Pin(NamedTuple):
    package: str
    tested: str
    installed: str | None


def trainer_named(name: str) -> Trainer:
    plain = name.lower().replace("_", "-")
    return resolve("trainer", plain if plain in names("trainer") else name)


def pins(name: str) -> list[Pin]:
    """Reads package metadata only. If the installed version is among those tested, it is the `tested` one."""
    found = []
    for package, tested in trainer_named(name).tested.items():
        installed = installed_version(package).partition("+")[0] or None
        found.append(Pin(package, installed if installed and installed in tested else tested[0], installed))
    return found


register("trainer", "sft", "searchenv.trainers.sft:TRAINER")
for _name in ("verl", "skyrl", "prime-rl", "trl"):
    register("trainer", _name, f"searchenv_{_name.replace('-', '_')}.export:TRAINER")
