"""The part of a client that forks."""

from collections.abc import Mapping
from typing import Any, Literal, Unpack, overload

from forkflow.client.handle import Handle
from forkflow.client.plans import ForkPlan, make_plan
from forkflow.client.reading import check_id
from forkflow.client.running import Runner
from forkflow.forks.request import ForkOptions, Request, make_request
from forkflow.forks.single import fork_one, fork_together
from forkflow.forks.versions import warn
from forkflow.model.filter import Filter
from forkflow.model.rules import StepName
from forkflow.recovery.controls import Controls, RecoveryOptions, split_options
from forkflow.recovery.creating import Members, create_recovery
from forkflow.recovery.handle import Recovery
from forkflow.store.batcher import Batcher
from forkflow.store.database import Database


class Forker(Runner):
    def __init__(self, database: Database) -> None:
        super().__init__(database)
        self._forks = Batcher(database.server, fork_together)

    async def fork(
        self,
        id: str,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[Any, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        **options: Unpack[ForkOptions],
    ) -> Handle[Any]:
        """Enqueue a copy of a workflow that reuses its results up to a step, and runs the rest again.

        The point where reuse ends is the cut. Effects that have happened keep their results wherever the cut is, unless
        an option says otherwise.

        Args:
            id: The workflow to fork, which is called the source.
            from_step: Where to cut: a step, its name, or a position in `steps`. 0 is the beginning. The default is the
                failure.
            version: The version to run on. The default is the source's, or else the only live one.
            results: Results to supply, by step or position, as for an effect whose outcome was unknown.
            input: Parameters to replace. `...` removes one. Here and in `results`, `"name.field"` replaces one field.
            every_call: Cut at all the calls of `from_step`, and not only at those that failed.
            rerun: Steps whose effect may run again: the one in doubt or, if none is, those after the cut.
            rerun_doubts: Steps none of whose calls in doubt took effect. All those run again, and no other call does.
            undone: Steps or positions whose one effect was reversed, and must happen again.
            undone_all: Steps whose effects were all reversed.
            discard: Steps that ran after the failure, and undid nothing.
            allow_new: Steps that may make new effects although the code hasn't asked for an earlier one.
            trust_checkpoints: Keep results whose arguments have changed.
            branch: Make an experiment, which supersedes nothing and stops before any new effect.
            cancel: Cancel a live workflow, and fork it.
            queue: Another queue for the fork.
            timeout: Another timeout. Without it, a declared timeout is that of the fork's version.
            priority: Another priority.
            reason: Why, for the record.
            by: Who, for the record.

        Raises:
            ForkRefused: The fork wouldn't be safe or possible. Its `remedies` say what would.
            NotFound: There is no such workflow.

        Example:
            ```python
            fork = await client.fork("bill-c42", from_step="compute_tax", version="v2")
            print(await fork.result())
            ```
        """
        return await self._fork(check_id(id), make_request(from_step, version, *_by_id(id, results, input), options))

    async def fork_many(
        self,
        filter: Filter,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[str, Mapping[Any, Any]] | None = None,
        input: Mapping[str, Mapping[str, Any]] | None = None,
        **options: Unpack[RecoveryOptions],
    ) -> Recovery:
        """Create a recovery, which forks every match and skips those that `fork` would refuse.

        It also takes the other `options` of `fork`.

        Args:
            filter: Which workflows.
            from_step: As for `fork`.
            version: As for `fork`.
            results: By workflow id, what `fork` takes.
            input: By workflow id, what `fork` takes.
            canary: Fork this many first, and the rest only when those have ended.
            canary_timeout: Pause if the canary hasn't ended by then. The default is 600 seconds.
            max_failure_rate: Pause when more than this share of the ended forks failed again. The default is 0.05 with
                a canary, and no limit without.
            rate: The most forks to make in a second.
            hold_before: Park each fork before this step until `Recovery.release`.

        Example:
            ```python
            recovery = await client.fork_many(Filter(workflow="bill", error="ProviderDown"), canary=100)
            print(await recovery.finished())
            ```
        """
        controls, fork_options = split_options(options)
        request = make_request(from_step, version, results or {}, input or {}, fork_options)
        return await self._recover(await self._checked(filter), request, controls)

    @overload
    async def plan_fork(
        self,
        target: str,
        /,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[Any, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        replay: int | Literal["all"] = 100,
        **options: Unpack[ForkOptions],
    ) -> ForkPlan[Handle[Any]]: ...
    @overload
    async def plan_fork(
        self,
        filter: Filter,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[str, Mapping[Any, Any]] | None = None,
        input: Mapping[str, Mapping[str, Any]] | None = None,
        replay: int | Literal["all"] = 100,
        **options: Unpack[RecoveryOptions],
    ) -> ForkPlan[Recovery]: ...
    async def plan_fork(
        self,
        filter: str | Filter,
        from_step: StepName | int | None = None,
        version: str | None = None,
        *,
        results: Mapping[Any, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        replay: int | Literal["all"] = 100,
        **options: Any,
    ) -> ForkPlan[Any]:
        """Say what `fork` would do for an id, or `fork_many` for a filter. It forks nothing.

        `from_step`, `version`, `results`, `input` and the `options` are as for those methods.

        Args:
            filter: An id or a filter.
            replay: About how many of the forks a live worker replays, executing no step, or "all".

        Raises:
            NotFound: No workflow has this id.

        Example:
            ```python
            plan = await client.plan_fork(Filter(workflow="bill", status="ERROR"))
            print(plan.forked, plan.skipped, plan.problems)
            recovery = await plan.apply(canary=100)
            ```
        """
        target = check_id(filter) if isinstance(filter, str) else await self._checked(filter)
        results, input = _by_id(target, results, input) if isinstance(target, str) else (results or {}, input or {})
        request = make_request(from_step, version, results, input, split_options(options)[1])
        return await make_plan(self, target, request, options, replay)

    async def _fork(self, id: str, request: Request) -> Handle[Any]:
        self._database.check_caller()
        fork = await fork_one(self._database, self._forks, id, request)
        warn(fork.warnings)
        return Handle(self, fork.id, None, fork.version, tuple(fork.warnings))

    async def _recover(
        self, filter: Filter, request: Request, controls: Controls, planned: Members | None = None
    ) -> Recovery:
        warnings = await create_recovery(self._database, filter, request, controls, planned)
        warn(warnings)
        return Recovery(self._database, request.id, warnings)


def _by_id(id: str, results: object, input: object) -> tuple[dict[str, Any], dict[str, Any]]:
    return {} if results is None else {id: results}, {} if input is None else {id: input}
