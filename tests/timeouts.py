"""For tests in which something must happen before a real timeout, however busy the machine is."""

import pytest

_LONGEST_SECONDS = 20


def lengthening(seconds):
    """Yields ever longer timeouts. Leave the loop after the first try that got far enough in time."""
    while seconds <= _LONGEST_SECONDS:
        yield seconds
        seconds *= 4
    pytest.fail(f"It didn't get far enough even in {seconds / 4:g} seconds")
