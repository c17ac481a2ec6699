"""Where a fork cuts loops, parallel branches, handled errors and compensations."""

import asyncio
from contextlib import asynccontextmanager, suppress

import anyio
import pytest

import forkflow
from forkflow import ForkRefused
from forkflow_workers import Worker
from tests.support import ended, until


class Script:
    """Steps `do` and `pay` (once) fail for the labels in `broken`, and hang for those in `stuck`."""

    def __init__(self, app, client, url):
        self.app, self.client, self.url = app, client, url
        self.broken, self.stuck, self.runs = set(), set(), []
        self.do, self.undo = app.step(name="do")(self._work), app.step(name="undo")(self._work)
        self.pay = app.step(name="pay", once=True)(self._work)

    async def _work(self, label, after=None):
        self.runs.append(label)
        if after:
            await until(lambda: self._has_ended(after))
        await until(lambda: label not in self.stuck)
        if label in self.broken:
            raise ValueError(label)
        return label

    async def _has_ended(self, label):
        steps = await self.client.steps(forkflow.current().workflow_id)
        return any(label in (step.result, step.error and step.error.message) for step in steps)

    @asynccontextmanager
    async def run(self, body, broken=(), stuck=(), ends="ERROR"):
        """Run the body with its faults, then mend them."""
        self.broken, self.stuck = set(broken), set(stuck)
        flow = self.app.workflow(body)
        async with Worker(self.app, self.url):
            self.source = await ended(await self.client.start(flow()))
            assert self.source.status == ends, self.source.error
            self.broken, self.stuck = set(), set()
            yield

    async def reruns(self, *arguments, **options):
        self.runs.clear()
        await (await self.client.fork(self.source.id, *arguments, **options)).result(timeout=10)
        return sorted(self.runs)


@pytest.fixture
def s(app, client, url):
    return Script(app, client, url)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [11, 12]),
        ({"from_step": "do"}, [11, 12]),
        ({"from_step": "do", "every_call": True}, list(range(1, 13))),
        ({"from_step": 8}, [9, 10, 11, 12]),
    ],
)
async def test_the_good_calls_of_a_loop_stay(s, options, expected):
    async def body():
        for month in range(1, 13):
            await s.do(month)

    async with s.run(body, broken=[11]):
        assert await s.reruns(**options) == expected


@pytest.mark.parametrize("reraise", ["from", "context", "from None"])
async def test_handled_errors_stay_and_a_reraised_one_goes(s, reraise):
    async def body():
        with suppress(ValueError):
            await s.do("optional")
        try:
            await s.do("needed")
        except ValueError as error:
            if reraise == "context":
                raise RuntimeError("wrapped")  # noqa: B904
            raise RuntimeError("wrapped") from error if reraise == "from" else None

    async with s.run(body, broken=["optional", "needed"]):
        assert s.source.failed_step == "do"
        assert await s.reruns() == ["needed"]


async def test_when_no_step_failed_every_checkpoint_stays(s):
    async def body():
        await s.do("first")
        if "between" in s.broken:
            raise KeyError("between")
        await s.do("second")

    async with s.run(body, broken=["between"]):
        assert s.source.failed_step is None
        assert await s.reruns() == ["second"]


@pytest.mark.parametrize("from_step", [None, "undo"])
async def test_parallel_work_that_succeeded_after_the_failure_is_kept(s, from_step):
    async def side(name):
        await s.do(f"{name}1", after="middle")
        await s.do(f"{name}2")

    async def middle():
        await s.do("before")
        await s.undo("middle")
        await s.do("rest")

    async def body():
        for outcome in await asyncio.gather(side("a"), middle(), side("c"), return_exceptions=True):
            if outcome:
                raise outcome
        await s.do("joined")

    async with s.run(body, broken=["middle"]):
        assert await s.reruns(from_step) == ["joined", "middle", "rest"]


async def test_a_handled_branch_of_a_workflow_that_succeeded_reruns_with_what_follows_the_join(s):
    async def body():
        await asyncio.gather(s.do("a", after="b"), s.undo("b"), s.do("c", after="b"), return_exceptions=True)
        await s.do("joined")

    async with s.run(body, broken=["b"], ends="SUCCESS"):
        assert await s.reruns("undo") == ["b", "joined"]


async def test_a_named_step_that_did_not_fail_is_cut_in_each_branch(s):
    async def branch(name):
        await s.do(f"{name} kept")
        await s.undo(f"{name} cut")
        await s.do(f"{name} after")

    async def body():
        await asyncio.gather(branch("a"), branch("b"), s.undo("c cut"), s.undo("d cut"))

    async with s.run(body, ends="SUCCESS"):
        assert await s.reruns("undo") == ["a after", "a cut", "b after", "b cut", "c cut", "d cut"]


async def test_errors_that_came_too_late_for_the_workflow_are_repaired_too(s):
    async def body():
        await asyncio.gather(s.do("a"), s.do("b"), s.do("c", after="a"), s.do("fine", after="c"))

    async with s.run(body, broken="abc"):
        assert await s.reruns() == ["a", "b", "c"]


