-- name: salt_of_tree
-- Of two that make one at once, the second waits for the first, and gets its salt. See values/salts.py for 'null' and the list.
WITH made AS (
    UPDATE forkflow.run
    SET salt = CASE WHEN salt = 'null' AND $new::text <> 'null' THEN '[' || $new || ']' ELSE coalesce(salt, $new) END
    WHERE key = $root AND (SELECT salt IS NULL OR (salt = 'null' AND $new <> 'null') FROM forkflow.run WHERE key = $root)
    RETURNING salt
)
SELECT coalesce((SELECT salt FROM made), (SELECT salt FROM forkflow.run WHERE key = $root));

-- name: salts_of_trees
SELECT key AS root, salt FROM forkflow.run WHERE key = ANY ($roots::bigint[]) AND salt IS NOT NULL;

-- name: is_in_run
stored_in IN ('input', 'result', 'error', 'attributes', 'first_attributes', 'salt');

-- name: text_in_run
CASE stored_in
    WHEN 'input' THEN input WHEN 'result' THEN result WHEN 'error' THEN error
    WHEN 'attributes' THEN attributes WHEN 'first_attributes' THEN first_attributes ELSE salt
END;

-- name: runs_after
SELECT key FROM forkflow.run WHERE key > $after ORDER BY key LIMIT $limit;

-- name: encrypted_cells
-- Of these runs, of their mailboxes, and of the trees whose roots they are.
SELECT stored_in, cell.key, part, name, octet_length(text) AS size
FROM unnest($keys::bigint[]) AS wanted (key), LATERAL (
    SELECT stored_in, key, 0::bigint AS part, '' AS name, text
    FROM forkflow.run, LATERAL (VALUES
        ('input', input), ('result', result), ('error', error), ('attributes', attributes),
        ('first_attributes', first_attributes), ('salt', salt)
    ) AS own (stored_in, text)
    WHERE key = wanted.key
    UNION ALL
    SELECT 'checkpoint', run, seq, '', value FROM forkflow.checkpoint WHERE run = wanted.key
    UNION ALL
    SELECT 'message', key, 0, '', value FROM forkflow.message WHERE mailbox = wanted.key
    UNION ALL
    SELECT stored_in, root, identity, key::text, text
    FROM forkflow.effect, LATERAL (VALUES ('arguments', arguments), ('identity_values', identity_values)) AS own (stored_in, text)
    WHERE root = wanted.key
    OFFSET 0
) AS cell
WHERE strpos(text, ':"gAAAAA') > 0 OR strpos(text, '\"gAAAAA') > 0;  -- how a Fernet token starts

-- name: request_cells
SELECT 'overrides' AS stored_in, key, 0::bigint AS part, '' AS name, octet_length(overrides) AS size
FROM forkflow.fork_request WHERE key > $after AND overrides <> '{}' ORDER BY key LIMIT $limit;

-- name: schedule_cells
SELECT 'schedule' AS stored_in, 0::bigint AS key, 0::bigint AS part, name, octet_length(definition) AS size
FROM forkflow.schedule ORDER BY name;

-- name: lineage_cells
-- The inputs of a run and its ancestors, or else their checkpoint at $seq, and the requests that forked them.
SELECT cell.*, '' AS name
FROM forkflow.run AS last, unnest(last.ancestors || last.key) AS each (key),
LATERAL (SELECT key, request, input FROM forkflow.run WHERE key = each.key OFFSET 0) AS run, LATERAL (
    SELECT 'input' AS stored_in, run.key, 0::bigint AS part, octet_length(run.input) AS size
    WHERE $seq::bigint IS NULL AND run.input IS NOT NULL
    UNION ALL
    SELECT 'checkpoint', run.key, seq, octet_length(value) FROM forkflow.checkpoint WHERE checkpoint.run = run.key AND seq = $seq
    UNION ALL
    SELECT 'overrides', key, 0, octet_length(overrides) FROM forkflow.fork_request WHERE key = run.request AND overrides <> '{}'
    OFFSET 0
) AS cell
WHERE last.key = $run;

-- name: message_cells
SELECT 'message' AS stored_in, key, 0::bigint AS part, '' AS name, octet_length(value) AS size
FROM forkflow.message WHERE mailbox = $mailbox AND topic = $topic AND number = $number;

-- name: note_provisional
INSERT INTO forkflow.provisional_input (run)
SELECT run.key FROM unnest($ids::text[]) AS given (id), LATERAL (SELECT key FROM forkflow.run WHERE id = given.id OFFSET 0) AS run
ORDER BY run.key
ON CONFLICT DO NOTHING;

-- name: provisional_inputs
SELECT noted.run AS key, run.workflow, run.version, run.size
FROM (SELECT run FROM forkflow.provisional_input WHERE run > $after ORDER BY run LIMIT $limit) AS noted
LEFT JOIN LATERAL (
    SELECT workflow, version, octet_length(input) AS size FROM forkflow.run WHERE key = noted.run OFFSET 0
) AS run ON true
ORDER BY noted.run;

