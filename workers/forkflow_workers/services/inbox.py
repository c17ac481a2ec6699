"""Fetches messages and the ends of children for the executions that are waiting for them, all in a few statements."""

import asyncio
from time import monotonic
from typing import NoReturn

from forkflow.replay.checkpoint import LIGHT_BYTES
from forkflow.replay.waits import ChildEnd, Message, Waits
from forkflow.store.hints import POLL_SECONDS, Hints, Topic
from forkflow.store.link import Link
from forkflow.store.statements import columns, multirange
from forkflow_workers.services.outage import repeat

_MESSAGES_AT_ONCE = 100
_NUMBERED_AT_ONCE = 5000
_CROWD = 1000


class Inbox:
    def __init__(self, link: Link, hints: Hints) -> None:
        self._link, self._hints = link, hints
        self._alarm = hints.alarm(Topic.SIGNALLED)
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
            rows = await self._link.fetch("signals", keys=[waits.execution.claim.key for waits in watched])
            runs = {row["key"]: row for row in rows}
            stale = {}
            for waits in watched:
                run, unlooked = runs.get(waits.execution.claim.key), waits.unlooked()
                if run and (unlooked or run["signals"] != waits.signals_seen or waits.has_strangers):
                    stale[waits] = unlooked, run["signals"], run["is_held"]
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
        if (await self._link.fetch("number_messages", limit=_NUMBERED_AT_ONCE))[0]["count"]:
            self._hints.announce(Topic.DOORBELL)
        topics = [waits.topics[name] for waits, name in wanted]
        skipped = [topic.received_beyond_cursor() for topic in topics]
        queries = [
            (waits.execution.claim.mailbox, name, topic.cursor, multirange(numbers))
            for (waits, name), topic, numbers in zip(wanted, topics, skipped, strict=True)
        ]
        arrays = columns(("mailbox", "topic", "after", "received"), queries)
        receivers = max(1, *(waits.receivers(name) for waits, name in wanted))
        bounds = {"receivers": receivers, "limit": max(_MESSAGES_AT_ONCE, receivers), "light_bytes": LIGHT_BYTES}
        for place, *message in await self._link.fetch("unread", **bounds, **arrays):
            topics[place - 1].add(Message(*message))

    async def _fetch_children(self, wanted: list[tuple[Waits, str]]) -> None:
        if not wanted:
            return
        arrays = columns(("id", "parent"), [(id, waits.execution.claim.mailbox) for waits, id in wanted])
        for place, status, result, error, is_live in await self._link.fetch("children_ended", **arrays):
            waits, id = wanted[place - 1]
            if status and is_live:
                waits.has_strangers = True
            else:
                waits.ended[id] = ChildEnd(status, result, error)
                waits.wake(("child", id))
