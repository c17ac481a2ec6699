-- name: select_members
-- Fixes a recovery's members, and returns the workflows and versions among them.
WITH {selected_lanes}, chunks AS (
    INSERT INTO forkflow.recovery_chunk (request, number, selected, members)
    SELECT $request::bigint, skipped / $chunk_size, least(cardinality(keys) - skipped, $chunk_size), keys[skipped + 1:skipped + $chunk_size]
    FROM (SELECT ARRAY(SELECT unnest(keys) FROM lane ORDER BY 1) AS keys OFFSET 0) AS member,
        generate_series(0, cardinality(keys) - 1, $chunk_size::integer) AS skipped
)
{needed_lanes};

-- name: preview_members
-- The same with no INSERT, which a standby would refuse even if it inserted nothing.
WITH {selected_lanes}
{needed_lanes};

-- name: selected_lanes
lane AS MATERIALIZED (
    SELECT workflow, version, array_agg(key) AS keys, array_agg(key) FILTER (WHERE status = ANY ($statuses::text[])) AS forkable
    FROM forkflow.run WHERE {conditions} GROUP BY workflow, version
);

-- name: needed_lanes
SELECT workflow, version, EXISTS (
    SELECT FROM (SELECT unnest(forkable) AS key) AS member
    WHERE (SELECT true FROM forkflow.run AS successor WHERE successor.supersedes = member.key) IS NULL
) AS is_needed
FROM lane;

-- name: members_among
SELECT id FROM forkflow.run WHERE id = ANY ($named::text[]) AND {conditions};

-- name: create_recovery
WITH versions AS (UPDATE forkflow.fork_request SET versions = $versions WHERE key = $request)
INSERT INTO forkflow.recovery (request, controls, canary_ends_at, hold_before)
VALUES ($request, $controls, forkflow.clock() + make_interval(secs => $canary_timeout), $hold_before);

-- name: recovery_details
SELECT {RecoveryDetails}
FROM forkflow.recovery JOIN forkflow.fork_request ON key = request;

-- name: find_recovery
{recovery_details} WHERE id = $id;

-- name: recoveries
{recovery_details} WHERE request < $before AND starts_with(id, $id_prefix) ORDER BY request DESC LIMIT $page;

-- name: active_recoveries
SELECT request FROM forkflow.recovery WHERE is_active AND paused_because IS NULL;

-- name: recovery
SELECT
    *, paused_because IS NOT NULL OR is_cancelled AS is_stopped, canary_ends_at IS NOT NULL AS is_in_canary,
    canary_ends_at < forkflow.clock() AS is_canary_late, date_part('epoch', forkflow.clock() - next_fork_at) AS seconds_overdue
FROM forkflow.recovery WHERE request = $request;

-- name: share_recovery
{recovery} FOR KEY SHARE;

-- name: lock_recovery
{recovery} FOR UPDATE;

-- name: take_check
-- It skips while chunks are being forked, so that a check never waits for one. The driver checks after each.
{recovery} AND is_active AND paused_because IS NULL AND next_check_at <= now() FOR UPDATE SKIP LOCKED;

-- name: end_check
UPDATE forkflow.recovery
SET is_active = $is_active, next_check_at = clock_timestamp() + make_interval(secs => $seconds),
    canary_ends_at = CASE WHEN $is_in_canary THEN canary_ends_at END
WHERE request = $request;

-- name: has_live_traffic
SELECT EXISTS (SELECT FROM forkflow.worker WHERE live_until > now());

-- name: note_forks
UPDATE forkflow.recovery
SET rationed = rationed + $count,
    next_fork_at = greatest(next_fork_at, forkflow.clock() - make_interval(secs => $burst)) + make_interval(secs => $seconds)
WHERE request = $request;

-- name: take_chunk
SELECT number, members FROM forkflow.recovery_chunk WHERE request = $request AND forks IS NULL
ORDER BY request, number LIMIT 1 FOR UPDATE SKIP LOCKED;

-- name: unforked_members
SELECT unnest(members) FROM forkflow.recovery_chunk WHERE request = $request AND forks IS NULL;