@pytest.mark.parametrize("kind", ["asyncio", "anyio"])
async def test_steps_that_the_failure_cancelled_run_again_and_a_lost_race_does_not(s, kind):
    async def body():
        with suppress(TimeoutError):
            await asyncio.wait_for(s.do("lost"), 0.02)
        calls = [("done",), ("failed", "done"), ("cancelled",)]
        async with asyncio.TaskGroup() if kind == "asyncio" else anyio.create_task_group() as group:
            for arguments in calls:
                group.create_task(s.do(*arguments))

    async with s.run(body, broken=["failed"], stuck=["lost", "cancelled"]):
        assert await s.reruns() == ["cancelled", "failed"]


@pytest.mark.parametrize("kind", ["wait_for", "timeout", "fail_after"])
async def test_the_steps_that_a_fatal_timeout_cancelled_run_again_under_a_new_timer(s, kind):
    async def body():
        await s.do("first")
        seconds = 0.05 if s.stuck else 60
        if kind == "wait_for":
            await asyncio.wait_for(asyncio.gather(s.do("a"), s.do("b")), seconds)
        elif kind == "timeout":
            async with asyncio.timeout(seconds):
                await asyncio.gather(s.do("a"), s.do("b"))
        else:
            with anyio.fail_after(seconds):
                await asyncio.gather(s.do("a"), s.do("b"))

    async with s.run(body, stuck="ab"):
        assert (s.source.error.type, s.source.failed_step) == ("TimeoutError", "do")
        assert await s.reruns() == ["a", "b"]


async def test_branches_behind_a_semaphore_keep_their_results(s):
    async def body():
        limit = asyncio.Semaphore(1)

        async def branch(name):
            async with limit:
                await s.do(name)
                await s.undo("the same everywhere")
                await s.pay(f"pay {name}")

        for outcome in await asyncio.gather(*map(branch, "abc"), return_exceptions=True):
            if outcome:
                raise outcome

    async with s.run(body, broken="a"):
        assert await s.reruns() == ["a", "pay a", "the same everywhere"]


async def test_once_successes_in_later_batches_survive_the_repair_of_an_earlier_one(s):
    async def customer(name):
        await s.do(name)
        await s.pay(f"pay {name}")

    async def body():
        for batch in ("ab", "cd"):
            await asyncio.gather(*map(customer, batch), return_exceptions=True)

    async with s.run(body, broken="a", ends="SUCCESS"):
        assert await s.reruns("do", allow_new="pay") == ["a", "b", "c", "d", "pay a"]


@pytest.mark.parametrize("from_step", [None, "do", "pay", 0])
@pytest.mark.parametrize("style", ["except", "finally", "flag", "swallowed", "parallel"])
async def test_a_compensated_failure_is_refused_until_the_compensation_is_discarded(s, style, from_step):
    async def refund():
        await s.undo("refund")

    async def body():
        await s.pay("charge")
        failure, shipped = None, False
        try:
            shipped = await s.do("ship")
        except ValueError as error:
            failure = error
            if style in ("except", "swallowed", "parallel"):
                await (asyncio.gather(refund()) if style == "parallel" else refund())
            if style not in ("flag", "swallowed"):
                raise
        finally:
            if style == "finally" and not shipped:
                await refund()
        if style == "flag" and failure:
            await refund()
            raise failure

    async with s.run(body, broken=["ship"], ends="SUCCESS" if style == "swallowed" else "ERROR"):
        if style == "swallowed" and from_step is None:
            assert await s.reruns() == []
            return
        with pytest.raises(ForkRefused, match="'undo' succeeded after the failure") as refusal:
            await s.reruns(from_step)
        undone, nothing = (remedy.options for remedy in refusal.value.remedies)
        assert (undone["undone"], nothing["discard"]) == (["pay"], ["undo"])
        if from_step == "pay":
            assert await s.reruns(**undone) == ["charge", "ship"]
        else:
            assert await s.reruns(**nothing) == ["ship"]


async def test_a_compensation_for_an_error_of_the_workflows_own_code_is_not_forgotten(s):
    async def body():
        await s.pay("charge")
        try:
            if "bug" in s.broken:
                raise KeyError("bug")
            await s.do("ship")
        except KeyError:
            await s.undo("refund")
            raise

    async with s.run(body, broken=["bug"]):
        with pytest.raises(ForkRefused, match="'undo' succeeded after the failure"):
            await s.reruns()
        assert await s.reruns(discard="undo") == ["ship"]


async def test_a_failed_fallback_is_repaired_and_the_error_that_it_handled_stays(s):
    async def body():
        try:
            await s.do("primary")
        except ValueError:
            await s.do("prepare")
            await s.undo("fallback")

    async with s.run(body, broken=["primary", "fallback"]):
        assert await s.reruns() == ["fallback"]


async def test_forks_of_forks_hold_one_whole_history(s, client):
    async def body():
        return [await s.do(number) for number in range(1, 13)]

    async with s.run(body, broken=[1]):
        latest = s.source
        for number in range(2, 14):
            s.broken = {number}
            latest = await ended(await client.fork(latest.id))
    assert latest.result == [step.result for step in await client.steps(latest.id)] == list(range(1, 13))
    assert sorted(s.runs) == sorted([*range(1, 13)] * 2)
    assert latest.id.count("~fork") == 1
