"""A remedy as a link to the plan that follows it."""

from collections.abc import Iterable
from typing import NamedTuple

from forkflow import Remedy
from forkflow_console.text import Fields, blanks, fork_options_to_fields, suits_many


class Way(NamedTuple):
    remedy: Remedy
    fields: list[tuple[str, str]]  # of the plan's address


def ways(
    remedies: Iterable[Remedy], id: str | None, selection: Fields = (), cut: tuple[int, str] | None = None
) -> list[Way]:
    """Without `id` they are for a recovery of `selection`. `cut` is a position, and the lasting name of its step."""
    found = []
    for remedy in remedies:
        if (target := remedy.workflow_id or id) or suits_many(remedy):
            given = remedy.options
            if cut and not remedy.workflow_id and given.get("from_step") == cut[0]:
                given = given | {"from_step": cut[1]}
            options = [(f"fork.{name}", text) for name, text in fork_options_to_fields(given)]
            # These get a field to fill in, and the plan waits for that.
            needed = [("result_of", step) for step in blanks(remedy.options, "results")]
            found.append(Way(remedy, [*([("id", target)] if target else selection), *options, *needed]))
    return found
