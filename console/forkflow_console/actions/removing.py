"""`cancel` and `purge`. Each says what it would touch, and asks."""

from dataclasses import replace
from datetime import UTC, datetime

from forkflow import Filter, InvalidArgument, Purged, Status
from forkflow_console.exits import Exit
from forkflow_console.options import Selection
from forkflow_console.terminal.selecting import Selected, check_names, select
from forkflow_console.terminal.session import Session
from forkflow_console.terminal.waiting import on_interrupt, read_duration
from forkflow_console.text import format_count
from forkflow_console.views.listing import DETAIL_WIDTH, show_workflows
from forkflow_console.views.parts import status

_LIVE = (Status.PENDING, Status.RUNNING, Status.WAITING)
_ENDED = (Status.SUCCESS, Status.ERROR, Status.CANCELLED)
_SAMPLES = 5
_INTERRUPTED = "Interrupted. What was done so far stays done, and running it again is safe. To see what is left"


async def cancel(
    session: Session,
    ids: tuple[str, ...],
    typed: Selection,
    *,
    force: bool,
    reason: str | None,
    yes: bool,
    dry_run: bool,
) -> Exit:
    selected = await select(session, typed, ids)
    if selected.is_everything:
        raise InvalidArgument("Say what to cancel: an id, or filter flags such as --workflow or --status.")
    if selected.only_id is not None and not dry_run:
        return await _cancel_one(session, selected.only_id, force, reason)
    live = _among(selected.filter, _LIVE)
    shown = await session.client.pin(live)
    matched, cancelled = await _preview(session, selected, live, len(shown), "live"), 0
    if matched:
        session.out.say("Their children are cancelled too.")
    if matched and not dry_run:
        session.confirm(f"Cancel {format_count(matched, 'workflow')}?", yes=yes, stdin_is_data=selected.used_stdin)
        with on_interrupt(session, _INTERRUPTED, "list", flags=selected.flags(live)):
            cancelled = await shown.cancel(force=force)
        await _record(session, "end" if force else "cancel", cancelled, reason)
        session.out.say((f"Cancelled {format_count(cancelled, 'workflow')}.", "bold"))
    elif dry_run:
        session.out.say("Nothing was changed.")
    session.document({"matched": matched, "cancelled": cancelled, "unknown_ids": selected.unknown_ids})
    return selected.exit()


async def _cancel_one(session: Session, id: str, force: bool, reason: str | None) -> Exit:
    id = (await session.client.handle(id).latest()).id
    was_live = await session.client.cancel(id, force=force)
    session.document({"matched": int(was_live), "cancelled": int(was_live), "unknown_ids": []})
    if was_live:
        await session.client.record_action("end" if force else "cancel", "workflow", id, reason=reason)
        session.out.say("Cancelled ", (id, "bold"), ".")
        if not (await session.client.get(id, fold=1)).finished_at:
            session.offer("It ends once it has cleaned up. To end it now", "cancel", id, flags=[("--force", None)])
        return Exit.OK
    info = await session.client.get(id, fold=1)
    session.out.say((id, "bold"), " had already ended as ", status(info.status), ".")
    return Exit.OK if info.status == Status.CANCELLED else Exit.REFUSED


async def purge(
    session: Session,
    ids: tuple[str, ...],
    typed: Selection,
    *,
    older_than: str | None,
    keep_failures: bool,
    reason: str | None,
    yes: bool,
    dry_run: bool,
) -> Exit:
    age, selected = read_duration("older_than", older_than), await select(session, typed, ids)
    if selected.is_everything and age is None:
        raise InvalidArgument("Say what to purge: --older-than 30d, an id, or filter flags.")
    ended = _among(selected.filter, _ENDED)
    if age:
        cutoff = datetime.now(UTC) - age
        ended = replace(ended, finished_before=min(cutoff, ended.finished_before or cutoff))
    shown = await session.client.pin(ended)
    matched, deleted = await _preview(session, selected, ended, len(shown), "ended"), Purged()
    if matched:
        kept = "is live" + (", is younger" if age else "") + (" or is an unrecovered failure" if keep_failures else "")
        session.out.say(f"Each is deleted for good with its forks and children, unless any of them {kept}.")
        session.out.say("A fork or a child goes only with the workflow that it came from.")
    if matched and not dry_run:
        session.confirm("Delete them?", yes=yes, stdin_is_data=selected.used_stdin)
        with on_interrupt(session, _INTERRUPTED, "list", flags=selected.flags(ended)), session.err.busy("Deleting"):
            deleted = await shown.purge(older_than=age or 0, keep_failures=keep_failures)
        await _record(session, "purge", deleted, reason)
        session.out.say((f"Deleted {format_count(deleted, 'workflow')}.", "bold"))
        for each in deleted.kept[:_SAMPLES]:
            session.out.say(str(each))
        if len(deleted.kept) > _SAMPLES:
            session.out.say("Others stay too. --json lists them.")
        if any(each.reason == "unrecovered" for each in deleted.kept):
            session.out.say("--include-failures deletes unrecovered failures too.")
    elif dry_run:
        session.out.say("Nothing was changed.")
    matching_live = session.client.list(_among(selected.filter, _LIVE), limit=_SAMPLES, fold=1)
    live = [info.id async for info in matching_live] if not (age or dry_run) else []
    for id in live:
        session.out.say(f"{id!r} stays, because it hasn't ended.")
    if len(live) == _SAMPLES:
        session.offer("To list all that haven't", "list", flags=selected.flags(_among(selected.filter, _LIVE)))
    stay = [each._asdict() for each in deleted.kept]
    session.document(
        {"matched": matched, "deleted": int(deleted), "kept": stay, "live": live, "unknown_ids": selected.unknown_ids}
    )
    return selected.exit()


def _among(filter: Filter, statuses: tuple[Status, ...]) -> Filter:
    return replace(filter, status=[each for each in statuses if each in (filter.status or statuses)])


async def _preview(session: Session, selected: Selected, filter: Filter, count: int, kind: str) -> int:
    """Shows a few of the matches, and returns their `count`."""
    if not count:
        await check_names(session.client, selected.filter)
        session.out.say(f"No {kind} workflow matches.")
        return 0
    session.out.say(
        (f"{format_count(count, f'{kind} workflow')} {'matches' if count == 1 else 'match'}", "bold"),
        ", such as:" if count > _SAMPLES else ":",
    )
    samples = session.client.list(filter, limit=_SAMPLES, fold=DETAIL_WIDTH)
    show_workflows(session.out, [info async for info in samples], indent=2)
    return count


async def _record(session: Session, verb: str, count: int, reason: str | None) -> None:
    """Without the filter, which may name the very person whose data is to go."""
    await session.client.record_action(verb, "selection", f"of {format_count(count, 'workflow')}", reason=reason)
