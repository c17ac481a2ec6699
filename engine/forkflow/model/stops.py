"""The errors with which the engine stops a workflow, each with its remedies.

The first line of a message is the same for every workflow that stops alike, since triage groups by it.
"""

from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

import orjson

from forkflow.errors import ForkflowError, OutcomeUnknown, Remedy, ReplayMismatch
from forkflow.model.checkpoint import CallId, Checkpoint, describe
from forkflow.model.ledger import Entry, Ruling
from forkflow.model.status import EffectState
from forkflow.values.arguments import fingerprints
from forkflow.values.encryption import masked

_LONGEST_VALUE = 200
ON_OTHER_CODE = Remedy({}, "Once the code makes the recorded calls again, the workflow goes on from where it stopped.")
_PASSED_TO_CHILDREN = {"rerun", "rerun_doubts", "discard", "undone", "undone_all", "allow_new", "trust_checkpoints"}


def unknown_outcome(call: CallId, cause: str) -> OutcomeUnknown:
    error = OutcomeUnknown(f"It isn't known whether {describe(call)} took effect: {cause}.")
    return error.offering(*ways_to_settle(call[1], call[1]))


def ways_to_settle(step: str, named: str | int) -> list[Remedy]:
    return [
        Remedy({"results": {named: ...}}, f"If {step} took effect: it doesn't run again, and has the result given."),
        Remedy({"rerun": [step]}, f"If {step} didn't take effect: it runs again, under the same key.", True),
    ]


def others_doubt(step: str, workflow_id: str) -> OutcomeUnknown:
    error = OutcomeUnknown(
        f"It isn't known whether step {step!r} took effect in another workflow.\nThat is {workflow_id!r}."
    )
    return error.offering(*_for(workflow_id, ways_to_settle(step, step)), _after(workflow_id))


def from_child(error: ForkflowError, child_id: str) -> ForkflowError:
    """A child's stop, as its parent's."""
    remedies = for_parent(error.remedies, child_id)
    return error.offering(*remedies, *[_after(child_id)] * all(each.options or each.workflow_id for each in remedies))


def for_parent(remedies: Iterable[Remedy], child_id: str) -> list[Remedy]:
    """Names of steps reach a parent's children. Positions and results mean something only in the child itself."""

    def is_passed_down(options: dict[str, Any]) -> bool:
        has_positions = any(isinstance(step, int) for step in options.get("undone") or ())
        return any(map(options.get, _PASSED_TO_CHILDREN)) and not has_positions

    return [each if is_passed_down(each.options) else _for(child_id, [each])[0] for each in remedies]


def changed_call(recorded: Checkpoint, names: list[str], values: str, *, may_trust: bool) -> ReplayMismatch:
    error = ReplayMismatch(
        f"The call of {describe(recorded.call)} has {_another(names)} than when it was recorded. If the code "
        f"hasn't changed, move clocks, randomness and I/O into steps.{values}"
    )
    keep = Remedy({"trust_checkpoints": True}, f"{recorded.name} keeps its recorded result, whatever its arguments.")
    return error.offering(_from(recorded.name), *[keep] * may_trust, ON_OTHER_CODE)


def unreadable_after_cut(recorded: Checkpoint, classes: list[str]) -> ReplayMismatch:
    error = ReplayMismatch(
        f"The input has changed since {describe(recorded.call)} was recorded. {_unreadable(classes)}"
    )
    return error.offering(_supply(recorded.name), _from(recorded.name))


def unloadable(error: ForkflowError, recorded: Checkpoint) -> ForkflowError:
    supply = Remedy({"results": {recorded.name: ...}}, f"{recorded.name} doesn't run, and has the result given.")
    return error.offering(supply, *[_from(recorded.name)] * (not recorded.once), ON_OTHER_CODE)


def skipped_call(recorded: Checkpoint, instead: CallId | None) -> ReplayMismatch:
    does = f"calls {describe(instead)}" if instead else "ends"
    error = ReplayMismatch(
        f"The workflow now {does} without having asked for {describe(recorded.call)}, which it recorded. Guard such "
        "a change with forkflow.patched, and declare a step's former name with formerly."
    )
    return error.offering(_from(recorded.name), ON_OTHER_CODE)


