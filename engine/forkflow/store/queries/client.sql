-- name: endings
-- A row for each id that is unknown or has ended.
SELECT wanted.id, run.workflow, run.version, run.status, run.result, run.error, run.failed_step,
    CASE WHEN run.error IS NOT NULL THEN (SELECT id FROM forkflow.run AS fork WHERE supersedes = run.key) END AS forked_to
FROM unnest($ids::text[]) AS wanted (id)
LEFT JOIN LATERAL (SELECT * FROM forkflow.run WHERE id = wanted.id OFFSET 0) AS run ON true
WHERE run.key IS NULL OR run.finished_at IS NOT NULL;

-- name: latest
SELECT {Found} FROM forkflow.run
WHERE key = (SELECT latest FROM forkflow.run, forkflow.latest(key) WHERE id = $id);

-- name: find
SELECT {Found} FROM forkflow.run WHERE id = ANY ($ids::text[]);

-- name: cancel
-- Clearing the token fences the worker out. A fork that never started is withdrawn, which frees its source, unless
-- that was live until the fork took its place.
WITH live AS MATERIALIZED (
    SELECT key FROM forkflow.run WHERE key = ANY ($keys::bigint[]) AND finished_at IS NULL
    ORDER BY key FOR UPDATE
)
UPDATE forkflow.run
SET status = 'CANCELLED', finished_at = forkflow.clock(), worker = NULL, token = NULL, wake_at = NULL,
    cancelled_by_parent = coalesce(cancelled_by_parent, $by_parent), is_heavy = is_heavy OR worker IS NOT NULL,
    was_moved = CASE WHEN NOT $withdraw THEN true END,
    -- A child that a parent's fork has spawned anew stays in its lineage, since that parent refers to it.
    supersedes = CASE WHEN started_at IS NOT NULL OR NOT $withdraw OR {took_over}
        OR spawned_in > (SELECT spawned_in FROM forkflow.run AS source WHERE source.key = run.supersedes) THEN supersedes END
WHERE key = ANY (ARRAY(SELECT key FROM live))
RETURNING coalesce(mailbox, key) AS mailbox, CASE
    -- A source that was cancelled for this fork has left its children to it.
    WHEN started_at IS NULL AND supersedes IS NULL
        AND (SELECT status FROM forkflow.run AS source WHERE source.key = run.ancestors[cardinality(run.ancestors)]) <> 'CANCELLED'
    THEN request
END AS withdrawn_from;

-- name: children_of
-- A fork that is withdrawn never took its source's children over, so only the forks made with it go too.
SELECT child.*, withdrawn_from
FROM (SELECT $parents::Parent[]) AS parents, LATERAL (
    SELECT key, coalesce(mailbox, key) AS mailbox, finished_at IS NULL AS is_live, stop_reason IS NOT NULL AS was_asked
    FROM forkflow.run
    WHERE parent = parents.mailbox AND (withdrawn_from IS NULL OR request = withdrawn_from) OFFSET 0
) AS child;

-- name: send
-- No row means no such workflow. A failure still takes messages, for the fork that will recover it.
WITH target AS (
    SELECT coalesce(first.mailbox, first.key) AS mailbox, run.finished_at IS NULL OR run.status = 'ERROR' OR ({where_unrecovered}) AS is_open
    FROM {latest_by_id}
), sent AS (
    INSERT INTO forkflow.message (mailbox, topic, dedupe, value) SELECT mailbox, $topic, $dedupe, $value FROM target WHERE is_open
    ON CONFLICT DO NOTHING
)
SELECT is_open OR EXISTS (SELECT FROM forkflow.message WHERE mailbox = target.mailbox AND dedupe = $dedupe OFFSET 0) FROM target;

-- name: latest_by_id
(SELECT key, mailbox FROM forkflow.run WHERE id = $id OFFSET 0) AS first, forkflow.latest(first.key),
LATERAL (SELECT * FROM forkflow.run WHERE key = latest OFFSET 0) AS run;

-- name: unread_messages
SELECT message.* FROM {latest_by_id}, LATERAL (
    SELECT topic, forkflow.folded(value, $fold) AS value, sent_at FROM forkflow.message
    WHERE mailbox = coalesce(first.mailbox, first.key) AND coalesce(number, 0) >= 0 AND coalesce(number, 0) NOT IN (
        SELECT history.message FROM forkflow.history(run.key, run.ancestors, run.inherited) WHERE history.message IS NOT NULL
    )
    ORDER BY number, key LIMIT $limit
) AS message;
