"""The migrations, one SQL file each. A file may have these lines, which docs/architecture.md explains:

-- oldest code: 2          the lowest schema version whose code still works afterwards
-- step: transaction       what follows runs in one transaction, as the start of a file does
-- step: index             one CREATE INDEX, which is built without blocking writes
-- step: batches           one statement, run with a cursor as $1 until it returns NULL in place of the next
    -- step: python            the name of a module here, whose function `run` does the same
"""

import re
from importlib.resources import files
from typing import NamedTuple


class MigrationPart(NamedTuple):
    kind: str
    sql: str

    @property
    def is_backfill(self) -> bool:
        return self.kind in ("batches", "python")


class Migration(NamedTuple):
    number: int
    oldest_code: int
    steps: list[MigrationPart]

    @classmethod
    def parse(cls, number: int, text: str) -> "Migration":
        oldest_code = re.search(r"^-- oldest code: (\d+)$", text, re.MULTILINE)
        parts = ["transaction", *re.split(r"^-- step: (transaction|index|batches|python)$", text, flags=re.MULTILINE)]
        return cls(
            number, int(oldest_code[1]) if oldest_code else number, list(map(MigrationPart, parts[::2], parts[1::2]))
        )


MIGRATIONS = sorted(
    Migration.parse(int(file.name[:4]), file.read_text("utf-8"))
    for file in files(__name__).iterdir()
    if file.name.endswith(".sql")
)


def schema_version() -> int:
    """The version of the schema that this code is written for."""
    return MIGRATIONS[-1].number