-- name: forget_provisional
DELETE FROM forkflow.provisional_input WHERE run = ANY (ARRAY(
    SELECT run FROM forkflow.provisional_input WHERE run = ANY ($runs::bigint[]) FOR UPDATE SKIP LOCKED
));

-- name: cell_texts
SELECT cell.number, CASE
    WHEN {is_in_run} THEN (
        SELECT {text_in_run} FROM forkflow.run WHERE key = cell.key
    )
    WHEN stored_in IN ('arguments', 'identity_values') THEN (
        SELECT CASE stored_in WHEN 'arguments' THEN arguments ELSE identity_values END FROM forkflow.effect
        WHERE root = cell.key AND identity = cell.part AND key = cell.name::uuid
    )
    WHEN stored_in = 'checkpoint' THEN (SELECT value FROM forkflow.checkpoint WHERE run = cell.key AND seq = cell.part)
    WHEN stored_in = 'message' THEN (SELECT value FROM forkflow.message WHERE key = cell.key)
    WHEN stored_in = 'overrides' THEN (SELECT overrides FROM forkflow.fork_request WHERE key = cell.key)
    ELSE (SELECT definition FROM forkflow.schedule WHERE name = cell.name)
END AS text
FROM (SELECT *, row_number() OVER () - 1 AS number FROM (SELECT $cells::Cell[]) AS given) AS cell WHERE size > 0;

-- name: rewrite_cells
-- Takes one value of each row. It passes over a row that has changed or is locked, so it holds up no worker.
WITH cell AS MATERIALIZED (SELECT $rewrites::Rewrite[]), runs AS (
    UPDATE forkflow.run
    SET input = CASE stored_in WHEN 'input' THEN cell.new ELSE input END,
        result = CASE stored_in WHEN 'result' THEN cell.new ELSE result END,
        error = CASE stored_in WHEN 'error' THEN cell.new ELSE error END,
        attributes = CASE stored_in WHEN 'attributes' THEN cell.new ELSE attributes END,
        first_attributes = CASE stored_in WHEN 'first_attributes' THEN cell.new ELSE first_attributes END,
        salt = CASE stored_in WHEN 'salt' THEN cell.new ELSE salt END
    FROM cell WHERE {is_in_run} AND run.key = ANY (ARRAY(
        SELECT key FROM forkflow.run
        WHERE key = cell.key AND cell.old = {text_in_run}
        FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
), effects AS (
    UPDATE forkflow.effect
    SET arguments = CASE stored_in WHEN 'arguments' THEN cell.new ELSE arguments END,
        identity_values = CASE stored_in WHEN 'identity_values' THEN cell.new ELSE identity_values END
    FROM cell WHERE stored_in IN ('arguments', 'identity_values') AND root = ANY (ARRAY[cell.key]) AND identity = cell.part
        AND effect.key = ANY (ARRAY(
            SELECT key FROM forkflow.effect
            WHERE root = cell.key AND identity = cell.part AND key::text = cell.name
                AND cell.old = CASE stored_in WHEN 'arguments' THEN arguments ELSE identity_values END
            FOR NO KEY UPDATE SKIP LOCKED
        ))
    RETURNING 1
), checkpoints AS (
    UPDATE forkflow.checkpoint SET value = cell.new
    FROM cell WHERE stored_in = 'checkpoint' AND run = ANY (ARRAY[cell.key]) AND seq = ANY (ARRAY(
        SELECT seq FROM forkflow.checkpoint WHERE run = cell.key AND seq = cell.part AND value = cell.old
        FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
), messages AS (
    UPDATE forkflow.message SET value = cell.new
    FROM cell WHERE stored_in = 'message' AND message.key = ANY (ARRAY(
        SELECT key FROM forkflow.message WHERE key = cell.key AND value = cell.old FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
), requests AS (
    UPDATE forkflow.fork_request SET overrides = cell.new
    FROM cell WHERE stored_in = 'overrides' AND fork_request.key = ANY (ARRAY(
        SELECT key FROM forkflow.fork_request WHERE key = cell.key AND overrides = cell.old FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
), schedules AS (
    UPDATE forkflow.schedule SET definition = cell.new
    FROM cell WHERE stored_in = 'schedule' AND schedule.name = ANY (ARRAY(
        SELECT name FROM forkflow.schedule WHERE name = cell.name AND definition = cell.old FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
)
SELECT count(*) FROM (
    TABLE runs UNION ALL TABLE effects UNION ALL TABLE checkpoints UNION ALL TABLE messages UNION ALL TABLE requests
    UNION ALL TABLE schedules
) AS rewritten;

-- name: name_at_position
SELECT name FROM forkflow.step_detail WHERE workflow_id = $id AND position = $position;
