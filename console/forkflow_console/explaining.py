"""Says what a live workflow is doing, or why it waits."""

from dataclasses import dataclass

from forkflow import Client, Doing, Filter, Status, WorkflowInfo
from forkflow_console.text import format_age, format_count

_NAMED = 3


@dataclass(frozen=True)
class Explanation:
    state: str  # its status, or HELD
    sentence: str | None = None
    recovery: str | None = None  # that keeps it back


async def explain(client: Client, info: WorkflowInfo) -> Explanation:
    if info.finished_at:
        return Explanation(info.status)
    doing = await client.doing(info.id)
    if doing.held_before and info.status == Status.WAITING:
        return Explanation(
            "HELD", f"It is held before {doing.held_before} until its recovery releases it.", doing.recovery
        )
    if info.status == Status.PENDING:
        sentence = await _why_pending(client, info, doing)
    elif info.status == Status.RUNNING and (doing.running or not (doing.waiting or doing.retrying)):
        sentence = (
            f"It is running {', '.join(doing.running) + ' ' if doing.running else ''}on {doing.process or 'a worker'}."
        )
    else:
        sentence = _why_waiting(info, doing)
    stopping = "It has been asked to stop, and is cleaning up. " * doing.is_cleaning_up
    return Explanation(info.status, stopping + sentence, doing.recovery)


async def first_children(client: Client, id: str, limit: int, fold: int) -> list[WorkflowInfo]:
    """Those that failed come first, since they are what someone is looking for."""
    filters = Filter(parent=id, status=Status.ERROR, superseded=False), Filter(parent=id)
    found = {child.id: child for each in filters async for child in client.list(each, limit=limit, fold=fold)}
    return list(found.values())[:limit]


async def _why_pending(client: Client, info: WorkflowInfo, doing: Doing) -> str:
    if doing.recovery and not info.started_at and (await client.recovery(doing.recovery).progress()).reason:
        return "It hasn't started, because its recovery is paused."
    if info.wake_at:
        return f"It is delayed, and is due {format_age(info.wake_at)}."
    queue = next((each for each in await client.queues(count_to=1) if each.name == info.queue), None)
    if queue and queue.paused:
        return f"Its queue, {info.queue}, is paused."
    if not any(
        info.workflow in worker.workflows
        and info.version in (None, worker.version)
        and (worker.queues is None or info.queue in worker.queues)
        for worker in await client.workers()
    ):
        version = f" on version {info.version}" if info.version else ""
        return f"No live worker runs {info.workflow}{version} in the queue {info.queue}."
    if queue and (queue.concurrency or queue.rate or queue.per_key):
        return f"It waits for its turn under the limits of the queue {info.queue}."
    return "It waits for a worker to have a free slot."


def _why_waiting(info: WorkflowInfo, doing: Doing) -> str:
    reasons = [*(f"another attempt of {name}" for name in doing.retrying), *(_wait(*each) for each in doing.waiting)]
    if len(reasons := list(dict.fromkeys(reasons))) > _NAMED:
        reasons[_NAMED:] = [f"at least {format_count(len(reasons) - _NAMED, 'other thing')}"]
    if not reasons:
        reasons = ["a timer" if info.wake_at else "its recovery's hold" if doing.recovery else "news from its tree"]
    wakes = f" It wakes {format_age(info.wake_at)} at the latest." if info.wake_at else ""
    return f"It waits for {', and for '.join(reasons)}.{wakes}"


def _wait(kind: str, topic: str | None) -> str:
    waits = {"receive": f"a message on {topic}", "child": f"its child {topic}", "sleep": "the end of a sleep"}
    return waits.get(kind, "other workflows in its tree")
