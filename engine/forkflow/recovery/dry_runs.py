"""Has live workers replay forks that don't exist, up to their cuts, to see whether their code fits."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from math import ceil
from time import monotonic
from typing import Any, NamedTuple

import orjson

from forkflow.forks.cutting import Plan
from forkflow.forks.forking import fork_rows, supplied_rows
from forkflow.forks.request import Request
from forkflow.forks.versions import Versions
from forkflow.model.checkpoint import SUCCESS, Checkpoint
from forkflow.model.problems import Problems
from forkflow.store.database import Database, back_off
from forkflow.store.hints import Hint
from forkflow.store.queries import triage as queries
from forkflow.store.queries.fork import NewFork

_AT_ONCE = 250
_PATIENCE_SECONDS = 30.0


class ForkToTry(NamedTuple):
    """A fork that hasn't been inserted, as it is sent to a worker."""

    row: NewFork
    supplied: Sequence[Checkpoint]
    effects_beyond_cut: Sequence[str]


def dump_question(forks: list[ForkToTry], *, trust: bool) -> str:
    return orjson.dumps({"trust": trust, "forks": forks}, default=tuple).decode()


def load_question(stored: str) -> tuple[list[ForkToTry], bool]:
    """The forks, and whether they trust their checkpoints."""
    question = orjson.loads(stored)
    forks = [
        ForkToTry(NewFork(*row), [Checkpoint(*each) for each in supplied], effects)
        for row, supplied, effects in question["forks"]
    ]
    return forks, question["trust"]


class DryRuns:
    def __init__(
        self, database: Database, request: Request, versions: Versions, sample: int | None, total: int
    ) -> None:
        self._database, self._request, self._versions = database, request, versions
        self._sample, self._total = sample, total
        self._seen = self._chosen = 0
        self._kinds: set[Any] = set()
        self.problems = Problems()
        self._silent: set[tuple[str, str]] = set()
        self.count = 0
        self.warnings: set[str] = set()

    @classmethod
    async def open(cls, database: Database, request: Request, sample: int | None, total: int) -> "DryRuns":
        dry_runs = cls(database, request, await Versions.now(database), sample, total)
        if sample != 0 and total and not await queries.may_ask_for_dry_runs(database):
            dry_runs._sample = 0
            dry_runs.warnings.add(
                "Replay wasn't checked: asking a worker takes a write, and this connection only reads."
            )
        return dry_runs

    async def run(self, plans: list[Plan]) -> None:
        targets = defaultdict(list)
        for plan in (self._sample_of(plan) for plan in plans if plan.members):
            if plan.members:
                targets[plan.group.workflow, plan.version].append(plan)
        for (workflow, version), chosen in targets.items():
            if self._versions.warn_of(workflow, version):
                self.warnings.add(f"Replay wasn't checked for {workflow!r}: no live worker has version {version!r}.")
                continue
            supplied = {plan.members[0]: supplied_rows(plan) for plan in chosen if plan.cut.supplied}
            rows = await fork_rows(self._database, chosen)
            beyond_cut = {key: names for plan in chosen if (names := _effects_beyond_cut(plan)) for key in plan.members}
            forks = [ForkToTry(row, supplied.get(row.source, ()), beyond_cut.get(row.source, ())) for row in rows]
            for first in range(0, len(forks), _AT_ONCE):
                await self._ask(workflow, version, forks[first : first + _AT_ONCE])

    def _sample_of(self, plan: Plan) -> Plan:
        """An even share of its members, at least one of each kind of history, and those with overrides."""
        if self._sample is None:
            return plan
        self._seen += len(plan.members)
        share = min(ceil(self._sample * self._seen / max(self._total, 1)), self._sample) - self._chosen
        self._chosen += (share := min(share, len(plan.members)))
        kind = (plan.group.workflow, plan.group.version, plan.group.failed_step, len(plan.cut.kept))
        is_special = plan.override.results or plan.override.input or kind not in self._kinds
        if is_special and len(self._kinds) < self._sample:
            self._kinds.add(kind)
            share = max(share, 1)
        return plan._replace(members=[plan.members[at * len(plan.members) // share] for at in range(share)])

    async def _ask(self, workflow: str, version: str, forks: list[ForkToTry]) -> None:
        if (workflow, version) in self._silent:
            return
        asked = dump_question(forks, trust=self._request.rules.trust_checkpoints)
        key = await queries.ask_for_dry_run(self._database, workflow=workflow, version=version, forks=asked)
        self._database.hints.announce(Hint.DRY_RUN)
        give_up_at, pauses = monotonic() + _PATIENCE_SECONDS, back_off(0.05)
        try:
            while (answer := await queries.dry_run_answer(self._database, key=key)) is None:
                if monotonic() > give_up_at:
                    self._silent.add((workflow, version))
                    self.warnings.add(f"Replay wasn't checked for {workflow!r}: no worker of {version!r} answered.")
                    return
                await asyncio.sleep(next(pauses))
        finally:
            await queries.forget_dry_runs(self._database, key=key)
        self.count += len(forks)
        for misfit in orjson.loads(answer):
            self.problems.add(workflow, *misfit)


def _effects_beyond_cut(plan: Plan) -> list[str]:
    """The steps of those that the fork will have to ask for."""
    happened = [row for row in plan.cut.dropped if row.once and row.status == SUCCESS and row.kind != "send"]
    ruled_on = plan.cut.rulings.keys() | plan.cut.reruns.keys()
    return sorted({row.name for row in happened if row not in ruled_on and row.undoes is None})
