"""A scripted stand-in for a language model. It calls no model and no network, and can answer one question.

To use a real model, replace `reply` with a call to it.
"""

from dataclasses import dataclass

QUESTION = "What do a flight to Lisbon and three nights there cost, in dollars?"


@dataclass(frozen=True)
class ToolCall:
    tool: str
    argument: str | int


@dataclass(frozen=True)
class Turn:
    call: ToolCall
    result: int


async def reply(question: str, turns: list[Turn]) -> ToolCall | str:
    """The next tool to call, or the answer."""
    if question != QUESTION:
        return "That isn't in my script."
    match [turn.result for turn in turns]:
        case []:
            return ToolCall("flight_price", "Lisbon")
        case [_]:
            return ToolCall("hotel_price", "Lisbon")
        case [flight, night]:
            return ToolCall("to_dollars", flight + 3 * night)
        case _:
            return f"About ${turns[-1].result}."
