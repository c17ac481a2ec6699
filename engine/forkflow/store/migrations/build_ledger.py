"""Builds the ledger from format 1's histories, some lineages at a time.

Like the SQL beside it, this never changes once it is released. So it has its own copies of that format's formulas.
"""

from collections import defaultdict
from collections.abc import Awaitable, Callable
from hashlib import blake2b
from typing import Any
from uuid import UUID

import orjson

from forkflow.values.digest import digest

_STATES = {"SUCCESS": "DONE", "ERROR": "FAILED", "RETRYING": "FAILED", "STARTED": "STARTED", "UNKNOWN": "UNKNOWN"}

# Each lineage's line of successors, oldest first. Branches and withdrawn forks aren't on it, and made no effects.
_LINES = """
    SELECT first.key AS lineage, run.key, run.id, run.root, run.heritage, run.status, run.blame
    FROM (SELECT key FROM forkflow.run WHERE key > $1 AND ancestors IS NULL ORDER BY key LIMIT 2000) AS first,
    LATERAL (SELECT * FROM forkflow.run WHERE key = (SELECT * FROM forkflow.latest(first.key)) OFFSET 0) AS head,
    unnest(head.ancestors || head.key) AS member (key),
    LATERAL (SELECT * FROM forkflow.run WHERE key = member.key OFFSET 0) AS run
    ORDER BY first.key, run.key
"""
_CHECKPOINTS = """
    SELECT head.key AS head, checkpoint.*, (checkpoint.run = head.key OR seq <@ head.inherited) IS TRUE AS is_kept
    FROM unnest($1::bigint[]) AS wanted (key),
    LATERAL (SELECT * FROM forkflow.run WHERE key = wanted.key OFFSET 0) AS head,
    unnest(head.ancestors || head.key) AS member (key), LATERAL (
        SELECT run, seq, task, name, occurrence, status, once, digest, topic, started_at::text, finished_at::text
        FROM forkflow.checkpoint WHERE run = member.key AND (once OR (kind = 'child' AND status = 'ERROR')) OFFSET 0
    ) AS checkpoint
    ORDER BY seq
"""
_WRITE = """
    WITH entries AS (
        INSERT INTO forkflow.effect SELECT * FROM jsonb_populate_recordset(NULL::forkflow.effect, $1::text::jsonb)
    ), beyond_cut AS (
        UPDATE forkflow.checkpoint SET is_beyond_cut = true
        FROM jsonb_to_recordset($2::text::jsonb) AS given (run bigint, seq bigint)
        WHERE checkpoint.run = ANY (ARRAY[given.run]) AND checkpoint.seq = ANY (ARRAY[given.seq])
    )
    UPDATE forkflow.run SET repeats = given.repeats
    FROM jsonb_to_recordset($3::text::jsonb) AS given (key bigint, repeats text) WHERE run.key = ANY (ARRAY[given.key])
"""
_MARK_HANDLED = """
    UPDATE forkflow.run SET handled_by = given.head
    FROM jsonb_to_recordset($1::text::jsonb) AS given (id text, lineage bigint, head bigint),
    LATERAL (SELECT * FROM forkflow.latest((SELECT key FROM forkflow.run WHERE id = given.id))) AS child (key)
    WHERE run.key = ANY (ARRAY[child.key]) AND run.status = 'ERROR' AND run.parent = given.lineage AND NOT EXISTS (
        SELECT FROM forkflow.history(run.key, run.ancestors, run.inherited) AS step WHERE step.status = 'UNKNOWN'
    )
"""
_MARK_CANCELLED_IN_DOUBT = """
    UPDATE forkflow.run SET failed_step = given.step, cause = hashtextextended(given.step, 0)
    FROM jsonb_to_recordset($1::text::jsonb) AS given (run bigint, step text, state text)
    WHERE run.key = ANY (ARRAY[given.run]) AND run.status = 'CANCELLED' AND given.state IN ('STARTED', 'UNKNOWN')
"""


