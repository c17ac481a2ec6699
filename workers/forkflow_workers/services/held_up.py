"""The workflows that wait for a resource of the worker. They hold no slot, so that other kinds go on."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from forkflow.replay.execution import Execution


class HeldUp:
    def __init__(self, slots: int, on_change: Callable[[], None]) -> None:
        self.waits: Counter[Execution] = Counter()
        self.crowded: set[str] = set()  # workflows of which so many stand in line that no more should be claimed
        self._lines: defaultdict[str, Counter[Execution]] = defaultdict(Counter)
        self._most_in_line, self._on_change = (slots + 1) // 2, on_change

    @contextmanager
    def waiting(self, execution: Execution) -> Iterator[None]:
        with _counted(self.waits, execution):
            self._on_change()
            yield

    @contextmanager
    def in_line(self, execution: Execution) -> Iterator[None]:
        """For a resource that the next workflow of the same name would wait for too."""
        line = self._lines[name := execution.claim.workflow]
        try:
            with _counted(line, execution), self.waiting(execution):
                if len(line) > self._most_in_line:
                    self.crowded.add(name)
                yield
        finally:
            if name in self.crowded and len(line) <= self._most_in_line:
                self.crowded.remove(name)
                self._on_change()


@contextmanager
def _counted(waits: Counter[Execution], execution: Execution) -> Iterator[None]:
    waits[execution] += 1
    try:
        yield
    finally:
        waits[execution] -= 1
        if not waits[execution]:
            del waits[execution]
