"""Forks one workflow."""

from typing import NamedTuple

from forkflow.client.cancelling import announce_cancellation
from forkflow.errors import ForkRefused, no_workflow
from forkflow.fork.cut import SkipReason
from forkflow.fork.forking import fork_all
from forkflow.fork.request import Request
from forkflow.fork.versions import Versions
from forkflow.store.database import Database
from forkflow.store.hints import Topic
from forkflow.store.link import Link, Row


class Fork(NamedTuple):
    id: str
    version: str
    warnings: list[str]


async def fork_one(database: Database, id: str, request: Request) -> Fork:
    async def attempt(link: Link) -> Fork:
        found = await link.fetch("find", id=id)
        if not found:
            raise no_workflow(id)
        key, workflow, _ = found[0]
        versions = await Versions.now(link)
        try:
            async with link.transaction():
                if await request.save(link):
                    fork = await _fork(link, request, found[0], versions)
                else:
                    (fork,) = await link.fetch("fork_made_by", source=key, request=request.id)
        except ForkRefused as refusal:
            successor = [] if request.rules.branch else await link.fetch("successors", sources=[key])
            if not successor:
                raise ForkRefused(f"Can't fork workflow {id!r}: {refusal}", refusal.reason) from None
            fork = await _same_request_or_refuse(link, id, request, successor[0])
        return Fork(fork["id"], fork["version"], versions.warnings([(workflow, fork["version"])]))

    fork = await database.use(attempt)
    database.hints.announce(Topic.WORK)
    if request.cancel:
        announce_cancellation(database.hints)
    return fork


async def _fork(link: Link, request: Request, source: Row, versions: Versions) -> Row:
    key, workflow, source_version = source
    request.versions = {workflow: {source_version: versions.choose(workflow, source_version, request.version)}}
    forks, _, refused = await fork_all(link, request, [key])
    if refused:
        raise ForkRefused(str(refused[key]), refused[key].reason)
    return (await link.fetch("fork_by_key", key=forks[key]))[0]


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