async def run(fetch: Callable[..., Awaitable[list[Any]]], after: int) -> int | None:
    lines: defaultdict[int, list[Any]] = defaultdict(list)
    for row in await fetch(_LINES, after):
        lines[row["lineage"]].append(row)
    checkpoints = defaultdict(list)
    for row in await fetch(_CHECKPOINTS, [line[-1]["key"] for line in lines.values()]):
        checkpoints[row["head"]].append(row)

    entries, beyond_cut, repeats, handled = [], [], [], []
    for lineage, line in lines.items():
        head = line[-1]
        rows, heritages = checkpoints[head["key"]], {run["key"]: _heritage(run["heritage"]) for run in line}
        ever_beyond_cut = {seq for _, survivors in heritages.values() for seq in survivors}
        entries += _entries(line, [row for row in rows if row["once"]], heritages)
        beyond_cut += [{"run": row["run"], "seq": row["seq"]} for row in rows if row["seq"] in ever_beyond_cut]
        repeats += [
            {"key": key, "repeats": _json(sorted(counts.items()))} for key, (counts, _) in heritages.items() if counts
        ]
        fatal = set(orjson.loads(head["blame"] or "[[]]")[0])
        seen = [row for row in rows if not row["once"] and row["is_kept"] and row["seq"] not in fatal]
        handled += [{"id": row["topic"], "lineage": lineage, "head": head["key"]} for row in seen]
    await fetch(_WRITE, _json(entries), _json(beyond_cut), _json(repeats))
    await fetch(_MARK_CANCELLED_IN_DOUBT, _json(entries))
    await fetch(_MARK_HANDLED, _json(handled))
    return max(lines, default=None)


def _entries(line: list[Any], rows: list[Any], heritages: dict[int, Any]) -> list[dict[str, Any]]:
    first, head = line[0], line[-1]
    by_key: dict[str, dict[str, Any]] = {}
    by_call: dict[Any, dict[str, Any]] = {}
    for row in rows:
        call = (row["task"], row["name"], row["occurrence"])
        if row["status"] not in _STATES or (row["digest"] is None and call not in by_call):
            continue
        if row["digest"] is not None:  # else an operator supplied the result of the call's last attempt
            parts = (first["id"][:230], first["key"], call, row["digest"], heritages[row["run"]][0].get(call, 0))
            key = str(UUID(bytes=blake2b(orjson.dumps(parts), digest_size=16).digest(), version=4))
            new = {"key": key, "identity": row["digest"], "digest": row["digest"], "created_at": row["started_at"]}
            by_call[call] = by_key.setdefault(key, new) | {"made_by": row["run"]}
        by_call[call] = by_key[by_call[call]["key"]] = by_call[call] | {
            **{name: row[name] for name in ("run", "seq", "is_kept")},
            "root": first["root"],
            "lineage": first["key"],
            "call": digest(call),
            "step": row["name"],
            "state": _STATES[row["status"]],
            "updated_at": row["finished_at"],
            "revision": 0,
        }
    released = {"released_in": first["key"], "released_by": head["key"]}
    for entry in by_key.values():
        # A fork dropped a success, or an unknown outcome, only when it was told to run that again.
        if not entry["is_kept"]:
            entry |= released | {"ruling": "RERUN"} if entry["state"] == "DONE" else {"state": "FAILED"}
        elif entry["seq"] in heritages[head["key"]][1]:
            entry |= released  # until the fork asks for it, if it hasn't yet
    return list(by_key.values())


def _heritage(stored: str | None) -> tuple[dict[Any, int], set[int]]:
    """How often each call was repeated on purpose, and the successes that a fork kept from beyond its cut."""
    reopened, survivors = orjson.loads(stored or "[[], []]")
    return {tuple(call): count for call, count in reopened if count}, {seq for seq, _ in survivors}


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
