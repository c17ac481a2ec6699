"""Makes a large database quickly, by copying the rows that real workflows left."""

import math
from collections.abc import Mapping, Sequence

import asyncpg

from benchmarks.rig import database

_COLUMNS = """
    SELECT attname FROM pg_attribute
    WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
"""


def split(total: int, most_originals: int) -> tuple[int, int]:
    """How many to make for real, and what to multiply them by. The product is `total` or a little more."""
    times = math.ceil(total / most_originals)
    return math.ceil(total / times), times


async def multiply_rows(url: str, changes: Mapping[str, Mapping[str, str]], times: int) -> None:
    """`changes` has, for each table, the SQL for the columns that differ in a copy. `copy` counts from 1."""

    async def insert(sql: asyncpg.Connection, copies: Sequence[int]) -> None:
        for number, (table, changed) in enumerate(changes.items()):
            columns = {name: f'"{name}"' for (name,) in await sql.fetch(_COLUMNS, table)}
            await sql.execute(
                f"""INSERT INTO {table} ({", ".join(columns.values())}) OVERRIDING SYSTEM VALUE
                    SELECT {", ".join(changed.get(name, quoted) for name, quoted in columns.items())}
                    FROM unnest($1::bigint[]) AS copy,
                        LATERAL (SELECT * FROM originals_{number} WHERE copy > 0 OFFSET 0) AS original""",
                copies,
            )

    async with database.open_many(database.connect, url, 2) as connections:
        for sql in connections:
            for number, table in enumerate(changes):
                await sql.execute(f"CREATE TEMPORARY TABLE originals_{number} AS TABLE {table}")
        await database.share_out(insert, connections, range(1, times))
