"""Every connection is an open file, and the usual soft limit of 1,024 is too few for a training step."""

import sys
from contextlib import suppress

from searchenv.core.log import warn_once

# Not the hard limit, which can be a billion: children inherit ours, and some close every number up to it.
WANTED = 65_536
MACOS_MOST = 10_240  # whatever its hard limit says
CLIENT_SHARE = 3  # a third each for the search service, the engine and everything else


def raise_limit() -> int:
    """Raise this process's soft limit as far as it needs and may, and give the limit that then holds."""
    if sys.platform == "win32":
        return WANTED
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return WANTED
    for wanted in (WANTED, MACOS_MOST):
        allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        if allowed > soft:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
                return allowed
    return soft


def affordable(requests: int) -> int:
    """How many of these requests one client may have in flight. The rest must wait, or they would fail."""
    limit = raise_limit()
    most = max(1, limit // CLIENT_SHARE)
    if requests > most:
        warn_once("the limit of %d open files allows %d requests in flight, not %d", limit, most, requests)
    return min(requests, most)
