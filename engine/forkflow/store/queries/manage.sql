-- name: declare_queue
-- The code's limits apply when they differ from what it last declared. Otherwise changes made at run time stay.
INSERT INTO forkflow.queue AS queue ({QueueLimits}, declared)
VALUES (
    $limits.name, $limits.concurrency, $limits.rate, make_interval(secs => $limits.period), $limits.key_concurrency,
    $limits.key_rate, make_interval(secs => $limits.key_period), $declared
)
ON CONFLICT (name) DO UPDATE
SET (concurrency, rate, period, key_concurrency, key_rate, key_period) = (
        excluded.concurrency, excluded.rate, excluded.period, excluded.key_concurrency, excluded.key_rate,
        excluded.key_period
    ),
    declared = coalesce(excluded.declared, queue.declared), turn = queue.turn + 1
WHERE excluded.declared IS NULL OR excluded.declared IS DISTINCT FROM queue.declared;

-- name: pause_queue
INSERT INTO forkflow.queue AS queue (name, paused) VALUES ($name, $paused)
ON CONFLICT (name) DO UPDATE SET paused = $paused, turn = queue.turn + 1;

-- name: lock_queue
INSERT INTO forkflow.queue AS queue (name) VALUES ($name) ON CONFLICT (name) DO UPDATE SET turn = queue.turn + 1;

-- name: clock
SELECT forkflow.clock();

-- name: declare_schedule
-- Ticks that were missed stay due unless the timing itself has changed.
INSERT INTO forkflow.schedule AS schedule (name, next_at, definition, is_dynamic) VALUES ($name, $next_at, $definition, $is_dynamic)
ON CONFLICT (name) DO UPDATE
SET definition = excluded.definition, is_dynamic = excluded.is_dynamic,
    next_at = CASE
        WHEN schedule.definition::jsonb -> 'timing' = excluded.definition::jsonb -> 'timing' THEN schedule.next_at
        ELSE excluded.next_at
    END;

-- name: due_schedules
SELECT {schedule_columns} FROM forkflow.schedule
WHERE {is_fired_here} AND NOT paused AND next_at <= forkflow.clock() FOR UPDATE SKIP LOCKED;

-- name: advance_schedule
UPDATE forkflow.schedule SET next_at = $next_at WHERE name = $name;

-- name: seconds_to_next_tick
SELECT date_part('epoch', min(next_at) - forkflow.clock()) FROM forkflow.schedule
WHERE {is_fired_here} AND NOT paused;

-- name: pause_schedule
UPDATE forkflow.schedule SET paused = $paused WHERE name = $name;

-- name: schedules
SELECT {schedule_columns} FROM forkflow.schedule ORDER BY name;

-- name: schedule
SELECT {schedule_columns} FROM forkflow.schedule WHERE name = $name;

-- name: schedule_columns
*, forkflow.clock() AS now, {is_declared} AS is_declared;

-- name: is_declared
EXISTS (SELECT FROM ({live_workers}) AS worker WHERE name = ANY (schedules));

-- name: is_fired_here
name = ANY ($names::text[] || ARRAY(SELECT name FROM forkflow.schedule WHERE is_dynamic AND NOT paused AND next_at <= forkflow.clock() + interval '1 s'));

-- name: delete_schedule
DELETE FROM forkflow.schedule WHERE name = $name;

-- name: purge_candidates
-- Keys grow with time, so paging ends at the first young one.
SELECT key, finished_at IS NOT NULL AS has_ended, created_at > forkflow.clock() - make_interval(secs => $age) AS is_young
FROM ({still_matching}) AS run ORDER BY number;

-- name: keep_forks_out
-- Forks hold this lock shared, so none can refer to a history while it is being deleted.
SELECT pg_advisory_xact_lock('forkflow.run'::regclass::oid::bigint);

-- name: keep_purges_out
SELECT pg_advisory_xact_lock_shared('forkflow.run'::regclass::oid::bigint);

