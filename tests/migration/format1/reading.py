"""Reads a database into tables of JSON, in the same way for `make.py` and for the tests."""

import dataclasses
import json
from datetime import datetime
from enum import Enum

# These hold the user's values, in which a later release may add nothing. They are kept as Python spells
# them, which shows their types and order without relying on the encoder that is under test.
EXACT = {"input", "result", "attributes", "fields", "skipped"}


def as_json(value):
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {name: ascii(item) if name in EXACT else as_json(item) for name, item in fields.items()}
    if isinstance(value, dict):
        return {name: as_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return value.isoformat() if isinstance(value, datetime) else value


async def read_api(client):
    ids = [info.id async for info in client.list()]
    return {
        "get": [as_json(await client.get(id)) for id in ids],
        "steps": [{"id": id, **as_json(step)} for id in ids for step in await client.steps(id)],
        "lineage": [{"id": id, "ids": [info.id for info in await client.lineage(id)]} for id in ids],
        "recoveries": [as_json(info) async for info in client.recoveries()],
        "failures": await read_failures(client),
        "queues": as_json(await client.queues()),
        "schedules": as_json(await client.schedules()),
        "published": [await read_published(client.handle("order-done"))],
    }


async def read_failures(client):
    """With what each group's filter selects, in place of the filter."""
    groups = [
        as_json(group) | {"filter": [info.id async for info in client.list(group.filter)]}
        for group in await client.failures()
    ]
    return sorted(groups, key=lambda group: group["filter"])


async def read_published(handle):
    return {
        "id": handle.id,
        "state": await handle.value("state"),
        "parcel": ascii(await handle.value("parcel")),
        "progress": [item async for item in handle.stream("progress")],
    }


async def read_views(sql):
    queries = {
        "workflows view": 'SELECT * FROM forkflow.workflows ORDER BY id COLLATE "C"',
        "steps view": 'SELECT * FROM forkflow.steps ORDER BY workflow_id COLLATE "C", position',
    }
    return {name: [as_json(dict(row)) for row in await sql.fetch(query)] for name, query in queries.items()}


async def read_bookings(sql):
    return [dict(row) for row in await sql.fetch('SELECT * FROM public.booking ORDER BY subject COLLATE "C"')]


def dump_tables(tables):
    """Each table is its column names and then a row on each line, which keeps the file small."""

    def lines(rows):
        arrays = [list(rows[0]), *(list(row.values()) for row in rows)]
        return ",\n".join(json.dumps(array, separators=(",", ":"), ensure_ascii=False) for array in arrays)

    return "{\n" + ",\n".join(f'"{name}": [\n{lines(rows)}\n]' for name, rows in tables.items()) + "\n}\n"


def load_tables(text):
    return {
        name: [dict(zip(columns, row, strict=True)) for row in rows]
        for name, (columns, *rows) in json.loads(text).items()
    }
