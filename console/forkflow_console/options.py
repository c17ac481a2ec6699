"""Options that many commands share."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter, validators

DEFAULT_SCHEMA = "forkflow"

OPTIONS = Group("Options", sort_key=1)
_FILTER = Group("Which workflows", sort_key=8, help="A repeated flag matches any of its values.")
_DATABASE = Group("Database", sort_key=9)


def option(help: str, metavar: str | None = None, group: Group = OPTIONS, name: str | None = None) -> Parameter:
    return Parameter(name=name, help=help, metavar=metavar, group=group, show_default=False)


def _filter(help: str, metavar: str | None = None, name: str | None = None) -> Parameter:
    return option(help, metavar, _FILTER, name)


POSITIVE = Parameter(validator=validators.Number(gte=1, lt=2**31 - 1))
NOT_NEGATIVE = Parameter(validator=validators.Number(gte=0, lt=2**31 - 1))

Id = Annotated[str, Parameter(help="The workflow's id.")]
Ids = Annotated[str, Parameter(help="Workflow ids. Or select with the flags below.")]
Url = Annotated[
    str | None, option("The database. Default: `FORKFLOW_DATABASE_URL`, else the local database.", "URL", _DATABASE)
]
Schema = Annotated[str, Parameter(help="The schema that holds Forkflow's tables.", metavar="NAME", group=_DATABASE)]
Json = Annotated[bool, option("Print JSON on standard output.")]
Yes = Annotated[bool, option("Don't ask. Needed when there is no terminal."), Parameter(alias="-y")]
DryRun = Annotated[bool, option("Say what would happen, and change nothing.")]
Reason = Annotated[str | None, option("Why, for the record.", "TEXT")]
Limit = Annotated[int, Parameter(help="Show at most this many.", metavar="N", group=OPTIONS, alias="-n"), POSITIVE]
Timeout = Annotated[str | None, option("Stop waiting after this long, such as 10m. The work goes on.", "DURATION")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Selection:
    """The fields of a Filter as they were typed, and a file of ids."""

    workflow: Annotated[list[str] | None, _filter("The workflow's name.", "NAME")] = None
    status: Annotated[
        list[str] | None, _filter("pending, running, waiting, success, error or cancelled, in any case.", "STATUS")
    ] = None
    version: Annotated[list[str] | None, _filter("The version that it runs on.", "VERSION")] = None
    queue: Annotated[list[str] | None, _filter("Its queue.", "NAME")] = None
    key: Annotated[list[str] | None, _filter("Its key for per-key limits.", "KEY")] = None
    ids: Annotated[list[str] | None, _filter("Its id.", "ID", "--id")] = None
    ids_from: Annotated[
        str | None,
        _filter("A file of ids: one a line, a CSV or psql's output. `-` is standard input.", "FILE"),
        Parameter(allow_leading_hyphen=True),
    ] = None
    id_column: Annotated[str | None, _filter("The column of that file to read. Default: id.", "NAME")] = None
    id_prefix: Annotated[str | None, _filter("How its id begins.", "TEXT")] = None
    parent: Annotated[str | None, _filter("The children of this workflow.", "ID")] = None
    created_after: Annotated[str | None, _filter("A time: 2h (ago), a date or an ISO timestamp.", "TIME")] = None
    created_before: Annotated[str | None, _filter("Likewise.", "TIME")] = None
    finished_after: Annotated[str | None, _filter("Likewise.", "TIME")] = None
    finished_before: Annotated[str | None, _filter("Likewise.", "TIME")] = None
    failed_step: Annotated[list[str] | None, _filter("The step whose error ended it.", "STEP")] = None
    error: Annotated[str | None, _filter("Its error's class, or part of the message.", "TEXT")] = None
    attributes: Annotated[
        list[str] | None,
        _filter("`name=value` or JSON that its attributes hold. All must match.", "PAIR", "--attribute"),
    ] = None
    input: Annotated[list[str] | None, _filter("Likewise for its input: `customer.country=DE`.", "PAIR")] = None
    step_result: Annotated[list[str] | None, _filter("Likewise for a step's result: `usage.units=0`.", "PAIR")] = None
    superseded: Annotated[
        bool | None, _filter("Whether it has been forked."), Parameter(negative="--not-superseded")
    ] = None
    unrecovered: Annotated[bool, _filter("Failures that nothing has recovered yet.")] = False
    cause: Annotated[str | None, _filter("A group's cause, as `forkflow failures` prints it.", "CAUSE")] = None
    recovery: Annotated[str | None, _filter("The members of this recovery.", "ID")] = None
    skip_reason: Annotated[list[str] | None, _filter("Those of them that it skipped for this reason.", "REASON")] = None
    forked_in: Annotated[str | None, _filter("The forks that this recovery made.", "ID")] = None


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class SourceSelection(Selection):
    """For `fork`, whose --version is where the forks go."""

    version: Annotated[list[str] | None, _filter("The version that it ran on.", "VERSION", "--from-version")] = None


EVERYTHING, EVERY_SOURCE = Selection(), SourceSelection()
