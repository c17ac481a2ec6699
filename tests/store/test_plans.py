"""Plans that were made on empty tables must stay good when the tables have grown."""

import orjson
import pytest

from forkflow.store.server import ENGINE_SETTINGS
from forkflow.store.statements import statement

BACKLOG = 60_000
WORKER = {"worker": "1", "limit": "1", "bulk_limit": "1"}
WORKER |= {"abilities.workflows": "'{bill}'", "abilities.version": "'v1'", "abilities.queues": "NULL"}
KEY = "00000000-0000-4000-8000-000000000000"
CASES = {
    "claim": WORKER,
    "claim_suspect": WORKER | {"queue": "'q'"},
    "gated_queues": WORKER,
    "claim_gated": WORKER | {"queue": "'keyed'", "cursor": "''"},
    "number_messages": {"limit": "10"},
    "deliver_wakeups": {"limit": "10"},
    "signals": {"keys": "'{5}'"},
    "children_ended": {"children.id": "',done5'", "children.mailbox": "'{1}'"},
    "children_of": {"parents.mailbox": "'{5}'"},
    "latest_children": {"members": "'{5}'"},
    "unread": {"topics.mailbox": "'{1}'", "topics.topic": "',t'", "topics.after": "'{0}'", "topics.received": "',{}'"}
    | {"limit": "5", "receivers": "1"},
    "purge": {"roots": "'{9}'", "age": "0", "keep_failures": "false", "in_part": "true"},
    "write": {
        **dict.fromkeys(["claims.run", "claims.token", "ended_runs", "ended_tokens"], "'{1}'"),
        **dict.fromkeys(["runs", "tokens", "checkpoints.seq"], "'{1}'"),
        "outcomes.status": "',SUCCESS'",
        "is_repeat": "true",
    },
    "write_with_effects": {
        **dict.fromkeys(["claims.run", "claims.token", "runs", "tokens"], "'{1}'"),
        **{f"changes.{name}": "'{1,1,1}'" for name in ("run", "token", "root", "lineage", "call")},
        "changes.seq": "'{2,3,4}'",
        "changes.identity": "'{-1,7,8}'",
        "changes.condition": "',CLEAR,OWN,AS_READ'",
        "changes.key": f"',{KEY},{KEY},{KEY}'",
        "changes.state": "',STARTED,DONE,DONE'",
        "changes.step": "',charge,charge,charge'",
        "changes.once_per": "',id,id,id'",
        "changes.revision": "'{NULL,NULL,0}'",
        "changes.undoes": f"',-,{KEY},-'",
        "changes.undone_identity": "'{NULL,9,NULL}'",
        "is_repeat": "false",
    },
    "ask_ledger": {
        **{f"questions.{name}": "'{1,1}'" for name in ("root", "lineage", "call")},
        **{f"questions.{name}": "'{5,-5}'" for name in ("identity", "digest")},
        "questions.key": f"',{KEY},{KEY}'",
        "questions.steps": '\',"charge","charge"\'',
        "questions.once_per": "',id,id'",
        "questions.once_per_steps": """',{"charge":"id"},{"charge":"id"}'""",
        "questions.is_readable": "'{true,true}'",
    },
    "release_unreceived": {"calls.lineage": "'{1}'", "calls.call": "'{5}'", "calls.seq": "'{5}'"},
    "is_tree_busy": {"root": "1", "run": "1", "until": "0"},
    "held_by": {"worker": "1"},
    "reap": {"error": "''", "cause": "1"},
    "wake": {"limit": "10"},
    "cancel": {"keys": "'{5}'", "withdraw": "true", "by_parent": "false"},
    "endings": {"ids": "',done5'"},
    "get": {"id": "'done5'", "fold": "NULL"},
    "steps": {"id": "'done5'", "fold": "10", "with_fingerprints": "false", "start": "0", "limit": "NULL"},
    "queues": {"name": "NULL", "count_to": "10"},
    "stranded": {"count_to": "10"},
    "workers": {},
    "weigh": {"run": "5"},
    "load_history": {"run": "5"},
    "find": {"ids": "'{done5}'"},
    "forks_by_key": {"keys": "'{5}'"},
    "latest": {"id": "'done5'"},
    "survey": {"members": "'{5}'", "overridden": "'{}'", "alone_with_children": "true"},
    "outlines": {"keys": "'{5}'"},
    "insert_forks": {
        **dict.fromkeys(["in_bulk", "is_held", "branch", "trust"], "false"),
        "request": "1",
        "allow_new": "NULL",
        "forks.source": "'{7}'",
        "forks.version": "',v1'",
    },
}


