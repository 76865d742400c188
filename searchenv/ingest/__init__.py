"""From the files that users have to a corpus folder and tasks."""

import logging

log = logging.getLogger(__name__)  # the commands print its warnings above their progress bars
