"""The trainer versions that the adapters are tested with, beside those that are installed."""

from importlib.metadata import PackageNotFoundError, version
from typing import NamedTuple

from searchenv.trainers.writers import writer


class Pin(NamedTuple):
    package: str
    tested: str
    installed: str | None


def pins(trainer: str) -> list[Pin]:
    """Reads package metadata only, so the trainer is not imported.

    Where a writer's `ALSO_TESTED` has the installed version, that is the `tested` one.
    """
    module, found = writer(trainer), []
    for package, tested in module.TESTED.items():
        installed, others = _installed(package), getattr(module, "ALSO_TESTED", {}).get(package, ())
        found.append(Pin(package, installed if installed and installed in others else tested, installed))
    return found


def _installed(package: str) -> str | None:
    try:
        return version(package).partition("+")[0]
    except PackageNotFoundError:
        return None
