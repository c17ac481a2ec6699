"""What the command's exit codes mean."""

from enum import IntEnum


class Exit(IntEnum):
    OK = 0
    ERROR = 1  # the command couldn't do its job, as when the database is out of reach
    USAGE = 2
    NOT_FOUND = 3
    REFUSED = 4  # nothing was changed
    FAILED = 5  # the command worked, and the work that it reports on went wrong
    UNFINISHED = 6  # that work is paused, or outlasted the wait
    INTERRUPTED = 130
    BROKEN_PIPE = 141