-- name: close_chunk
-- Members that are $left for later become a chunk of their own, numbered so that it is taken next.
WITH skip AS (
    INSERT INTO forkflow.recovery_skip (request, number, reason, members)
    SELECT $request, $number, reason, array_agg(member)
    FROM unnest($skipped::bigint[], $reasons::text[]) AS skipped (member, reason) GROUP BY reason
    RETURNING reason, cardinality(members) AS count
), rest AS (
    INSERT INTO forkflow.recovery_chunk (request, number, selected, members)
    SELECT $request, (SELECT min(number) - 1 FROM forkflow.recovery_chunk WHERE request = $request), cardinality(members), members
    FROM (SELECT $left::bigint[]) AS later (members) WHERE members <> '{}'
)
UPDATE forkflow.recovery_chunk
SET forks = (SELECT coalesce(range_agg(int8range(key, key + 1)), '{}') FROM unnest($forks::bigint[]) AS key),
    descendants = (SELECT range_agg(int8range(key, key + 1)) FROM unnest($descendants::bigint[]) AS key),
    skipped = (SELECT jsonb_object_agg(reason, count) FROM skip),
    selected = selected - cardinality($left::bigint[]),
    members = CASE WHEN $left::bigint[] = '{}' THEN members ELSE ARRAY(SELECT unnest(members) EXCEPT SELECT unnest($left::bigint[])) END
WHERE request = $request AND number = $number;

-- name: live_forks
-- With those of the members' descendants. The newest are the likeliest to be live, so they come first.
SELECT fork.* FROM (
    SELECT forks, descendants FROM forkflow.recovery_chunk
    WHERE request = $request AND forks IS NOT NULL AND outcomes IS NULL ORDER BY upper(forks) DESC OFFSET 0
) AS chunk, LATERAL ({live_forks_of_chunk}) AS fork;

-- name: live_forks_of_chunk
SELECT fork.* FROM (SELECT unnest(forks + coalesce(descendants, '{}')) AS span ORDER BY 1 DESC) AS spans, LATERAL (
    SELECT key, status, started_at, held_by FROM forkflow.run
    WHERE key >= lower(span) AND key < upper(span) AND finished_at IS NULL ORDER BY key DESC OFFSET 0
) AS fork;

-- name: outcomes_of_chunk
SELECT ARRAY[
    count(*) FILTER (WHERE status = 'SUCCESS'), count(*) FILTER (WHERE status = 'ERROR'),
    count(*) FILTER (WHERE status = 'CANCELLED'), count(*) FILTER (WHERE status IN ('PENDING', 'RUNNING', 'WAITING')),
    count(*) FILTER (WHERE status = 'WAITING' AND held_by IS NOT NULL)
]::integer[]
FROM unnest(forks) AS span,
LATERAL (SELECT status, held_by FROM forkflow.run WHERE key >= lower(span) AND key < upper(span) OFFSET 0) AS fork;

-- name: settle_chunks
-- Their forks are counted for the last time, so that progress costs only what is still under way.
WITH ended AS MATERIALIZED (
    SELECT request, number FROM forkflow.recovery_chunk
    WHERE forks IS NOT NULL AND outcomes IS NULL AND (SELECT true FROM ({live_forks_of_chunk}) AS live LIMIT 1) IS NULL
    FOR NO KEY UPDATE SKIP LOCKED
)
UPDATE forkflow.recovery_chunk AS chunk SET outcomes = ({outcomes_of_chunk}) FROM ended
WHERE chunk.request = ANY (ARRAY[ended.request]) AND chunk.number = ANY (ARRAY[ended.number]);

-- name: unstarted_forks
SELECT count(*) FROM (
    SELECT FROM (
        SELECT span FROM (
            SELECT forks FROM forkflow.recovery_chunk WHERE request = $request AND forks IS NOT NULL ORDER BY number LIMIT 100
        ) AS newest, unnest(forks) AS span
    ) AS spans, LATERAL (
        SELECT FROM forkflow.run WHERE key >= lower(span) AND key < upper(span) AND started_at IS NULL AND finished_at IS NULL
            AND not_before IS NULL OFFSET 0
    ) AS fork LIMIT $limit
) AS unstarted;

-- name: has_open_chunk
SELECT EXISTS (SELECT FROM forkflow.recovery_chunk WHERE request = $request AND forks IS NULL);

-- name: is_at_rest
-- Every fork has ended, or is under the hold and waits with no end in sight.
SELECT NOT EXISTS (SELECT FROM ({live_forks}) AS live WHERE held_by IS NULL) AND NOT EXISTS (
    SELECT FROM forkflow.run
    WHERE held_by = $request AND finished_at IS NULL AND (
        status <> 'WAITING' OR wake_at < coalesce(started_at + timeout, 'infinity') - interval '1 ms'
        OR coalesce(mailbox, key) IN (SELECT mailbox FROM forkflow.wakeup)
    )
);

