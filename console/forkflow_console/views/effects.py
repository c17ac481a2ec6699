"""A tree's ledger."""

from forkflow import EffectInfo
from forkflow_console.terminal.screen import Screen
from forkflow_console.terminal.session import Session
from forkflow_console.text import format_value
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
