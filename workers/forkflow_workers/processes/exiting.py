"""Ends a worker's process although a step has left something running in it."""

import multiprocessing
import os
import sys
from contextlib import suppress
from threading import Timer
from typing import NoReturn

from forkflow.log import logger


def exit_within(seconds: float, code: int) -> None:
    """Python waits for good for a thread, a task or a child process that doesn't end."""
    timer = Timer(seconds, _stop_waiting, [code])
    timer.daemon = True
    timer.start()


def exit_now(code: int) -> NoReturn:
    for child in multiprocessing.active_children():
        with suppress(ValueError):  # it has been closed meanwhile
            child.kill()
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    os._exit(code)


def _stop_waiting(code: int) -> None:
    logger().warning("The worker has stopped, and exits without waiting for what its steps left running")
    exit_now(code)
