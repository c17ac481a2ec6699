"""`fork`, for one workflow and for many."""

from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from forkflow import Filter, ForkPlan, ForkRefused, InvalidArgument, SkipReason, from_json
from forkflow_console.actions.starting import follow
from forkflow_console.exits import Exit
from forkflow_console.fork_options import NO_CAUTION, Caution, Changes, Conduct
from forkflow_console.options import Selection
from forkflow_console.terminal.errors import Refused, report
from forkflow_console.terminal.flags import FORK_FLAGS, SOURCE_FLAGS, Flag, as_flags, flag_name, typed_fields
from forkflow_console.terminal.selecting import Selected, check_names, matching_ids, naming_flags, select
from forkflow_console.terminal.session import Session
from forkflow_console.terminal.waiting import on_interrupt, read_timeout, watch_recovery
from forkflow_console.text import FORK_FIELDS, by_step, fork_options_from_fields, format_count
from forkflow_console.views.recovery import needs_attention, show_plan, show_standing
from forkflow_console.views.remedies import offer_remedies


@dataclass(frozen=True)
class _Order:
    """What was asked for, read and checked."""

    selected: Selected
    options: dict[str, Any]
    flags: list[Flag]  # that say `options` again
    files: dict[str, str]  # of results and input by workflow id
    conduct: Conduct
    timeout: timedelta | None


async def fork(
    session: Session, ids: tuple[str, ...], typed: Selection, changes: Changes, caution: Caution, conduct: Conduct
) -> Exit:
    given = vars(changes) | vars(caution)
    with naming_flags(FORK_FLAGS):
        options = fork_options_from_fields(typed_fields({name: given[name] for name in FORK_FIELDS}))
    if changes.unset_input:
        options["input"] = options.get("input", {}) | dict.fromkeys(changes.unset_input, ...)
    files = dict(typed_fields({"results": changes.results_from, "input": changes.input_from}))
    timeout = read_timeout(conduct.timeout)
    selected = await select(session, typed, ids)
    if selected.is_everything:
        raise InvalidArgument("Say what to fork: an id, or filter flags. --unrecovered selects every failure.")
    order = _Order(selected, options, as_flags(typed_fields(given), FORK_FLAGS), files, conduct, timeout)
    if selected.only_id is not None and caution == NO_CAUTION and not files:
        return await (_plan_one if conduct.dry_run else _fork_one)(session, selected.only_id, order)
    return selected.exit(await _fork_many(session, order))


async def _fork_one(session: Session, id: str, order: _Order) -> Exit:
    try:
        handle = await session.client.fork(id, **order.options)
    except ForkRefused as refusal:
        code = report(refusal)
        offer_remedies(session, refusal.remedies, id, order.flags)
        return code
    session.out.say(
        f"Forked {id} to ", (handle.id, "bold"), f" on version {handle.version}." if handle.version else "."
    )
    for warning in handle.warnings:
        session.err.warn(warning)
        session.offer("To withdraw it", "cancel", handle.id)
    if order.conduct.no_wait:
        session.document(await handle.get())
        session.offer("To wait for it", "wait", handle.id)
        return Exit.OK
    return await follow(session, handle.id, order.timeout)


async def _plan_one(session: Session, id: str, order: _Order) -> Exit:
    plan = await _plan(session, order, id, order.options)
    session.document({"plan": plan})
    session.out.say()
    _offer_ways_round(session, plan, id, order.flags)
    if not plan.forked:
        return Exit.REFUSED
    session.offer("Nothing was changed. To fork it as planned", "fork", id, order.flags)
    return Exit.FAILED if plan.problems else Exit.OK


