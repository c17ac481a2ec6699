"""Reads a source's history as calls, and sorts them by how they ended."""

from collections.abc import Collection, Iterable

from forkflow.errors import Remedy
from forkflow.model import refusals
from forkflow.model.checkpoint import ASIDES, CANCELLED, ERROR, IN_DOUBT, STOP, CallId, Checkpoint
from forkflow.model.cut.records import Source
from forkflow.model.rules import BY_POSITION, Rules

FAILED = (ERROR, CANCELLED)


def last_checkpoints(rows: Iterable[Checkpoint]) -> dict[CallId, Checkpoint]:
    """The last checkpoint of each call, in the order of their first ones."""
    return {row.call: row for row in rows if row.status not in ASIDES}


class Calls:
    """Each call is represented by its last checkpoint.

    Attributes:
        in_order: All of them. A call's index here is its position.
        by_seq: For the seq of any checkpoint, its call.
        fatal: Those whose errors ended the workflow.
        cleanup: Those that it made on its way out.
        mismatched: Those that the code no longer makes as they were recorded.
        stopped: Those that a cancellation or timeout interrupted, and the clean-up after that.
        unknown: Those whose outcome the history doesn't show.
        settled: Those of `unknown` that the ledger no longer has in doubt.
        may_rerun: Those of `unknown` and `mismatched` that are allowed to run again.
        supplied: Those whose results the operator supplies, with their keys in results=.
    """

    def __init__(self, source: Source, rules: Rules, supplied_steps: Collection[str]) -> None:
        self.source = source
        latest = last_checkpoints(source.rows)
        self.in_order = sorted(latest.values())
        self.by_seq = {row.seq: latest.get(row.call, row) for row in source.rows}
        self.fatal, self.cleanup, self.mismatched = ({self.by_seq[seq] for seq in seqs} for seqs in source.verdict)
        self.stopped = self._after_stop()
        self.cleanup |= {row for row in self.stopped if row.status != CANCELLED}
        self.fatal |= {row for row in self.stopped if row.status == CANCELLED}
        self.unknown = {row for row in self.in_order if row.status in IN_DOUBT}
        # A fork of an ancestor has ruled on these, or another call has taken their entries over.
        self.settled = {
            row for row in self.unknown if row.once and source.doubts is not None and row.seq not in source.doubts
        }
        self.may_rerun = (
            self.settled
            | {row for row in self.unknown | self.mismatched if row.name in rules.rerun}
            | {row for row in self.unknown if row.name in rules.rerun_doubts}
        )
        self.supplied = dict(sorted((self._to_supply(key), key) for key in supplied_steps))

    def at(self, position: int, *, otherwise: Remedy) -> Checkpoint:
        if position >= len(self.in_order):
            raise refusals.no_such_position(position, len(self.in_order), otherwise)
        return self.in_order[position]

    def positions(self, rows: Collection[Checkpoint]) -> list[int]:
        return list(self.by_position(set(rows)))

    def by_position(self, rows: set[Checkpoint]) -> dict[int, Checkpoint]:
        return {position: row for position, row in enumerate(self.in_order) if row in rows}

    def cause_of(self, row: Checkpoint) -> Checkpoint | None:
        """The call whose error was being handled when this one was made."""
        return self.by_seq.get(row.reacts_to or 0)

    def _after_stop(self) -> set[Checkpoint]:
        if (stop := next((row.seq for row in self.source.rows if row.call == STOP), None)) is None:
            return set()
        return {row for row in self.in_order if row.began_after >= stop or (row.status == CANCELLED and row.seq > stop)}

    def _to_supply(self, key: str) -> Checkpoint:
        if key.startswith(BY_POSITION):
            return self.at(int(key), otherwise=refusals.WITHOUT_RESULTS)
        named = [row for row in self.in_order if row.name == key and row.kind != "spawn"]
        in_doubt = [row for row in named if row in self.unknown or row in self.mismatched]
        candidates = in_doubt or [row for row in named if row in self.fatal] or named
        if not candidates:
            raise refusals.never_reached(key, self.in_order, refusals.WITHOUT_RESULTS)
        if len(candidates) > 1:
            raise refusals.ambiguous_result(key, self.positions(candidates))
        return candidates[0]
