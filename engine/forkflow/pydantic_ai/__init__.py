"""Durable pydantic-ai agents. It needs the extra `pydantic-ai`, and nothing else in Forkflow imports it."""

from forkflow.pydantic_ai.approvals import fail_external_event, resolve_external_event
from forkflow.pydantic_ai.durability import ForkflowDurability

__all__ = ["ForkflowDurability", "fail_external_event", "resolve_external_event"]
