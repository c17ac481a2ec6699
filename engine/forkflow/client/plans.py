"""A plan of a fork or a recovery, which fixes its members and its versions, and can be applied."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, Unpack, cast

from forkflow.client.handle import Handle
from forkflow.errors import ForkRefused, InvalidArgument, no_workflow, suggest
from forkflow.forks.request import Request
from forkflow.forks.versions import Versions
from forkflow.limits import check_name, check_text
from forkflow.model.filter import Filter
from forkflow.recovery import creating
from forkflow.recovery.controls import ControlOptions, Controls, split_options
from forkflow.recovery.handle import Recovery
from forkflow.recovery.preview import Preview, fill_in
from forkflow.recovery.shown import Shown
from forkflow.runs.matching import key_slices
from forkflow.store.queries.client import find

if TYPE_CHECKING:
    from forkflow.client.forking import Forker

Applied = TypeVar("Applied", bound=Handle[Any] | Recovery)

_KEYS_AT_ONCE = 100_000


class ApplyOptions(ControlOptions, total=False):
    reason: str | None
    by: str | None


@dataclass(frozen=True)
class _Pinned:
    client: "Forker"
    target: str | Filter
    request: Request
    controls: dict[str, Any]
    members: list[int]
    refused: dict[int, ForkRefused]


@dataclass
class ForkPlan(Preview, Generic[Applied]):
    """What `Client.plan_fork` found. Nothing changes until `apply`.

    Attributes:
        selected: How many workflows matched.
        forked: How many of them would be forked.
        skipped: How many would be skipped, by the value of each `SkipReason`.
        examples: For each of those reasons, one refusal in full.
        remedies: For each reason, the remedies of that refusal.
        descendants: How many failed children outside the selection would be forked with their parents.
        steps: What would happen to each step, by name.
        effects: What would happen to the effects of each step that has any.
        versions: The versions that the forks of each workflow would run on.
        corrections: What `input` and `results` do to the first 20 workflows.
        hold_choices: The steps that the forks may still call, for `hold_before`.
        open_recoveries: The ids of the open recoveries that workflows were skipped for.
        replayed: How many forks a live worker replayed.
        replay_checked: Whether a live worker replayed the whole sample.
        problems: What didn't fit the code in that replay.
        warnings: What else to know, such as that no live worker has the version.
    """

    def pin(self, pinned: _Pinned) -> None:
        self._pinned = pinned

    @property
    def token(self) -> str:
        """Text that names this plan's members and versions, for `apply(shown=)` in another process or request."""
        return self._shown().dump()

    def _shown(self) -> Shown:
        pinned, request = self._pinned, self._pinned.request
        versions = request.versions if isinstance(pinned.target, Filter) else {"": {"": request.version or ""}}
        return Shown(
            [key for key in pinned.members if key not in pinned.refused], versions, list(request.planned_calls)
        )

    async def apply(
        self, *, ignore_problems: bool = False, shown: str | None = None, **options: Unpack[ApplyOptions]
    ) -> Applied:
        """Fork the planned workflows and no others, on the planned versions. Applying it again forks nothing more.

        Args:
            ignore_problems: Fork although the plan has `problems`.
            shown: The `token` of an earlier plan with the same arguments. Only workflows that both plans would fork are
                then forked.
            **options: `reason`, `by`, and the options of `Client.fork_many` from `canary` on. They replace those that
                the plan was given.

        Returns:
            A `Handle` for a plan of one id, and otherwise a `Recovery`.

        Raises:
            ForkRefused: The plan has `problems`, or its one workflow can't be forked. With `shown`, also if the two
                plans share no workflow, or differ in a version or a step.
        """
        pinned = self._pinned
        for name in options.keys() - ApplyOptions.__annotations__.keys():
            hint = suggest(name, [*ApplyOptions.__annotations__, "ignore_problems", "shown"])
            raise InvalidArgument(f"A plan can't be applied with {name!r}. Make a new plan to change the cut. {hint}")
        if self.problems and not ignore_problems:
            first = self.problems[0]
            problem = f"The plan doesn't fit the code, so nothing was forked. {first.error}: {first.message}"
            raise ForkRefused(problem, "does_not_fit").offering(*first.remedies)
        request = replace(pinned.request)
        if (by := options.get("by")) is not None:
            request.forked_by = check_name("by", by)
        if (reason := options.get("reason")) is not None:
            request.reason = check_text("reason", reason)
        controls, _ = split_options(pinned.controls | dict(options))
        if isinstance(pinned.target, Filter):
            members = creating.Members(self._to_fork(shown), pinned.refused)
            return cast(Applied, await pinned.client._recover(pinned.target, request, controls, members))
        _refuse_controls(controls)
        for refusal in pinned.refused.values():
            problem = f"Can't fork workflow {pinned.target!r}: {refusal.problem}"
            raise ForkRefused(problem, refusal.reason).offering(*self.remedies[refusal.reason])
        self._to_fork(shown)
        return cast(Applied, await pinned.client._fork(pinned.target, request))

    def _to_fork(self, token: str | None) -> list[int]:
        now = self._shown()
        if token is None:
            return now.members
        earlier = Shown.load(token)
        if not (members := sorted(set(now.members).intersection(earlier.members))):
            problem = "None of the planned workflows can be forked any more."
        elif not earlier.agrees_on_versions(now):
            problem = "The live versions have changed since the plan was made."
        elif now.calls != earlier.calls:
            problem = "The workflow has gone on since the plan was made, and its steps have other positions."
        else:
            return members
        raise ForkRefused(f"{problem} Check the new plan.", "plan_changed")


async def make_plan(
    client: "Forker", target: str | Filter, request: Request, options: dict[str, Any], replay: int | Literal["all"]
) -> ForkPlan[Any]:
    database, plan, (controls, _) = client._database, ForkPlan[Any](), split_options(options)
    if isinstance(target, Filter):
        request.statuses = creating.statuses_to_fork(target)
        plan.warnings = await database.transact(
            lambda store: creating.select_members(store, target, request), search=True
        )
        members = [key async for keys in key_slices(database, target.conditions(), _KEYS_AT_ONCE) for key in keys]
    else:
        _refuse_controls(controls)
        if not (found := await find(database, ids=[target])):
            raise no_workflow(target)
        ((key, _, workflow, version),), versions = found, await Versions.now(database)
        chosen = versions.choose(workflow, version, request.version)
        members, request.version, plan.warnings = [key], chosen or None, versions.warn_of(workflow, chosen)
    await request.prepare_overrides(database)
    refused = await fill_in(plan, database, request, members, None if isinstance(target, Filter) else target, replay)
    plan.warnings += await creating.check_hold(database, request, controls, members, is_version_live=not plan.warnings)
    plan.pin(_Pinned(client, target, request, options, members, refused))
    return plan


def _refuse_controls(controls: Controls) -> None:
    if controls != Controls():
        raise InvalidArgument("A canary, a rate and a hold belong to a recovery. Select this workflow with a filter.")
