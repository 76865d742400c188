"""A program or a command line that worked with a release still works."""

import pytest

from tests.release import observing, surface
from tests.release.pins import RELEASES, each, pinned


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_no_name_argument_setting_or_flag_is_lost_or_changed(release):
    assert surface.breaks(pinned(release, "api"), surface.describe()) == []


@each("routes")
def test_a_server_answers_as_it_did(files, name, pin):
    assert observing.differences(pin["seen"], observing.served(name, pin["requests"])) == []


@pytest.mark.parametrize(
    ("now", "is_kept"),
    [
        (lambda a, /, b, c=1, *, d=2, **more: 0, True),
        (lambda z, /, b, c=1, new=0, *, newer=0, d=2, **options: 0, True),
        (lambda a, b=5, c=1, d=2, **more: 0, True),
        (lambda a, /, b, new=0, c=1, *, d=2, **more: 0, False),
        (lambda a, /, c, b=1, *, d=2, **more: 0, False),
        (lambda a, b, /, c=1, *, d=2, **more: 0, False),
        (lambda a, /, b, *, c=1, d=2, **more: 0, False),
        (lambda a, /, b, c=3, *, d=2, **more: 0, False),
        (lambda a, /, b, c=1, *, d, **more: 0, False),
        (lambda a, /, b, c=1, *, d=2, new, **more: 0, False),
        (lambda a, /, b, c=1, **more: 0, False),
        (lambda a, /, b, c=1, *, d=2: 0, False),
    ],
)
def test_a_signature_may_only_grow(now, is_kept):
    def api(function):
        return {"f": {"parameters": surface.signature(function)}}

    assert (surface.breaks(api(lambda a, /, b, c=1, *, d=2, **more: 0), api(now)) == []) == is_kept
