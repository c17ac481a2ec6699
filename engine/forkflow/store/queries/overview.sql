-- How the whole system stands. None of these reads the workflows that have ended.

-- name: is_parked
status IN ('PENDING', 'WAITING') AND ({is_ready}) IS NOT TRUE;

-- name: unclaimed_lanes
{ready_lanes}, parked_lane AS (
    (SELECT queue, workflow, version FROM forkflow.run WHERE {is_parked} ORDER BY queue, workflow, version LIMIT 1)
    UNION ALL
    SELECT next.* FROM parked_lane AS lane, LATERAL (
        SELECT queue, workflow, version FROM forkflow.run
        WHERE {is_parked} AND (queue, workflow, version) > (lane.queue, lane.workflow, lane.version)
        ORDER BY queue, workflow, version LIMIT 1
    ) AS next
), unclaimed_lane AS (
    SELECT queue, workflow, version FROM ready_lane UNION SELECT * FROM parked_lane
);

-- name: queues
WITH RECURSIVE {unclaimed_lanes}, held AS (
    SELECT queue AS name, count(*) AS running FROM forkflow.run WHERE worker IS NOT NULL GROUP BY queue
)
SELECT
    name, coalesce(paused, false) AS paused, concurrency, rate, date_part('epoch', period) AS period, key_concurrency,
    key_rate, date_part('epoch', key_period) AS key_period, coalesce(running, 0) AS running,
    (SELECT count(*) FROM (SELECT FROM forkflow.run WHERE queue = name AND {is_ready} LIMIT $count_to) AS run) AS ready,
    (SELECT count(*) FROM (SELECT FROM forkflow.run WHERE queue = name AND {is_parked} LIMIT $count_to) AS run) AS waiting
FROM (SELECT name FROM forkflow.queue UNION SELECT queue FROM unclaimed_lane UNION SELECT name FROM held) AS known
LEFT JOIN forkflow.queue USING (name)
LEFT JOIN held USING (name)
WHERE name = coalesce($name, name) ORDER BY name;

-- name: stranded
WITH RECURSIVE {unclaimed_lanes}
SELECT workflow, nullif(version, '') AS version, queue, (
    SELECT count(*) FROM (
        SELECT FROM forkflow.run WHERE {is_ready} AND (queue, workflow, version) = (lane.queue, lane.workflow, lane.version)
        UNION ALL
        SELECT FROM forkflow.run WHERE {is_parked} AND (queue, workflow, version) = (lane.queue, lane.workflow, lane.version)
        LIMIT $count_to
    ) AS run
)
FROM unclaimed_lane AS lane
WHERE NOT EXISTS (
    SELECT FROM forkflow.worker
    WHERE expires_at > now() AND lane.workflow = ANY (workflows) AND lane.version IN ('', worker.version)
        AND (queues IS NULL OR lane.queue = ANY (queues))
)
ORDER BY count DESC;

-- name: workers
SELECT
    key AS id, version, workflows, queues, process, started_at, problems,
    (SELECT count(*) FROM forkflow.run WHERE worker = worker.key) AS running
FROM forkflow.worker WHERE expires_at > now() ORDER BY version, key;

-- name: activity
SELECT at, coalesce(sum(succeeded), 0) AS succeeded, coalesce(sum(failed), 0) AS failed
FROM generate_series(0, $count - 1) AS ago,
LATERAL (SELECT make_interval(mins => $minutes)) AS each (step),
LATERAL (SELECT date_bin(step, forkflow.clock(), '2000-01-01 UTC') - ago * step) AS bin (at)
LEFT JOIN LATERAL (SELECT * FROM forkflow.tally WHERE minute >= at AND minute < at + step OFFSET 0) AS tally ON true
GROUP BY at ORDER BY at;

-- name: forget_tallies
DELETE FROM forkflow.tally WHERE minute < forkflow.clock() - make_interval(days => $days);
