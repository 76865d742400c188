"""One path always leads to a run's newest model, and only a few of its saves are kept."""

import logging
import re
import shutil
from pathlib import Path


def link_weights(link: Path, folder: Path) -> None:
    draft = link.with_name(f"{link.name}.new")
    try:
        draft.unlink(missing_ok=True)
        draft.symlink_to(folder.relative_to(link.parent) if folder.is_relative_to(link.parent) else folder)
        draft.replace(link)
    except OSError as error:  # some shared file systems have no links, which must not end the run
        logging.getLogger("searchenv").warning("the weights are in %s; cannot link there: %s", folder, error)


def keep_newest(folder: Path, step: int, keep: int) -> None:
    """Of the `global_step_N` up to `step`. With `keep` under 1, all stay."""
    found = (re.fullmatch(r"global_step_(\d+)", each.name) for each in folder.iterdir())
    steps = sorted(int(name[1]) for name in found if name and int(name[1]) <= step)
    for old in steps[:-keep] if keep > 0 else ():
        shutil.rmtree(folder / f"global_step_{old}", ignore_errors=True)
