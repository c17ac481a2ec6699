"""What was asked of a fork, checked and in the form that is stored."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from secrets import token_hex
from typing import Any, TypedDict

import orjson

from forkflow.errors import ForkRefused, InvalidArgument, suggest
from forkflow.forks.fields import Override, make_whole
from forkflow.forks.versions import Versions
from forkflow.limits import Duration, check_integer, check_lane, check_name, check_text
from forkflow.model.actions import whoami
from forkflow.model.call import check_options
from forkflow.model.checkpoint import CallId, Checkpoint
from forkflow.model.cut import last_checkpoints
from forkflow.model.queue import Queue
from forkflow.model.refusals import none_took_effect
from forkflow.model.rules import BY_POSITION, Rules, SkipReason, StepName, step_name
from forkflow.runs.plain_secrets import encrypt_input, encrypt_result
from forkflow.runs.rewriting import change_corrections
from forkflow.store.connection import Connection
from forkflow.store.queries.client import find
from forkflow.store.queries.fork import StoredRequest, create_request, longest_lane
from forkflow.store.queries.rewriting import name_at_position
from forkflow.store.queries.versions import declaration
from forkflow.store.query import Store
from forkflow.values.encryption import keys, seal, seal_each
from forkflow.values.incoming import dump_incoming

SETTINGS = ("queue", "timeout", "priority")  # the options of a start that a fork can change


class ForkOptions(TypedDict, total=False):
    """The options that `fork` and `fork_many` share."""

    every_call: bool
    rerun: StepName | Iterable[StepName]
    rerun_doubts: StepName | Iterable[StepName]
    discard: StepName | Iterable[StepName]
    undone: StepName | int | Iterable[StepName | int]
    undone_all: StepName | Iterable[StepName]
    allow_new: StepName | Iterable[StepName]
    trust_checkpoints: bool
    branch: bool
    cancel: bool
    queue: str | Queue | None
    timeout: Duration | None
    priority: int | None
    reason: str | None
    by: str | None


@dataclass
class Request:
    rules: Rules
    version: str | None
    cancel: bool
    overrides: dict[str, Override]
    statuses: list[str] | None = None  # those that a recovery forks; None for a single fork
    versions: dict[str, dict[str, str]] = field(default_factory=dict)  # by workflow, then source version
    forked_by: str = ""
    reason: str | None = None
    id: str = field(default_factory=lambda: token_hex(16))
    key: int = 0
    settings: dict[str, Any] = field(default_factory=dict)
    is_held: bool = False  # its forks stop at the recovery's hold_before
    is_for_children: bool = False
    members: Container[int] | None = None  # of a plan. A recovery's are in the database.
    as_given: dict[str, Override] | None = None  # the overrides before those of single fields were made whole
    planned_calls: Sequence[CallId] = ()  # what `calls_named` gave when the fork of one workflow was planned

    def choose_version(self, live: Versions, workflow: str, source_version: str) -> None:
        """Fix the version on which the forks of this workflow's runs of `source_version` will run."""
        self.versions.setdefault(workflow, {})[source_version] = live.choose(workflow, source_version, self.version)

    def for_children(self, *, restart: bool) -> "Request":
        """The same say-so, for children that are repaired from their failure or restarted from their first step."""
        # The parent's cut has counted the calls that a name reaches, in all its descendants.
        undone = [step for step in self.rules.said_undone if isinstance(step, str)]
        rules = replace(self.rules, from_step=0 if restart else None, every_call=False, undone=[], undone_all=undone)
        return replace(
            self,
            rules=rules,
            version=None,
            cancel=restart,
            statuses=None,
            versions={},
            settings={},
            is_for_children=True,
            planned_calls=(),
        )

    def calls_named(self, rows: list[Checkpoint], override: Override) -> list[CallId]:
        """Those that it names by position. Positions shift while a workflow is live, as its open calls end."""
        supplied = [int(key) for key in override.results if key.startswith(BY_POSITION)]
        named = [at for at in (self.rules.from_step or None, *self.rules.undone, *supplied) if isinstance(at, int)]
        calls = sorted(last_checkpoints(rows).values())
        return [calls[at].call for at in named if at < len(calls)]

    def completed(self, refusal: ForkRefused, id: str | None) -> ForkRefused:
        """The same refusal, with each remedy's options added to this request's. `id` is that of a single fork."""
        given = {name: value for name, value in asdict(self.rules).items() if value or type(value) is int}
        given |= {"version": self.version, "cancel": self.cancel} | self.settings
        if override := (self.as_given or self.overrides).get(id or ""):
            given |= override.as_options()
        offered = refusal.remedies
        if id is None and refusal.reason == SkipReason.OUTCOME_UNKNOWN:
            # In the members that have no call in doubt, `rerun` would repeat the calls that succeeded.
            offered = tuple(
                none_took_effect(*steps) if (steps := each.options.get("rerun")) and not each.workflow_id else each
                for each in offered
            )
        remedies = [
            each if each.workflow_id else replace(each, options=_added(given, each.options)) for each in offered
        ]
        return ForkRefused(refusal.problem, refusal.reason).offering(*remedies)

    async def prepare_overrides(self, store: Store) -> None:
        if whole := await make_whole(store, self.overrides):
            self.as_given, self.overrides = self.as_given or self.overrides, self.overrides | whole
        await self._encrypt_secrets(store)

    async def _encrypt_secrets(self, store: Store) -> None:
        """Encrypt the plain values that are supplied where the version that will read them declares a secret.

        Where nothing is declared, that is all of them.
        """
        if not self.overrides:
            return
        found, versions = await find(store, ids=list(self.overrides)), await Versions.now(store)
        declarations = {}
        for workflow, source in {(row.workflow, row.version) for row in found}:
            version = self.versions.get(workflow, {}).get(source)
            with suppress(ForkRefused):  # which is for the fork itself to report
                version = version or versions.choose(workflow, source, self.version)
            declarations[workflow, source] = await declaration(store, workflow=workflow, version=version or "")
        for row in found:
            declared, override = declarations[row.workflow, row.version], self.overrides[row.id]
            if keys() or (declared and declared.secrets):
                override.input = override.input and change_corrections(override.input, partial(encrypt_input, declared))
                for key, text in override.results.items():
                    is_position = key.startswith(BY_POSITION)
                    step = await name_at_position(store, id=row.id, position=int(key)) if is_position else key
                    override.results[key] = encrypt_result(declared, step or "", text)

    async def check_queue(self, store: Store, members: Sequence[int]) -> None:
        """A fork keeps its source's name and key, which must leave room for the new queue."""
        if queue := self.settings.get("queue"):
            for workflow, key in await longest_lane(store, members=members):
                check_lane(workflow, queue, key)

    async def save(self, connection: Connection, *, filter: str | None = None, sources: Sequence[int] = ()) -> bool:
        """False if an earlier try, whose reply was lost, already did."""
        await self.prepare_overrides(connection)
        options = asdict(self.rules) | {
            "version": self.version,
            "cancel": self.cancel,
            "statuses": self.statuses,
            **self.settings,
        }
        options["input"] = any(each.input is not None for each in self.overrides.values())
        options["results"] = sorted({name.strip() for each in self.overrides.values() for name in each.results})
        key = await create_request(
            connection,
            id=self.id,
            forked_by=self.forked_by,
            reason=self.reason,
            filter=filter,
            options=orjson.dumps(options).decode(),
            overrides=orjson.dumps(self.overrides).decode(),
            sources=sources,
        )
        self.key = key or 0
        return key is not None

    @classmethod
    def load(cls, row: StoredRequest) -> "Request":
        options = orjson.loads(row.options)
        return cls(
            rules=Rules(**{name: options[name] for name in Rules.__dataclass_fields__ if name in options}),
            version=options["version"],
            cancel=options["cancel"],
            overrides={id: Override(**each) for id, each in orjson.loads(row.overrides).items()},
            statuses=options["statuses"],
            versions=orjson.loads(row.versions or "{}"),
            forked_by=row.forked_by,
            reason=row.reason,
            id=row.id,
            key=row.key,
            settings={name: options[name] for name in SETTINGS if name in options},
        )


