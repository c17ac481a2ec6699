"""One app for each version, which runs whatever program a case's author has now."""

import asyncio
from dataclasses import astuple
from types import SimpleNamespace

import forkflow
from tests.edits.programs import KINDS, Charge


class Declined(Exception):
    pass


class Outage(Exception):
    pass


class Opaque:
    """An argument that the engine can't read."""

    def __init__(self, *parts):
        self.parts = parts


def step_name(kind, version):
    return {"first": "charge", "declared": "pay", "undeclared": "debit"}[version] + f"_{kind}"


def make_app(version, cases):
    app = forkflow.App(version=version)
    steps = SimpleNamespace(charges={}, refunds={})
    for kind in KINDS:
        steps.charges[kind] = _declare_charge(app, kind, cases)

    async def refund(seed, receipt):
        return cases[seed].provider.refund(receipt, forkflow.current().idempotency_key)

    for kind, charge in steps.charges.items():
        steps.refunds[kind] = app.step(name=f"refund_{kind}", once=True, undoes=charge)(refund)
    steps.undeclared_refund = app.step(name="give_back", once=True)(refund)

    @app.step
    async def work(seed, label):
        await _plain_fault(cases[seed], label)

    @app.step
    async def list_items(seed, label):
        await _plain_fault(cases[seed], label)
        node = cases[seed].node(label)
        return [astuple(charge) for charge in node.charges]

    @app.step(undoes=())
    async def alert(seed, label):
        pass

    @app.workflow
    async def part(seed, label):
        case = cases[seed]
        return await _Run(case, steps).block(case.node(label).blocks[0])

    @app.workflow
    async def whole(seed):
        return await _Run(cases[seed], steps).block(cases[seed].author.code.body)

    steps.work, steps.list_items, steps.alert, steps.part = work, list_items, alert, part
    return app


async def _plain_fault(case, label):
    match case.take_fault(label):
        case "crash after" | "crash before":
            await case.crash()
        case str():
            case.failures += 1
            raise Outage(label)


def _declare_charge(app, kind, cases):
    name = step_name(kind, app.version)
    options = {"once_per": "item"} if kind == "per" else {"once": True}
    if app.version == "declared":
        options["formerly"] = step_name(kind, "first")

    async def charge(seed, item, amount, note=None):
        case = cases[seed]
        item, amount, note = item.parts if isinstance(item, Opaque) else (item, amount, note)
        fault = case.take_fault(item)
        if fault in (None, "timeout after", "slip after", "crash after", "slow"):
            key = forkflow.current().idempotency_key
            receipt = case.provider.charge(Charge(item, kind, amount, note), name, key)
        match fault:
            case "declined":
                case.failures += 1
                raise Declined(item)
            case "timeout before" | "timeout after":
                raise TimeoutError
            case "slip after":
                raise KeyError("id")
            case "crash before" | "crash after":
                await case.crash()
            case "slow":
                await asyncio.sleep(0.05)
        return receipt

    step = app.step(name=name, **options)(charge)

    async def find(seed, item, amount, note=None):
        if cases[seed].random.random() < 0.2:
            raise Outage("verify")
        if payment := cases[seed].provider.with_key(forkflow.current().idempotency_key):
            return payment.receipt
        raise forkflow.NotApplied

    if kind == "verified":
        step.verify(delay=0)(find)
    return step


class _Run:
    """Each method returns the receipts that the workflow relies on."""

    def __init__(self, case, steps):
        self._case, self._steps, self._seed = case, steps, case.seed

    async def block(self, nodes):
        return [receipt for node in nodes for receipt in await getattr(self, node.form.replace(" ", "_"))(node)]

    async def _pay(self, charge):
        step = self._steps.charges[charge.kind]
        if charge.kind == "opaque":
            receipt = await step(self._seed, Opaque(charge.item, charge.amount, charge.note), 0)
        else:
            receipt = await step(self._seed, charge.item, charge.amount, charge.note)
        self._case.provider.check_receipt(charge.item, receipt)
        return [receipt]

    async def _together(self, coroutines, fails_fast):
        outcomes = await asyncio.gather(*coroutines, return_exceptions=not fails_fast)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return [receipt for outcome in outcomes for receipt in outcome]

    async def charge(self, node):
        return await self._pay(node.charges[0])

    async def plain(self, node):
        await self._steps.work(self._seed, node.label)
        return []

    async def sleep(self, node):
        await (forkflow.sleep if node.flag else asyncio.sleep)(0.001)
        return []

    async def loop(self, node):
        charges = [Charge(*each) for each in await self._steps.list_items(self._seed, node.label)]
        if node.flag:
            return await self._together(map(self._pay, charges), fails_fast=False)
        return [receipt for charge in charges for receipt in await self._pay(charge)]

    async def handled(self, node):
        try:
            return await self.charge(node)
        except Declined:
            await self._steps.alert(self._seed, node.label)
            return []

    async def impatient(self, node):
        try:
            async with asyncio.timeout(0.02):
                return await self.charge(node)
        except TimeoutError:
            return await self.charge(node)

    async def parallel(self, node):
        return await self._together(map(self.block, node.blocks), fails_fast=node.flag)

    async def task(self, node):
        return await asyncio.create_task(self.block(node.blocks[0]))

    async def child(self, node):
        return await self._steps.part(self._seed, node.label)

    async def retried_child(self, node):
        try:
            return await self.child(node)
        except (Declined, Outage):
            return await self.child(node)

    async def saga(self, node):
        (receipt,) = await self.charge(node)
        try:
            return [receipt, *await self.block(node.blocks[0])]
        except (Declined, Outage):
            declared = self._steps.refunds[node.charges[0].kind]
            await (self._steps.undeclared_refund if node.flag else declared)(self._seed, receipt)
            raise

    async def patch(self, node):
        return await self.block(node.blocks[0 if await forkflow.patched(node.label) else 1])
