-- name: ask_to_stop
-- Only one that has started has anything to clean up, or a fork that took over such a one's work. A worker that holds it
-- keeps it, and hears through `held_by`.
WITH live AS MATERIALIZED (
    SELECT key, started_at IS NOT NULL OR (inherited <> '{}' AND {took_over}) IS TRUE AS has_started,
        stop_reason IS NULL AS is_first, coalesce(mailbox, key) AS mailbox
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

-- name: took_over
(SELECT was_moved FROM forkflow.run AS source WHERE source.key = run.supersedes);

-- name: explain_cancelled_moves
UPDATE forkflow.run SET error = $error, cause = $cause
WHERE key = ANY ($keys::bigint[]) AND status = 'CANCELLED' AND cause IS NULL AND {took_over};

-- name: keep_cancelled
-- These forks finish their sources' clean-up. They may wait long for their turn, so they get no `cleanup_until`.
UPDATE forkflow.run
SET stop_reason = 'CANCELLED', cancelled_by_parent = (SELECT cancelled_by_parent FROM forkflow.run AS source WHERE source.key = run.supersedes)
WHERE key = ANY ($keys::bigint[]);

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

-- name: children_to_stop
SELECT child.key FROM (SELECT $children::ChildToStop[]) AS wanted,
LATERAL (SELECT key, parent FROM forkflow.run WHERE id = wanted.id OFFSET 0) AS first, forkflow.latest(first.key),
LATERAL (SELECT * FROM forkflow.run WHERE key = latest OFFSET 0) AS child
WHERE first.parent = wanted.mailbox AND (child.ancestors IS NOT NULL AND child.created_at > to_timestamp(as_of)) IS NOT TRUE
    AND child.finished_at IS NULL;

-- name: children_cleaning_up
SELECT wanted.number - 1 AS index FROM {given_children}
WHERE (
    SELECT true FROM ({subtree}) AS member, forkflow.latest(member.lineage),
        LATERAL (SELECT finished_at, stop_reason FROM forkflow.run WHERE key = latest OFFSET 0) AS run
    WHERE run.finished_at IS NULL AND run.stop_reason IS NOT NULL LIMIT 1
);
