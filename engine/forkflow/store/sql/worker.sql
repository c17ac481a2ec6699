-- A plan made while the tables were empty must still be good at a million rows. So rows are reached by
-- LATERAL subqueries, and updated through `key = ANY (ARRAY[...])`, which can only be an index lookup.

-- name: claim
-- A lane is one queue, workflow, version and kind of traffic. The cost depends on the number of lanes and
-- on $limit, never on the backlog. Queues take turns, and so do recoveries and live traffic.
WITH RECURSIVE lane AS (
    (
        SELECT queue, workflow, version, in_bulk FROM forkflow.run
        WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2
        ORDER BY queue, workflow, version, in_bulk LIMIT 1
    )
    UNION ALL
    SELECT next.* FROM lane, LATERAL (
        SELECT queue, workflow, version, in_bulk FROM forkflow.run
        WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2
            AND (queue, workflow, version, in_bulk) > (lane.queue, lane.workflow, lane.version, lane.in_bulk)
        ORDER BY queue, workflow, version, in_bulk LIMIT 1
    ) AS next
), front AS (
    SELECT lane.*
    FROM lane, LATERAL (
        SELECT priority, key FROM forkflow.run
        WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2
            AND (queue, workflow, version, in_bulk) = (lane.queue, lane.workflow, lane.version, lane.in_bulk)
        ORDER BY priority DESC, key LIMIT $limit
    ) AS run
    WHERE lane.workflow = ANY ($workflows::text[]) AND lane.version IN ('', $version)
        AND ($queues::text[] IS NULL OR lane.queue = ANY ($queues))
    ORDER BY row_number() OVER (PARTITION BY lane.queue, lane.in_bulk ORDER BY priority DESC, key), random()
    LIMIT $limit
), taken AS MATERIALIZED (
    SELECT run.key
    FROM (SELECT *, count(*) AS size FROM front GROUP BY queue, workflow, version, in_bulk) AS share, LATERAL (
        SELECT key FROM forkflow.run
        WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2
            AND (queue, workflow, version, in_bulk) = (share.queue, share.workflow, share.version, share.in_bulk)
        ORDER BY priority DESC, key LIMIT share.size
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS run
)
{hold_taken};

-- name: claim_suspect
-- The one that was claimed last before its worker died is the likeliest culprit.
WITH taken AS MATERIALIZED (
    SELECT key FROM forkflow.run
    WHERE status = 'PENDING' AND crashes >= 2 AND workflow = ANY ($workflows::text[]) AND version IN ('', $version)
        AND ($queues::text[] IS NULL OR queue = ANY ($queues))
    ORDER BY strikes DESC NULLS LAST, crashes DESC, key LIMIT 1
    FOR NO KEY UPDATE SKIP LOCKED
)
{hold_taken};

-- name: hold_taken
-- Returns the fields of replay.checkpoint.Claim.
UPDATE forkflow.run
SET status = 'RUNNING', worker = $worker, token = nextval('forkflow.claim_token'), version = $version,
    started_at = coalesce(started_at, clock_timestamp())
WHERE key = ANY (ARRAY(SELECT key FROM taken))
RETURNING
    key, token, id, workflow,
    coalesce(input, (SELECT input FROM forkflow.run AS holder WHERE holder.key = run.input_of)),
    coalesce(ancestors[1], key), coalesce(cardinality(ancestors), 0), is_branch, coalesce(trusted_below, 0), reopened,
    date_part('epoch', started_at + timeout - now()), crashes,
    CASE WHEN ancestors IS NOT NULL OR started_at < now() THEN ARRAY(
        SELECT (
            position, branch, name, occurrence, status, once, began_after, within, reacts_to, attempt, digest, value,
            date_part('epoch', now() - finished_at)
        )
        FROM forkflow.history(run.key, run.ancestors, run.inherited)
    ) END;

-- name: write
-- Group commit. Locking each run orders its writes with a cancellation or takeover. Returns the refused tokens.
WITH fence AS MATERIALIZED (
    SELECT ARRAY(
        SELECT claim.token
        FROM unnest($keys::bigint[], $tokens::bigint[]) AS claim (key, token)
        WHERE claim.token IS DISTINCT FROM (SELECT token FROM forkflow.run WHERE key = claim.key FOR NO KEY UPDATE)
    ) AS refused
), checkpoints AS (
    INSERT INTO forkflow.checkpoint (
        run, position, branch, name, occurrence, status, once, began_after, within, reacts_to, attempt, digest, value,
        started_at
    )
    SELECT
        run, position, branch, name, occurrence, status, once, began_after, within, reacts_to, attempt, digest, value,
        now() - make_interval(secs => age)
    FROM (
        SELECT
            unnest($run::bigint[]) AS run, unnest($token::bigint[]) AS token, unnest($position::bigint[]) AS position,
            unnest($branch::text[]) AS branch, unnest($name::text[]) AS name,
            unnest($occurrence::integer[]) AS occurrence, unnest($status::text[]) AS status,
            unnest($once::boolean[]) AS once, unnest($began_after::bigint[]) AS began_after,
            unnest($within::text[]) AS within, unnest($reacts_to::bigint[]) AS reacts_to,
            unnest($attempt::integer[]) AS attempt, unnest($digest::bigint[]) AS digest,
            unnest($value::text[]) AS value, unnest($age::float8[]) AS age
    ) AS checkpoint
    WHERE token <> ALL ((SELECT refused FROM fence)::bigint[])
        -- An earlier try may have committed and lost its reply. ON CONFLICT would tax every write for that.
        AND NOT ($is_repeat AND EXISTS (
            SELECT FROM forkflow.checkpoint AS written
            WHERE (written.run, written.position) = (checkpoint.run, checkpoint.position) OFFSET 0
        ))
), outcomes AS (
    UPDATE forkflow.run
    SET status = outcome.status, result = outcome.result, error = outcome.error, failed_step = outcome.failed_step,
        blame = outcome.blame, shape = outcome.shape, worker = NULL, token = NULL, crashes = 0, strikes = NULL,
        finished_at = CASE WHEN outcome.status <> 'PENDING' THEN now() END
    FROM (
        SELECT
            unnest($outcome_run::bigint[]) AS key, unnest($outcome_token::bigint[]) AS token,
            unnest($outcome_status::text[]) AS status, unnest($outcome_result::text[]) AS result,
            unnest($outcome_error::text[]) AS error, unnest($outcome_failed_step::text[]) AS failed_step,
            unnest($outcome_blame::text[]) AS blame, unnest($outcome_shape::bigint[]) AS shape
    ) AS outcome
    WHERE run.key = ANY (ARRAY[outcome.key]) AND outcome.token <> ALL ((SELECT refused FROM fence)::bigint[])
)
SELECT refused FROM fence;

-- name: held_by
SELECT key, token FROM forkflow.run WHERE worker = $worker;

-- name: register_worker
INSERT INTO forkflow.worker (expires_at, version, workflows, queues, process)
VALUES (now() + make_interval(secs => $lease), $version, $workflows, $queues, $process)
RETURNING key;

-- name: renew_lease
UPDATE forkflow.worker SET expires_at = now() + make_interval(secs => $lease) WHERE key = $worker RETURNING key;

-- name: unregister_worker
DELETE FROM forkflow.worker WHERE key = $worker;

-- name: expire_workers
DELETE FROM forkflow.worker
WHERE key = ANY (ARRAY(SELECT key FROM forkflow.worker WHERE expires_at < now() FOR UPDATE SKIP LOCKED));

-- name: reap
-- Requeues the runs of workers that are gone. After two crashes without progress a run is a suspect, and is
-- claimed alone. It gets a strike if its worker dies having claimed nothing since. Three end it.
WITH RECURSIVE holder AS (
    (SELECT worker FROM forkflow.run WHERE worker IS NOT NULL ORDER BY worker LIMIT 1)
    UNION ALL
    SELECT (SELECT worker FROM forkflow.run WHERE worker > holder.worker ORDER BY worker LIMIT 1)
    FROM holder WHERE worker IS NOT NULL
), orphan AS MATERIALIZED (
    SELECT run.*, (SELECT coalesce(max(position), 0) FROM forkflow.checkpoint WHERE run = run.key) AS position
    FROM (
        SELECT worker FROM holder WHERE NOT EXISTS (SELECT FROM forkflow.worker WHERE key = holder.worker) OFFSET 0
    ) AS gone, LATERAL (
        SELECT key, worker, token, crashes, strikes, crashed_at FROM forkflow.run WHERE worker = gone.worker
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS run
), judged AS (
    SELECT
        key, position,
        CASE WHEN position = crashed_at THEN least(crashes + 1, 100) ELSE 1 END AS crashes,
        CASE WHEN position = crashed_at THEN
            coalesce(strikes, 0) + (crashes >= 2 AND token = max(token) OVER (PARTITION BY worker))::integer
        ELSE 0 END AS strikes
    FROM orphan
)
UPDATE forkflow.run
SET worker = NULL, token = NULL, crashes = judged.crashes, strikes = judged.strikes, crashed_at = judged.position,
    status = CASE WHEN judged.strikes < 3 THEN 'PENDING' ELSE 'ERROR' END,
    error = CASE WHEN judged.strikes >= 3 THEN $error END,
    finished_at = CASE WHEN judged.strikes >= 3 THEN now() END
FROM judged
WHERE run.key = ANY (ARRAY[judged.key])
RETURNING run.id, run.status;

-- name: wake
WITH woken AS (
    UPDATE forkflow.run SET wake_at = NULL
    WHERE key = ANY (ARRAY(
        SELECT key FROM forkflow.run WHERE wake_at <= now() ORDER BY wake_at LIMIT $limit FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
)
SELECT
    count(*) AS woken,
    date_part('epoch', (SELECT min(wake_at) FROM forkflow.run WHERE wake_at > now()) - now()) AS seconds_to_next
FROM woken;
