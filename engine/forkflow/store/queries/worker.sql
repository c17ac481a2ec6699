-- name: write
WITH {lock_claims}, refused AS (SELECT NULL::bigint AS run, NULL::bigint AS seq WHERE false), {write_batch};

-- name: write_with_effects
WITH {lock_claims}, change AS MATERIALIZED (
    SELECT * FROM (SELECT $changes::LedgerChange[]) AS checkpoint WHERE {is_to_be_written}
), {change_effects}, {write_batch};

-- name: lock_claims
-- Group commit. Locking each run orders its writes with a cancellation or takeover. A run that someone else has
-- locked is `busy`, and is left for the next batch, so that one slow transaction holds up no other workflow.
unwritten AS MATERIALIZED (
    SELECT token, token = (SELECT token FROM forkflow.run WHERE key = claim.run) AS is_busy
    FROM (SELECT $claims::Held[]) AS claim
    WHERE token IS DISTINCT FROM (SELECT token FROM forkflow.run WHERE key = claim.run FOR NO KEY UPDATE SKIP LOCKED)
);

-- name: is_to_be_written
token <> ALL (ARRAY(SELECT token FROM unwritten))
        -- An earlier try may have committed and lost its reply. ON CONFLICT would tax every write for that.
        AND NOT ($is_repeat AND EXISTS (
            SELECT FROM forkflow.checkpoint AS written
            WHERE (written.run, written.seq) = (checkpoint.run, checkpoint.seq) OFFSET 0
        ));

-- name: write_batch
checkpoints AS (
    {insert_checkpoints}
    WHERE {is_to_be_written} AND (NOT EXISTS (TABLE refused) OR (run, seq) NOT IN (TABLE refused))
), outcomes AS (
    UPDATE forkflow.run
    -- One that would wait is ready again at once if it was signalled after it last looked.
    SET status = CASE WHEN signals > outcome.signals_seen OR {missed_stop} THEN 'PENDING' ELSE outcome.status END,
        wake_at = CASE WHEN (signals > outcome.signals_seen) IS NOT TRUE AND NOT {missed_stop} THEN to_timestamp(outcome.wake_at) END,
        wake_delay = make_interval(secs => outcome.wake_delay), failed_step = outcome.failed_step,
        result = CASE WHEN NOT {missed_stop} THEN outcome.result END,
        error = CASE WHEN NOT {missed_stop} THEN outcome.error END,
        blame = outcome.blame, shape = outcome.shape, cause = CASE WHEN NOT {missed_stop} THEN outcome.cause END,
        worker = NULL, token = NULL, crashes = 0, solo_crashes = NULL,
        is_heavy = run.is_heavy OR outcome.is_heavy IS TRUE, trace = coalesce(outcome.trace, run.trace),
        finished_at = CASE WHEN outcome.status NOT IN ('PENDING', 'WAITING') AND NOT {missed_stop} THEN forkflow.clock() END
    FROM (SELECT unnest($ended_runs::bigint[]) AS key, unnest($ended_tokens::bigint[]) AS token, $outcomes::Outcome[]) AS outcome
    WHERE run.key = ANY (ARRAY[outcome.key]) AND outcome.token <> ALL (ARRAY(SELECT token FROM unwritten))
    RETURNING run.status
), {tally_outcomes}
SELECT token, is_busy IS TRUE AS is_busy, NULL::bigint AS run, NULL::bigint AS seq FROM unwritten
UNION ALL SELECT NULL, false, run, seq FROM refused;

-- name: missed_stop
-- It was asked to stop, and its worker hadn't heard. It is replayed with that knowledge, unless it has succeeded and has
-- no child. One that it spawned after the request hasn't been asked.
(run.stop_reason IS DISTINCT FROM outcome.stop_reason AND run.stop_reason IS NOT NULL AND (
    outcome.status <> 'SUCCESS'
    OR (SELECT true FROM forkflow.run AS child WHERE child.parent = coalesce(run.mailbox, run.key) LIMIT 1) IS NOT NULL
));

