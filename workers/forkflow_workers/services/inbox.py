"""Fetches messages and the ends of children for the executions that are waiting for them, all in a few statements."""

import asyncio
from time import monotonic
from typing import NoReturn

from forkflow.replay.waits import ChildEnd, Message, Waits
from forkflow.store.connection import Connection
from forkflow.store.hints import POLL_SECONDS, Hint, Hints
from forkflow.store.queries import wake as queries
from forkflow.store.queries.start import ChildId
from forkflow.store.statements import multirange
from forkflow_workers.services.outage import repeat

_MESSAGES_AT_ONCE = 100
_NUMBERED_AT_ONCE = 5000
_CROWD = 1000


class Inbox:
    def __init__(self, connection: Connection, hints: Hints) -> None:
        self._connection, self._hints = connection, hints
        self._alarm = hints.alarm(Hint.SIGNALLED)
        self._watched: set[Waits] = set()

    def look(self, waits: Waits) -> None:
        self._watched.add(waits)
        self._alarm.set()

    async def run(self) -> NoReturn:
        await repeat("inbox", self._turn)

    async def _turn(self) -> None:
        self._watched = {waits for waits in self._watched if waits.wants_news and not waits.execution.is_closed}
        if watched := list(self._watched):
            began = monotonic()
            # Read first: any signal that this count includes is then seen in the news below.
            rows = await queries.signals(self._connection, keys=[waits.execution.claim.run for waits in watched])
            runs = {row.key: row for row in rows}
            stale = {}
            for waits in watched:
                run, unlooked = runs.get(waits.execution.claim.run), waits.unlooked()
                if run and (unlooked or run.signals != waits.signals_seen or waits.has_joined_workflows):
                    stale[waits] = unlooked, run.signals, run.is_held
            children = [(waits, id) for waits in stale for id in waits.wanted("child")]
            await self._fetch_messages([(waits, topic) for waits in stale for topic in waits.wanted("message")])
            await self._fetch_children(children)
            for waits, as_of in stale.items():
                waits.looked(*as_of)
            if len(children) > _CROWD:  # asking about all of them again gets a fixed share of the time
                await asyncio.sleep(min(2 * (monotonic() - began), POLL_SECONDS))
        await self._alarm.wait_at_most(POLL_SECONDS)

    async def _fetch_messages(self, wanted: list[tuple[Waits, str]]) -> None:
        if not wanted:
            return
        # Upkeep does this too, but a receive mustn't time out while its message waits for that.
        if await queries.number_messages(self._connection, limit=_NUMBERED_AT_ONCE):
            self._hints.announce(Hint.WAKEUP)
        topics = [waits.topics[name] for waits, name in wanted]
        skipped = [topic.received_beyond_cursor() for topic in topics]
        asked = [
            queries.WantedMessages(waits.execution.claim.mailbox, name, topic.cursor, multirange(numbers))
            for (waits, name), topic, numbers in zip(wanted, topics, skipped, strict=True)
        ]
        receivers = max(1, *(waits.receivers(name) for waits, name in wanted))
        limit = max(_MESSAGES_AT_ONCE, receivers)
        for row in await queries.unread(self._connection, topics=asked, receivers=receivers, limit=limit):
            topics[row.wanted].add(Message(row.number, row.value, row.sent_at))

    async def _fetch_children(self, wanted: list[tuple[Waits, str]]) -> None:
        if not wanted:
            return
        children = [ChildId(waits.execution.claim.mailbox, id) for waits, id in wanted]
        for child in await queries.children_ended(self._connection, children=children):
            waits, id = wanted[child.wanted]
            if child.status and child.is_live:
                waits.has_joined_workflows = True
            else:
                waits.ended[id] = ChildEnd(child.status, child.result, child.error, child.ended_at)
                waits.wake(("child", id))
