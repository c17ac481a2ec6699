"""Queues, schedules, workers, and the doctor's report."""

from collections import defaultdict

from forkflow import DatabaseInfo, MisfitGroup, QueueInfo, Rate, ScheduleInfo, Stranded, WorkerInfo
from forkflow_console.terminal.flags import Flag
from forkflow_console.terminal.screen import Part, Screen
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_age, format_count, format_rate, format_time, shorten
from forkflow_console.views.parts import capped
from forkflow_console.views.remedies import live_versions

_GOOD, _ODD, _BAD = ("ok    ", "green"), ("note  ", "yellow"), ("FAIL  ", "bold red")
_NO_WORKER = "No worker is live. Start one with `forkflow worker module:app`."
_UNDER = len(_GOOD[0])


def show_queues(screen: Screen, queues: list[QueueInfo]) -> None:
    screen.table(
        ["QUEUE", "STATE", "READY", "RUNNING", "WAITING", "LIMIT", "PER KEY"],
        (
            [
                queue.name,
                _state(queue.paused),
                capped(queue.ready),
                f"{queue.running:,}",
                capped(queue.waiting),
                _limit(queue.concurrency, queue.rate),
                _limit(queue.per_key.concurrency, queue.per_key.rate) if queue.per_key else "",
            ]
            for queue in queues
        ),
        right=["READY", "RUNNING", "WAITING"],
        empty="No queue is declared or has work.",
    )


def show_schedules(screen: Screen, schedules: list[ScheduleInfo]) -> None:
    screen.table(
        ["SCHEDULE", "WORKFLOW", "STATE", "CRON", "ZONE", "CATCH UP", "NEXT", "AT"],
        (
            [
                each.name,
                each.workflow,
                _state(each.paused) if each.is_declared or each.is_dynamic else ("undeclared", "yellow"),
                each.cron,
                each.timezone,
                each.catch_up,
                *(["", ""] if each.paused else [format_age(each.next_at), format_time(each.next_at)]),
            ]
            for each in schedules
        ),
        optional=["AT", "CATCH UP", "WORKFLOW"],
        empty="There are no schedules.",
    )


def show_workers(screen: Screen, workers: list[WorkerInfo]) -> None:
    screen.table(
        ["VERSION", "PROCESS", "STARTED", "RUNNING", "QUEUES", "WORKFLOWS"],
        (
            [
                worker.version,
                worker.process,
                format_age(worker.started_at),
                f"{worker.running:,}",
                "all" if worker.queues is None else ", ".join(worker.queues),
                ", ".join(worker.workflows),
            ]
            for worker in workers
        ),
        right=["RUNNING"],
        optional=["STARTED"],
        clip=True,
        empty=_NO_WORKER,
    )


def show_checkup(
    session: Session,
    database: DatabaseInfo,
    workers: list[WorkerInfo],
    stranded: list[Stranded],
    misfits: list[MisfitGroup],
    paused: list[QueueInfo],
) -> None:
    out = session.out
    out.finding(_GOOD, f"Connected to {database.address}")
    out.finding(_GOOD, f"PostgreSQL {database.server_version}{', through a pooler' if database.is_pooled else ''}")
    out.finding(_GOOD, f"Schema {database.schema} is at version {database.schema_version}")
    by_version = defaultdict(list)
    for worker in workers:
        by_version[worker.version].append(worker)
    for version, alike in by_version.items():
        names = shorten(", ".join(sorted({name for worker in alike for name in worker.workflows})), 200)
        out.finding(_GOOD, f"{format_count(len(alike), 'worker')} on version {version}, for {names}")
    for worker in workers:
        for problem in worker.problems:
            out.finding(_BAD, f"Worker {worker.process} isn't healthy. {problem}")
    if not workers:
        out.finding(_ODD, _NO_WORKER)
    for queue in paused:
        out.finding(_ODD, f"Queue {queue.name} is paused, with {capped(queue.ready)} ready")
        session.offer("To resume it", "queues resume", queue.name, indent=_UNDER)
    for lane in stranded:
        version = f" on version {lane.version}" if lane.version else ""
        out.finding(
            _BAD, f"No live worker can run {capped(lane.count)} of {lane.workflow}{version} in queue {lane.queue}"
        )
        _offer_rescue(session, lane, workers)
    for group in misfits:
        place = f" at step {group.step}" if group.step else ""
        out.finding(
            _ODD,
            f"Version {group.target} doesn't fit {group.count:,} of {group.workflow} on version {group.version}: "
            f"{group.error}{place}, such as {', '.join(group.sample_ids)}",
        )
        to: list[Flag] = [("--to", group.target)]
        session.offer("To see why", "upgrade", group.sample_ids[0], flags=to, indent=_UNDER)
    if not stranded:
        out.finding(_GOOD, "No work is stranded")


def _offer_rescue(session: Session, lane: Stranded, workers: list[WorkerInfo]) -> None:
    flags: list[Flag] = [("--workflow", lane.workflow), ("--queue", lane.queue), ("--status", "pending,waiting")]
    own: list[Flag] = [("--version", lane.version)] if lane.version else []
    session.offer("Start a worker for them. To list them", "list", flags=[*flags, *own], indent=_UNDER)
    serving = [worker for worker in workers if worker.queues is None or lane.queue in worker.queues]
    for version in live_versions(serving, lane.workflow):
        move: list[Flag] = [*flags, *own, ("--to", version)]
        session.offer(f"Or upgrade them to {version}", "upgrade", flags=move, indent=_UNDER)


def _state(is_paused: bool) -> Part:
    return ("paused", "yellow") if is_paused else "active"


def _limit(concurrency: int | None, rate: Rate | None) -> str:
    limits = [f"{concurrency:,} at once" if concurrency else "", format_rate(rate) if rate else ""]
    return ", ".join(filter(None, limits))
