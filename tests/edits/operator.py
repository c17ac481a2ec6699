"""An operator who edits, forks and follows remedies until a case's workflow succeeds.

She follows any remedy that doesn't repeat an effect. Where one depends on a fact, as "if it took effect" does, she
asks the provider and answers truly.
"""

import re
from dataclasses import replace

from forkflow import Call, Filter, ForkRefused, Remedy
from tests.edits.apps import step_name
from tests.edits.programs import KINDS, VERSIONS

_MOST_ROUNDS = 150
_MOST_REFUSALS = 6
_REFUND = re.compile("give_back|refund")
_IN_DOUBT = """
    SELECT latest.id, step, key::text FROM forkflow.effect, LATERAL (
        SELECT id FROM forkflow.run WHERE key = (SELECT * FROM forkflow.latest(lineage))
    ) AS latest
    WHERE root = $1 AND state IN ('STARTED', 'UNKNOWN') AND ruling IS NULL ORDER BY seq
"""
_FAILED = "SELECT id FROM forkflow.run WHERE root = $1 AND status = 'ERROR'"


class Operator:
    def __init__(self, case, client, until_idle):
        self._case, self._client, self._until_idle = case, client, until_idle
        self._random, self._provider, self._note = case.random, case.provider, case.story.append
        self._tried = set()

    async def see_through(self):
        case = self._case
        first = await self._client.start(Call("whole", seed=case.seed), id=f"seed{case.seed}", version="first")
        self._root = await case.pool.fetchval("SELECT key FROM forkflow.run WHERE id = $1", first.id)
        adventures, failures, has_turned = self._random.randint(1, 4), 0, False
        for round in range(_MOST_ROUNDS):
            await self._until_idle(self._root)
            info = await (await first.latest()).get()
            self._note(f"{info.id} {info.status} {info.error.type + ': ' + info.error.message if info.error else ''}")
            if info.status == "SUCCESS":
                self._provider.check_success(info.result)
            elif case.author.is_careful and info.error and info.error.type == "ReplayMismatch":
                # A new failure can turn the code away from an effect that it made before, which must stop it.
                has_turned = has_turned or (round > 0 and case.failures > failures)
                self._provider.faults += [] if has_turned else ["refused safe code"]
            if case.failures > failures:  # the same problem may now have another cause
                self._tried.clear()
            failures = case.failures
            if self._provider.faults or (info.status == "SUCCESS" and round >= adventures):
                return
            await (self._venture(info) if round < adventures else self._repair(info))
        self._provider.faults.append("no remedy led to the end")

    async def _venture(self, info):
        case, random = self._case, self._random
        for _ in range(random.choice([0, 1, 1, 2])):
            case.author.edit()
            self._note(f"edited {case.author.edits[-1]}")
        case.add_faults(random.choice([0, 0, 1]))
        steps = await self._client.steps(info.id)
        cuts = [None, None, 0, *random.sample([step.name for step in steps], min(len(steps), 2))]
        options = {"from_step": random.choice([*cuts, random.randrange(len(steps) or 1)])}
        if random.random() < 0.15:
            options["trust_checkpoints"] = True
        await self._fork(info.id, options, in_bulk=info.status == "ERROR" and random.random() < 0.3)

    async def _repair(self, info):
        if info.error and info.error.remedies:
            await self._follow(info.id, info.error.message, info.error.remedies, _MOST_REFUSALS)
        else:
            await self._fork(info.id, {}, in_bulk=info.status == "ERROR" and self._random.random() < 0.1)

    async def _fork(self, id, options, refusals_left=_MOST_REFUSALS, *, in_bulk=False):
        options = {"version": self._case.author.code.version} | options
        self._note(f"fork {id} {options}{' in bulk' * in_bulk}")
        try:
            if in_bulk:  # every failure in the tree, children too
                failed = [row["id"] for row in await self._case.pool.fetch(_FAILED, self._root)]
                plan = await self._client.plan_fork(Filter(ids=failed), replay=0, **options)
                await (await plan.apply()).finished(timeout=60)
            else:
                await self._client.fork(id, **options)
        except ForkRefused as refusal:
            self._note(f"refused: {refusal.problem}")
            if not refusal.remedies:
                self._provider.faults.append("a refusal without a remedy")
            elif refusals_left:
                await self._follow(id, refusal.problem, refusal.remedies, refusals_left - 1)

    async def _follow(self, id, problem, remedies, refusals_left):
        """She doesn't try again what has led back to the same problem."""
        true = [
            answer for remedy in remedies if (answer := await self._answered(remedy.workflow_id or id, problem, remedy))
        ]
        attempts = {re.sub(r"~fork\d+", "", f"{problem} {remedy}"): remedy for remedy in true}
        if untried := sorted(attempts.keys() - self._tried):
            self._tried.add(chosen := self._random.choice(untried))
            remedy = attempts[chosen]
        else:
            remedy = await self._last_resort()
        await self._fork(remedy.workflow_id or id, remedy.options, refusals_left)

    async def _answered(self, id, problem, remedy):
        """The remedy with its blanks filled in, if what it supposes is so."""
        options = dict(remedy.options)
        if options.get("branch") or any(_REFUND.match(name) for name in options.get("discard", ())):
            return None
        if ... in options.get("results", {}).values():
            found = {key: value for key, value in options["results"].items() if value is not ...}
            for key in options["results"].keys() - found.keys():
                found[key] = await self._result_for(id, key)
            options["results"] = found
            return replace(remedy, options=options) if None not in found.values() else None
        if not remedy.repeats_effects:
            return remedy
        if "undid nothing" in remedy.consequence:  # no program here has a fallback
            return remedy
        if "was undone" in remedy.consequence or "were undone" in remedy.consequence:
            return await self._as_undone(id, remedy) if _REFUND.search(problem) else None
        if "under the same key" in remedy.consequence:
            steps = [*options.get("rerun", ()), *options.get("rerun_doubts", ())]
            doubts = [each for each in await self._doubts() if each["step"] in steps]
            return remedy if doubts and not any(self._provider.with_key(each["key"]) for each in doubts) else None
        if "any other new arguments" in remedy.consequence and self._is_as_it_was_paid():
            # She has checked today's code, so she keeps no list of items that earlier code made.
            return replace(remedy, options=options | {"from_step": 0})
        return None

    async def _doubts(self, id=None):
        return [each for each in await self._case.pool.fetch(_IN_DOUBT, self._root) if id in (None, each["id"])]

    async def _payments_in_doubt(self, id):
        unknown = [step for step in await self._client.steps(id) if step.status == "UNKNOWN" and step.once]
        return [
            (step, self._provider.with_key(each["key"]))
            for step, each in zip(unknown, await self._doubts(id), strict=False)
        ]

    async def _result_for(self, id, key):
        if named := [
            payment for step, payment in await self._payments_in_doubt(id) if key in (step.name, step.position)
        ]:
            return named[0].receipt if len(named) == 1 and named[0] else None
        error = (await self._client.get(id)).error
        stopped = re.findall(
            r'runs [^{]*for {[^}]*"item":"([^"]+)"', " ".join(map(str, error.remedies if error else ()))
        )
        payment = stopped and self._provider.in_force(stopped[0])
        return payment.receipt if payment else None

    async def _as_undone(self, id, remedy):
        """She names each refunded call by its position, in the workflow that made it."""
        for holder in [id, *[row["id"] for row in await self._case.pool.fetch(_FAILED, self._root)]]:
            steps = await self._client.steps(holder)
            receipts = [step for step in steps if step.once and step.result and not _REFUND.match(step.name)]
            undone = [step.position for step in receipts if self._provider.payment(step.result).is_refunded]
            if undone and not (await self._client.get(holder)).forked_to:
                kept = {name: value for name, value in remedy.options.items() if holder == id and name != "undone_all"}
                return replace(remedy, options=kept | {"undone": undone}, workflow_id=holder)
        return None

    def _paid_otherwise(self, code):
        for charge in code.charges():
            payment = self._provider.in_force(charge.item)
            names = {
                step_name(charge.kind, each)
                for each in ({"first", "declared"} if code.version == "declared" else {code.version})
            }
            if payment and (payment.charge != charge or payment.step not in names or charge.kind == "opaque"):
                yield charge, payment

    def _is_as_it_was_paid(self):
        """Then a call with new arguments is truly a new payment."""
        return not any(self._paid_otherwise(self._case.author.code))

    async def _last_resort(self):
        """Settle all of one workflow's doubts at once. Or else make the code fit what was paid, and start over."""
        if doubts := await self._doubts():
            doubt = self._random.choice(doubts)
            payments = await self._payments_in_doubt(doubt["id"])
            results = {step.position: payment.receipt for step, payment in payments if payment}
            rerun = [step.name for step, payment in payments if not payment]
            paid_elsewhere = any(self._provider.with_key(each["key"]) for each in doubts if each["id"] != doubt["id"])
            options = {"results": results, "rerun" if paid_elsewhere else "rerun_doubts": rerun}
            return Remedy(options, "", workflow_id=doubt["id"])
        code = self._case.author.release()
        for charge, _ in list(self._paid_otherwise(code)):
            for node in code.nodes():
                if any(each is charge for each in node.charges):
                    node.charges, node.form = [each for each in node.charges if each is not charge], node.form
                    if node.form != "loop":
                        node.form = "task" if node.blocks else "plain"
        self._note("took out what was paid otherwise")
        everything = [step_name(kind, version) for kind in KINDS for version in VERSIONS]
        everything += ["give_back", *(f"refund_{kind}" for kind in KINDS)]
        root = (await self._client.handle(f"seed{self._case.seed}").latest()).id
        return Remedy({"from_step": 0, "allow_new": sorted(everything)}, "", workflow_id=root)
