"""What the operator's options mean for each dropped call."""

from forkflow.model.checkpoint import SUCCESS, CallId, Checkpoint
from forkflow.model.cut.calls import FAILED, Calls
from forkflow.model.cut.dropping import Drop
from forkflow.model.cut.records import Rerun, Source, narrowest
from forkflow.model.ledger import Ruling
from forkflow.model.rules import Rules


def find_reruns(calls: Calls, rules: Rules, drop: Drop) -> dict[Checkpoint, Rerun]:
    dropped = drop.dropped - calls.supplied.keys() - drop.undone
    meanings = (
        {row: Rerun.SUCCEEDED for row in dropped if row.status == SUCCESS}
        | dict.fromkeys(dropped & calls.mismatched, Rerun.MISMATCHED)
        | dict.fromkeys(dropped & calls.unknown, Rerun.IN_DOUBT)
    )
    named = {
        row: meaning
        for row, meaning in meanings.items()
        if row.name in rules.rerun or (meaning is Rerun.IN_DOUBT and row.name in rules.rerun_doubts)
    }
    return narrowest(named, lambda row: row.name)


def rule_on_followers(calls: Calls, rules: Rules, drop: Drop, followers: set[Checkpoint]) -> dict[Checkpoint, Ruling]:
    """The fork needn't ask for what a handler did, unless that was another try of the step that failed."""
    failed = {row.name for row in drop.dropped if row.status in FAILED}
    rulings = {}
    for row in followers:
        may_have_undone = rules.said_undone and row.undoes is None and row.name not in rules.discard
        if (row in calls.cleanup or calls.cause_of(row) in drop.dropped) and row.name not in failed:
            rulings[row] = Ruling.UNSURE if may_have_undone else Ruling.WAIVED
        elif may_have_undone:
            rulings[row] = Ruling.SUSPECT
    return rulings


def count_repeats(source: Source, repeated: set[Checkpoint]) -> dict[CallId, int]:
    """A plain step that is repeated on purpose gets a new key. The ledger does that for effects."""
    before = source.repeats
    return before | {
        row.call: before.get(row.call, 0) + 1 for row in repeated if row.status == SUCCESS and not row.once
    }
