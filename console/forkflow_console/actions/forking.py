"""`fork`, for one workflow and for many."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from forkflow import ForkPlan, ForkRefused, InvalidArgument, SkipReason, from_json
from forkflow_console.actions.starting import follow
from forkflow_console.exits import Exit
from forkflow_console.fork_options import NO_CAUTION, Caution, Changes, Conduct
from forkflow_console.options import Selection
from forkflow_console.planning import Order
from forkflow_console.terminal.errors import Refused, report
from forkflow_console.terminal.flags import FORK_FLAGS, SOURCE_FLAGS, Flag, as_flags, flag_name, typed_fields
from forkflow_console.terminal.selecting import Selected, check_names, naming_flags, select
from forkflow_console.terminal.session import Session
from forkflow_console.terminal.waiting import on_interrupt, read_timeout, watch_recovery
from forkflow_console.text import FORK_FIELDS, by_step, fork_options_from_fields, format_count
from forkflow_console.text.states import needs_attention
from forkflow_console.views.plans import show_plan
from forkflow_console.views.recovery import show_standing
from forkflow_console.views.remedies import offer_remedies


async def fork(
    session: Session, ids: tuple[str, ...], typed: Selection, changes: Changes, caution: Caution, conduct: Conduct
) -> Exit:
    given = vars(changes) | vars(caution)
    options, flags = read_options(given), as_flags(typed_fields(given), FORK_FLAGS)
    if changes.unset_input:
        options["input"] = options.get("input", {}) | dict.fromkeys(changes.unset_input, ...)
    files = dict(typed_fields({"results": changes.results_from, "input": changes.input_from}))
    selected = await select(session, typed, ids)
    if selected.is_everything:
        raise InvalidArgument("Say what to fork: an id, or filter flags. --unrecovered selects every failure.")
    if (id := selected.only_id) is not None and caution == NO_CAUTION and not files:
        return await (_plan_one if conduct.dry_run else _fork_one)(session, id, options, flags, conduct)
    by_id = _read_files(files, options)
    order = await Order.alike_for_all(session.client, selected.filter, options)
    order = replace(order, options=order.options | by_id)
    return selected.exit(
        await _fork_many(session, order, selected, [*selected.flags(renamed=SOURCE_FLAGS), *flags], conduct)
    )


def read_options(given: dict[str, Any]) -> dict[str, Any]:
    with naming_flags(FORK_FLAGS):
        return fork_options_from_fields(typed_fields({name: given.get(name) for name in FORK_FIELDS}))


async def _fork_one(session: Session, id: str, options: dict[str, Any], flags: list[Flag], conduct: Conduct) -> Exit:
    timeout = read_timeout(conduct.timeout)
    try:
        handle = await session.client.fork(id, **options)
    except ForkRefused as refusal:
        code = report(refusal)
        offer_remedies(session, refusal.remedies, id, flags)
        return code
    await Order(id, options).record(session.client)
    session.out.say(
        f"Forked {id} to ", (handle.id, "bold"), f" on version {handle.version}." if handle.version else "."
    )
    for warning in handle.warnings:
        session.err.warn(warning)
        session.offer("To withdraw it", "cancel", handle.id)
    if conduct.no_wait:
        session.document(await handle.get())
        session.offer("To wait for it", "wait", handle.id)
        return Exit.OK
    return await follow(session, handle.id, timeout)


async def _plan_one(session: Session, id: str, options: dict[str, Any], flags: list[Flag], conduct: Conduct) -> Exit:
    plan = await make_and_show_plan(session, Order(id, options), conduct)
    session.document({"plan": plan})
    session.out.say()
    _offer_ways_round(session, plan, id, flags)
    if not plan.forked:
        return Exit.REFUSED
    session.offer("Nothing was changed. To fork it as planned", "fork", id, flags)
    return Exit.FAILED if plan.problems else Exit.OK


async def _fork_many(session: Session, order: Order, selected: Selected, flags: list[Flag], conduct: Conduct) -> Exit:
    plan = await make_and_show_plan(session, order, conduct)
    if needs_attention(plan.skipped) or plan.problems:
        session.out.say()
        _offer_ways_round(session, plan, None, flags)
    document = {"plan": plan, "unknown_ids": selected.unknown_ids}
    if conduct.dry_run or not plan.forked:
        session.document(document)
        return await _stop_at_plan(session, plan, selected, flags)
    return await confirm_and_watch(session, order, plan, conduct, document, stdin_is_data=selected.used_stdin)


async def make_and_show_plan(session: Session, order: Order, conduct: Conduct) -> ForkPlan[Any]:
    if conduct.replay != "all" and not conduct.replay.isdecimal():
        raise InvalidArgument(f"--replay takes a number or all, not {conduct.replay!r}.")
    with session.err.busy("Planning"):
        plan = await order.plan(session.client, "all" if conduct.replay == "all" else int(conduct.replay))
    if plan.selected:
        show_plan(session.out, plan, order.options)
    return plan


async def confirm_and_watch(
    session: Session,
    order: Order,
    plan: ForkPlan[Any],
    conduct: Conduct,
    document: dict[str, Any],
    *,
    stdin_is_data: bool,
) -> Exit:
    """`document` is what --json prints, with the recovery added."""
    timeout = read_timeout(conduct.timeout)
    if plan.problems and not conduct.ignore_problems:
        session.document(document)
        raise Refused("The plan doesn't fit the code, so nothing was changed. --ignore-problems forks all the same.")
    question = (
        f"{'Cancel and fork' if order.options.get('cancel') else 'Fork'} {format_count(plan.forked, 'workflow')}?"
    )
    session.confirm(question, yes=conduct.yes, stdin_is_data=stdin_is_data)
    with on_interrupt(session, "Interrupted. To see whether the recovery was created", "recoveries"):
        made = await order.confirm(session.client, plan, ignore_problems=conduct.ignore_problems)
    recovery = session.client.recovery(made.id)
    session.out.say()
    session.out.say("Created recovery ", (recovery.id, "bold"), ".")
    is_paced = bool(order.options.keys() & {"canary", "rate"})  # forks are then made only as workers run them
    if not conduct.no_wait:
        progress = await watch_recovery(session, recovery, recovery.finished(timeout))
    elif is_paced:
        progress = await recovery.progress()
    else:
        progress = await watch_recovery(session, recovery, recovery.enqueued(timeout))
    session.document(document | {"recovery": await recovery.get()})
    code = show_standing(session, recovery.id, progress)
    if conduct.no_wait and (is_paced or not progress.remaining):  # however far the forks happen to have got
        return Exit.FAILED if needs_attention(plan.skipped) else Exit.OK
    return code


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
    for recovery in plan.open_recoveries:
        session.offer("To see the recovery to finish or cancel first", "recoveries show", recovery)


def _read_files(files: dict[str, str], options: dict[str, Any]) -> dict[str, Any]:
    """The results and input that are given by workflow id."""
    found = {}
    for name, path in files.items():
        if name in options:
            raise InvalidArgument(f"Use {flag_name(name, FORK_FLAGS)} or --{name}-from, not both.")
        by_id = _read_by_id(f"--{name}-from", path)
        found[name] = {id: by_step(each) for id, each in by_id.items()} if name == "results" else by_id
    return found


def _read_by_id(flag: str, path: str) -> dict[str, dict[str, Any]]:
    try:
        data = from_json(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InvalidArgument(f"{flag}: Can't read {path!r}: {error}") from None
    if not isinstance(data, dict) or not all(isinstance(each, dict) for each in data.values()):
        raise InvalidArgument(f'{flag}: {path!r} should hold JSON by workflow id: {{"bill-7": {{"name": "value"}}}}.')
    return data
