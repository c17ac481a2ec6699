"""Keeps a `once` step from repeating in a fork, where the calls after the cut may come in another order."""

from collections import defaultdict
from typing import Any, NamedTuple

import orjson

from forkflow.model.checkpoint import SUCCESS, CallId, Checkpoint

_BESIDE = 1_000_000  # added to a call's occurrence when a survivor holds its identity


class Heritage(NamedTuple):
    """What a cut tells the fork about the calls that it dropped. It is handed down the lineage."""

    # Calls to expect again, with how often a success was repeated on purpose: that is part of the idempotency key.
    reopened: dict[CallId, int]
    # The seqs of `once` successes from beyond a cut, each with the calls that it stands for:
    # its own, and any that failed before it with the same arguments.
    survivors: dict[int, list[CallId]]

    def dump(self) -> str | None:
        return orjson.dumps([sorted(part.items()) for part in self]).decode() if any(self) else None

    @classmethod
    def load(cls, stored: str | None) -> "Heritage":
        if stored is None:
            return _NO_HERITAGE
        reopened: Any
        reopened, survivors = orjson.loads(stored)
        return cls(
            {tuple(call): repeats for call, repeats in reopened},
            {seq: list(map(tuple, calls)) for seq, calls in survivors},
        )


_NO_HERITAGE = Heritage({}, {})


class OnceSuccesses:
    """The recorded `once` successes that no call has asked for yet. A survivor goes to any call with its arguments."""

    def __init__(self, unused: dict[CallId, Checkpoint], heritage: Heritage, trusted_below: int) -> None:
        self._unused, self._trusted_below = unused, trusted_below
        self._unasked: defaultdict[str, dict[int, Checkpoint]] = defaultdict(dict)
        self._by_arguments: defaultdict[tuple[str, int | None], dict[int, Checkpoint]] = defaultdict(dict)
        self._standing_for: dict[CallId, Checkpoint] = {}
        self._taken_identities: set[CallId] = set()
        self.have_moved = False
        for row in [row for row in unused.values() if row.once and row.status == SUCCESS]:
            self._unasked[row.name][row.seq] = row
            if row.seq in heritage.survivors:
                del unused[row.call]
                self._taken_identities.add(row.call)
                self._by_arguments[row.name, row.digest][row.seq] = row
                self._standing_for |= dict.fromkeys(heritage.survivors[row.seq], row)

    def match(self, asked: CallId, digest: int) -> tuple[CallId, Checkpoint | None]:
        """The identity under which a call is recorded, and the checkpoint that answers it."""
        call = asked
        while call in self._taken_identities:
            call = (call[0], call[1], call[2] + _BESIDE)
        found = self._unused.pop(call, None) or self._survivor(asked, digest)
        if found:
            self._unasked[found.name].pop(found.seq, None)
            self._by_arguments[found.name, found.digest].pop(found.seq, None)
        return call, found

    def any_unasked(self, name: str) -> Checkpoint | None:
        return next(iter(self._unasked[name].values()), None)

    def all_unasked(self) -> list[Checkpoint]:
        return [row for rows in self._unasked.values() for row in rows.values()]

    def standing_for(self, call: CallId) -> Checkpoint | None:
        survivor = self._standing_for.get((call[0], call[1], call[2] % _BESIDE))
        return survivor if survivor and survivor.seq in self._unasked[survivor.name] else None

    def _survivor(self, call: CallId, digest: int) -> Checkpoint | None:
        own = self.standing_for(call)
        if own and own.digest == digest:
            return own
        if moved := next(iter(self._by_arguments[call[1], digest].values()), None):
            self.have_moved = True
            return moved
        return own if own and (own.digest is None or own.seq < self._trusted_below) else None
