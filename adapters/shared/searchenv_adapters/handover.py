"""The launcher's keys and PYTHONPATH reach the processes that play episodes, in memory only.

A running cluster inherits neither. Ray logs a `runtime_env`, and trainers save their configs, so neither can
carry a key.
"""

import os
import sys
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Handover:
    variables: dict[str, str] = field(repr=False)  # a traceback may show a frame's values
    folders: list[str]

    def adopt(self) -> None:
        os.environ.update(self.variables)
        sys.path += [folder for folder in self.folders if folder not in sys.path]


def gather() -> Handover:
    names = os.environ.get("SEARCHENV_FORWARD", "").split()
    return Handover(
        {name: os.environ[name] for name in names if os.environ.get(name)},
        [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path],
    )
