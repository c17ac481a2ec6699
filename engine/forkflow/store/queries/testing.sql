-- Only for the databases that the test helpers create.

-- name: database_name
SELECT current_database();

-- name: make_clock_movable
DO $$ BEGIN
    IF to_regclass('forkflow.test_clock') IS NULL THEN
        -- In seconds, since an interval's days would stretch and shrink with daylight saving.
        CREATE TABLE forkflow.test_clock AS SELECT 0::float8 AS ahead;
        CREATE OR REPLACE FUNCTION forkflow.clock() RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
            RETURN now() + make_interval(secs => (SELECT ahead FROM forkflow.test_clock));
    END IF;
END $$;

-- name: seconds_ahead
SELECT ahead FROM forkflow.test_clock;

-- name: set_clock
UPDATE forkflow.test_clock SET ahead = date_part('epoch', $moment::timestamptz - now());

-- name: skip_to_next_event
-- Moves the clock only if nothing is due and all of $awaited are live, and to at most $most_ahead unless that is NULL.
-- A worker rounds a wake time up, so an event just past that limit counts as within it.
WITH next AS (SELECT * FROM ({events}) AS event WHERE at IS NOT NULL ORDER BY at LIMIT 1), goal AS (
    SELECT CASE WHEN at > bound + interval '0.5 s' THEN bound ELSE coalesce(at, bound) END AS moment, what, at
    FROM (SELECT now() + make_interval(secs => $most_ahead::float8)) AS bounds (bound) LEFT JOIN next ON true
), moved AS (
    UPDATE forkflow.test_clock SET ahead = date_part('epoch', moment - now()) FROM goal
    WHERE moment > forkflow.clock() AND cardinality($awaited::text[]) = (
        SELECT count(*) FROM forkflow.run WHERE id = ANY ($awaited) AND finished_at IS NULL
    )
    RETURNING 1
)
SELECT EXISTS (SELECT FROM moved) AS has_moved, CASE WHEN at <= forkflow.clock() THEN what END AS busy_with FROM goal;

-- name: events
-- All that the live workers will do, and when. Work passes from one of these states to the next in one transaction.
SELECT format('workflow %L', id) AS what, CASE
    WHEN status = 'RUNNING' THEN '-infinity'
    WHEN wake_at > forkflow.clock() THEN greatest(nullif(wake_at, {NEVER}), ({end_of_polling}))
    WHEN wake_at IS NOT NULL THEN wake_at
    WHEN status = 'PENDING' AND queue.paused IS NOT TRUE THEN coalesce(({room_in_rates}), '-infinity')
END AS at
FROM forkflow.run LEFT JOIN forkflow.queue ON queue.name = run.queue
WHERE finished_at IS NULL AND (status = 'RUNNING' OR EXISTS (
    SELECT FROM forkflow.worker
    WHERE expires_at > now() AND run.workflow = ANY (workflows) AND run.version IN ('', worker.version)
        AND (queues IS NULL OR run.queue = ANY (queues))
))
UNION ALL
SELECT format('the time limit of workflow %L', id), timezone('UTC', {due_at}) FROM forkflow.run
WHERE finished_at IS NULL AND EXISTS (SELECT FROM forkflow.worker WHERE expires_at > now())
UNION ALL
SELECT 'a message', '-infinity' FROM forkflow.worker
WHERE EXISTS (SELECT FROM forkflow.wakeup) OR EXISTS (SELECT FROM forkflow.message WHERE number IS NULL)
UNION ALL
SELECT format('schedule %L', name), next_at FROM forkflow.schedule
WHERE (is_dynamic OR {is_declared}) AND NOT paused AND ($most_ahead::float8 IS NOT NULL OR next_at <= forkflow.clock())
UNION ALL
SELECT 'a recovery', next_fork_at FROM forkflow.recovery, forkflow.worker
WHERE is_active AND paused_because IS NULL AND NOT is_cancelled
    AND EXISTS (SELECT FROM forkflow.recovery_chunk AS chunk WHERE chunk.request = recovery.request AND forks IS NULL)
    AND NOT EXISTS (  -- it waits for its canary, and for forks that no worker has taken
        SELECT FROM forkflow.run
        WHERE run.request = recovery.request AND finished_at IS NULL AND (canary_ends_at IS NOT NULL OR run.started_at IS NULL)
    );

-- name: room_in_rates
SELECT max(free_at) FROM (VALUES (queue.rate, queue.period, NULL), (queue.key_rate, queue.key_period, run.fair_key))
    AS rate (starts, period, fair_key),
LATERAL (
    SELECT min(at) + rate.period AS free_at FROM forkflow.queue_start AS start
    WHERE start.queue = run.queue AND at > forkflow.clock() - rate.period
        AND (rate.fair_key IS NULL OR start.fair_key = nullif(rate.fair_key, ''))
    HAVING sum(count) >= rate.starts
) AS spent
WHERE run.started_at IS NULL;

-- name: end_of_polling
-- A run that awaits another's child polls it every few seconds, which is pointless while that child sleeps.
SELECT min(other.wake_at)
FROM (
    SELECT DISTINCT ON (task, name, occurrence) status, topic FROM forkflow.history(run.key, run.ancestors, run.inherited)
    WHERE kind = 'child' ORDER BY task, name, occurrence, seq DESC
) AS call JOIN forkflow.run AS other ON other.id = call.topic
WHERE call.status = 'WAITING' AND other.parent IS DISTINCT FROM coalesce(run.mailbox, run.key);
