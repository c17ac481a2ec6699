"""Finds what someone meant by a name in another letter case, or by the beginning of a recovery's id."""

from collections.abc import AsyncIterator
from contextlib import suppress

from forkflow import Client, Filter, InvalidArgument, NotFound, Recovery

SHORT_ID = 8  # characters of a recovery's id, as pages print it


async def find_recovery(client: Client, typed: str) -> Recovery:
    with suppress(NotFound):
        return await client.recovery(typed)
    start = typed.strip().lower()
    found = [info.id async for info in client.recoveries(id_prefix=start, limit=2)] if len(start) >= SHORT_ID else []
    if len(found) > 1:
        raise InvalidArgument(f"Several recoveries have an id that begins with {start}. Give more of it.")
    return await client.recovery(found[0] if found else typed)


async def known_names(client: Client, filter: Filter) -> AsyncIterator[tuple[str, set[str]]]:
    """For each field of the filter that holds names: those that live workers and recent workflows have."""
    if not (filter.workflow or filter.version or filter.queue or filter.failed_step):
        return
    workers = await client.workers()
    recent = [
        info
        for status in (None, "ERROR")
        async for info in client.list(Filter(status=status), newest_first=True, limit=200, fold=1)
    ]
    declared = {
        "workflow": {name for worker in workers for name in worker.workflows},
        "version": {worker.version for worker in workers},
        "queue": {queue.name for queue in await client.queues(count_to=1)},
        "failed_step": set(),
    }
    for field, names in declared.items():
        if getattr(filter, field):
            yield field, names | {name for info in recent if (name := getattr(info, field))}


async def respellings(client: Client, filter: Filter) -> dict[tuple[str, str], str]:
    """By field and name as typed, the one known name that differs from it only in letter case."""
    found = {}
    async for field, known in known_names(client, filter):
        for typed in set(getattr(filter, field)) - known:
            if len(alike := [name for name in known if name.casefold() == typed.strip().casefold()]) == 1:
                found[field, typed] = alike[0]
    return found
