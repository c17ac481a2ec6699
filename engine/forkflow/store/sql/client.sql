-- name: start
WITH started AS (
    INSERT INTO forkflow.run (id, workflow, queue, version, priority, input, attributes, wake_at, timeout)
    SELECT
        id, workflow, queue, version, priority, input, attributes,
        now() + make_interval(secs => delay), make_interval(secs => timeout)
    FROM unnest(
        $id::text[], $workflow::text[], $queue::text[], $version::text[], $priority::integer[], $input::text[],
        $attributes::text[], $delay::float8[], $timeout::float8[]
    ) AS call (id, workflow, queue, version, priority, input, attributes, delay, timeout)
    ON CONFLICT (id) DO NOTHING
    RETURNING 1
)
SELECT count(*) AS started FROM started;

-- name: started_as
SELECT id, workflow, input FROM forkflow.run WHERE id = ANY ($ids::text[]);

-- name: endings
-- A row for each id that is unknown or has ended.
SELECT wanted.id, run.workflow, run.version, run.status, run.result, run.error
FROM unnest($ids::text[]) AS wanted (id)
LEFT JOIN LATERAL (SELECT * FROM forkflow.run WHERE id = wanted.id OFFSET 0) AS run ON true
WHERE run.key IS NULL OR run.finished_at IS NOT NULL;

-- name: get
SELECT * FROM forkflow.run_detail WHERE id = $id;

-- name: steps
SELECT * FROM forkflow.step_detail WHERE workflow_id = $id ORDER BY position;

-- name: latest
WITH RECURSIVE lineage AS (
    SELECT key, id, version FROM forkflow.run WHERE id = $id
    UNION ALL
    SELECT successor.* FROM lineage, LATERAL (
        SELECT key, id, version FROM forkflow.run WHERE supersedes = lineage.key OFFSET 0
    ) AS successor
)
SELECT id, version FROM lineage ORDER BY key DESC LIMIT 1;

-- name: list
SELECT detail.*
FROM (SELECT key FROM forkflow.run WHERE key > $after AND {conditions} ORDER BY key LIMIT $page) AS page,
LATERAL (SELECT * FROM forkflow.run_detail WHERE key = page.key OFFSET 0) AS detail
ORDER BY page.key;

-- name: count
SELECT count(*) FROM forkflow.run WHERE {conditions};

-- name: live_keys
SELECT key FROM forkflow.run WHERE key > $after AND finished_at IS NULL AND {conditions} ORDER BY key LIMIT $page;

-- name: find
SELECT key, workflow, version FROM forkflow.run WHERE id = $id;

-- name: cancel
-- Clearing the token fences the worker out. A fork that never started is withdrawn, which frees its source.
WITH live AS MATERIALIZED (
    SELECT key FROM forkflow.run WHERE key = ANY ($keys::bigint[]) AND finished_at IS NULL
    ORDER BY key FOR UPDATE
)
UPDATE forkflow.run
SET status = 'CANCELLED', finished_at = now(), worker = NULL, token = NULL, wake_at = NULL,
    supersedes = CASE WHEN started_at IS NOT NULL OR NOT $withdraw THEN supersedes END
WHERE key = ANY (ARRAY(SELECT key FROM live))
RETURNING key;

-- name: stranded
SELECT workflow, nullif(version, '') AS version, queue, count
FROM (
    SELECT workflow, version, queue, count(*) FROM forkflow.run
    WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2
    GROUP BY queue, workflow, version
) AS lane
WHERE NOT EXISTS (
    SELECT FROM forkflow.worker
    WHERE expires_at > now() AND lane.workflow = ANY (workflows) AND lane.version IN ('', worker.version)
        AND (queues IS NULL OR lane.queue = ANY (queues))
)
ORDER BY count DESC;