def other_arguments(call: CallId, entry: Entry, arguments: str, *, may_trust: bool) -> ReplayMismatch:
    step, names = call[1], differing(entry.arguments, arguments)
    if entry.ruling in (Ruling.UNSURE, Ruling.SUSPECT) and not names:
        problem = "has already run with these arguments, after an earlier failure."
    else:
        problem = f"has already happened, with {_another(names)}."
    error = ReplayMismatch(f"The effect of {describe(call)} {problem}{both_values(entry.arguments, arguments)}")
    keep = Remedy({"trust_checkpoints": True}, f"{step} doesn't run, and keeps the result that it had.")
    again = Remedy({"rerun": [step]}, f"{step} runs a second time, for {_short(arguments)}.", True)
    return error.offering(*[keep] * may_trust, _supply(step), again, ON_OTHER_CODE)


def unclaimed_effect(
    call: CallId, entry: Entry, arguments: str, unreadable: list[str], allowed: list[str], failed_step: str | None
) -> ReplayMismatch:
    step, happened = call[1], "has happened" if entry.state == EffectState.DONE else "may have happened"
    names = differing(entry.arguments, arguments) if entry.step == step else []
    other = f"with {_another(names)}" if names else "before"
    hint = "If it was renamed, declare that with formerly. If the workflow gave up waiting for it, call it again."
    if entry.step == step:
        hint = "If a few arguments identify it, declare them with once_per."
    error = ReplayMismatch(
        f"The call of {describe(call)} would be a new effect. But {entry.step!r} {happened} {other}, and the code "
        f"hasn't asked for that, so this may be the same one again. {_unreadable(unreadable) if unreadable else hint}"
        + (both_values(entry.arguments, arguments) if names else f"\nThat was for {_short(entry.arguments)}.")
    )
    run = f"{step} runs for {_short(arguments)}, and for any other new arguments, each under a new key."
    allow = Remedy({"allow_new": sorted({*allowed, step})}, run, True)
    # A failure may be what kept the code from asking.
    return error.offering(*[_from(failed_step)] if failed_step else [], _supply(step), allow, ON_OTHER_CODE)


def differing(before: str | None, after: str) -> list[str]:
    old, new = fingerprints(before), fingerprints(after)
    return [name for name in new | old if before and old.get(name) != new.get(name)]


def both_values(before: str | None, after: str) -> str:
    old, new = orjson.loads(before or "{}"), orjson.loads(after)
    return "".join(
        f"\n{name} was {_value(old, name)}, and is now {_value(new, name)}." for name in differing(before, after)
    )


def _another(names: list[str]) -> str:
    return f"another {' and '.join(map(repr, names))}" if names else "other arguments"


def _value(arguments: dict[str, Any], name: str) -> str:
    return _short(orjson.dumps(arguments[name]).decode()) if name in arguments else "not given"


def _short(stored: str | None) -> str:
    text = masked(stored or "") or "arguments that weren't stored"
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def _unreadable(classes: list[str]) -> str:
    return (
        f"Forkflow can't read its argument of the class {classes[0]}, so it can't tell one call from another. Declare "
        "what identifies the effect with once_per. If that object is a resource, such as an HTTP client, "
        "take it as a forkflow.Inject parameter instead."
    )


def _from(step: str) -> Remedy:
    consequence = f"The workflow runs again from where {step} was. Effects that happened keep their results."
    return Remedy({"from_step": step}, consequence)


def before_effects(remedy: Remedy, effects: Container[str]) -> Remedy:
    """A fork from an effect that has happened is refused, unless a mismatch there is on record. In a plan it isn't."""
    if remedy.options.get("from_step") not in effects:
        return remedy
    return Remedy({"from_step": 0}, "The workflow runs again from its start. Effects that happened keep their results.")


def _supply(step: str) -> Remedy:
    return Remedy(
        {"results": {step: ...}}, "If this call has happened already: it doesn't run, and has the result given."
    )


def _for(workflow_id: str, remedies: list[Remedy]) -> list[Remedy]:
    return [replace(each, workflow_id=each.workflow_id or workflow_id) for each in remedies]


def _after(workflow_id: str) -> Remedy:
    return Remedy({}, f"Once {workflow_id} is settled, this workflow goes on from where it stopped.")