-- name: recovery_state
SELECT CASE
    WHEN is_cancelled THEN 'CANCELLED'
    WHEN NOT ({has_open_chunk}) AND NOT EXISTS ({live_forks}) THEN 'FINISHED'
    WHEN paused_because IS NOT NULL THEN 'PAUSED'
    WHEN ({has_open_chunk}) THEN 'FORKING'
    WHEN hold_before IS NOT NULL AND NOT is_releasing AND ({is_at_rest}) THEN 'PAUSED'
    ELSE 'RUNNING'
END AS state
FROM forkflow.recovery WHERE request = $request;

-- name: holds_its_forks
-- Whether other recoveries must leave its forks alone. Those that it has moved, or that sleep, may stay live for months.
SELECT CASE ({recovery_state})
    WHEN 'RUNNING' THEN ({has_held}) OR (NOT (SELECT options::jsonb @> '{"cancel": true}' FROM forkflow.fork_request WHERE key = $request)
        AND EXISTS (SELECT FROM ({live_forks}) AS live WHERE status <> 'WAITING'))
    WHEN 'FORKING' THEN true WHEN 'PAUSED' THEN true ELSE false
END;

-- name: counts
WITH chunk AS MATERIALIZED (
    SELECT selected, forks, skipped, coalesce(outcomes, ({outcomes_of_chunk})) AS outcomes
    FROM forkflow.recovery_chunk WHERE request = $request
), own AS MATERIALIZED (SELECT *, ({recovery_state}) AS state FROM forkflow.recovery WHERE request = $request)
SELECT
    (SELECT state FROM own) AS state,
    (SELECT coalesce(sum(selected), 0) FROM chunk) AS selected,
    (SELECT coalesce(sum(upper(span) - lower(span)), 0) FROM chunk, unnest(forks) AS span)::bigint AS forked,
    ARRAY(
        SELECT (reason, sum(count::integer)) FROM chunk, jsonb_each_text(skipped) AS skip (reason, count) GROUP BY reason
    ) AS skipped,
    coalesce(sum(outcomes[1]), 0) AS succeeded, coalesce(sum(outcomes[2]), 0) AS failed,
    coalesce(sum(outcomes[3]), 0) AS cancelled, coalesce(sum(outcomes[4]), 0) AS live,
    coalesce(sum(outcomes[5]), 0) AS held, (SELECT revision FROM own) AS revision,
    (SELECT state = 'PAUSED' AND paused_because IS NULL FROM own) AS is_at_hold,
    (SELECT coalesce(paused_because, format('The forks are held before %L.', hold_before)) FROM own WHERE state = 'PAUSED') AS reason
FROM chunk;

-- name: open_recovery
SELECT id FROM forkflow.fork_request WHERE key = $request AND ({holds_its_forks});

-- name: waiting_members
-- Of recoveries that are paused or have a control. An open chunk's members are in order.
WITH given AS MATERIALIZED (SELECT unnest($keys::bigint[]) AS key), chunk AS MATERIALIZED (
    SELECT request, members FROM forkflow.recovery_chunk
    WHERE forks IS NULL AND request < $before
        AND members[1] <= (SELECT max(key) FROM given) AND members[cardinality(members)] >= (SELECT min(key) FROM given)
)
SELECT (SELECT id FROM forkflow.fork_request WHERE key = request) AS recovery,
    ARRAY(SELECT unnest(members) INTERSECT TABLE given) AS members
FROM chunk WHERE (
    SELECT paused_because IS NOT NULL OR jsonb_strip_nulls(controls::jsonb) - 'canary_timeout' <> '{}'
    FROM forkflow.recovery WHERE request = chunk.request
);

-- name: lock_unstarted
SELECT key FROM forkflow.run
WHERE key = ANY (ARRAY(SELECT key FROM ({live_forks}) AS fork WHERE started_at IS NULL))
    AND started_at IS NULL AND finished_at IS NULL AND cleanup_until IS NULL
ORDER BY key FOR NO KEY UPDATE;

