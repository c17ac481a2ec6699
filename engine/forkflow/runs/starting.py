"""Starts workflows, a batch to a statement."""

from collections.abc import Awaitable, Callable
from typing import Any, cast

from forkflow.errors import IdConflict, MissingKey, UnstorableValue
from forkflow.model.call import Call
from forkflow.model.start import NewRun, Start
from forkflow.runs.plain_secrets import encrypt_input
from forkflow.store.batcher import Batcher
from forkflow.store.database import Database
from forkflow.store.hints import Hint, Hints
from forkflow.store.queries import start as queries
from forkflow.store.queries.rewriting import note_provisional
from forkflow.store.queries.versions import Declaration, declaration
from forkflow.store.query import Store
from forkflow.values.codec import load_plain
from forkflow.values.digest import digest_arguments
from forkflow.values.provisional import is_provisional_wanted

_SHARED_CHARACTERS = 2**15


Batch = list[Start]
Outcome = str | IdConflict | UnstorableValue
_Declared = dict[tuple[str, str], Declaration | None]  # by workflow and version


async def insert(store: Store, batch: Batch, write: Callable[..., Awaitable[int]] = queries.start) -> list[Outcome]:
    """For each start, the id of the workflow that it became or joined, or why it couldn't."""
    ids: list[Outcome] = [start.run.id for start in batch]
    unsettled = dict(enumerate(batch))
    if found := await _declarations(store, batch):
        for index, start in enumerate(batch):
            try:
                unsettled[index] = _encrypted(_completed(start, found), found)
            except UnstorableValue as refusal:
                ids[index] = refusal
                del unsettled[index]
    while unsettled:  # again only if the holder of a deduplication key ended meanwhile
        runs = [start.run for start in unsettled.values()]
        if await write(store, runs=runs) == len(runs):
            break
        existing = {row.id: row for row in await queries.started_as(store, ids=[run.id for run in runs])}
        for index, start in list(unsettled.items()):
            if row := existing.get(start.run.id):
                conflict = None if row.has_continued else _conflict(start, row.workflow, row.input)
                ids[index] = conflict or start.run.id
                del unsettled[index]
        if duplicates := {(run.workflow, run.dedupe): run for run, _ in unsettled.values() if run.dedupe}:
            rows = await queries.join_duplicates(store, runs=duplicates.values())
            holders = {(workflow, dedupe): id for workflow, dedupe, id in rows}
            for index, (run, _) in list(unsettled.items()):
                if holder := holders.get((run.workflow, run.dedupe or "")):
                    ids[index] = holder
                    del unsettled[index]
    if None in found.values() and is_provisional_wanted():
        undeclared = [id for id, (run, call) in zip(ids, batch, strict=True) if _is_undeclared(run, call, found)]
        await note_provisional(store, ids=[id for id in undeclared if isinstance(id, str)])
    return ids


def _is_undeclared(run: NewRun, call: Call[Any], found: _Declared) -> bool:
    return call.definition is None and found[run.workflow, run.version] is None


async def as_declared(store: Store, batch: Batch) -> Batch:
    """Gives each start by name its workflow's declared queue and timeout, unless it has its own."""
    found = await _declarations(store, batch)
    return [_completed(start, found) for start in batch]


async def _declarations(store: Store, batch: Batch) -> _Declared:
    by_name = {(run.workflow, run.version) for run, call in batch if call.definition is None}
    return {each: await declaration(store, workflow=each[0], version=each[1]) for each in by_name}


def _completed(start: Start, found: _Declared) -> Start:
    run, call = start
    declared = None if call.definition else found[run.workflow, run.version]
    if not declared or not (declared.queue or declared.timeout):
        return start
    queue = run.queue if "queue" in call.settings else declared.queue or run.queue
    timeout = run.timeout or declared.timeout
    return Start(run._replace(queue=queue, timeout=timeout, is_timeout_declared=timeout == declared.timeout), call)


def _encrypted(start: Start, found: _Declared) -> Start:
    run, call = start
    # A schedule's tick has no arguments: its input is stored already, and nobody would see it refused.
    if call.definition or not call.arguments:
        return start
    input = encrypt_input(found[run.workflow, run.version], run.input)
    return start if input is run.input else Start(run._replace(input=input), call)


async def start_one(database: Database, batcher: "Batcher[Start, Outcome]", start: Start, store: Store) -> str:
    may_share = store is database and len(start.run.input) <= _SHARED_CHARACTERS
    id = (await batcher.attempt(start) if may_share else None) or (await insert(store, [start]))[0]
    return announced(database.hints, [start], [id])[0]


async def start_batch(database: Database, batch: Batch) -> list[str]:
    return announced(database.hints, batch, await insert(database, batch))


def announced(hints: Hints, batch: Batch, ids: list[Outcome]) -> list[str]:
    """Tell workers of those that were started, and raise for the first that wasn't."""
    announce(hints, batch)
    for id in ids:
        if not isinstance(id, str):
            raise id
    return cast(list[str], ids)


def announce(hints: Hints, batch: Batch) -> None:
    hints.announce(Hint.WORK)
    if any(start.run.delay for start in batch):
        hints.announce(Hint.DELAYED)


def _conflict(start: Start, workflow: str, stored_input: str) -> IdConflict | None:
    run, call = start
    try:
        if workflow != run.workflow:
            difference = f"a workflow named {workflow!r}"
        elif stored_input == run.input or run.is_debounced or _digest(stored_input, call) == _digest(run.input, call):
            return None
        else:
            difference = f"a {workflow!r} with another input"
    except MissingKey:  # which mustn't fail the other starts of the batch
        difference = f"a {workflow!r} whose input no key in FORKFLOW_KEYS opens"
    return IdConflict(f"The id {run.id!r} already belongs to {difference}. Use a new id, or fork that workflow.")


def _digest(stored_input: str, call: Call[Any]) -> int:
    return digest_arguments(load_plain(stored_input), call.definition.parameters.defaults if call.definition else {})
