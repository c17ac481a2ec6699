"""A scripted stand-in for a language model. It calls no model and no network, and can answer one question.

To use a real model, give the agent its name in place of this function's `FunctionModel`.
"""

from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo

QUESTION = "What do a flight to Lisbon and three nights there cost, in dollars?"


def next_move(messages: list[ModelMessage]) -> ToolCallPart | TextPart:
    """The next tool to call, or the answer."""
    if messages[0].parts[-1].content != QUESTION:
        return TextPart("That isn't in my script.")
    match [part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]:
        case []:
            return ToolCallPart("flight_price", {"city": "Lisbon"})
        case [_]:
            return ToolCallPart("hotel_price", {"city": "Lisbon"})
        case [flight, night]:
            return ToolCallPart("to_dollars", {"euros": flight + 3 * night})
        case results:
            return TextPart(f"About ${results[-1]}.")


async def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    move = next_move(messages)
    print("  model:", move.content if isinstance(move, TextPart) else f"{move.tool_name}({move.args})")
    return ModelResponse([move])