def _added(given: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Lists of steps and results add up, and None takes an option away. What was undone is always given in full."""
    options = given | more
    if "from_step" in more:
        options.pop("every_call", None)  # which was said of the step that is replaced
    for name in more.keys() & given.keys():
        if name in ("rerun", "rerun_doubts", "discard", "allow_new") and more[name]:
            options[name] = sorted({*given[name], *more[name]})
        elif name == "results" and more[name] and len(more[name]) == 1:
            options[name] = given[name] | more[name]
    return {name: value for name, value in options.items() if value or type(value) is int}


def make_request(
    from_step: StepName | int | None,
    version: str | None,
    results: Mapping[str, Mapping[Any, Any]],
    inputs: Mapping[str, Mapping[str, Any]],
    options: ForkOptions,
) -> Request:
    """Check a user's arguments. `results` and `inputs` go by workflow id."""
    for name in options.keys() - ForkOptions.__annotations__.keys():
        known = [*ForkOptions.__annotations__, "from_step", "version", "results", "input", "canary", "hold_before"]
        raise InvalidArgument(f"A fork has no option {name!r}. {suggest(name, known)}")
    cut_at: str | int | None = None
    if from_step is not None:
        cut_at = check_integer("from_step", from_step, least=0) if isinstance(from_step, int) else step_name(from_step)
    rules = Rules(
        from_step=cut_at,
        every_call=bool(options.get("every_call")),
        rerun=_step_names(options.get("rerun")),
        rerun_doubts=_step_names(options.get("rerun_doubts")),
        discard=_step_names(options.get("discard")),
        trust_checkpoints=bool(options.get("trust_checkpoints")),
        branch=bool(options.get("branch")),
        undone=_steps_or_positions(options.get("undone")),
        undone_all=_step_names(options.get("undone_all")),
        allow_new=_step_names(options.get("allow_new")),
    )
    if rules.every_call and not isinstance(cut_at, str):
        raise InvalidArgument("Every call of which step? Name the step to fork from.")
    if rules.branch and options.get("cancel"):
        raise InvalidArgument("A branch leaves its source alone, so it can't be combined with cancelling that.")

    overrides: dict[str, Override] = {}
    for id, supplied in _mapping("results", results).items():
        for step, value in _mapping(f"results for workflow {id!r}", supplied).items():
            key = (
                f"{BY_POSITION}{check_integer('A position', step, least=0)}"
                if isinstance(step, int)
                else step_name(step)
            )
            if value is ...:
                raise InvalidArgument(f"The result for {key.strip()!r} is still to be filled in. Find out what it was.")
            text = dump_incoming(value, f"The result supplied for {key.strip()!r} can't be stored: result")
            overrides.setdefault(check_name("A workflow id", id), Override()).results[key] = seal(text)
    for id, arguments in _mapping("input", inputs).items():
        named = {
            check_name("A parameter", name): item
            for name, item in _mapping(f"input for workflow {id!r}", arguments).items()
        }
        changed = {name: item for name, item in named.items() if item is not ...}
        removed = orjson.dumps(sorted(named.keys() - changed.keys())).decode()
        corrected = dump_incoming(changed, "The corrected input cannot be stored: input", name_enums=False)
        text = f"[{seal_each(corrected)},{removed}]"
        overrides.setdefault(check_name("A workflow id", id), Override()).input = text
    for name in {name for each in overrides.values() for name in each.results}.intersection(rules.rerun):
        raise InvalidArgument(f"Step {name!r} is given a result, and is also to run again. Choose one.")

    return Request(
        rules,
        _optional(check_name, "version", version),
        bool(options.get("cancel")),
        overrides,
        forked_by=_optional(check_name, "by", options.get("by")) or whoami(),
        reason=_optional(check_text, "reason", options.get("reason")),
        settings=dict(check_options({name: options.get(name) for name in SETTINGS})),
    )


def _step_names(steps: object) -> list[str]:
    return sorted(set(map(step_name, _one_or_many(steps))))


def _one_or_many(steps: object) -> list[object]:
    if steps is None:
        return []
    return list(steps) if isinstance(steps, Iterable) and not isinstance(steps, str) else [steps]


def _steps_or_positions(steps: object) -> list[str | int]:
    given = _one_or_many(steps)
    positions = {check_integer("A position", each, least=0) for each in given if isinstance(each, int)}
    return [*sorted(positions), *_step_names([each for each in given if not isinstance(each, int)])]


def _mapping(what: str, value: object) -> Mapping[Any, Any]:
    if not isinstance(value, (dict, Mapping)):
        raise InvalidArgument(
            f"{what} must be a mapping, not {type(value).__name__}. In bulk, results and input go by workflow id."
        )
    return value


def _optional(check: Callable[[str, object], str], what: str, value: object) -> str | None:
    return None if value is None else check(what, value)
