"""What one call of an effect is to the ledger: its identity, its arguments and its idempotency key."""

from decimal import Decimal
from hashlib import blake2b
from typing import TYPE_CHECKING, Any
from uuid import UUID

import orjson

from forkflow.errors import InvalidArgument
from forkflow.limits import FORK_STEM_LENGTH
from forkflow.model.identity import values_at
from forkflow.model.ledger import Condition, Entry
from forkflow.model.step import Step
from forkflow.values.arguments import describe_arguments
from forkflow.values.digest import Canonical, digest, digest_of_call
from forkflow.values.encryption import ENCRYPTED, SECRET, encrypt_each, encrypts_all, keys, seal_each
from forkflow.values.salts import are_secrets_left_out, hash_of_identity
from forkflow.values.secret_places import encrypt_plain
from forkflow.values.tags import Tree

if TYPE_CHECKING:
    from forkflow.replay.step_call import StepCall
    from forkflow.replay.undoing import Target


class Effect:
    def __init__(self, step: Step[..., Any], arguments: dict[str, Any], call: "StepCall") -> None:
        self.step = step
        self.identity = call.digest
        self.unreadable: list[str] = []
        if step.parameters.names[:1] in (("self",), ("cls",)):
            arguments = {name: value for name, value in arguments.items() if name != step.parameters.names[0]}
            self.identity = digest_of_call(step.name, arguments, step.parameters.defaults)
        if call.flat_arguments:
            self.arguments = call.flat_arguments.decode()
        else:
            as_format_1 = call.earlier_digest is not None
            self.arguments, self.unreadable = describe_arguments(step.name, arguments, as_format_1=as_format_1)
        self.once_per = ",".join(step.once_per) or None
        self.identity_values: str | None = None
        if self.once_per:
            self.identity, self.identity_values, has_secret = _identify(step, step.parameters.defaults | arguments)
            if has_secret and are_secrets_left_out() and call.earlier_digest is None:
                call.digest = digest([call.digest, self.identity])  # or it would take another identity's result
            self.unreadable = []
        if step.argument_secrets and keys():
            self.arguments = encrypt_plain(step.argument_secrets, self.arguments, "")
            if self.identity_values and ENCRYPTED in self.arguments:
                self.identity_values = encrypt_each(self.identity_values)
        if encrypts_all():
            self.arguments = seal_each(self.arguments)
            self.identity_values = self.identity_values and seal_each(self.identity_values)
        self.target: Target | None = None  # what it undoes
        self.repeats = 0  # beyond those that the workflow counts for this call
        self.condition, self.entry_identity, self.key = Condition.CLEAR, self.identity, ""
        self.revision: int | None = None

    def aim_at(self, entry: Entry | None, call: "StepCall", condition: Condition) -> None:
        """Its next change is to this entry, or else makes a new one."""
        self.condition, self.revision = condition, entry.revision if entry else None
        self.entry_identity, self.key = (entry.identity, entry.key) if entry else (self.identity, self.new_key(call))

    def new_key(self, call: "StepCall") -> str:
        if not self.once_per:
            return key_of_call(call, self.repeats)
        claim = call.execution.claim
        root_id = (claim.root_id or call.execution.first_id)[:FORK_STEM_LENGTH]
        return _key(root_id, claim.root, self.step.names[0], self.identity, self.repeats)


def key_of_call(call: "StepCall", repeats: int = 0) -> str:
    """The parts and their order are part of the stored format."""
    execution = call.execution
    repeats += execution.history.repeats.get(call.id, 0)
    arguments = call.digest if call.earlier_digest is None else call.earlier_digest
    claim = execution.claim
    parts = execution.first_id[:FORK_STEM_LENGTH], claim.lineage, call.first_id, arguments, repeats
    return _key(*parts, claim.continued) if claim.continued else _key(*parts)


def _key(*parts: object) -> str:
    """A version 4 UUID, spelled here because the uuid module takes several times as long."""
    text = blake2b(orjson.dumps(parts), digest_size=16).hexdigest()
    return f"{text[:8]}-{text[8:12]}-4{text[13:16]}-{'89ab'[int(text[16], 16) % 4]}{text[17:20]}-{text[20:]}"


class _Identifier(Canonical):
    has_secret = False

    def __init__(self, step: str) -> None:
        super().__init__()
        self._step = step

    def secret(self, value: Any, depth: int) -> Tree:
        self.has_secret = True
        return {SECRET: hash_of_identity(super().secret(value, depth)[SECRET], self._step)}


def _identify(step: Step[..., Any], arguments: dict[str, Any]) -> tuple[int, str, bool]:
    """The identity, its values to store, and whether a secret is among them."""
    values = values_at(step.name, step.once_per, arguments)
    stored, unreadable = describe_arguments(step.name, values, is_identity=True)
    if unreadable:
        raise InvalidArgument(
            f"Step {step.name!r} runs once per a {unreadable[0]}, which Forkflow can't read. Name a field of it."
        )
    identifier = _Identifier(step.name)
    return digest(identifier.flatten([_as_text(value) for value in values.values()])), stored, identifier.has_secret


def _as_text(value: object) -> object:
    """Invoice 42 is still invoice 42 after its id's type has changed."""
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return str(value) if type(value) is int or isinstance(value, UUID) else value