async def _fork_many(session: Session, order: _Order) -> Exit:
    selected, conduct = order.selected, order.conduct
    filter = selected.filter
    if order.options.keys() & {"results", "input"}:  # so that no later match is forked without them
        filter = replace(filter, ids=await matching_ids(session.client, filter))
    options = _for_each(order, filter)
    plan = await _plan(session, order, filter, options)
    flags = [*selected.flags(renamed=SOURCE_FLAGS), *order.flags]
    if needs_attention(plan.skipped) or plan.problems:
        session.out.say()
        _offer_ways_round(session, plan, None, flags)
    if conduct.dry_run or not plan.forked:
        session.document({"plan": plan, "unknown_ids": selected.unknown_ids})
        return await _stop_at_plan(session, plan, selected, flags)

    if plan.problems and not conduct.ignore_problems:
        session.document({"plan": plan, "unknown_ids": selected.unknown_ids})
        raise Refused("The plan doesn't fit the code, so nothing was changed. --ignore-problems forks all the same.")

    question = f"{'Cancel and fork' if options.get('cancel') else 'Fork'} {format_count(plan.forked, 'workflow')}?"
    session.confirm(question, yes=conduct.yes, stdin_is_data=selected.used_stdin)
    with on_interrupt(session, "Interrupted. To see whether the recovery was created", "recoveries"):
        recovery = await plan.apply(ignore_problems=conduct.ignore_problems)
    session.out.say()
    session.out.say("Created recovery ", (recovery.id, "bold"), ".")
    is_paced = bool(options.keys() & {"canary", "rate"})  # forks are then made only as workers run them
    if not conduct.no_wait:
        progress = await watch_recovery(session, recovery, recovery.finished(order.timeout))
    elif is_paced:
        progress = await recovery.progress()
    else:
        progress = await watch_recovery(session, recovery, recovery.enqueued(order.timeout))
    session.document({"plan": plan, "unknown_ids": selected.unknown_ids, "recovery": await recovery.get()})
    code = show_standing(session, recovery.id, progress)
    if conduct.no_wait and (is_paced or not progress.remaining):  # however far the forks happen to have got
        return Exit.FAILED if needs_attention(plan.skipped) else Exit.OK
    return code


async def _plan(session: Session, order: _Order, target: Any, options: dict[str, Any]) -> ForkPlan[Any]:
    replay = order.conduct.replay
    if replay != "all" and not replay.isdecimal():
        raise InvalidArgument(f"--replay takes a number or all, not {replay!r}.")
    with session.err.busy("Planning"):
        plan: ForkPlan[Any] = await session.client.plan_fork(
            target, replay="all" if replay == "all" else int(replay), **options
        )
    if plan.selected:
        show_plan(session.out, plan)
    return plan


async def _stop_at_plan(session: Session, plan: ForkPlan[Any], selected: Selected, flags: list[Flag]) -> Exit:
    if not plan.selected:
        await check_names(session.client, selected.filter)
        session.out.say("No workflow matches, so there is nothing to fork.")
    elif plan.forked:
        session.out.say()
        anyway: list[Flag] = [("--ignore-problems", None)] if plan.problems else []
        session.offer(f"Nothing was changed. To go ahead{' anyway' * bool(anyway)}", "fork", flags=[*flags, *anyway])
    elif needs_attention(plan.skipped) or (selected.filter.ids and plan.skipped.keys() == {SkipReason.NOT_FAILED}):
        raise Refused("None of them can be forked as it stands, so nothing was changed.")
    else:
        session.out.say("There is nothing to fork.")
    return Exit.FAILED if plan.problems else Exit.OK


def _offer_ways_round(session: Session, plan: ForkPlan[Any], id: str | None, flags: list[Flag]) -> None:
    for reason, remedies in plan.remedies.items():
        if id or needs_attention([reason]):
            offer_remedies(session, remedies, id, flags)
    for problem in plan.problems[:1]:
        offer_remedies(session, problem.remedies, id, flags)
    if id is None and SkipReason.IN_RECOVERY in plan.skipped:
        session.offer("To find the recovery to finish or cancel first", "recoveries")


def _for_each(order: _Order, filter: Filter) -> dict[str, Any]:
    """The options as `fork_many` takes them, with results and input by workflow id."""
    options = dict(order.options)
    for name in options.keys() & {"results", "input"}:
        options[name] = dict.fromkeys(filter.ids or (), options[name])
    for name, path in order.files.items():
        if name in options:
            raise InvalidArgument(f"Use {flag_name(name, FORK_FLAGS)} or --{name}-from, not both.")
        by_id = _read_by_id(f"--{name}-from", path)
        options[name] = {id: by_step(each) for id, each in by_id.items()} if name == "results" else by_id
    return options


def _read_by_id(flag: str, path: str) -> dict[str, dict[str, Any]]:
    try:
        data = from_json(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidArgument(f"{flag}: Can't read {path!r}: {error}") from None
    if not isinstance(data, dict) or not all(isinstance(each, dict) for each in data.values()):
        raise InvalidArgument(f'{flag}: {path!r} should hold JSON by workflow id: {{"bill-7": {{"name": "value"}}}}.')
    return data
