-- The current version of a workflow is the one with the highest rank that has a live worker for it.

-- name: live_workers
-- Each with its version's rank.
SELECT worker.*, (SELECT rank FROM forkflow.version WHERE name = worker.version) AS rank
FROM forkflow.worker WHERE key > 0 AND expires_at > now();

-- name: newer_workers
SELECT FROM ({live_workers}) AS newer
WHERE newer.version <> $abilities.version AND rank > (SELECT rank FROM forkflow.version WHERE name = $abilities.version);

-- name: is_current_for_lane
-- A newer version that doesn't serve the queue leaves its work to an older one.
NOT EXISTS ({newer_workers} AND lane.workflow = ANY (workflows) AND (queues IS NULL OR lane.queue = ANY (queues)) OFFSET 0);

-- name: introduce_version
WITH introduced AS (INSERT INTO forkflow.version (name) VALUES ($version) ON CONFLICT DO NOTHING)
INSERT INTO forkflow.declaration (workflow, version, queue, timeout, secrets, failure_hooks)
SELECT workflow, $version, queue, make_interval(secs => timeout), secrets, failure_hooks
FROM (SELECT $workflows::Declaration[]) AS given ORDER BY workflow
ON CONFLICT (workflow, version) DO UPDATE
SET queue = excluded.queue, timeout = excluded.timeout, secrets = excluded.secrets, failure_hooks = excluded.failure_hooks;

-- name: standing
-- Apps that share no workflow are independent, and each has its own current version.
SELECT
    NOT EXISTS ({newer_workers} AND workflows && $abilities.workflows::text[]) AS is_current,
    EXISTS (
        SELECT FROM forkflow.version AS other, LATERAL (
            SELECT FROM forkflow.declaration WHERE workflow = ANY ($abilities.workflows) AND version = other.name LIMIT 1
        ) AS shared
        WHERE declared_at > (SELECT declared_at FROM forkflow.version WHERE name = $abilities.version)
    ) AS is_overwritten;

-- name: lock_declarations
SELECT pg_advisory_xact_lock('forkflow.version'::regclass::oid::bigint);

-- name: note_declared
UPDATE forkflow.version SET declared_at = clock_timestamp() WHERE name = $version;

-- name: note_schedules
UPDATE forkflow.worker SET schedules = $names WHERE key = $worker;

-- name: declaration
-- That of $version or, for '', of the current version. While no worker is live, that of the latest.
SELECT workflow, queue, date_part('epoch', timeout) AS timeout, secrets, failure_hooks FROM forkflow.declaration
WHERE workflow = $workflow AND version = coalesce(
    nullif($version, ''),
    (SELECT version FROM ({live_workers}) AS worker WHERE $workflow = ANY (workflows) ORDER BY rank DESC LIMIT 1),
    (
        SELECT version FROM forkflow.declaration AS known WHERE workflow = $workflow
        ORDER BY (SELECT rank FROM forkflow.version WHERE name = known.version) DESC LIMIT 1
    )
);

-- name: versions
WITH live AS MATERIALIZED ({live_workers}), current AS MATERIALIZED (
    SELECT DISTINCT ON (workflow) workflow, version FROM live, unnest(workflows) AS workflow ORDER BY workflow, rank DESC
)
SELECT
    name, introduced_at, (SELECT count(*) FROM live WHERE version = name) AS workers,
    ARRAY(SELECT workflow FROM current WHERE version = name ORDER BY 1) AS current_for,
    name IN (SELECT version FROM current) AS is_current
FROM forkflow.version WHERE name > '' ORDER BY rank DESC;

-- name: promote_version
UPDATE forkflow.version SET rank = DEFAULT WHERE name = $version;
