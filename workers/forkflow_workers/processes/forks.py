"""Keeps a process that a step forks, as `multiprocessing.Pool` does, from sharing the worker's signals.

A forked child inherits the worker's handlers, and the descriptor that wakes its event loop. So the SIGTERM that should
end the child would leave it running, and stop the worker.
"""

import os
import signal
from functools import cache
from threading import local

from forkflow.model.scope import scope

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class _Guard(local):
    is_everywhere = False
    mask: set[int | signal.Signals] | None = None  # of the thread that is forking

    def hold_signals(self) -> None:
        """Or one might reach the child before it has let go of the handlers."""
        if self.is_everywhere or scope.get() is not None:
            self.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)

    def release_signals(self) -> None:
        if (mask := self.mask) is not None:
            self.mask = None
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def detach_child(self) -> None:
        if self.mask is not None:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            if callable(signal.getsignal(signal.SIGINT)):  # Ctrl-C reaches the whole group, and the step may finish
                signal.signal(signal.SIGINT, lambda *_: None)
            self.release_signals()


def protect_from_forks(*, everywhere: bool = False) -> None:
    """From those that steps make. In a process that Forkflow owns, `everywhere` covers their own threads too."""
    _Guard.is_everywhere |= everywhere
    _register()


@cache
def _register() -> None:
    guard = _Guard()
    os.register_at_fork(
        before=guard.hold_signals, after_in_parent=guard.release_signals, after_in_child=guard.detach_child
    )
