-- While an old snapshot is open, the index entry of each workflow that has been claimed stays, and looking for the head
-- of a lane passes over them all. So a worker does that in the background, and its claims start at the bookmarks.

-- name: find_bookmarks
-- The aggregate has read every lane before the clock is.
WITH RECURSIVE {lanes}, found AS MATERIALIZED (
    SELECT
        ARRAY(SELECT ROW({Bookmark}) FROM lane WHERE NOT has_only_keys) AS bookmarks,
        ARRAY(SELECT DISTINCT queue FROM lane WHERE {is_gated}) AS gated_queues
)
SELECT
    found.*, (SELECT coalesce(max(key), 0) FROM forkflow.run) AS newest_key,
    date_part('epoch', clock_timestamp() - statement_timestamp()) AS seconds
FROM found;

-- name: are_dead_runs_kept
-- Whether there are many, and a snapshot that is $age transactions old: here, on a standby, or of a replication slot.
SELECT CASE WHEN pg_stat_get_dead_tuples('forkflow.run'::regclass) < $least::bigint THEN false ELSE
    EXISTS (SELECT FROM pg_stat_activity WHERE coalesce(datname = current_database(), true) AND age(backend_xmin) >= $age::integer)
    OR EXISTS (SELECT FROM pg_replication_slots WHERE age(xmin) >= $age)
END;

-- name: claim_from_bookmarks
WITH ready_lane AS (
    SELECT queue, workflow, version, in_bulk, false AS has_only_keys, head_rank::integer, head_key
    FROM (SELECT $bookmarks::Bookmark[]) AS bookmark
), {my_lanes}, {claim_from_lanes};

-- name: held_among
-- Unlike `held_by`, it doesn't pass over all that the worker has ever held.
SELECT run.* FROM unnest($runs::bigint[]) AS held (key), LATERAL (
    SELECT key AS run, token, stop_reason, worker FROM forkflow.run WHERE key = held.key OFFSET 0
) AS run
WHERE worker = $worker;
