"""Django keeps a connection for each thread, and looks after it between requests. In a worker we do, between steps."""

import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Event
from typing import TypeVar

T = TypeVar("T")

_is_doubt_queued = Event()


def is_django_in_use() -> bool:
    return "django.db" in sys.modules and sys.modules["django.conf"].settings.configured


def like_a_request(work: Callable[[], T]) -> T:
    """Call this in the step's thread."""
    _close_stale_connections()
    try:
        return work()
    finally:
        _close_stale_connections()


def doubt_async_connections() -> None:
    """The ORM's async methods all run in one thread, whose connection nothing else would ever replace.

    Call this before an async step. Other steps may be using the connection, so it is closed only if it is dead.
    """
    if not _is_doubt_queued.is_set() and is_django_in_use():
        from asgiref.sync import SyncToAsync

        _is_doubt_queued.set()
        SyncToAsync.single_thread_executor.submit(_test_at_next_use)


def _test_at_next_use() -> None:
    from django.db import connections

    _is_doubt_queued.clear()
    for connection in connections.all(initialized_only=True):
        if connection.connection is not None and not connection.in_atomic_block:
            connection.health_check_enabled, connection.health_check_done = True, False
            if getattr(connection, "pool", None) and not connection.is_usable():  # Django tests no pooled connection
                connection.close()


def _close_stale_connections() -> None:
    from django.db import Error, connections

    for connection in connections.all(initialized_only=True):
        if not connection.in_atomic_block:
            with suppress(Error):  # which mustn't fail a step that has done its work
                connection.close_if_unusable_or_obsolete()
            connection.health_check_enabled = True  # one that is kept may idle for hours, so its next use tests it