-- name: rest_of_tree
-- The recursive part of a `tree (root, key)`: each member's forks and children.
SELECT root, relative.key FROM tree AS member, LATERAL (
    {forks_of_member}
    UNION ALL SELECT key FROM forkflow.run WHERE parent = member.key
    OFFSET 0
) AS relative;

-- name: purge
-- With $in_part, the roots are children in a tree that stays, and so must every effect that it may yet ask about.
WITH RECURSIVE tree (root, key) AS (
    SELECT key, key FROM unnest($roots::bigint[]) AS key
    UNION
    {rest_of_tree}
), doomed AS MATERIALIZED (
    SELECT unnest(array_agg(member.key)) AS key
    FROM tree AS member, LATERAL (SELECT * FROM forkflow.run WHERE key = member.key OFFSET 0) AS run
    GROUP BY member.root
    HAVING bool_and(
        finished_at IS NOT NULL AND finished_at <= forkflow.clock() - make_interval(secs => $age)
        AND ({step_in_doubt}) IS NULL AND NOT ($keep_failures AND EXISTS (
            SELECT FROM (SELECT run.*) AS run WHERE {where_unrecovered}
        )) AND NOT ($in_part AND EXISTS (
            SELECT FROM forkflow.effect WHERE lineage = ANY (ARRAY[run.key, -run.key]) AND state <> 'FAILED'
                AND (once_per IS NOT NULL OR (released_in IS NOT NULL AND undoes IS NULL AND NOT {is_spent})) OFFSET 0
        ))
    )
), checkpoints AS (
    DELETE FROM forkflow.checkpoint WHERE run = ANY (ARRAY(SELECT key FROM doomed))
), effects AS (
    DELETE FROM forkflow.effect WHERE root = ANY (ARRAY(SELECT key FROM doomed))
), effects_of_part AS (
    DELETE FROM forkflow.effect WHERE $in_part AND lineage = ANY (ARRAY(SELECT unnest(ARRAY[key, -key]) FROM doomed))
), actions AS (
    DELETE FROM forkflow.action WHERE run = ANY (ARRAY(SELECT key FROM doomed))
), messages AS (
    DELETE FROM forkflow.message WHERE mailbox = ANY (ARRAY(SELECT key FROM doomed))
), runs AS (
    DELETE FROM forkflow.run WHERE key = ANY (ARRAY(SELECT key FROM doomed)) RETURNING key, status, request
), hooks AS (
    -- Failure hooks are trees of their own, with a copy of the failed workflow's attributes. '/' sorts next after '.'.
    UPDATE forkflow.run SET attributes = NULL, first_attributes = NULL WHERE key = ANY (ARRAY(
        SELECT hook.key FROM runs AS failed, LATERAL (
            SELECT key FROM forkflow.run
            WHERE id > format('on_failure~%s.', failed.key) AND id < format('on_failure~%s/', failed.key)
                AND coalesce(first_attributes, attributes) IS NOT NULL OFFSET 0
        ) AS hook WHERE failed.status = 'ERROR'
        EXCEPT SELECT key FROM doomed
    ))
), requests AS (
    DELETE FROM forkflow.fork_request WHERE key = ANY (ARRAY(SELECT request FROM runs)) AND filter IS NULL AND NOT EXISTS (
        SELECT FROM forkflow.run WHERE key = ANY (sources) AND key <> ALL (ARRAY(SELECT key FROM doomed)) OFFSET 0
    )
)
SELECT count(*) FROM runs;

-- name: forget_recoveries
-- Old ones, once all their members have been purged.
WITH gone AS MATERIALIZED (
    SELECT request FROM forkflow.recovery, LATERAL (
        SELECT FROM forkflow.fork_request
        WHERE key = request AND created_at <= forkflow.clock() - make_interval(secs => $age) OFFSET 0
    ) AS old
    WHERE NOT is_active AND (
        SELECT true FROM forkflow.recovery_chunk AS chunk, unnest(members) AS member,
            LATERAL (SELECT FROM forkflow.run WHERE key = member OFFSET 0) AS run
        WHERE chunk.request = recovery.request LIMIT 1
    ) IS NULL
    FOR UPDATE OF recovery SKIP LOCKED
), chunks AS (
    DELETE FROM forkflow.recovery_chunk WHERE request = ANY (ARRAY(TABLE gone))
), skips AS (
    DELETE FROM forkflow.recovery_skip WHERE request = ANY (ARRAY(TABLE gone))
), recoveries AS (
    DELETE FROM forkflow.recovery WHERE request = ANY (ARRAY(TABLE gone))
)
DELETE FROM forkflow.fork_request WHERE key = ANY (ARRAY(TABLE gone));

