"""Holds replay to the calls that it recorded: nothing new runs while recorded work is passed over."""

from collections import defaultdict
from collections.abc import Container
from typing import TYPE_CHECKING, NoReturn

from forkflow.errors import ReplayMismatch
from forkflow.log import logger
from forkflow.model.checkpoint import ASIDES, IN_DOUBT, PATCH, WAITING, Checkpoint, Outcome, first_seq, paths_to
from forkflow.model.stops import skipped_call

if TYPE_CHECKING:
    from forkflow.replay.execution import Execution
    from forkflow.replay.step_call import StepCall

_LEAST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 30.0


class Strictness:
    def __init__(self, execution: "Execution") -> None:
        self._execution = execution
        self._own_from = first_seq(execution.claim.generation)
        rows = sorted(execution.history.unused.values())
        self._markers = [row for row in rows if row.status == PATCH and row.seq >= self._own_from]
        # Recorded calls that haven't been asked for, under the task that is expected to.
        self._behind: defaultdict[str, list[Checkpoint]] = defaultdict(list)
        self._behind[""] = [row for row in rows if row.status not in ASIDES and not self._is_waived(row)]
        self._with_effects = [row for row in reversed(self._behind[""]) if row.may_hold_effects]
        self._is_sorted = False
        self._earlier_calls: Container[tuple[str, int | None]] | None = None

    async def check_new_call(self, call: "StepCall") -> None:
        """Never returns if the call must not run."""
        execution = self._execution
        await execution.turn(execution.history.next_seq - 0.5)  # after everything that can be replayed
        caller = call.awaiting.path
        skipped = self._first_skipped(caller)
        # In a fork, kept work may be held up behind a task that runs again, as by a semaphore. That is believed where
        # it matters only if this task is plainly the one that it was before.
        if not skipped and (behind := self._at_stake(call, caller)) and not await self._is_on_track(call):
            skipped = behind
        if skipped:
            await self.stop(skipped_call(skipped, call.id), skipped)
        await self._give_back_for_markers()

    async def check_end(self) -> None:
        if skipped := self._first_skipped("") or next(
            filter(_is_in_doubt, self._execution.history.unused.values()), None
        ):
            await self.stop(skipped_call(skipped, None), skipped)
        await self._give_back_for_markers()

    async def stop(self, mismatch: ReplayMismatch, recorded: Checkpoint) -> NoReturn:
        self.halt(mismatch, recorded)
        await self._execution.wait_until_cancelled()

    def halt(self, mismatch: ReplayMismatch, recorded: Checkpoint) -> None:
        unknown = [marker for marker in self._unknown_markers() if marker.seq < recorded.seq]
        if unknown and self._execution.host.worker:
            self._give_back(unknown[0])
        else:
            self._execution.halt(mismatch, recorded, mismatched=True)

    def _is_waived(self, row: Checkpoint) -> bool:
        return row.seq < self._execution.claim.trusted_below and not row.may_hold_effects

    def _is_unasked(self, row: Checkpoint) -> bool:
        return row.call in self._execution.history.unused

    def _first_skipped(self, caller: str) -> Checkpoint | None:
        """Each row is looked at again only when its task ends or calls something new, which keeps this linear."""
        tasks = self._execution.tasks
        due = {caller, *tasks.take_ended(), *([] if self._is_sorted else [""])}
        self._is_sorted = True
        for row in sorted(row for path in due for row in self._behind.pop(path, ()) if self._is_unasked(row)):
            task = next(path for path in reversed(paths_to(row.task)) if not path or path in tasks.by_path)
            is_alive = not task or tasks.by_path[task].is_alive
            is_inherited = row.seq < self._own_from or (row.digest is None and not row.is_reused)
            if task == caller or not is_alive or not is_inherited:
                return row
            self._behind[task].append(row)
        return None

    def _at_stake(self, call: "StepCall", caller: str) -> Checkpoint | None:
        """Work of a task above the caller, which may have moved into it. Or any effect, if the call may be one."""
        for path in paths_to(caller):
            rows = self._behind.get(path, [])
            if rows and not self._is_unasked(rows[0]):
                rows[:] = filter(self._is_unasked, rows)
            if rows:
                return rows[0]
        while self._with_effects and not self._is_unasked(self._with_effects[-1]):
            self._with_effects.pop()
        may_act = call.operation.once or call.spawn_id is not None
        return self._with_effects[-1] if may_act and self._with_effects else None

    async def _is_on_track(self, call: "StepCall") -> bool:
        """Whether the source made this call, or its task's first, in the same task and with the same arguments."""
        execution = self._execution
        if self._earlier_calls is None:
            self._earlier_calls = await execution.host.ledger.earlier_calls(execution.claim)
        signs = (call.id[0], call.digest), (call.awaiting.path, call.awaiting.first_digest)
        return any(sign in self._earlier_calls for sign in signs)

    # A marker that this code has never asked for, in any workflow, was left by newer code.

    def _unknown_markers(self) -> list[Checkpoint]:
        return [marker for marker in self._markers if marker.name not in self._execution.workflow.patches]

    async def _give_back_for_markers(self) -> None:
        """Where all else fits and the marker's writer is gone, the patch has been retired, and the workflow goes on."""
        host = self._execution.host
        for marker in self._unknown_markers():
            if marker.value and host.worker and await host.is_worker_live(int(marker.value)):
                self._give_back(marker)
                await self._execution.wait_until_cancelled()
        self._markers = []

    def _give_back(self, marker: Checkpoint) -> None:
        execution = self._execution
        logger().warning(
            "This code doesn't know a patch that the workflow has taken, so it waits for a worker that does",
            workflow_id=execution.claim.id,
            patch=marker.name.removeprefix("\tpatch "),
        )
        pause = min(max(marker.age / 10, _LEAST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
        execution.give_back(Outcome(WAITING, wake_at=execution.host.clock.latest() + pause))


def _is_in_doubt(row: Checkpoint) -> bool:
    return row.status in IN_DOUBT
