"""Why a fork is refused, each with its remedies. A remedy's options are added to those that were refused."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from forkflow.errors import ForkRefused, Remedy, suggest
from forkflow.model.checkpoint import Checkpoint, describe
from forkflow.model.rules import Rules, SkipReason
from forkflow.model.stops import ways_to_settle

MOST_REMEDIES = 5
FROM_THE_FAILURE = Remedy({"from_step": None}, "The workflow goes on from where it failed or stopped.")
WITHOUT_RESULTS = Remedy({"results": None}, "No result is supplied.")


def never_reached(step: str, calls: list[Checkpoint], otherwise: Remedy) -> ForkRefused:
    hint = suggest(step, {row.name for row in calls}) if calls else "It has no steps."
    return _refuse(SkipReason.STEP_NOT_REACHED, f"it never reached a step named {step!r}. {hint}", otherwise)


def never_succeeded(step: str, calls: list[Checkpoint], rules: Rules) -> ForkRefused:
    hint = suggest(step, {row.name for row in calls})
    problem = f"no call of {step!r} succeeded in its own history, so none can be named as undone. {hint}"
    return _refuse(SkipReason.STEP_NOT_REACHED, problem, not_undone(step, rules))


def not_undone(step: str | int, rules: Rules) -> Remedy:
    """What else was said to be undone still counts, or the fork would rely on it."""
    options = {"undone": _others(rules.undone, step) or None, "undone_all": _others(rules.undone_all, step) or None}
    return Remedy(options, f"{step if isinstance(step, str) else f'Position {step}'} doesn't count as undone.")


def no_such_position(position: int, count: int, otherwise: Remedy) -> ForkRefused:
    problem = f"it has no step at position {position}, only {count} steps numbered from 0."
    return _refuse(SkipReason.STEP_NOT_REACHED, problem, otherwise)


def ambiguous_result(step: str, positions: list[int]) -> ForkRefused:
    problem = (
        f"one result is given for {step!r}, and {len(positions)} of its calls could take it. Name each by its position."
    )
    consequence = f"The calls of {step} at these positions don't run again, and have the results given."
    return _refuse(
        SkipReason.AMBIGUOUS_RESULT, problem, Remedy({"results": dict.fromkeys(positions, ...)}, consequence)
    )


def ambiguous_undone(step: str, count: int, positions: list[int], rules: Rules) -> ForkRefused:
    problem = (
        f"{step!r} succeeded {count} times, and any of those may be the one that was undone. Name it by its position."
    )
    others = _others(rules.undone, step)
    each = [
        Remedy({"undone": [*others, at]}, f"The call of {step} at position {at} runs a second time.", True)
        for at in positions[-MOST_REMEDIES:]
    ]
    every = replace(_undone(step, count), options={"undone": others or None, "undone_all": [*rules.undone_all, step]})
    return _refuse(SkipReason.AMBIGUOUS_RESULT, problem, *each, every)


def outcome_unknown(row: Checkpoint, named: str | int) -> ForkRefused:
    problem = f"it isn't known whether {describe(row.call)} took effect. Find out first."
    return _refuse(SkipReason.OUTCOME_UNKNOWN, problem, *ways_to_settle(row.name, named))


def several_in_doubt(step: str, count: int, calls: list[tuple[str | None, int]]) -> ForkRefused:
    """`calls` has some of them, each as a position and, if it is in a child, that child's id."""
    problem = f"{count} calls of {step!r} are in doubt, and each would run again. Find out about all of them first."
    took_effect = [
        Remedy(
            {"results": {at: ...}, "rerun": None},
            f"If the call of {step} at position {at} took effect: it doesn't run again, and has the result given.",
            workflow_id=child_id,
        )
        for child_id, at in calls
    ]
    return _refuse(SkipReason.OUTCOME_UNKNOWN, problem, *took_effect, none_took_effect(step))


def none_took_effect(step: str) -> Remedy:
    consequence = f"If no call of {step} that is in doubt took effect: each runs again, under the same key."
    return Remedy({"rerun_doubts": [step]}, consequence, True)