-- name: kept_by_purge
-- Why each of these is still here. The conditions are those of `purge`, in the order in which a user can remove them.
WITH RECURSIVE matching AS MATERIALIZED (
    SELECT id, root, number FROM ({still_matching}) AS run
    WHERE created_at <= forkflow.clock() - make_interval(secs => $age)
), tree (root, key) AS (
    SELECT root, root FROM matching
    UNION
    {rest_of_tree}
), judged AS MATERIALIZED (
    SELECT member.root, min(id) FILTER (WHERE run.key = member.root) AS root_id, CASE
        WHEN bool_or(finished_at IS NULL) THEN 'live'
        WHEN bool_or(({step_in_doubt}) IS NOT NULL) THEN 'in_doubt'
        WHEN bool_or(finished_at > forkflow.clock() - make_interval(secs => $age)) THEN 'too_recent'
        WHEN $keep_failures AND bool_or(EXISTS (SELECT FROM (SELECT run.*) AS run WHERE {where_unrecovered}))
            THEN 'unrecovered'
        ELSE 'root_not_selected'
    END AS reason
    FROM tree AS member, LATERAL (SELECT * FROM forkflow.run WHERE key = member.key OFFSET 0) AS run
    GROUP BY member.root
)
SELECT id, root_id, reason FROM matching JOIN judged USING (root) ORDER BY number;

-- name: erase_overrides
-- A request that is shared with other workflows stays, without the results and inputs of those that are gone.
WITH stale AS MATERIALIZED (
    SELECT request.key, array_agg(named) AS ids
    FROM forkflow.fork_request AS request, jsonb_object_keys(overrides::jsonb) AS named
    WHERE overrides <> '{}' AND NOT EXISTS (SELECT FROM forkflow.run WHERE id = named OFFSET 0)
    GROUP BY request.key
)
UPDATE forkflow.fork_request AS request SET overrides = (overrides::jsonb - ids)::text
FROM stale WHERE request.key = stale.key;

-- name: erase_filters
-- A recovery's members are fixed, so its filter and reason are only a record. They may quote a member that is gone.
WITH quoting AS MATERIALIZED (
    SELECT key, reason, ARRAY(SELECT name FROM unnest($fields::text[]) AS name WHERE filter::jsonb ? name) AS names
    FROM forkflow.recovery, LATERAL (SELECT * FROM forkflow.fork_request WHERE key = request OFFSET 0) AS request
), counted AS MATERIALIZED (
    SELECT key, names, members.* FROM quoting, LATERAL (
        SELECT count(*) AS selected, count((SELECT true FROM forkflow.run WHERE run.key = member)) AS remaining
        FROM forkflow.recovery_chunk, unnest(members) AS member WHERE request = quoting.key
    ) AS members
    WHERE names <> '{}' OR reason IS NOT NULL
        OR EXISTS (SELECT FROM forkflow.action WHERE request = quoting.key AND action.reason IS NOT NULL OFFSET 0)
), actions AS (
    UPDATE forkflow.action SET reason = NULL
    WHERE request = ANY (ARRAY(SELECT key FROM counted WHERE remaining = 0)) AND reason IS NOT NULL
)
UPDATE forkflow.fork_request AS request
SET filter = CASE WHEN names = '{}' THEN filter ELSE (filter::jsonb - names || jsonb_build_object('erased', names))::text END,
    reason = CASE WHEN remaining > 0 THEN reason END
FROM counted WHERE request.key = counted.key AND (remaining = 0 OR (remaining < selected AND names <> '{}'));
