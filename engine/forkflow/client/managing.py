"""The part of a client that manages queues, schedules, versions and stored data."""

import builtins
from typing import Any
from zoneinfo import ZoneInfo

from forkflow.client.overview import live_version
from forkflow.client.queues import QueueHandle
from forkflow.client.reading import check_id, or_not_found
from forkflow.client.running import Runner
from forkflow.client.schedules import ScheduleHandle, ScheduleInfo, create_schedule, schedule_info
from forkflow.histories.upgrading import Upgrade, upgrade
from forkflow.limits import Duration, check_name, seconds
from forkflow.model.actions import new_action
from forkflow.model.call import Call
from forkflow.model.filter import Filter
from forkflow.model.purged import Purged
from forkflow.model.queue import Queue
from forkflow.model.rotated import Rotated
from forkflow.model.schedule import CatchUp, Schedule
from forkflow.model.workflow import Workflow
from forkflow.runs.purging import erase
from forkflow.runs.rotating import rotate_keys
from forkflow.store.hints import Hint
from forkflow.store.queries import manage
from forkflow.store.queries.actions import record_action
from forkflow.store.queries.client import latest
from forkflow.store.queries.versions import promote_version


class Manager(Runner):
    def queue(self, name: str | Queue) -> QueueHandle:
        """A handle on the queue with this `name`, to look at it, pause it or change its limits."""
        return QueueHandle(self._database, name.name if isinstance(name, Queue) else check_name("A queue's name", name))

    def schedule(self, name: str) -> ScheduleHandle:
        """A handle on the schedule with this `name`. It doesn't check that there is one."""
        return ScheduleHandle(self, check_name("A schedule's name", name))

    async def schedules(self) -> builtins.list[ScheduleInfo]:
        """Every schedule, whether code declares it or `create_schedule` made it."""
        return [schedule_info(row) for row in await manage.schedules(self._database)]

    async def create_schedule(
        self,
        name: str,
        cron: str,
        call: Workflow[..., Any] | Call[Any],
        *,
        timezone: str | ZoneInfo = "UTC",
        catch_up: CatchUp | bool = "latest",
    ) -> ScheduleHandle:
        """Make a schedule that no code declares. Making the same one again does nothing.

        Args:
            name: The schedule's name.
            cron: When it ticks.
            call: The workflow or call to start at each tick.
            timezone: As for `App.schedule`.
            catch_up: As for `App.schedule`.

        Raises:
            IdConflict: A different schedule has this name.
        """
        handle = self.schedule(name)
        await create_schedule(self._database, Schedule.of(cron, call, timezone, catch_up, name))
        return handle

    async def set_current_version(self, version: str) -> None:
        """Send new workflows to this `version`, and apply its declarations, until a new one is introduced.

        Raises:
            NotFound: The version has no live worker.
        """
        await promote_version(self._database, version=await live_version(self._database, version))
        self._database.hints.announce(Hint.VERSIONS)
        self._database.hints.announce(Hint.WORK)

    async def upgrade(self, target: str | Filter, /, version: str | None = None) -> Upgrade:
        """Move live workflows and their children to another version, under the same ids.

        A worker of that version replays each history first, and one that doesn't fit stays where it is. The workers
        finish the job even if this call is interrupted.

        Args:
            target: An id or a filter.
            version: A version that has a live worker. The default is the current one.

        Raises:
            NotFound: No workflow has this id, or the version has no live worker.
        """
        if isinstance(target, str):
            target = Filter(ids=[or_not_found(target, await latest(self._database, id=check_id(target))).id])
        chosen = None if version is None else await live_version(self._database, version)
        return await upgrade(self._database, await self._checked(target), chosen)

    async def purge(self, filter: Filter, *, older_than: Duration = 0, keep_failures: bool = True) -> Purged:
        """Delete workflows with their forks and descendants, where all of those have ended.

        Args:
            filter: Which workflows.
            older_than: Keep a tree in which a workflow ended more recently than this.
            keep_failures: Keep a tree that has an unrecovered failure.

        Returns:
            How many were deleted, as an int whose `kept` says which matching workflows stay, and why.
        """
        age = seconds("older_than", older_than, zero=True)
        return await erase(self._database, await self._checked(filter), age, keep_failures)

    async def rotate_keys(self) -> Rotated:
        """Encrypt every stored value anew with the first key in FORKFLOW_KEYS, so that the others can be retired.

        Workers may go on meanwhile, and it can be stopped and run again. Raises MissingKey if no key is set.
        """
        return await rotate_keys(self._database)

    async def record_action(
        self, verb: str, kind: str, subject: str, *, by: str | None = None, reason: str | None = None
    ) -> None:
        """Add an entry to the history that `actions` reads. Recoveries record their own.

        Args:
            verb: What was done.
            kind: The kind of thing that it was done to. An action of the kind "workflow" is purged with that workflow.
            subject: That thing's name or id.
            by: Who did it. The default is user@host.
            reason: Why.

        Example:
            ```python
            await client.record_action("pause", "queue", "mail", reason="Outage")
            ```
        """
        await record_action(self._database, action=new_action(verb, kind, subject, by, reason))
