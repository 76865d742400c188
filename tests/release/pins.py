"""The releases that are pinned here."""

import json
from functools import cache
from pathlib import Path

import pytest

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/api.json"))


@cache
def pinned(release, kind):
    return json.loads((release / f"{kind}.json").read_bytes())


def each(kind, where=lambda name, pin: True):
    """Runs a test with the `release`, `name` and `pin` of every pin of this kind."""
    chosen = [
        pytest.param(release, name, pin, id=f"{release.name} {name}")
        for release in RELEASES
        for name, pin in pinned(release, kind).items()
        if where(name, pin)
    ]
    assert chosen
    return pytest.mark.parametrize(("release", "name", "pin"), chosen)
