"""Encrypts plain values that a sender put where the receiver's annotation has a secret.

A sender does it before storing them if a worker has declared those places. Otherwise the worker does, in place.
"""

from dataclasses import replace
from functools import lru_cache, partial

import orjson

from forkflow.model.app import App
from forkflow.model.exposed import Exposed
from forkflow.model.schedule import Schedule
from forkflow.runs.rewriting import change_overrides, change_schedule, rewrite
from forkflow.store.queries import rewriting as queries
from forkflow.store.queries.rewriting import Cell
from forkflow.store.queries.versions import Declaration, declaration
from forkflow.store.query import Store
from forkflow.values.codec import load_plain
from forkflow.values.encryption import keys
from forkflow.values.secret_places import Places, encrypt_plain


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
    if not declared or not declared.secrets:
        return stored
    root = f"The input of workflow {declared.workflow!r} can't be stored: input"
    return encrypt_plain(_places(declared.secrets)[0], stored, root)


def encrypt_result(declared: Declaration, step: str, stored: str) -> str:
    root = f"The result supplied for {step!r} can't be stored: result"
    return encrypt_plain(_places(declared.secrets or "[[],{}]")[1].get(step), stored, root)


async def encrypt_schedule(store: Store, schedule: Schedule) -> Schedule:
    version = load_plain(schedule.options).get("version", "")
    declared = await declaration(store, workflow=schedule.workflow, version=version)
    return replace(schedule, input=encrypt_input(declared, schedule.input))


async def encrypt_schedules(store: Store, declarations: list[Declaration]) -> None:
    """Those that were made before these workflows were declared."""
    by_name = {each.workflow: each for each in declarations if each.secrets}

    def change(_: Cell, stored: str) -> str:
        return change_schedule(stored, partial(encrypt_input, by_name.get(Schedule.load(stored).workflow)))

    if by_name and keys():
        await rewrite(store, await queries.schedule_cells(store), change)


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
