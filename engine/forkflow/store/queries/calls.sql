-- name: keys_under_hold
SELECT key FROM forkflow.run WHERE held_by = $request AND finished_at IS NULL ORDER BY key;

-- name: hold_notes
-- What the run `run` last noted about each call that waits at its hold. See replay/holding.py.
SELECT * FROM (
    SELECT DISTINCT ON (task, occurrence) seq, task, occurrence, topic AS step, effect AS identity, value AS arguments
    FROM forkflow.checkpoint WHERE checkpoint.run = run.key AND kind = 'hold' AND seq >= coalesce(run.history_from, 0)
    ORDER BY task, occurrence, seq DESC
) AS note
WHERE (  -- the workflow may have given the call up
    SELECT true FROM forkflow.checkpoint
    WHERE checkpoint.run = run.key AND seq > note.seq AND (task, name, occurrence) = (note.task, note.step, note.occurrence) LIMIT 1
) IS NULL;

-- name: held_calls
-- The source's call is the one with the same identity, or else the one in the same place.
SELECT run.id AS workflow_id, (SELECT id FROM forkflow.run AS source WHERE key = run.ancestors[cardinality(run.ancestors)]) AS source_id,
    note.step, note.arguments, before.arguments AS source_arguments, before.has_happened IS TRUE AS has_happened
FROM unnest($keys::bigint[]) AS given (key),
LATERAL (SELECT * FROM forkflow.run WHERE key = given.key OFFSET 0) AS run,
LATERAL ({hold_notes} OFFSET 0) AS note
LEFT JOIN LATERAL (
    SELECT effect.arguments, effect.state = 'DONE' AND NOT {is_spent} AS has_happened FROM forkflow.effect
    WHERE lineage = coalesce(run.mailbox, run.key) AND effect.step = note.step AND (effect.identity = note.identity OR (
        SELECT (task, occurrence) = (note.task, note.occurrence) FROM forkflow.checkpoint
        WHERE (checkpoint.run, checkpoint.seq) = (effect.run, effect.seq)
    ))
    ORDER BY effect.identity = note.identity DESC, effect.updated_at DESC LIMIT 1
) AS before ON true
ORDER BY run.key, note.seq;

-- name: doubts
-- Those of live workflows are left out, since they may yet settle themselves.
SELECT run.id AS workflow_id, effect.step, effect.key::text AS idempotency_key, effect.arguments, effect.updated_at AS attempted_at, (
    SELECT step.position FROM forkflow.checkpoint AS call, forkflow.step_detail AS step
    WHERE (call.run, call.seq) = (effect.run, effect.seq) AND step.workflow_id = run.id AND step.status = 'UNKNOWN'
        AND (step.branch, step.name, step.occurrence) = (call.task, call.name, call.occurrence)
) AS position
FROM (SELECT key, id, mailbox FROM forkflow.run WHERE {conditions} ORDER BY key OFFSET 0) AS run,
LATERAL (SELECT * FROM forkflow.effect WHERE lineage = coalesce(run.mailbox, run.key) AND {is_in_doubt} OFFSET 0) AS effect
ORDER BY run.key, effect.seq LIMIT $limit;

-- name: failed_attempts
SELECT name, task AS branch, occurrence, attempt AS number, history.finished_at AS failed_at, value AS error
FROM forkflow.run, forkflow.history(key, ancestors, inherited) AS history
WHERE id = $id AND history.status = 'RETRYING' ORDER BY seq DESC LIMIT $limit;

-- name: open_calls
SELECT name, kind, topic, status FROM forkflow.step_detail
WHERE workflow_id = $id AND status IN ('RUNNING', 'RETRYING', 'WAITING') ORDER BY position LIMIT $limit;

-- name: whereabouts
SELECT stop_reason IS NOT NULL AND finished_at IS NULL AS is_cleaning_up, holder.process,
    ARRAY(SELECT jsonb_array_elements_text(holder.long_steps::jsonb -> run.key::text)) AS long_steps,
    CASE WHEN held_by IS NOT NULL AND finished_at IS NULL THEN (SELECT step FROM ({hold_notes}) AS held LIMIT 1) END AS held_before,
    (
        SELECT id FROM forkflow.fork_request
        WHERE key = coalesce(CASE WHEN wake_at = {NEVER} AND started_at IS NULL THEN run.request END, held_by)
    ) AS recovery
FROM forkflow.run LEFT JOIN LATERAL (SELECT process, long_steps FROM forkflow.worker WHERE key = run.worker) AS holder ON true
WHERE id = $id;

-- name: note_long_steps
UPDATE forkflow.worker SET long_steps = $steps WHERE key = $worker;

-- name: stored_results
-- Of the calls that these names or positions stand for.
SELECT given.id, position, name, result FROM unnest($ids::text[]) AS given (id), LATERAL (
    SELECT * FROM forkflow.step_detail WHERE workflow_id = given.id OFFSET 0
) AS step
WHERE name = ANY ($steps::varchar[]) OR position::text = ANY ($steps::varchar[]);

-- name: stored_inputs
SELECT id, input FROM forkflow.run_detail WHERE id = ANY ($ids::text[]);
