"""Encrypts plain values that a sender put where the receiver's annotation has a secret.

A sender does it before storing them if a worker has declared those places. Otherwise it encrypts the whole value
provisionally, and a worker opens what isn't secret. Where the sender has no key, the worker encrypts them in place.
"""

from collections.abc import Container
from dataclasses import replace
from functools import lru_cache

import orjson

from forkflow.model.app import App
from forkflow.model.exposed import Exposed
from forkflow.model.schedule import Schedule
from forkflow.runs.rewriting import change_overrides, change_schedule, rewrite
from forkflow.store.queries import rewriting as queries
from forkflow.store.queries.rewriting import Cell
from forkflow.store.queries.versions import Declaration, declaration
from forkflow.store.query import Store
from forkflow.values.encryption import keys
from forkflow.values.provisional import encrypt_arguments_provisionally, encrypt_provisionally, open_provisional
from forkflow.values.secret_places import Places, encrypt_plain

_INPUTS_AT_ONCE = 1000


def declarations_of(app: App) -> list[Declaration]:
    """What senders that know these workflows only by name must know."""
    codecs = {name: each.results for name, each in (app.workflows | app.steps_by_any_name).items()}
    results = {name: codec.secret_places for name, codec in codecs.items() if codec.has_secrets}

    def secrets(places: Places) -> str | None:
        return orjson.dumps([places, results]).decode() if places or results else None

    return [
        Declaration(
            name,
            workflow.queue,
            workflow.timeout,
            secrets(workflow.inputs.secret_places),
            app.failure_hooks.names_for(name),
        )
        for name, workflow in app.workflows.items()
    ]


def encrypt_input(declared: Declaration | None, stored: str) -> str:
    """Raises UnstorableValue if something has to be encrypted and there is no key."""
    if not declared:
        return encrypt_arguments_provisionally(stored)
    if not declared.secrets:
        return stored
    root = f"The input of workflow {declared.workflow!r} can't be stored: input"
    return encrypt_plain(_places(declared.secrets)[0], stored, root)


def encrypt_result(declared: Declaration | None, step: str, stored: str) -> str:
    if not declared or step == "receive":  # only the workflow's code knows the type of a message
        return encrypt_provisionally(stored)
    root = f"The result supplied for {step!r} can't be stored: result"
    return encrypt_plain(_places(declared.secrets or "[[],{}]")[1].get(step), stored, root)


async def encrypt_schedule(store: Store, schedule: Schedule) -> Schedule:
    declared = await declaration(store, workflow=schedule.workflow, version=schedule.version)
    return replace(schedule, input=encrypt_input(declared, schedule.input))


async def encrypt_schedules(store: Store, declarations: list[Declaration], version: str) -> None:
    """Those that were made before these workflows were declared."""
    by_name = {each.workflow: each for each in declarations}

    def change(_: Cell, stored: str) -> str:
        schedule = Schedule.load(stored)
        if not (declared := by_name.get(schedule.workflow)):
            return stored
        is_ours = schedule.version in ("", version)
        return change_schedule(
            stored, lambda input: encrypt_input(declared, (is_ours and open_provisional(input)) or input)
        )

    if keys():
        await rewrite(store, await queries.schedule_cells(store), change)


async def open_inputs(store: Store, declarations: list[Declaration], versions: Container[str], after: int) -> int:
    """Leave only the secrets encrypted in a batch of provisional inputs. Returns the next `after`, or 0 at the end."""
    by_name = {each.workflow: each for each in declarations}
    rows = await queries.provisional_inputs(store, after=after, limit=_INPUTS_AT_ONCE)
    ours = {row.key: by_name[row.workflow] for row in rows if row.workflow in by_name and row.version in versions}
    done = {*ours, *(row.key for row in rows if row.workflow is None)}

    def change(cell: Cell, stored: str) -> str:
        if (opened := open_provisional(stored)) is None:
            done.discard(cell.key)  # for a worker that has its key
            return stored
        return encrypt_input(ours[cell.key], opened)

    await rewrite(store, [Cell("input", row.key, 0, "", row.size or 0) for row in rows if row.key in ours], change)
    if done:
        await queries.forget_provisional(store, runs=[*done])
    return rows[-1].key if len(rows) == _INPUTS_AT_ONCE else 0


async def encrypt_exposed(store: Store, exposed: Exposed) -> None:
    claim, encrypt = exposed.claim, exposed.codec.encrypt_plain

    def change(cell: Cell, stored: str) -> str:
        if cell.stored_in != "overrides":
            return encrypt(stored)
        if exposed.seq is None:
            return change_overrides(stored, encrypt, lambda _, result: result)
        # A recovery's members share a request, so the first of them does it for all.
        supplied = (each["results"].items() for each in orjson.loads(stored).values())
        steps = {step for results in supplied for step, result in results if result == exposed.stored}
        return change_overrides(stored, str, lambda step, result: encrypt(result) if step in steps else result)

    if exposed.message:
        cells = await queries.message_cells(store, mailbox=claim.mailbox, topic=exposed.topic, number=exposed.message)
    else:
        cells = await queries.lineage_cells(store, run=claim.run, seq=exposed.seq)
    # The value that shows the need goes last, so that the next run carries on after a crash.
    await rewrite(store, [cell for cell in cells if cell.stored_in == "overrides"], change)
    await rewrite(store, [cell for cell in cells if cell.stored_in != "overrides"], change)


@lru_cache(maxsize=256)
def _places(secrets: str) -> tuple[Places, dict[str, Places]]:
    """Of the input, and of results by step."""
    return tuple(orjson.loads(secrets))
