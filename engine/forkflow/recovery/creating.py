"""Creates a recovery: fixes its members, and the versions that their forks will run on."""

from dataclasses import asdict
from typing import NamedTuple

import orjson

from forkflow.errors import ForkRefused, InvalidArgument
from forkflow.forks.request import Request
from forkflow.forks.versions import Versions
from forkflow.model.actions import new_action
from forkflow.model.filter import Filter
from forkflow.model.status import LIVE, Status
from forkflow.recovery.controls import Controls
from forkflow.recovery.holds import check_name_of_hold, check_reach_of_hold
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries import recovery as queries
from forkflow.store.queries.actions import record_action
from forkflow.store.query import Store

CHUNK_SIZE = 2500


class Members(NamedTuple):
    """As a plan fixed them."""

    to_fork: list[int]
    skipped: dict[int, ForkRefused]


async def create_recovery(
    database: Database, filter: Filter, request: Request, controls: Controls, planned: Members | None
) -> list[str]:
    """Returns warnings."""

    async def create(connection: Connection) -> list[str]:
        request.statuses = statuses_to_fork(filter)
        if not await request.save(connection, filter=filter.describe()):
            return []
        warnings = await (
            _add_planned(connection, request, planned) if planned else select_members(connection, filter, request)
        )
        if request.settings.get("queue"):
            await request.check_queue(connection, await queries.unforked_members(connection, request=request.key))
        if controls.hold_before:
            members = await queries.unforked_members(connection, request=request.key)
            warnings += await check_hold(connection, request, controls, members, is_version_live=not warnings)
        await queries.create_recovery(
            connection,
            request=request.key,
            versions=orjson.dumps(request.versions).decode(),
            controls=orjson.dumps(asdict(controls)).decode(),
            canary_timeout=controls.canary and controls.canary_timeout,
            hold_before=controls.hold_before,
        )
        await record_action(
            connection, action=new_action("start", "recovery", request.id, request.forked_by, request.reason)
        )
        return warnings

    warnings = await database.transact(create, search=True)
    database.hints.announce(Hint.RECOVERY)
    return warnings


async def _add_planned(store: Store, request: Request, planned: Members) -> list[str]:
    where = {"run_keys": planned.to_fork}
    await queries.select_members(store, where=where, request=request.key, chunk_size=CHUNK_SIZE, statuses=())
    if skipped := list(planned.skipped):
        await queries.close_chunk(
            store,
            request=request.key,
            number=await queries.add_skipped(store, request=request.key, skipped=skipped),
            forks=(),
            descendants=(),
            skipped=skipped,
            reasons=[refusal.reason for refusal in planned.skipped.values()],
            left=(),
        )
    return _warnings(await Versions.now(store), request)


def _warnings(versions: Versions, request: Request) -> list[str]:
    return versions.warnings((name, each) for name, chosen in request.versions.items() for each in chosen.values())


async def check_hold(
    store: Store, request: Request, controls: Controls, members: list[int], *, is_version_live: bool
) -> list[str]:
    """Refuse a hold that would hold nothing. Returns warnings."""
    if (step := controls.hold_before) is None:
        return []
    warnings = await check_name_of_hold(store, step, is_version_live=is_version_live)
    chunks = (members[start : start + CHUNK_SIZE] for start in range(0, len(members), CHUNK_SIZE))
    await check_reach_of_hold(store, request, step, chunks)
    return warnings


def statuses_to_fork(filter: Filter) -> list[str]:
    named = set(filter.status or ([Status.ERROR, Status.CANCELLED] if filter.unrecovered else [Status.ERROR]))
    # A workflow that was PENDING when selected may be RUNNING when its turn comes.
    return sorted(named | LIVE if named & LIVE else named)


async def select_members(connection: Connection, filter: Filter, request: Request) -> list[str]:
    """Choose `request.versions`, and store the members if the request is stored. Returns warnings."""
    conditions = filter.conditions()
    if request.overrides:
        found = await queries.members_among(connection, where=conditions, named=list(request.overrides))
        for id in request.overrides.keys() - set(found):
            raise InvalidArgument(
                f"A result or an input is given for workflow {id!r}, which the filter doesn't select."
            )
    versions = await Versions.now(connection)
    request.versions = {}
    if request.key:
        lanes = await queries.select_members(
            connection, where=conditions, request=request.key, chunk_size=CHUNK_SIZE, statuses=request.statuses
        )
    else:
        lanes = await queries.preview_members(connection, where=conditions, statuses=request.statuses)
    if not lanes:
        return versions.unknown(conditions.get("workflow", ()))
    for workflow, version, is_needed in lanes:
        if is_needed or request.rules.branch:
            request.choose_version(versions, workflow, version)
    return _warnings(versions, request)
