"""The package's logger, and warnings that would otherwise come with every request."""

import logging
from functools import cache

logger = logging.getLogger("searchenv")

warn_once = cache(logger.warning)  # in this process, for each set of arguments


class FirstWarning:
    """Call it as `logger.warning`. Only its first call is logged."""

    _is_given = False

    def __call__(self, message: str, *arguments: object) -> None:
        if not self._is_given:
            self._is_given = True
            logger.warning(message, *arguments)
