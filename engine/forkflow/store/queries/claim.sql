-- A plan made while the tables were empty must still be good at a million rows. So rows are reached by
-- LATERAL subqueries, and updated through `key = ANY (ARRAY[...])`, which can only be an index lookup.

-- name: ready_lanes
-- A lane is one queue, workflow, version and kind of traffic. Until a vacuum, finding its head means passing over
-- the index entry of every workflow that has left it. So that is done once, here.
ready_lane AS (
    (SELECT {lane_head} FROM forkflow.run WHERE {is_ready} ORDER BY {ready_order} LIMIT 1)
    UNION ALL
    SELECT next.* FROM ready_lane AS lane, LATERAL (
        SELECT {lane_head} FROM forkflow.run
        WHERE {is_ready} AND (queue, workflow, version, in_bulk) > (lane.queue, lane.workflow, lane.version, lane.in_bulk)
        ORDER BY {ready_order} LIMIT 1
    ) AS next
);

-- name: ready_lanes_of_queue
-- The same for $queue alone, so that it passes over nothing of other queues'.
ready_lane AS (
    (SELECT {lane_head} FROM forkflow.run WHERE {is_ready} AND queue = $queue::text ORDER BY {ready_order} LIMIT 1)
    UNION ALL
    SELECT next.* FROM ready_lane AS lane, LATERAL (
        SELECT {lane_head} FROM forkflow.run
        WHERE {is_ready} AND queue = $queue AND (workflow, version, in_bulk) > (lane.workflow, lane.version, lane.in_bulk)
        ORDER BY {ready_order} LIMIT 1
    ) AS next
);

-- name: lane_head
queue, workflow, version, in_bulk, fair_key <> '' AS has_only_keys, -priority AS head_rank, key AS head_key;

-- name: ready_order
queue, workflow, version, in_bulk, fair_key, -priority, key;

-- name: lanes
{ready_lanes}, {my_lanes};

-- name: my_lanes
-- The ones that have work for this worker.
lane AS MATERIALIZED (
    SELECT *, coalesce((SELECT is_limited FROM forkflow.queue WHERE name = queue), false) AS is_limited
    FROM ready_lane AS lane
    WHERE {is_mine} AND (NOT in_bulk OR $bulk_limit::integer > 0) AND (version <> '' OR {is_current_for_lane})
);

-- name: is_ready
status = 'PENDING' AND wake_at IS NULL AND crashes < {SUSPECT_CRASHES};

-- name: is_mine
workflow = ANY ($abilities.workflows::text[]) AND version IN ('', $abilities.version) AND ($abilities.queues::text[] IS NULL OR queue = ANY ($abilities.queues));

-- name: in_lane
{is_ready} AND (queue, workflow, version, in_bulk) = (lane.queue, lane.workflow, lane.version, lane.in_bulk);

-- name: from_head
{in_lane} AND fair_key = '' AND (-priority, key) >= (lane.head_rank, lane.head_key);

-- name: claim
-- Work with no key in queues with no limit. The cost depends on the number of lanes and on $limit, never on the
-- backlog. Queues take turns, and so do recoveries and live traffic.
WITH RECURSIVE {lanes}, {claim_from_lanes};