def effect_kept(step: str, count: int, next_position: int | None) -> ForkRefused:
    problem = f"{step!r} has happened, so a fork from there would keep its result and not run it."
    again = f"{step} runs a second time" + (f", for all {count} of its calls." if count > 1 else ".")
    after = Remedy({"from_step": next_position}, f"{step} keeps its result, and what follows runs again.")
    return _refuse(
        SkipReason.EFFECT_KEPT,
        problem,
        Remedy({"rerun": [step]}, again, True),
        after if next_position else FROM_THE_FAILURE,
    )


def compensated(followers: list[str], earlier_steps: list[str], *, may_stand_in: bool) -> ForkRefused:
    names = ", ".join(followers)
    problem = (
        f"{', '.join(map(repr, followers))} succeeded after the failure, and may have undone work that the fork would "
        "reuse. Say whether it did, or declare that on the step with undoes."
    )
    undone = [_undone(step, count) for step, count in list(Counter(earlier_steps).items())[-MOST_REMEDIES:]]
    nothing = Remedy(
        {"discard": followers},
        f"If {names} undid nothing, and didn't do the failed step's work: the fork goes on with all the earlier work.",
        may_stand_in,
    )
    return _refuse(SkipReason.COMPENSATED, problem, *undone, nothing)


def undone_elsewhere(step: str, root_id: str | None) -> ForkRefused:
    problem = f"{step!r} undid an effect of another workflow in its tree, which the fork would go on relying on."
    consequence = "The whole tree runs again. What was undone happens again, and all other effects keep their results."
    return _refuse(SkipReason.COMPENSATED, problem, Remedy({"from_step": 0}, consequence, workflow_id=root_id))


def live(status: str) -> ForkRefused:
    return _refuse(
        SkipReason.LIVE, f"it is {status}.", Remedy({"cancel": True}, "It is cancelled, and its fork takes over.")
    )


def already_forked(problem: str, latest_id: str | None) -> ForkRefused:
    onward = [Remedy({}, "Its latest fork is forked instead.", workflow_id=latest_id)] if latest_id else []
    problem += f" Its latest fork is {latest_id!r}." if latest_id else ""
    branch = Remedy({"branch": True, "cancel": False}, "A side experiment runs, and stops before any new effect.")
    return _refuse(SkipReason.ALREADY_FORKED, problem, *onward, branch)


def withdrawn(source_id: str) -> ForkRefused:
    source = Remedy({}, "Its source is forked instead.", workflow_id=source_id)
    return _refuse(SkipReason.WITHDRAWN, "it was withdrawn before it started. Fork its source instead.", source)


def handled(workflow: str, parent_id: str) -> ForkRefused:
    problem = "its parent has dealt with its failure, and may have done its work in another way."
    alone = Remedy(
        {"discard": [workflow]}, "If the parent didn't do its work: it runs again, and the parent isn't told.", True
    )
    return _refuse(SkipReason.HANDLED, problem, _parent_from(workflow, parent_id), alone)


def parent_refused(parent_id: str, why: str) -> ForkRefused:
    parent = Remedy({}, "Its parent is forked instead, and takes it along.", workflow_id=parent_id)
    return _refuse(SkipReason.PARENT_REFUSED, f"it belongs to {parent_id!r}, and {why}", parent)


def ambiguous_version(workflow: str, version: str, live: list[str]) -> ForkRefused:
    problem = f"No live worker runs {workflow!r} on version {version!r}, and several other versions are live"
    choices = [Remedy({"version": each}, f"The fork runs on {each}.") for each in live]
    return ForkRefused(f"{problem}: {', '.join(live)}. Choose one.", "ambiguous_version").offering(*choices)


def _parent_from(workflow: str, parent_id: str) -> Remedy:
    consequence = f"Its parent runs again from {workflow}. Effects that happened keep their results."
    return Remedy({"from_step": workflow}, consequence, workflow_id=parent_id)


def _undone(step: str, count: int) -> Remedy:
    if count == 1:
        return Remedy({"undone": [step]}, f"If {step} was undone: it runs a second time, under a new key.", True)
    consequence = f"If all {count} calls of {step} were undone: each runs a second time, under a new key."
    return Remedy({"undone_all": [step]}, consequence, True)


def _others(steps: Sequence[str | int], step: str | int) -> list[str | int]:
    return [each for each in steps if each != step]


def _refuse(reason: SkipReason, problem: str, *remedies: Remedy) -> ForkRefused:
    return ForkRefused(problem, reason).offering(*remedies)
