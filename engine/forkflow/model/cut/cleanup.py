"""The cut for a cancelled workflow whose clean-up failed. Its fork stays cancelled, and finishes the clean-up."""

from collections.abc import Collection
from math import inf

from forkflow.errors import ForkRefused
from forkflow.model.checkpoint import ERROR, NOTHING, STOP, SUCCESS, Verdict
from forkflow.model.cut import Cut, Source, cut
from forkflow.model.rules import Rules, SkipReason


def cut_cleanup(source: Source, rules: Rules, supplied_steps: Collection[str]) -> Cut:
    markers = [row for row in source.rows if row.call == STOP]
    errors = {row.seq for row in source.rows if row.status == ERROR}
    # The fork goes on undoing, so what was undone needn't happen again. The ledger keeps an undo from repeating.
    rows = [row._replace(undoes=NOTHING) for row in source.rows if row.call != STOP]
    stopped_at = markers[0].seq if markers else inf
    # The verdict also names what the cancellation interrupted, and any error that was being handled then.
    fatal = tuple(seq for seq in source.verdict.fatal if seq in errors and (seq > stopped_at or not markers))
    verdict = Verdict(fatal, mismatched=source.verdict.mismatched)
    found = cut(source._replace(rows=rows, verdict=verdict, has_failed=False), rules, supplied_steps)
    is_chosen = rules.from_step is not None or rules.said_undone
    if is_chosen and any(row.status == SUCCESS and row.began_after < stopped_at for row in found.dropped):
        raise ForkRefused(
            "it was cancelled, and its clean-up is unfinished. Fork it from its failure to finish that. "
            "To carry the workflow on afterwards, fork that fork.",
            SkipReason.CLEANUP_UNFINISHED,
        )
    return found._replace(kept=sorted(found.kept + markers))