-- name: pause_recovery
WITH paused AS (
    UPDATE forkflow.recovery SET paused_because = $reason, paused_by_hand = $by_hand, is_failing = $is_failing, revision = revision + 1
    WHERE request = $request AND NOT is_cancelled RETURNING 1
)
UPDATE forkflow.run SET wake_at = {NEVER} WHERE key = ANY (ARRAY({lock_unstarted})) AND EXISTS (SELECT FROM paused);

-- name: resume_recovery
-- After a pause by a guard, that guard starts afresh. $release lifts the hold, under a new canary if there is one.
WITH resumed AS (
    UPDATE forkflow.recovery
    SET paused_because = NULL, is_active = true, next_check_at = now(), is_releasing = is_releasing OR $release,
        is_failing = false, revision = revision + 1,
        failed_before = CASE WHEN $afresh THEN $failed ELSE failed_before END,
        succeeded_before = CASE WHEN $afresh THEN $succeeded ELSE succeeded_before END,
        rationed = CASE WHEN $release THEN 0 ELSE rationed END,
        canary_ends_at = CASE WHEN $release OR (canary_ends_at IS NOT NULL AND NOT $afresh)
            THEN forkflow.clock() + make_interval(secs => $canary_timeout) END
    WHERE request = $request
)
UPDATE forkflow.run SET wake_at = not_before WHERE key = ANY (ARRAY({lock_unstarted})) AND wake_at IS NOT NULL;

-- name: release_held
-- Up to $limit forks, each with its descendants. Returns how many.
WITH RECURSIVE top AS MATERIALIZED (
    SELECT key, coalesce(mailbox, key) AS mailbox FROM forkflow.run
    WHERE held_by = $request AND finished_at IS NULL AND (parent IS NULL OR (
        SELECT parent.held_by FROM forkflow.run AS parent
        WHERE parent.key = (SELECT * FROM forkflow.latest(run.parent)) AND parent.finished_at IS NULL
    ) IS NULL)
    LIMIT $limit
), tree AS (
    SELECT * FROM top
    UNION
    SELECT child.key, child.mailbox FROM tree, LATERAL (
        SELECT key, coalesce(mailbox, key) AS mailbox, held_by FROM forkflow.run WHERE parent = tree.mailbox OFFSET 0
    ) AS child WHERE child.held_by = $request
), released AS (
    UPDATE forkflow.run SET held_by = NULL WHERE key = ANY (ARRAY(SELECT key FROM tree))
), wakeups AS (
    INSERT INTO forkflow.wakeup (mailbox, from_child) SELECT mailbox, false FROM tree
)
SELECT count(*) FROM top;

-- name: has_held
SELECT EXISTS (SELECT FROM forkflow.run WHERE held_by = $request AND finished_at IS NULL);

-- name: live_steps
SELECT DISTINCT unnest(steps || workflows) FROM forkflow.worker WHERE expires_at > now();

-- name: steps_of_version
SELECT DISTINCT unnest(steps) FROM forkflow.worker
WHERE expires_at > now() AND $workflow = ANY (workflows) AND $version IN ('', version);

-- name: cancel_recovery
-- Returns the forks to cancel.
WITH cancelled AS (
    UPDATE forkflow.recovery SET is_cancelled = true, is_active = false, revision = revision + 1
    WHERE request = $request AND ({recovery_state}) <> 'FINISHED' RETURNING hold_before
), closed AS (
    UPDATE forkflow.recovery_chunk SET forks = '{}', skipped = jsonb_build_object($reason::text, selected)
    WHERE request = $request AND forks IS NULL RETURNING number, members
), skip AS (
    INSERT INTO forkflow.recovery_skip (request, number, reason, members) SELECT $request, number, $reason, members FROM closed
)
SELECT key FROM ({lock_unstarted}) AS unstarted
UNION
SELECT key FROM cancelled, LATERAL (
    SELECT key FROM forkflow.run WHERE held_by = $request AND finished_at IS NULL OFFSET 0
) AS held WHERE hold_before IS NOT NULL;

-- name: add_skipped
-- A chunk for the members that a plan has skipped. Returns its number.
INSERT INTO forkflow.recovery_chunk (request, number, selected, members)
SELECT $request, coalesce(max(number), 0) + 1, cardinality($skipped::bigint[]), $skipped::bigint[]
FROM forkflow.recovery_chunk WHERE request = $request
RETURNING number;

-- name: members_of_recovery
SELECT key FROM unnest($keys::bigint[]) AS key
INTERSECT SELECT unnest(members) FROM forkflow.recovery_chunk WHERE request = $request;
