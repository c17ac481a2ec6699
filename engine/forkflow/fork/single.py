"""Forks one workflow, or one each for many callers at once."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import partial
from secrets import token_hex
from typing import NamedTuple, TypeAlias

from forkflow.client.cancelling import announce_cancellation
from forkflow.errors import ForkRefused, no_workflow
from forkflow.fork.cut import SkipReason
from forkflow.fork.forking import fork_all
from forkflow.fork.planning import PURGED
from forkflow.fork.request import Request
from forkflow.fork.versions import Versions
from forkflow.store.batcher import Batcher
from forkflow.store.database import Database
from forkflow.store.hints import Topic
from forkflow.store.link import Link, Row


class Fork(NamedTuple):
    id: str
    version: str
    warnings: list[str]


Wish: TypeAlias = tuple[str, Request]


async def fork_one(database: Database, batcher: "Batcher[Wish, Fork]", id: str, request: Request) -> Fork:
    may_share = not (request.overrides or request.rules.branch)
    fork = await batcher.attempt((id, request)) if may_share else None
    fork = fork or await database.use(partial(_fork_alone, id, request))
    database.hints.announce(Topic.WORK)
    if request.cancel:
        announce_cancellation(database.hints)
    return fork


async def fork_together(link: Link, wishes: list[Wish]) -> list[Fork | None]:
    """Callers who ask for the same thing share one request. None stands for a refusal."""
    alike: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for place, (id, request) in enumerate(wishes):
        asked = (*vars(request.rules).values(), request.version, request.cancel, request.forked_by, request.reason)
        alike[repr(asked)][place] = id
    forks: dict[int, Fork | None] = {}
    for ids in alike.values():
        with suppress(ForkRefused):
            request = replace(wishes[min(ids)][1], id=token_hex(16))
            made = await _fork(link, request, await link.fetch("find_all", ids=list(ids.values())))
            forks |= {place: made.get(id) for place, id in ids.items()}
    return [forks.get(place) for place in range(len(wishes))]


async def _fork_alone(id: str, request: Request, link: Link) -> Fork:
    if not (found := await link.fetch("find_all", ids=[id])):
        raise no_workflow(id)
    try:
        return (await _fork(link, request, found))[id]
    except ForkRefused as refusal:
        successor = [] if request.rules.branch else await link.fetch("successors", sources=[found[0]["key"]])
        if not successor:
            raise ForkRefused(f"Can't fork workflow {id!r}: {refusal}", refusal.reason) from None
    return _answer(found[0], await _same_request_or_refuse(link, id, request, successor[0]), await Versions.now(link))


async def _fork(link: Link, request: Request, found: list[Row]) -> dict[str, Fork]:
    """The forks by their sources' ids. Raises a refusal if there are none."""
    sources, versions = {row["key"]: row for row in found}, await Versions.now(link)
    request.versions = {}
    for workflow, version in {(row["workflow"], row["version"]) for row in found}:
        request.versions.setdefault(workflow, {})[version] = versions.choose(workflow, version, request.version)
    async with link.transaction():
        if await request.save(link, sources=list(sources)):
            forks, _, refused = await fork_all(link, request, sorted(sources))
            if not forks:
                refusal = next(iter(refused.values()), PURGED)
                raise ForkRefused(str(refusal), refusal.reason)
            rows = await link.fetch("forks_by_key", keys=list(forks.values()))
        else:
            rows = await link.fetch("forks_made_by", request=request.id)
    return {sources[row["source"]]["id"]: _answer(sources[row["source"]], row, versions) for row in rows}


def _answer(source: Row, fork: Row, versions: Versions) -> Fork:
    return Fork(fork["id"], fork["version"], versions.warn_of(source["workflow"], fork["version"]))


async def _same_request_or_refuse(link: Link, id: str, request: Request, successor: Row) -> Row:
    earlier = Request.load((await link.fetch("request", key=successor["request"]))[0])
    is_same = (earlier.rules, earlier.overrides.get(id)) == (request.rules, request.overrides.get(id))
    if is_same and request.version in (None, successor["version"]):
        return successor
    (latest,) = await link.fetch("latest", id=id)
    raise ForkRefused(
        f"Can't fork workflow {id!r}: {earlier.forked_by} already forked it with other options. "
        f"Its latest fork is {latest['id']!r}. Fork that one, or pass branch=True to experiment.",
        SkipReason.ALREADY_FORKED,
    ) from None
