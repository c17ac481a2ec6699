"""Options that many commands share."""

from typing import Annotated

from cyclopts import Group, Parameter

DEFAULT_SCHEMA = "forkflow"

_DATABASE = Group("Database", sort_key=9)

Url = Annotated[
    str | None,
    Parameter(group=_DATABASE, help="The database. Default: `FORKFLOW_DATABASE_URL`, else the local database."),
]
Schema = Annotated[str, Parameter(group=_DATABASE, help="The schema that holds Forkflow's tables.")]