-- name: write_in_transaction
-- Inside a user's transaction, which takes the engine's settings only now. NULL means that the claim is lost.
WITH change AS MATERIALIZED (
    SELECT * FROM (SELECT $changes::LedgerChange[]) AS given
    WHERE (SELECT count(*) FROM ({apply_settings}) AS applied) > 0 AND forkflow.lock_claim(run, token)
), {change_effects}, checkpoints AS (
    {insert_one_checkpoint} WHERE EXISTS (TABLE change) AND NOT EXISTS (TABLE refused)
)
SELECT NOT EXISTS (TABLE refused) FROM change;

-- name: write_first_try_in_transaction
-- The same for a new entry that undoes nothing. Starting the general statement takes longer than running this one.
WITH held AS MATERIALIZED (
    SELECT WHERE (SELECT count(*) FROM ({apply_settings}) AS applied) > 0 AND forkflow.lock_claim($change.run, $change.token)
), inserted AS (
    INSERT INTO forkflow.effect (
        root, identity, key, made_by, lineage, call, run, seq, state, step, digest, arguments, once_per, identity_values
    )
    SELECT
        $change.root, $change.identity, $change.key::text::uuid, $change.run, $change.lineage, $change.call, $change.run,
        $change.seq, $change.state, $change.step, $change.digest, $change.arguments, $change.once_per, $change.identity_values
    FROM held ON CONFLICT DO NOTHING RETURNING 1
), checkpoints AS (
    {insert_one_checkpoint} WHERE EXISTS (TABLE inserted)
)
SELECT EXISTS (TABLE inserted) FROM held;

-- name: insert_one_checkpoint
-- Arrays of one cost both sides more, and the server would plan for them anew each time.
INSERT INTO forkflow.checkpoint (run, started_at, {Checkpoint - age})
SELECT $run::bigint, forkflow.clock() - make_interval(secs => age), {Checkpoint - age}
FROM (SELECT $checkpoint::Checkpoint) AS checkpoint;

-- name: insert_checkpoints
INSERT INTO forkflow.checkpoint (run, started_at, {Checkpoint - age})
SELECT run, forkflow.clock() - make_interval(secs => age), {Checkpoint - age}
FROM (SELECT unnest($runs::bigint[]) AS run, unnest($tokens::bigint[]) AS token, $checkpoints::Checkpoint[]) AS checkpoint;

-- name: tally_outcomes
tallied AS (
    INSERT INTO forkflow.tally AS tally
    SELECT date_trunc('minute', forkflow.clock()), pg_backend_pid(),
        count(*) FILTER (WHERE status = 'SUCCESS'), count(*) FILTER (WHERE status = 'ERROR')
    FROM outcomes HAVING bool_or(status IN ('SUCCESS', 'ERROR'))
    ON CONFLICT (minute, backend)
    DO UPDATE SET succeeded = tally.succeeded + excluded.succeeded, failed = tally.failed + excluded.failed
);

-- name: has_checkpoint
SELECT EXISTS (SELECT FROM forkflow.checkpoint WHERE run = $run AND seq = $seq);

-- name: held_by
SELECT key AS run, token, stop_reason FROM forkflow.run WHERE worker = $worker;

-- name: note_live_traffic
UPDATE forkflow.worker SET live_until = now() + make_interval(secs => $seconds) WHERE key = $worker;

-- name: register_worker
-- No row means that the schema has been migrated past this worker's code.
INSERT INTO forkflow.worker (expires_at, process, schema_version, {Abilities})
SELECT
    now() + make_interval(secs => $lease), $process, $schema_version::integer,
    $abilities.version, $abilities.workflows, $abilities.steps, $abilities.queues, $abilities.verifies
WHERE $schema_version >= ALL (SELECT oldest_code FROM forkflow.migration)
RETURNING key;

-- name: renew_lease
UPDATE forkflow.worker
SET expires_at = now() + make_interval(secs => $lease), problems = $problems,
    steady_since = CASE WHEN {is_on_time} THEN steady_since ELSE now() END
WHERE key = $worker RETURNING key;

-- name: is_on_time
expires_at > now() + make_interval(secs => $lease) / 2;

-- name: unregister_worker
DELETE FROM forkflow.worker WHERE key = $worker;

