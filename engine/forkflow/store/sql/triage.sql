-- name: failures
-- The samples are the oldest, the newest and two in between.
SELECT
    groups.*, first.id AS first_id, first.error, first.failed_step,
    ARRAY(SELECT id FROM forkflow.run WHERE key = ANY (samples) ORDER BY key) AS sample_ids
FROM (
    SELECT
        workflow, version, cause, count(*), min(finished_at) AS first_seen, max(finished_at) AS last_seen,
        ARRAY[min(key), max(key), min(key # 1365) # 1365, max(key # 1365) # 1365] AS samples
    FROM forkflow.run WHERE {conditions} GROUP BY cause, workflow, version
) AS groups,
LATERAL (SELECT id, error, failed_step FROM forkflow.run WHERE key = samples[1] OFFSET 0) AS first
ORDER BY count DESC, first_seen;

-- name: lineage
WITH RECURSIVE first AS (SELECT coalesce(ancestors[1], key) AS key FROM forkflow.run WHERE id = $id), member (key) AS (
    SELECT key FROM first
    UNION
    SELECT fork.key FROM member, LATERAL ({forks_of_member} OFFSET 0) AS fork
)
SELECT detail.* FROM member AS wanted, LATERAL ({details}) AS detail
ORDER BY wanted.key;

-- name: forks_of_member
SELECT key FROM forkflow.run WHERE supersedes = member.key
UNION ALL SELECT key FROM forkflow.run WHERE ancestors[1] = member.key AND ancestors IS NOT NULL AND supersedes IS NULL;

-- name: ask_for_rehearsal
INSERT INTO forkflow.rehearsal (workflow, version, task) VALUES ($workflow, $version, $task) RETURNING key;

-- name: take_rehearsal
-- One that a worker took and didn't answer is offered again.
UPDATE forkflow.rehearsal SET taken_at = now()
WHERE key = (
    SELECT key FROM forkflow.rehearsal
    WHERE answer IS NULL AND (taken_at > now() - interval '15 s') IS NOT TRUE AND created_at > now() - interval '1 min'
        AND workflow = ANY ($workflows::text[]) AND version IN ('', $version)
    ORDER BY key LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING key, task;

-- name: would_be_claims
-- The fields of replay.checkpoint.Claim, under the source's key and id.
SELECT
    key, 0, id, workflow,
    CASE WHEN $light_bytes::integer IS NULL THEN {input} ELSE {light_input} END,
    coalesce(ancestors[1], key), key, coalesce(cardinality(ancestors), 0) + 1, NULL, false, false, false, NULL, NULL,
    coalesce(trusted_below, 0), NULL, 0, date_part('epoch', forkflow.clock()), NULL,
    CASE WHEN $light_bytes IS NULL OR NOT is_heavy THEN ARRAY(
        SELECT {checkpoint_fields} FROM forkflow.history(0, run.ancestors || run.key, fork.inherited::int8multirange)
    ) END, NULL
FROM unnest($source::bigint[], $inherited::text[]) AS fork (source, inherited),
LATERAL (SELECT * FROM forkflow.run WHERE key = fork.source OFFSET 0) AS run;

-- name: answer_rehearsal
UPDATE forkflow.rehearsal SET answer = $answer WHERE key = $key;

-- name: rehearsal_answer
SELECT answer FROM forkflow.rehearsal WHERE key = $key AND answer IS NOT NULL;

-- name: forget_rehearsals
-- This one, and any that a caller who died left behind.
DELETE FROM forkflow.rehearsal WHERE key = $key OR created_at < now() - interval '1 hour';
