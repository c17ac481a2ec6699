"""From filter flags to a Filter, and back to flags."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from forkflow import Client, Filter, InvalidArgument, NotFound
from forkflow_console.exits import Exit
from forkflow_console.options import Selection
from forkflow_console.planning import matching_ids
from forkflow_console.searching import find_recovery, known_names
from forkflow_console.terminal.flags import FILTER_FLAGS, Flag, as_flags, flag_name, typed_fields
from forkflow_console.terminal.id_files import COLUMN_HINT, read_ids
from forkflow_console.terminal.session import Session
from forkflow_console.text import FILTER_FIELDS, FieldError, filter_from_fields, filter_to_fields, format_count, nearest

_FEW = 20


@dataclass(frozen=True)
class Selected:
    filter: Filter
    typed: Selection
    unknown_ids: list[str]

    @property
    def used_stdin(self) -> bool:
        return self.typed.ids_from == "-"

    @property
    def is_everything(self) -> bool:
        return self.filter == Filter()

    @property
    def only_id(self) -> str | None:
        """The id, if one was typed and nothing else."""
        ids = self.typed.ids or []
        return ids[0] if len(ids) == 1 and not self.typed.ids_from and self.filter == Filter(ids=ids) else None

    def exit(self, code: Exit = Exit.OK) -> Exit:
        return code or (Exit.NOT_FOUND if self.unknown_ids else Exit.OK)

    def flags(self, filter: Filter | None = None, renamed: Mapping[str, str] = FILTER_FLAGS) -> list[Flag]:
        """For this filter, or for a narrower one. Ids that came from a file are named by the file."""
        filter = filter or self.filter
        if self.typed.ids_from is None or (self.used_stdin and len(filter.ids or ()) <= _FEW):  # type: ignore[arg-type]
            return as_flags(filter_to_fields(filter), renamed)
        from_file = typed_fields({name: getattr(self.typed, name) for name in ("ids", "ids_from", "id_column")})
        return as_flags([*filter_to_fields(replace(filter, ids=None)), *from_file], renamed)


async def select(session: Session, typed: Selection, ids: Iterable[str] = ()) -> Selected:
    """Reports the ids that no workflow has, and goes on with the rest."""
    typed = replace(typed, ids=[*ids, *(typed.ids or ())] or None)
    for name in ("recovery", "forked_in"):
        if given := getattr(typed, name):
            whole: dict[str, Any] = {name: (await find_recovery(session.client, given)).id}
            typed = replace(typed, **whole)
    fields = typed_fields({name: getattr(typed, name) for name in FILTER_FIELDS})
    if typed.ids_from is not None:
        found = read_ids(typed.ids_from, typed.id_column)
        fields += [("ids", id) for id in found.ids]
        if lines := found.lines_without_id:
            listed = ", ".join(map(str, lines[:_FEW])) + (", …" if len(lines) > _FEW else "")
            session.err.warn(f"Passed over {format_count(len(lines), 'row')} with no id, at line {listed}.")
    elif typed.id_column is not None:
        raise InvalidArgument("--id-column needs --ids-from, the file that has the column.")
    with naming_flags(FILTER_FLAGS):
        filter = filter_from_fields(fields)
    return Selected(filter, typed, await _report_unknown(session, filter, typed) if filter.ids else [])


@contextmanager
def naming_flags(renamed: Mapping[str, str]) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        raise InvalidArgument(f"{flag_name(error.field, renamed)}: {error.complaint}") from None


async def check_names(client: Client, filter: Filter) -> None:
    """When nothing matches: raises if a name in the filter looks like a typo."""
    async for field, known in known_names(client, filter):
        for name in set(getattr(filter, field)) - known:
            alone: dict[str, Any] = {field: name, "status": "ERROR" if field == "failed_step" else None}
            if (hint := nearest(name, known)) and not await client.count(Filter(**alone), at_most=1):
                what = "name" if field == "workflow" else field.replace("_", " ")
                raise NotFound(f"No workflow has the {what} {name!r}. {hint}")


async def _report_unknown(session: Session, filter: Filter, typed: Selection) -> list[str]:
    ids = list(dict.fromkeys(filter.ids or ()))
    known_count = await session.client.count(Filter(ids=ids))
    if known_count == len(ids):
        return []
    if not known_count:
        which = f"the id {ids[0]!r}" if len(ids) == 1 else f"any of these {len(ids):,} ids, such as {ids[0]!r}"
        hint = COLUMN_HINT if typed.ids_from and not typed.id_column else "Check the database and schema too."
        raise NotFound(f"There is no workflow with {which}. {hint}")
    known = set(await matching_ids(session.client, Filter(ids=ids)))
    unknown = [id for id in ids if id not in known]
    shown = unknown[:_FEW] if session.err.console.is_terminal else unknown
    session.err.warn(f"No workflow has {len(unknown):,} of the {len(ids):,} ids:")
    session.err.table([""], ([id] for id in shown), indent=2)
    if len(shown) < len(unknown):
        session.err.say(f"and {len(unknown) - len(shown):,} more. Send standard error to a file to get all.", indent=2)
    return unknown
