-- name: request_upgrade
-- Puts the live matches in batches, with their live descendants on the same version. Those that are due come first.
-- A batch has no target if that version's workers don't serve its queue, since moving it would strand it.
WITH RECURSIVE member AS (
    SELECT {upgrade_member} FROM forkflow.run
    WHERE {conditions} AND finished_at IS NULL AND version <> '' AND ($is_awaited OR misfit_version IS DISTINCT FROM $target::text)
    UNION
    SELECT child.* FROM member, LATERAL (
        SELECT {upgrade_member} FROM forkflow.run
        WHERE parent = member.mailbox AND finished_at IS NULL AND version = member.version OFFSET 0
    ) AS child WHERE $is_awaited
), batch AS (
    SELECT workflow, version, queue, array_agg(key) AS members,
        row_number() OVER (PARTITION BY workflow, version ORDER BY min(place), queue) - 1 AS number
    FROM (SELECT *, row_number() OVER (PARTITION BY workflow, version, queue ORDER BY due_at, key) - 1 AS place FROM member) AS numbered
    GROUP BY workflow, version, queue, place / $size::integer
)
INSERT INTO forkflow.upgrade_batch (request, workflow, source, number, target, is_awaited, members)
SELECT $request, workflow, batch.version, number, CASE WHEN serves_queue THEN target.version END, $is_awaited, members
FROM batch LEFT JOIN LATERAL (
    SELECT version, queues IS NULL OR batch.queue = ANY (queues) AS serves_queue FROM ({live_workers}) AS worker
    WHERE batch.workflow = ANY (workflows) AND version = coalesce($target, version) ORDER BY rank DESC, serves_queue DESC LIMIT 1
) AS target ON true
WHERE batch.version IS DISTINCT FROM coalesce(target.version, $target) AND ($is_awaited OR serves_queue)
    AND NOT EXISTS (SELECT FROM forkflow.upgrade_batch WHERE request = $request)
ON CONFLICT DO NOTHING;

-- name: upgrade_member
key, workflow, version, queue, coalesce(mailbox, key) AS mailbox, CASE WHEN status = 'PENDING' THEN coalesce(wake_at, '-infinity') ELSE wake_at END AS due_at;

-- name: lanes_to_adopt
-- A worker counts until it is reaped, since after an outage every lease has run out. A version that has never had a
-- worker is yet to be deployed.
WITH RECURSIVE {unclaimed_lanes}
SELECT queue, workflow, version FROM unclaimed_lane AS lane
WHERE workflow = ANY ($abilities.workflows::text[]) AND ($abilities.queues::text[] IS NULL OR queue = ANY ($abilities.queues))
    AND (SELECT true FROM forkflow.version WHERE name = lane.version) AND {is_current_for_lane}
    AND NOT EXISTS (
        SELECT FROM forkflow.worker
        WHERE key > 0 AND version = lane.version AND lane.workflow = ANY (workflows) AND (queues IS NULL OR lane.queue = ANY (queues))
        OFFSET 0
    );

-- name: take_upgrade_batch
-- One that a worker took and didn't finish is offered again.
UPDATE forkflow.upgrade_batch SET due_at = now() + interval '15 s'
WHERE (request, workflow, source, number) = (
    SELECT request, workflow, source, number FROM forkflow.upgrade_batch
    WHERE target = $version AND members <> '{}' AND due_at <= now() AND workflow = ANY ($workflows::text[])
    ORDER BY due_at, number LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING {Batch};

-- name: upgrade_candidates
-- Read before the histories. A history grows only under a claim, and a claim gives the row a new xmin.
SELECT key, id, xmin::text::bigint AS revision, worker IS NOT NULL AS is_running, {export_size} AS size,
    (SELECT hold_before FROM forkflow.recovery WHERE request = held_by) AS hold_before
FROM forkflow.run WHERE key = ANY ($keys::bigint[]) AND (finished_at IS NULL AND version = $version) IS TRUE;

-- name: apply_verdicts
-- Only to workflows that haven't changed since they were read.
WITH unchanged AS MATERIALIZED (
    SELECT verdict.* FROM (SELECT $verdicts::Fit[]) AS verdict, LATERAL (
        SELECT xmin::text::bigint AS revision FROM forkflow.run WHERE key = verdict.key OFFSET 0 FOR NO KEY UPDATE SKIP LOCKED
    ) AS locked
    WHERE locked.revision = verdict.revision
)
UPDATE forkflow.run
SET version = CASE WHEN unchanged.error IS NULL THEN $version ELSE version END,
    misfit_version = CASE WHEN unchanged.error IS NOT NULL THEN $version END,
    misfit_step = unchanged.step, misfit_error = unchanged.error
FROM unchanged WHERE run.key = ANY (ARRAY[unchanged.key])
RETURNING run.key;

-- name: is_this_batch
(request, workflow, source, number) = ($batch.request, $batch.workflow, $batch.source, $batch.number);

-- name: note_upgraded
WITH done AS (
    DELETE FROM forkflow.upgrade_batch WHERE {is_this_batch} AND NOT is_awaited AND $left::bigint[] = '{}'
)
UPDATE forkflow.upgrade_batch
SET members = $left::bigint[], upgraded = upgraded + $upgraded, problems = problems || $problems::text[], due_at = now() + interval '0.5 s'
WHERE {is_this_batch} AND (is_awaited OR $left::bigint[] <> '{}');

-- name: upgrade_progress
SELECT coalesce(sum(upgraded), 0) AS upgraded, coalesce(sum(cardinality(members)) FILTER (WHERE target IS NOT NULL), 0) AS pending
FROM forkflow.upgrade_batch WHERE request = $request;

-- name: upgrade_problems
SELECT unnest(problems) AS problem FROM forkflow.upgrade_batch WHERE request = $request;

-- name: without_target
SELECT workflow, queue, count, ARRAY(SELECT id FROM forkflow.run WHERE key = ANY (samples)) AS sample_ids,
    EXISTS (
        SELECT FROM ({live_workers}) AS worker WHERE lane.workflow = ANY (workflows) AND version = coalesce($target::text, version)
    ) AS is_known
FROM (
    SELECT workflow, (SELECT queue FROM forkflow.run WHERE key = members[1]) AS queue,
        sum(cardinality(members)) AS count, min(members[1:5]) AS samples
    FROM forkflow.upgrade_batch WHERE request = $request AND target IS NULL GROUP BY 1, 2
) AS lane;

-- name: forget_upgrade
-- Workers carry on with what is left.
WITH done AS (DELETE FROM forkflow.upgrade_batch WHERE request = $request AND (members = '{}' OR target IS NULL))
UPDATE forkflow.upgrade_batch SET is_awaited = false, problems = '{}' WHERE request = $request AND members <> '{}' AND target IS NOT NULL;

-- name: forget_old_upgrades
-- Those whose client died, or whose target has gone.
DELETE FROM forkflow.upgrade_batch WHERE request > '' AND due_at < now() - interval '1 day';

-- name: misfits
SELECT
    workflow, version, misfit_version AS target, misfit_step AS step, misfit_error AS error, count(*) AS count,
    (array_agg(id ORDER BY key))[1:5] AS sample_ids
FROM (
    SELECT * FROM forkflow.run WHERE {is_ready} UNION ALL SELECT * FROM forkflow.run WHERE {is_parked}
) AS run
WHERE misfit_version IS NOT NULL GROUP BY 1, 2, 3, 4, 5 ORDER BY count DESC;
