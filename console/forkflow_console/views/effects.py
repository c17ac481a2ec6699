"""A tree's ledger."""

from forkflow import Doubt, EffectInfo
from forkflow_console.terminal.flags import SOURCE_FLAGS, Flag, Unquoted
from forkflow_console.terminal.screen import Screen
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_age, format_count, format_value
from forkflow_console.views.parts import FOLD, status

_WITH_A_WORKFLOW = 10
_IDENTITY_WIDTH = 200


def show_effects(screen: Screen, effects: list[EffectInfo], *, indent: int = 0) -> None:
    screen.table(
        ["STEP", "STATE", "", "WORKFLOW", "IDEMPOTENCY KEY", "IDENTITY"],
        (
            [
                effect.step,
                status(effect.state),
                ("unclaimed" if effect.state == "DONE" and not effect.is_claimed else "", "yellow"),
                effect.workflow_id,
                effect.idempotency_key,
                format_value(effect.identity, _IDENTITY_WIDTH),
            ]
            for effect in effects
        ),
        optional=["IDEMPOTENCY KEY", "WORKFLOW"],
        clip=True,
        indent=indent,
        empty="Its tree has no effects.",
    )


async def show_first_effects(session: Session, id: str) -> None:
    if effects := await session.client.effects(id, limit=_WITH_A_WORKFLOW, fold=FOLD):
        count = await session.client.count_effects(id)
        session.out.heading("Effects", f"{len(effects)} of {count:,} in its tree" if count > len(effects) else "")
        show_effects(session.out, effects, indent=2)
        if count > len(effects):
            session.offer("To list them", "effects", id, indent=2)


def show_doubts(session: Session, doubts: list[Doubt], limit: int, flags: list[Flag]) -> None:
    if not doubts:
        session.out.say(("No effect is in doubt.", "green"))
        return
    shown = f", of which these are the first {limit:,}. --json lists all" if len(doubts) > limit else ""
    session.out.say((f"{format_count(len(doubts), 'effect')} in doubt", "bold"), f"{shown}.")
    session.out.table(
        ["WORKFLOW", "STEP", "ATTEMPTED", "IDEMPOTENCY KEY", "ARGUMENTS"],
        (
            [
                each.workflow_id,
                each.step,
                format_age(each.attempted_at),
                each.idempotency_key,
                format_value(each.arguments, _IDENTITY_WIDTH),
            ]
            for each in doubts[:limit]
        ),
        optional=["ATTEMPTED"],
        clip=True,
        indent=2,
    )
    session.out.say()
    session.offer("To see the two ways to settle one", "fork", doubts[0].workflow_id, [("--dry-run", None)])
    selection = [(SOURCE_FLAGS["version"] if name == "--version" else name, value) for name, value in flags]
    blanks: list[Flag] = [("--where", Unquoted("<column>=<value>")), ("--result", Unquoted("<column>"))]
    session.offer("To settle those that your provider's export shows", "settle", "export.csv", [*selection, *blanks])
