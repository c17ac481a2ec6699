"""A plan of a fork or a recovery."""

from typing import Any

from forkflow import ForkPlan, SkipReason
from forkflow_console.planning import corrected_fields
from forkflow_console.terminal.screen import Screen
from forkflow_console.text import format_count
from forkflow_console.views.parts import show_message

_MOST_STEPS = 30
_MOST_PROBLEMS = 10
_EFFECT_COUNTS = ["KEPT", "ATTEMPTED", "VERIFIED"]


def show_plan(screen: Screen, plan: ForkPlan[Any], options: dict[str, Any]) -> None:
    screen.say((f"Plan: fork {plan.forked:,} of {format_count(plan.selected, 'selected workflow')}", "bold"))
    replay = f"{plan.replayed:,} on a live worker, {'and all fit' if not plan.problems else 'and some did not fit'}"
    screen.facts(
        [
            ("Onto", spell_versions(plan.versions)),
            ("Also", format_count(plan.descendants, "failed child", "failed children") if plan.descendants else None),
            ("Replayed", replay if plan.replayed else None),
            ("Canary", f"{options['canary']:,}" if "canary" in options else None),
            ("Pause above", f"{100 * options['max_failure_rate']:g}%" if "max_failure_rate" in options else None),
            ("Hold before", options.get("hold_before")),
        ],
        indent=2,
    )
    if plan.steps:
        steps = list(plan.steps.items())
        if len(steps) > _MOST_STEPS:
            steps.sort(key=lambda step: -step[1].rerun)
        screen.say()
        screen.table(
            ["STEP", "RESULTS KEPT", "SUCCESSES RUN AGAIN"],
            (
                [name, f"{step.reused:,}", (f"{step.rerun:,}", "yellow" if step.rerun else "")]
                for name, step in steps[:_MOST_STEPS]
            ),
            right=["RESULTS KEPT", "SUCCESSES RUN AGAIN"],
            indent=2,
        )
        if len(steps) > _MOST_STEPS:
            screen.say((f"and {len(steps) - _MOST_STEPS:,} more, which --json lists", "dim"), indent=2)
    if plan.effects:
        screen.say()
        screen.table(
            ["EFFECT", *_EFFECT_COUNTS],
            (
                [
                    name,
                    f"{effect.kept:,}",
                    (f"{effect.attempted:,}", "yellow" if effect.attempted else ""),
                    f"{effect.verified:,}",
                ]
                for name, effect in list(plan.effects.items())[:_MOST_STEPS]
            ),
            right=_EFFECT_COUNTS,
            indent=2,
        )
    if plan.corrections:
        screen.heading(
            "Overrides", f"in the first {len({each.workflow_id for each in plan.corrections})}" * (plan.selected > 1)
        )
        screen.table(
            ["WORKFLOW", "FIELD", "BEFORE", "AFTER"],
            corrected_fields(plan)[:_MOST_STEPS],
            indent=2,
            empty="  They change nothing.",
        )
    for reason, count in plan.skipped.items():
        screen.heading(f"Skips {count:,}", reason)
        if example := plan.examples.get(reason):
            screen.say(f"{'Because' if count == 1 else 'One of them because'} {example}", indent=2)
        if reason == SkipReason.NOT_FAILED:
            screen.say("To fork those, select them by status: --status success.", indent=2)
    for problem in plan.problems[:_MOST_PROBLEMS]:
        where = f"{problem.workflow} at {problem.step}" if problem.step else problem.workflow
        screen.heading(f"Doesn't fit: {where}", f"{problem.count:,} of those replayed, such as {problem.sample_ids[0]}")
        show_message(screen, f"{problem.error}: {problem.message}")
    for warning in plan.warnings:
        screen.say()
        screen.warn(warning)


def spell_versions(versions: dict[str, list[str]]) -> str:
    return "; ".join(
        f"{name} ({', '.join(each or 'any version' for each in chosen)})" for name, chosen in versions.items()
    )
