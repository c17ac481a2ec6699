-- name: select_members
-- Fixes a recovery's members, and returns the workflows and versions among those that it may fork.
WITH member AS MATERIALIZED (
    SELECT key, workflow, version, status, row_number() OVER (ORDER BY key) - 1 AS place
    FROM forkflow.run WHERE {conditions}
), chunks AS (
    INSERT INTO forkflow.recovery_chunk (request, number, selected, members)
    SELECT $request, place / $chunk_size, count(*), array_agg(key) FROM member GROUP BY place / $chunk_size
)
SELECT workflow, version, bool_or(status = ANY ($statuses::text[]) AND NOT EXISTS (
    SELECT FROM forkflow.run AS successor WHERE successor.supersedes = member.key
)) AS is_needed
FROM member GROUP BY workflow, version;

-- name: members_among
SELECT id FROM forkflow.run
WHERE id = ANY ($ids::text[]) AND key IN (SELECT unnest(members) FROM forkflow.recovery_chunk WHERE request = $request);

-- name: set_versions
UPDATE forkflow.fork_request SET versions = $versions WHERE key = $key;

-- name: find_recovery
SELECT key, versions FROM forkflow.fork_request WHERE id = $id AND filter IS NOT NULL;

-- name: open_recovery
SELECT request FROM forkflow.recovery_chunk WHERE forks IS NULL ORDER BY request, number LIMIT 1 FOR UPDATE SKIP LOCKED;

-- name: take_chunk
SELECT number, members FROM forkflow.recovery_chunk WHERE request = $request AND forks IS NULL
ORDER BY request, number LIMIT 1 FOR UPDATE SKIP LOCKED;

-- name: close_chunk
WITH skip AS (
    INSERT INTO forkflow.recovery_skip (request, number, reason, members)
    SELECT $request, $number, reason, array_agg(member)
    FROM unnest($skipped::bigint[], $reasons::text[]) AS skipped (member, reason) GROUP BY reason
    RETURNING reason, cardinality(members) AS count
)
UPDATE forkflow.recovery_chunk
SET forks = (SELECT coalesce(range_agg(int8range(key, key + 1)), '{}') FROM unnest($forks::bigint[]) AS key),
    skipped = (SELECT jsonb_object_agg(reason, count) FROM skip)
WHERE request = $request AND number = $number;

-- name: recovery_state
-- The newest forks are the likeliest to be live, so they are looked at first.
SELECT CASE
    WHEN EXISTS (SELECT FROM forkflow.recovery_chunk WHERE request = $request AND forks IS NULL) THEN 'FORKING'
    WHEN EXISTS (
        SELECT
        FROM (SELECT forks FROM forkflow.recovery_chunk WHERE request = $request ORDER BY number DESC) AS chunk,
        LATERAL (SELECT unnest(forks) AS span ORDER BY 1 DESC) AS spans,
        LATERAL (
            SELECT FROM forkflow.run WHERE key >= lower(span) AND key < upper(span) AND finished_at IS NULL
            ORDER BY key DESC LIMIT 1
        ) AS live
    ) THEN 'RUNNING'
    ELSE 'FINISHED'
END AS state;

-- name: progress
WITH chunk AS MATERIALIZED (
    SELECT selected, forks, skipped FROM forkflow.recovery_chunk WHERE request = $request
)
SELECT
    (SELECT coalesce(sum(selected), 0) FROM chunk) AS selected,
    ARRAY(
        SELECT (reason, sum(count::integer)) FROM chunk, jsonb_each_text(skipped) AS skip (reason, count) GROUP BY reason
    ) AS skipped,
    (SELECT coalesce(sum(upper(span) - lower(span)), 0) FROM chunk, unnest(forks) AS span)::bigint AS forked,
    count(*) FILTER (WHERE status IN ('PENDING', 'RUNNING', 'WAITING')) AS live,
    count(*) FILTER (WHERE status = 'SUCCESS') AS succeeded,
    count(*) FILTER (WHERE status = 'ERROR') AS failed,
    count(*) FILTER (WHERE status = 'CANCELLED') AS cancelled
FROM chunk, unnest(forks) AS span,
LATERAL (SELECT status FROM forkflow.run WHERE key >= lower(span) AND key < upper(span) OFFSET 0) AS fork;
