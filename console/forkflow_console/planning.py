"""Plan, then confirm: the one way in which the command line and the dashboard fork what they have shown."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from forkflow import Client, Filter, ForkPlan, Handle, Recovery
from forkflow_console.text import CONTROL_FIELDS, format_value
from forkflow_console.text.differences import differences

OVERRIDES = ("results", "input")
CONDUCT_FIELDS = (*CONTROL_FIELDS, "reason", "by")  # these don't change a plan, and are given when it is confirmed


@dataclass(frozen=True)
class Order:
    """A fork of one id or of a filter's matches, with the options of `plan_fork`."""

    target: str | Filter
    options: dict[str, Any]

    @classmethod
    async def alike_for_all(cls, client: Client, target: str | Filter, options: dict[str, Any]) -> "Order":
        """Its `results` and `input` are written as for one workflow, and go to each."""
        if isinstance(target, str) or not (names := options.keys() & OVERRIDES):
            return cls(target, options)
        ids = await matching_ids(client, target)  # so that no later match is forked without them
        return cls(replace(target, ids=ids), options | {name: dict.fromkeys(ids, options[name]) for name in names})

    async def plan(self, client: Client, replay: int | Literal["all"] = 100) -> ForkPlan[Any]:
        target: Any = self.target
        plan: ForkPlan[Any] = await client.plan_fork(target, replay=replay, **self.options)
        return plan

    async def confirm(
        self, client: Client, plan: ForkPlan[Any], *, ignore_problems: bool, shown: str | None = None
    ) -> Handle[Any] | Recovery:
        """`shown` is the token of the plan that was looked at, if that isn't `plan` itself."""
        made: Handle[Any] | Recovery = await plan.apply(ignore_problems=ignore_problems, shown=shown)
        await self.record(client)
        return made

    async def record(self, client: Client) -> None:
        if isinstance(self.target, str):  # a recovery records itself
            who = {name: self.options.get(name) for name in ("by", "reason")}
            await client.record_action("fork", "workflow", self.target, **who)


def corrected_fields(plan: ForkPlan[Any]) -> list[tuple[str, str, str, str]]:
    """The workflow's id, the field, and its value before and after."""
    return [
        (each.workflow_id, ".".join(filter(None, [each.step, name])) or "input", before, after)
        for each in plan.corrections
        for name, before, after in (
            [("", "no result", format_value(each.after))]
            if each.before is None
            else differences(each.before, each.after)
        )
    ]


def kept_beside_remedy(*, in_bulk: bool) -> tuple[str, ...]:
    """The fields that stay as they were typed. A remedy's options hold all the others that are still wanted."""
    return CONDUCT_FIELDS + OVERRIDES * in_bulk


def suggested_canary(count: int) -> int | None:
    return 100 if count > 2000 else 20 if count > 20 else None


async def matching_ids(client: Client, filter: Filter) -> list[str]:
    return [info.id async for info in client.list(filter, fold=1)]