-- name: expire_workers
-- After an outage every lease has run out. So only a worker that has itself reached the database for a while may judge.
DELETE FROM forkflow.worker
WHERE key = ANY (ARRAY(SELECT key FROM forkflow.worker WHERE expires_at < now() FOR UPDATE SKIP LOCKED)) AND EXISTS (
    SELECT FROM forkflow.worker
    WHERE key = $worker AND {is_on_time} AND steady_since < now() - make_interval(secs => $lease) / 2
);

-- name: reap
-- Requeues the runs of workers that are gone. After two crashes without progress a run is a suspect. A crash is blamed
-- on the worker's newest suspect, and counted in its `solo_crashes`. A few of those end it if the worker had claimed
-- nothing since, and twice as many do in any case.
WITH RECURSIVE holder AS (
    (SELECT worker FROM forkflow.run WHERE worker IS NOT NULL ORDER BY worker LIMIT 1)
    UNION ALL
    SELECT (SELECT worker FROM forkflow.run WHERE worker > holder.worker ORDER BY worker LIMIT 1)
    FROM holder WHERE worker IS NOT NULL
), orphan AS MATERIALIZED (
    SELECT run.*, {progress} AS seq
    FROM (
        SELECT worker FROM holder WHERE NOT EXISTS (SELECT FROM forkflow.worker WHERE key = holder.worker) OFFSET 0
    ) AS gone, LATERAL (
        SELECT key, worker, token, crashes, solo_crashes, crashed_at FROM forkflow.run WHERE worker = gone.worker
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS run
), ranked AS (
    SELECT *, token = max(token) OVER of_worker AS is_newest, (
        seq = crashed_at AND token = max(token) FILTER (WHERE crashes >= {SUSPECT_CRASHES} AND seq = crashed_at) OVER of_worker
    ) IS TRUE AS is_blamed
    FROM orphan WINDOW of_worker AS (PARTITION BY worker)
), judged AS (
    SELECT
        key, seq,
        CASE WHEN seq = crashed_at THEN least(crashes + 1, 100) ELSE 1 END AS crashes,
        CASE WHEN seq = crashed_at THEN coalesce(solo_crashes, 0) + is_blamed::integer ELSE 0 END AS solo_crashes,
        is_blamed AND coalesce(solo_crashes, 0) + 1 >= {MOST_SOLO_CRASHES} * CASE WHEN is_newest THEN 1 ELSE 2 END AS is_guilty
    FROM ranked
), outcomes AS (
    UPDATE forkflow.run
    SET worker = NULL, token = NULL, crashes = judged.crashes, solo_crashes = judged.solo_crashes, crashed_at = judged.seq,
        is_heavy = true,  -- nobody knows what it wrote
        status = CASE WHEN is_guilty THEN 'ERROR' ELSE 'PENDING' END,
        error = CASE WHEN is_guilty THEN $error END,
        cause = CASE WHEN is_guilty THEN $cause::bigint END,
        finished_at = CASE WHEN is_guilty THEN forkflow.clock() END
    FROM judged
    WHERE run.key = ANY (ARRAY[judged.key])
    RETURNING run.id, run.status
), {tally_outcomes}
SELECT * FROM outcomes;

-- name: progress
-- Its last checkpoint, apart from those that a step which never ends could cause again and again, or have beside it.
coalesce((
    SELECT seq FROM forkflow.checkpoint WHERE run = run.key AND (kind IN ('publish', 'emit', 'sleep', 'timeout')) IS NOT TRUE
        AND status <> 'NOTE'
    ORDER BY seq DESC LIMIT 1
), 0);

-- name: blame
-- The worker knows which run it is giving up for. That run becomes its newest claim and a suspect, for `reap` to judge.
UPDATE forkflow.run
SET token = nextval('forkflow.claim_token'), crashes = greatest(crashes, {SUSPECT_CRASHES}), crashed_at = {progress},
    solo_crashes = CASE WHEN crashed_at = {progress} THEN solo_crashes END
WHERE key = $run AND token = $token;

-- name: is_worker_live
SELECT EXISTS (SELECT FROM forkflow.worker WHERE key = $worker AND expires_at > now());
