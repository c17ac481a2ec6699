"""Forks one workflow, or one each for many callers at once."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from secrets import token_hex
from typing import NamedTuple, TypeAlias

from forkflow.errors import ForkRefused, no_workflow
from forkflow.forks.cutting import PURGED
from forkflow.forks.forking import fork_all
from forkflow.forks.request import Request
from forkflow.forks.versions import Versions
from forkflow.model.refusals import already_forked
from forkflow.runs.cancelling import announce_cancellation
from forkflow.store.batcher import Batcher
from forkflow.store.connection import Connection
from forkflow.store.database import Database
from forkflow.store.hints import Hint
from forkflow.store.queries import fork as queries
from forkflow.store.queries.client import Found, find, latest
from forkflow.store.queries.setup import wait_for_standby


class MadeFork(NamedTuple):
    id: str
    version: str
    warnings: list[str]


ForkCall: TypeAlias = tuple[str, Request]


async def fork_one(database: Database, batcher: "Batcher[ForkCall, MadeFork]", id: str, request: Request) -> MadeFork:
    may_share = not (request.overrides or request.rules.branch or request.planned_calls)
    fork = await batcher.attempt((id, request)) if may_share else None
    fork = fork or await database.use(partial(_fork_alone, id, request))
    database.hints.announce(Hint.WORK)
    if request.cancel:
        announce_cancellation(database.hints)
    return fork


async def fork_together(connection: Connection, calls: list[ForkCall]) -> list[MadeFork | None]:
    """Callers who ask for the same thing share one request. None stands for a refusal."""
    alike: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for index, (id, request) in enumerate(calls):
        asked = (*vars(request.rules).values(), request.version, request.cancel, request.forked_by, request.reason)
        alike[repr((asked, request.settings))][index] = id
    forks: dict[int, MadeFork | None] = {}
    for ids in alike.values():
        with suppress(ForkRefused):
            request = replace(calls[min(ids)][1], id=token_hex(16))
            made = await _fork(connection, request, await find(connection, ids=list(ids.values())))
            forks |= {index: made.get(id) for index, id in ids.items()}
    return [forks.get(index) for index in range(len(calls))]


async def _fork_alone(id: str, request: Request, connection: Connection) -> MadeFork:
    if not (found := await find(connection, ids=[id])):
        raise no_workflow(id)
    try:
        return (await _fork(connection, request, found))[id]
    except ForkRefused as refusal:
        successor = [] if request.rules.branch else await queries.successors(connection, sources=[found[0].key])
        if not successor:
            raise _refusal_of(id, request, refusal) from None
    await wait_for_standby(connection)
    return _answer(
        found[0], await _same_request_or_refuse(connection, id, request, successor[0]), await Versions.now(connection)
    )


async def _fork(connection: Connection, request: Request, found: list[Found]) -> dict[str, MadeFork]:
    """The forks by their sources' ids. Raises a refusal if there are none."""
    sources, versions = {row.key: row for row in found}, await Versions.now(connection)
    request.versions = {}
    for workflow, version in {(row.workflow, row.version) for row in found}:
        request.choose_version(versions, workflow, version)
    await request.check_queue(connection, list(sources))
    async with connection.transaction():
        if await request.save(connection, sources=list(sources)):
            forks, _, refused = await fork_all(connection, request, sorted(sources))
            if not forks:
                refusal = next(iter(refused.values()), PURGED)  # which is shared, and so mustn't gain a traceback
                raise ForkRefused(refusal.problem, refusal.reason).offering(*refusal.remedies)
            rows = await queries.forks_by_key(connection, keys=list(forks.values()))
        else:
            rows = await queries.forks_made_by(connection, request=request.id)
    return {sources[row.source].id: _answer(sources[row.source], row, versions) for row in rows}


def _answer(source: Found, fork: queries.Fork, versions: Versions) -> MadeFork:
    return MadeFork(fork.id, fork.version, versions.warn_of(source.workflow, fork.version))


async def _same_request_or_refuse(
    connection: Connection, id: str, request: Request, successor: queries.Fork
) -> queries.Fork:
    earlier = Request.load(await queries.request(connection, key=successor.request))
    is_same = (earlier.rules, earlier.overrides.get(id)) == (request.rules, request.overrides.get(id))
    if is_same and earlier.settings == request.settings and request.version in (None, successor.version):
        return successor
    newest = await latest(connection, id=id) or successor
    problem = f"{earlier.forked_by} already forked it with other options."
    raise _refusal_of(id, request, already_forked(problem, newest.id)) from None


def _refusal_of(id: str, request: Request, refusal: ForkRefused) -> ForkRefused:
    named = ForkRefused(f"Can't fork workflow {id!r}: {refusal.problem}", refusal.reason)
    return request.completed(named.offering(*refusal.remedies), id)
