-- One condition on forkflow.run for each field of Filter, taking the parameter of the same name.
-- The first three are the engine's own.

-- name: where_is_live
run.finished_at IS NULL;

-- name: where_run_keys
run.key = ANY ($run_keys::bigint[]);

-- name: where_is_root
run.ancestors IS NULL AND run.parent IS NULL;

-- name: where_workflow
run.workflow = ANY ($workflow::text[]);

-- name: where_status
-- Spelled out, so that once $status is known each part that is left has a partial index.
('SUCCESS' = ANY ($status::text[]) AND run.status = 'SUCCESS')
OR ('ERROR' = ANY ($status) AND run.status = 'ERROR')
OR ('CANCELLED' = ANY ($status) AND run.status = 'CANCELLED')
OR ('RUNNING' = ANY ($status) AND run.worker IS NOT NULL)
OR ('WAITING' = ANY ($status) AND run.status = 'WAITING' AND {is_parked})
OR ('PENDING' = ANY ($status) AND (({is_ready}) OR (run.status = 'PENDING' AND {is_parked})));

-- name: where_version
run.version = ANY ($version::text[]);

-- name: where_queue
run.queue = ANY ($queue::text[]);

-- name: where_key
run.fair_key = ANY ($key::text[]);

-- name: where_parent
run.parent = (SELECT coalesce(mailbox, key) FROM forkflow.run WHERE id = $parent);

-- name: where_ids
run.id = ANY ($ids::text[]);

-- name: where_id_prefix
starts_with(run.id, $id_prefix);

-- name: where_created_after
run.created_at >= $created_after;

-- name: where_created_before
run.created_at < $created_before;

-- name: where_finished_after
run.finished_at >= $finished_after;

-- name: where_finished_before
run.finished_at < $finished_before;

-- name: where_failed_step
run.failed_step = ANY ($failed_step::text[]);

-- name: where_error
EXISTS (
    SELECT FROM (SELECT run.error::jsonb OFFSET 0) AS stored (error)
    WHERE error ->> 'message' ~* ({error_pattern}) OR lower($error) IN (
        SELECT lower(regexp_replace(class, '.*[.:]', '')) FROM jsonb_array_elements_text(error -> 'classes') AS class
    ) OR lower($error) IN (lower(error ->> 'type'), lower(concat(error ->> 'type', ' at ', run.failed_step)))
    OR ($error ~ '[:\s]' AND concat(error ->> 'type', ': ', error ->> 'message') ~* ('^' || ({error_pattern})))
);

-- name: error_pattern
-- The text itself, with any white space for a space, and any word for triage's <id> and <n>.
SELECT regexp_replace(regexp_replace(
    regexp_replace($error::text, '[][\\.^$|?*+(){}]', '\\\&', 'g'), '<(id|n)>', '\\S+', 'g'
), '(?<=\S):?\s+', ':?\\s+', 'g');

-- name: where_attributes
-- These three are given one mapping or a list of them, and a lax path reads both as a list.
CASE WHEN coalesce(run.attributes, '') LIKE ANY (ARRAY(
    SELECT ({telltale}) FROM jsonb_path_query($attributes::text::jsonb, 'lax $[*]') AS choice
)) THEN coalesce(run.attributes, '{}') END::jsonb @> ANY (ARRAY(SELECT jsonb_path_query($attributes::text::jsonb, 'lax $[*]')));

-- name: where_input
CASE WHEN {input} LIKE ANY (ARRAY(
    SELECT ({telltale}) FROM jsonb_path_query($input::text::jsonb, 'lax $[*]') AS choice
)) THEN {input} END::jsonb @> ANY (ARRAY(SELECT jsonb_path_query($input::text::jsonb, 'lax $[*]')));

-- name: telltale
-- A pattern that the text of any JSON which contains `choice` has: one of its strings that needs no escapes.
-- Looking for that costs far less than parsing each row.
SELECT coalesce('%"' || max(part #>> '{}') || '"%', '%') FROM jsonb_path_query(choice, 'strict $.**') AS part
WHERE jsonb_typeof(part) = 'string' AND part #>> '{}' !~ '[^A-Za-z0-9 _.@:+-]';

-- name: where_step_result
EXISTS (
    SELECT FROM jsonb_path_query($step_result::text::jsonb, 'lax $[*]') AS choice WHERE NOT EXISTS (
        SELECT FROM jsonb_each(choice) AS wanted (name, part)
        WHERE NOT EXISTS (
            SELECT FROM forkflow.history(run.key, run.ancestors, run.inherited) AS step
            WHERE CASE WHEN step.name = wanted.name AND step.status = 'SUCCESS' THEN step.value::jsonb @> wanted.part END
        )
    )
);

-- name: where_superseded
EXISTS (SELECT FROM forkflow.run AS successor WHERE successor.supersedes = run.key) = $superseded;

-- name: where_unrecovered
-- A cancelled workflow has a cause if it left something to do, such as its clean-up. A cancelled fork also counts if it
-- was to put an earlier run right, and not just to take a live one's place.
((run.status = 'ERROR' AND run.handled_by IS NULL) OR (run.status = 'CANCELLED' AND (
    run.cause IS NOT NULL OR (run.supersedes IS NOT NULL AND EXISTS (
        SELECT FROM forkflow.run AS earlier WHERE earlier.key = ANY (run.ancestors) AND earlier.status <> 'CANCELLED' OFFSET 0
    ))
)))
AND NOT run.is_branch AND NOT EXISTS (SELECT FROM forkflow.run AS successor WHERE successor.supersedes = run.key);

-- name: where_cause
coalesce({cause_of_run}, 0) = ('x' || $cause)::bit(64)::bigint;

-- name: where_recovery
run.key IN (
    SELECT unnest(members) FROM forkflow.recovery_chunk
    WHERE request = (SELECT key FROM forkflow.fork_request WHERE id = $recovery)
);

-- name: where_skip_reason
run.key IN (
    SELECT unnest(members) FROM forkflow.recovery_skip
    WHERE request = (SELECT key FROM forkflow.fork_request WHERE id = $recovery) AND reason = ANY ($skip_reason::text[])
);

-- name: where_forked_in
run.key >= lower(({keys_forked})) AND run.key < upper(({keys_forked})) AND run.key <@ ({keys_forked});

-- name: keys_forked
SELECT range_agg(forks + coalesce(descendants, '{}')) FROM forkflow.recovery_chunk
WHERE request = (SELECT key FROM forkflow.fork_request WHERE id = $forked_in);
