-- name: ask_to_stop
-- Only one that has started has anything to clean up. A worker that holds it keeps it, and hears through `held_by`.
WITH live AS MATERIALIZED (
    SELECT key, started_at IS NOT NULL AS has_started, stop_reason IS NULL AS is_first, coalesce(mailbox, key) AS mailbox
    FROM forkflow.run WHERE key = ANY ($keys::bigint[]) AND finished_at IS NULL ORDER BY key FOR UPDATE
), asked AS (
    UPDATE forkflow.run
    SET stop_reason = $reason, cleanup_until = forkflow.clock() + make_interval(secs => $seconds), wake_at = NULL,
        status = CASE WHEN status = 'WAITING' THEN 'PENDING' ELSE status END, cancelled_by_parent = $by_parent
    WHERE key = ANY (ARRAY(SELECT key FROM live WHERE has_started AND is_first))
), overruled AS (
    -- Or it would end as a failure, for a recovery to carry on.
    UPDATE forkflow.run SET stop_reason = $reason
    WHERE key = ANY (ARRAY(SELECT key FROM live WHERE NOT is_first)) AND $reason = 'CANCELLED' AND NOT $by_parent
)
SELECT * FROM live;

-- name: overdue
-- Those that are past their timeout or, if they have a stop_reason, past their time to clean up.
SELECT key, stop_reason FROM forkflow.run
WHERE finished_at IS NULL AND (cleanup_until IS NOT NULL OR timeout IS NOT NULL)
    AND {due_at} <= timezone('UTC', forkflow.clock())
ORDER BY {due_at} LIMIT $limit FOR UPDATE SKIP LOCKED;

-- name: due_at
coalesce(timezone('UTC', cleanup_until), timezone('UTC', started_at) + timeout);

-- name: explain_cut_off
UPDATE forkflow.run SET status = $status, error = $error, cause = coalesce($cause::bigint, cause)
WHERE key = ANY ($keys::bigint[]);

-- name: stop_reason
SELECT stop_reason FROM forkflow.run WHERE key = $run;
