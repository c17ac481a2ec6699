"""Django keeps a connection for each thread, and looks after it between requests. In a worker we do, between steps."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")


def is_django_in_use() -> bool:
    return "django.db" in sys.modules and sys.modules["django.conf"].settings.configured


def like_a_request(work: Callable[[], T]) -> T:
    """Call this in the step's thread."""
    _close_stale_connections()
    try:
        return work()
    finally:
        _close_stale_connections()


def check_async_connections() -> None:
    """The ORM's async methods all run in one thread, whose connection nothing else would ever replace."""
    from asgiref.sync import SyncToAsync

    SyncToAsync.single_thread_executor.submit(_close_stale_connections)


def _close_stale_connections() -> None:
    from django.db import Error, connections

    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            with suppress(Error):  # which mustn't fail a step that has done its work
                connection.close_if_unusable_or_obsolete()
            connection.health_check_enabled = True  # one that is kept may idle for hours, so its next use tests it