def arguments_of(name):
    """As SQL. Arrays that a case leaves out are empty."""
    prepared = statement(name, "forkflow")
    empty = dict.fromkeys(prepared.numeric_arrays, "'{}'") | dict.fromkeys(prepared.text_columns, "''")
    given = empty | {"boundary": "','", "null_mark": "'-'"} | CASES[name]
    return ", ".join(given[parameter] for parameter in prepared.parameters)


@pytest.mark.parametrize("analyzed", [False, True])
async def test_buffers_read_do_not_grow_with_history_or_backlog(sql, analyzed):
    await sql.execute(f"""
        ALTER TABLE forkflow.run SET (autovacuum_enabled = off);
        ALTER TABLE forkflow.checkpoint SET (autovacuum_enabled = off);
        INSERT INTO forkflow.run (id, workflow, queue, version, status, worker, token)
        VALUES ('held', 'bill', 'q', 'v1', 'RUNNING', 1, 1);
        {"ANALYZE" if analyzed else ""}
    """)
    for name, value in ENGINE_SETTINGS.items():
        await sql.execute(f"SET {name} = '{value}'")

    async def explain(name, options):
        arguments = arguments_of(name)
        plan = await sql.fetchval(
            f"EXPLAIN (FORMAT JSON, {options}) EXECUTE the_{name} {arguments and f'({arguments})'}"
        )
        return orjson.loads(plan)[0]["Plan"]

    for name in CASES:
        await sql.execute(f"PREPARE the_{name} AS {statement(name, 'forkflow').text}")
        await explain(name, "COSTS")
    await sql.execute(f"""
        INSERT INTO forkflow.run (id, workflow, queue, version, status, wake_at, input)
        SELECT kind || n, workflow, 'q', version, status, now() + delay, '{{}}'
        FROM (VALUES
            ('done', 'bill', 'v1', 'ERROR', NULL::interval), ('delayed', 'bill', 'v1', 'PENDING', '1 day'),
            ('old', 'bill', 'v0', 'PENDING', NULL), ('unknown', 'a', '', 'PENDING', NULL),
            ('ready', 'bill', '', 'PENDING', NULL)
        ) AS kinds (kind, workflow, version, status, delay), generate_series(1, {BACKLOG // 5}) AS n;
        INSERT INTO forkflow.queue (name, key_concurrency) VALUES ('keyed', 1);
        INSERT INTO forkflow.worker (expires_at, version, workflows, process, schema_version)
        VALUES (now(), 'v1', '{{}}', '', 1);
        INSERT INTO forkflow.run (id, workflow, queue, version, fair_key, status, worker)
        SELECT 'over' || n, 'bill', 'keyed', '', 'a', 'PENDING', NULL FROM generate_series(1, {BACKLOG // 5}) AS n
        UNION ALL VALUES ('at its limit', 'bill', 'keyed', '', 'a', 'RUNNING', 1),
            ('lone', 'bill', 'keyed', '', 'b', 'PENDING', NULL::bigint);
        INSERT INTO forkflow.message (mailbox, number, topic, dedupe, value)
        SELECT 1, n, 't', n, '' FROM generate_series(1, {BACKLOG // 5}) AS n
        UNION ALL VALUES (2, NULL::integer, 't', 0, '');
        INSERT INTO forkflow.effect
            (root, identity, key, made_by, lineage, call, run, seq, state, step, once_per, released_in)
        SELECT 1, n, '{KEY}', 1, 1, n, 1, n, 'DONE', 'charge', 'id', nullif(n % 2, 0)
        FROM generate_series(1, {BACKLOG // 5}) AS n;
        INSERT INTO forkflow.checkpoint
            (run, seq, began_after, started_at, occurrence, attempt, once, status, task, name)
        SELECT key, 1, 0, now(), 0, 1, false, 'SUCCESS', '', 'step' FROM forkflow.run;
    """)
    buffers, rows = {}, {}
    for name in CASES:
        plan = await explain(name, "ANALYZE, BUFFERS")
        buffers[name], rows[name] = plan["Shared Hit Blocks"] + plan["Shared Read Blocks"], plan["Actual Rows"]
    assert {name: count for name, count in buffers.items() if count > 150} == {}
    assert rows["claim"] == 1
    assert await sql.fetchval(
        "SELECT array_agg(id ORDER BY id) FROM forkflow.run WHERE worker = 1 AND queue = 'keyed'"
    ) == ["at its limit", "lone"]
