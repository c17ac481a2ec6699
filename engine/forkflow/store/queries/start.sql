-- name: start
WITH started AS ({start_new} ON CONFLICT DO NOTHING RETURNING 1)
SELECT count(*) AS started FROM started;

-- name: start_new
-- It fails if one of them exists. ON CONFLICT searches each unique index twice, and writes to the log once more.
INSERT INTO forkflow.run (
    key, root, id, workflow, queue, version, priority, input, attributes, wake_at, timeout, fair_key, dedupe, is_debounced,
    parent, spawn_id, spawned_in, call_digest, is_branch, in_bulk, held_by, trace, allow_new, is_timeout_declared
)
SELECT
    run_key, coalesce(root, run_key), id, workflow, queue, version, priority, input, attributes,
    forkflow.clock() + make_interval(secs => delay), make_interval(secs => timeout), coalesce(key, ''), dedupe,
    is_debounced, parent, spawn_id, spawned_in, call_digest, is_branch IS TRUE, in_bulk IS TRUE, held_by, trace, allow_new,
    is_timeout_declared
FROM (SELECT nextval('forkflow.run_key') AS run_key, * FROM (SELECT $runs::NewRun[]) AS given) AS call;

-- name: started_as
SELECT id, workflow, input, (SELECT history_from FROM forkflow.run WHERE key = run_detail.key) IS NOT NULL AS has_continued
FROM forkflow.run_detail WHERE id = ANY ($ids::text[]);

-- name: join_duplicates
-- Finds the workflow that holds each deduplication key. One that is debounced takes the new input and waits anew.
WITH holder AS MATERIALIZED (
    SELECT call.*, held.key AS run, held.id AS holder_id, held.is_debounced AND call.is_debounced AS is_replaced
    FROM (SELECT $runs::NewRun[]) AS call, LATERAL (
        SELECT key, id, is_debounced FROM forkflow.run
        WHERE workflow = call.workflow AND dedupe = call.dedupe
            AND finished_at IS NULL AND (is_debounced IS NULL OR started_at IS NULL)
        FOR NO KEY UPDATE
    ) AS held
), replaced AS (
    UPDATE forkflow.run SET input = holder.input, wake_at = forkflow.clock() + make_interval(secs => holder.delay)
    FROM holder WHERE run.key = ANY (ARRAY[holder.run]) AND is_replaced
)
SELECT workflow, dedupe, holder_id FROM holder;

-- name: lock_runs
SELECT held.token FROM unnest($keys::bigint[]) AS wanted (key), LATERAL (
    SELECT token FROM forkflow.run WHERE key = wanted.key FOR NO KEY UPDATE
) AS held;

-- name: respawn
-- One that has continued begins its present history again, since the earlier ones' effects would otherwise repeat.
UPDATE forkflow.run
SET input = CASE WHEN continued IS NULL THEN call.input ELSE run.input END, input_of = CASE WHEN continued IS NOT NULL THEN input_of END,
    version = call.version, queue = call.queue, priority = call.priority,
    fair_key = coalesce(call.key, ''), timeout = make_interval(secs => call.timeout),
    attributes = CASE WHEN first_attributes IS NULL THEN call.attributes ELSE run.attributes END,
    first_attributes = CASE WHEN call.attributes IS DISTINCT FROM run.attributes THEN {first_attributes_kept} ELSE first_attributes END,
    wake_at = forkflow.clock() + make_interval(secs => call.delay), spawned_in = call.spawned_in,
    in_bulk = call.in_bulk IS TRUE, held_by = call.held_by, spawn_id = call.spawn_id, call_digest = call.call_digest,
    trace = call.trace, is_timeout_declared = call.is_timeout_declared
FROM (SELECT $runs::NewRun[]) AS call WHERE run.id = ANY (ARRAY[call.id]);

-- name: latest_of
SELECT wanted.key, latest, run.*
FROM unnest($keys::bigint[]) AS wanted (key), forkflow.latest(wanted.key),
LATERAL (SELECT id, spawned_in, request, call_digest, continued FROM forkflow.run WHERE key = latest OFFSET 0) AS run;

-- name: adopt_children
UPDATE forkflow.run SET spawned_in = call.spawned_in, spawn_id = call.spawn_id
FROM (SELECT $runs::NewRun[]) AS call WHERE run.id = ANY (ARRAY[call.id]);