-- name: claim_from_lanes
front AS (
    SELECT lane.*
    FROM lane, LATERAL (
        SELECT priority, key FROM forkflow.run WHERE {from_head} ORDER BY -priority, key
        LIMIT CASE WHEN lane.in_bulk THEN $bulk_limit::integer ELSE $limit::integer END
    ) AS run
    WHERE NOT is_limited AND NOT has_only_keys
    ORDER BY row_number() OVER (PARTITION BY lane.queue, lane.in_bulk ORDER BY priority DESC, key), random()
    LIMIT $limit
), taken AS MATERIALIZED (
    SELECT run.key
    FROM (
        SELECT queue, workflow, version, in_bulk, head_rank, head_key, count(*) AS size FROM front GROUP BY 1, 2, 3, 4, 5, 6
    ) AS lane, LATERAL (
        SELECT key FROM forkflow.run WHERE {from_head} ORDER BY -priority, key LIMIT lane.size
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS run
)
{hold_taken};

-- name: gated_queues
-- Queues with work that only claim_gated takes.
WITH RECURSIVE {lanes}
SELECT DISTINCT queue FROM lane WHERE {is_gated};

-- name: is_gated
(is_limited OR (SELECT true FROM forkflow.run WHERE {in_lane} AND fair_key > '' ORDER BY fair_key LIMIT 1))
    AND (SELECT paused FROM forkflow.queue WHERE name = queue) IS NOT TRUE;

-- name: claim_gated
-- One queue that has limits or keys. Keys take turns from $cursor, and work with no key counts as one more key.
WITH RECURSIVE {ready_lanes_of_queue}, {my_lanes}, {room}, walk (step, fair_key, first) AS (
    SELECT 0, $cursor::text COLLATE "C", NULL::text COLLATE "C" FROM room WHERE slots > 0
    UNION ALL
    SELECT step + 1, next.fair_key, coalesce(first, next.fair_key)
    FROM walk, LATERAL (
        SELECT coalesce(
            (SELECT min((
                SELECT fair_key FROM forkflow.run WHERE {in_lane} AND fair_key > walk.fair_key ORDER BY fair_key LIMIT 1
            )) FROM lane),
            (SELECT min((
                SELECT fair_key FROM forkflow.run WHERE {in_lane} ORDER BY fair_key LIMIT 1
            )) FROM lane)
        ) AS fair_key OFFSET 0
    ) AS next
    WHERE step < (SELECT greatest(slots, 50) FROM room) AND next.fair_key IS NOT NULL AND next.fair_key IS DISTINCT FROM first
), open_key AS MATERIALIZED (
    SELECT * FROM ({room_of_keys}) AS key_room WHERE step > 0 AND (slots > 0) IS NOT FALSE
), candidate AS MATERIALIZED (
    SELECT front.*, step, starts, row_number() OVER in_turn AS rank_of_key, count(*) FILTER (WHERE is_new) OVER in_turn AS new
    FROM open_key, LATERAL (
        SELECT run.*, row_number() OVER (PARTITION BY lane.in_bulk ORDER BY priority DESC, key) AS rank
        FROM lane, LATERAL (
            SELECT key, priority, fair_key, in_bulk, started_at IS NULL AS is_new FROM forkflow.run
            WHERE {in_lane} AND fair_key = open_key.fair_key ORDER BY -priority, key
            LIMIT (SELECT slots / (SELECT count(*) FROM open_key) + 1 FROM room)
        ) AS run
        ORDER BY rank, random() LIMIT open_key.slots
    ) AS front
    WINDOW in_turn AS (PARTITION BY step ORDER BY rank, key)
), allowed AS MATERIALIZED (
    -- A rate counts starts, and doesn't hold back a workflow that is resuming.
    SELECT key, fair_key, is_new, rank_of_key, step FROM (
        SELECT *, count(*) FILTER (WHERE is_new) OVER (ORDER BY rank_of_key, step) AS new_in_queue,
            count(*) FILTER (WHERE in_bulk) OVER (ORDER BY rank_of_key, step) AS bulk_in_queue
        FROM candidate WHERE (is_new AND new > starts) IS NOT TRUE
    ) AS within_key_rate
    WHERE (is_new AND new_in_queue > (SELECT starts FROM room)) IS NOT TRUE AND NOT (in_bulk AND bulk_in_queue > $bulk_limit)
    ORDER BY rank_of_key, step LIMIT (SELECT greatest(slots, 0) FROM room)
), taken AS MATERIALIZED (
    SELECT allowed.* FROM allowed, LATERAL (
        SELECT status, wake_at FROM forkflow.run WHERE key = allowed.key OFFSET 0 FOR NO KEY UPDATE SKIP LOCKED
    ) AS locked
    WHERE locked.status = 'PENDING' AND locked.wake_at IS NULL
), {note_claim}, held AS ({hold_taken})
SELECT
    coalesce(
        (SELECT fair_key FROM taken ORDER BY step DESC LIMIT 1), (SELECT fair_key FROM walk ORDER BY step DESC LIMIT 1)
    ) AS cursor,
    CASE
        WHEN NOT (SELECT is_my_turn FROM room) OR (SELECT count(*) FROM taken) < (SELECT count(*) FROM allowed) THEN 0.005
        WHEN (SELECT max(step) FROM walk) >= (SELECT greatest(slots, 50) FROM room)  -- it hasn't looked at every key
            THEN CASE WHEN (SELECT starts FROM room) <= 0 THEN 0.25 ELSE 0.05 END
        ELSE (SELECT date_part('epoch', min(free_at) - forkflow.clock()) FROM recent WHERE free_at > forkflow.clock())
    END AS retry_in,
    ARRAY(SELECT ROW({Claim}) FROM held) AS claims;

-- name: room
-- How much $queue may start now; NULL is no limit. Counts come from this statement's snapshot, so they hold only
-- if no other claim has committed since. Each claim bumps the queue's `turn`, and the lock rechecks it.
limits AS MATERIALIZED (
    SELECT queue.*, NOT coalesce(is_limited, false) OR EXISTS (
        SELECT FROM forkflow.queue AS locked WHERE name = $queue AND turn = queue.turn FOR NO KEY UPDATE SKIP LOCKED
    ) AS is_my_turn
    FROM (SELECT) AS always LEFT JOIN forkflow.queue ON name = $queue
), running AS MATERIALIZED (
    SELECT fair_key, count(*) FROM limits, forkflow.worker, LATERAL (
        SELECT fair_key FROM forkflow.run WHERE worker = worker.key AND queue = $queue OFFSET 0
    ) AS run
    WHERE coalesce(concurrency, key_concurrency) IS NOT NULL GROUP BY fair_key
), recent AS MATERIALIZED (
    SELECT
        fair_key,
        sum(count) FILTER (WHERE at > forkflow.clock() - period) AS in_period,
        sum(count) FILTER (WHERE at > forkflow.clock() - key_period) AS in_key_period,
        least(
            min(at + period) FILTER (WHERE at > forkflow.clock() - period),
            min(at + key_period) FILTER (WHERE at > forkflow.clock() - key_period)
        ) AS free_at
    FROM limits, LATERAL (
        SELECT * FROM forkflow.queue_start
        WHERE queue = $queue AND at > forkflow.clock() - greatest(period, key_period) OFFSET 0
    ) AS started
    GROUP BY fair_key
), room AS MATERIALIZED (
    SELECT
        is_my_turn,
        CASE WHEN is_my_turn AND paused IS NOT TRUE
            THEN least($limit::integer, concurrency - (SELECT coalesce(sum(count), 0) FROM running)) ELSE 0
        END::integer AS slots,
        rate - (SELECT coalesce(sum(in_period), 0) FROM recent) AS starts
    FROM limits
);

-- name: room_of_keys
-- Grouped, where a join could be planned as a nested loop over thousands of keys.
SELECT
    max(step) AS step, fair_key,
    CASE WHEN fair_key <> '' THEN (SELECT key_concurrency FROM limits) - sum(running) END::integer AS slots,
    CASE WHEN fair_key <> '' THEN (SELECT key_rate FROM limits) - sum(started) END AS starts
FROM (
    SELECT step, fair_key, 0 AS running, 0 AS started FROM walk
    UNION ALL SELECT 0, fair_key, count, 0 FROM running
    UNION ALL SELECT 0, fair_key, 0, coalesce(in_key_period, 0) FROM recent
) AS facts
GROUP BY fair_key;

-- name: note_claim
next_turn AS (
    UPDATE forkflow.queue SET turn = turn + 1 WHERE name = $queue AND is_limited AND EXISTS (SELECT FROM taken)
), started AS (
    INSERT INTO forkflow.queue_start (queue, fair_key, count)
    SELECT $queue, fair_key, count(*) FROM taken
    WHERE is_new AND (SELECT coalesce(rate, key_rate) FROM limits) IS NOT NULL GROUP BY fair_key
), forgotten AS (
    DELETE FROM forkflow.queue_start
    WHERE queue = $queue AND at <= forkflow.clock() - (SELECT greatest(period, key_period) FROM limits)
        AND EXISTS (SELECT FROM taken)
);

-- name: suspect_queues
SELECT queue, coalesce(max(solo_crashes), 0)::integer AS blamed FROM forkflow.run
WHERE status = 'PENDING' AND crashes >= {SUSPECT_CRASHES} AND {is_mine} GROUP BY queue ORDER BY blamed DESC;

-- name: claim_suspect
-- The one with the most solo crashes is the likeliest culprit. Suspects obey their queue's limits like the rest.
WITH {room}, taken AS MATERIALIZED (
    SELECT key, fair_key, false AS is_new FROM forkflow.run
    WHERE status = 'PENDING' AND crashes >= {SUSPECT_CRASHES} AND queue = $queue AND {is_mine} AND (SELECT slots FROM room) > 0
        AND fair_key <> ALL (ARRAY(SELECT fair_key FROM running, limits WHERE fair_key <> '' AND count >= key_concurrency))
    ORDER BY solo_crashes DESC NULLS LAST, crashes DESC, key LIMIT 1
    FOR NO KEY UPDATE SKIP LOCKED
), {note_claim}
{hold_taken};

-- name: hold_taken
UPDATE forkflow.run
SET status = 'RUNNING', worker = $worker, token = nextval('forkflow.claim_token'), version = $abilities.version,
    started_at = coalesce(started_at, forkflow.clock())
WHERE key = ANY (ARRAY(SELECT key FROM taken))
RETURNING
    key AS run, token, id, workflow,
    {light_input} AS input,
    coalesce(root, key) AS root, CASE WHEN parent IS NOT NULL THEN (SELECT id FROM forkflow.run AS first WHERE key = run.root) END AS root_id,
    coalesce(ancestors[1], key) AS lineage, coalesce(mailbox, key) AS mailbox,
    coalesce(cardinality(ancestors), 0) AS generation, request, is_branch, parent IS NOT NULL AS is_child, in_bulk, held_by,
    CASE WHEN held_by IS NOT NULL THEN (SELECT hold_before FROM forkflow.recovery WHERE request = held_by) END AS hold_before,
    coalesce(trusted_below, 0) AS trusted_below, {input_since} AS input_since, repeats, allow_new, crashes,
    date_part('epoch', forkflow.clock()) AS claimed_at,
    date_part('epoch', started_at + timeout) AS deadline,
    CASE WHEN NOT is_heavy AND (ancestors IS NOT NULL OR started_at <> forkflow.clock()) THEN ARRAY({history}) END AS checkpoints, stop_reason,
    coalesce(continued, 0) AS continued, coalesce(history_from, 0) AS history_from, trace,
    fair_key, attributes, first_attributes,
    coalesce(ancestors[1], key) <= forkflow.last_format_1_run() AS is_from_format_1;

-- name: input_since
coalesce(array_position(ancestors, input_of) - 1, cardinality(ancestors), 0)::bigint << 32;

-- name: light_input
-- NULL for a large workflow, which the worker loads when it has the memory.
CASE
    WHEN run.is_heavy OR octet_length(run.input) > {LIGHT_BYTES} THEN NULL
    ELSE coalesce(run.input, (
        SELECT input FROM forkflow.run AS holder WHERE holder.key = run.input_of AND octet_length(input) <= {LIGHT_BYTES}
    ))
END;

-- name: weigh
SELECT octet_length({input}) AS input_bytes, history.*
FROM forkflow.run, LATERAL (
    SELECT count(*) AS checkpoints, coalesce(sum(octet_length(value)), 0) AS value_bytes
    FROM forkflow.history(run.key, run.ancestors, run.inherited)
) AS history
WHERE key = $run;

-- name: load_input
SELECT {input} FROM forkflow.run WHERE key = $run;

-- name: load_history
-- As rows, since an array holds only a gigabyte.
SELECT history.* FROM forkflow.run, LATERAL ({history}) AS history WHERE key = $run;

-- name: input
coalesce(run.input, (SELECT input FROM forkflow.run AS holder WHERE holder.key = run.input_of));

-- name: history
SELECT ({Checkpoint}) FROM (SELECT *, {age} FROM forkflow.history(run.key, run.ancestors, run.inherited)) AS checkpoint;

-- name: age
date_part('epoch', forkflow.clock() - finished_at) AS age;
