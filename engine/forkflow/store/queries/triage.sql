-- name: failures
-- The samples are the oldest, the newest and two in between.
SELECT
    groups.*, first.id AS first_id, first.error, first.failed_step,
    ARRAY(SELECT id FROM forkflow.run WHERE key = ANY (samples) ORDER BY key) AS sample_ids
FROM (
    SELECT
        workflow, version, status, {cause_of_run} AS cause, count(*) AS size, min(finished_at) AS first_seen,
        max(finished_at) AS last_seen, ARRAY[min(key), max(key), min(key # 1365) # 1365, max(key # 1365) # 1365] AS samples
    FROM forkflow.run WHERE {conditions} GROUP BY 4, workflow, version, status
) AS groups,
LATERAL (SELECT * FROM forkflow.run WHERE key = samples[1] OFFSET 0) AS run,
LATERAL (
    SELECT id, error, failed_step FROM forkflow.run AS first
    WHERE key = CASE WHEN run.cause IS NULL THEN coalesce((SELECT key FROM ({failed_source}) AS source), run.key) ELSE run.key END
    OFFSET 0
) AS first
ORDER BY size DESC, first_seen;

-- name: cause_of_run
-- A fork that was cancelled still has the failure that it was made for.
coalesce(run.cause, CASE WHEN run.status = 'CANCELLED' THEN (SELECT cause FROM ({failed_source}) AS source) END);

-- name: failed_source
SELECT key, cause FROM forkflow.run AS source WHERE key = ANY (run.ancestors) AND cause IS NOT NULL ORDER BY key DESC LIMIT 1;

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

-- name: may_ask_for_dry_runs
SELECT NOT ({is_read_only})
    AND has_table_privilege('forkflow.dry_run', 'INSERT') AND has_table_privilege('forkflow.dry_run', 'DELETE');

-- name: ask_for_dry_run
INSERT INTO forkflow.dry_run (workflow, version, forks) VALUES ($workflow, $version, $forks) RETURNING key;

-- name: take_dry_run
-- One that a worker took and didn't answer is offered again.
UPDATE forkflow.dry_run SET taken_at = now()
WHERE key = (
    SELECT key FROM forkflow.dry_run
    WHERE answer IS NULL AND (taken_at > now() - interval '15 s') IS NOT TRUE AND created_at > now() - interval '1 min'
        AND workflow = ANY ($workflows::text[]) AND version IN ('', $version)
    ORDER BY key LIMIT 1 FOR UPDATE SKIP LOCKED
)
RETURNING key, forks;

-- name: would_be_claims
-- The claims that these forks would have, under their sources' keys and ids.
SELECT
    key AS run, 0::bigint AS token, id, workflow,
    CASE WHEN NOT $only_light OR {light_input} IS NOT NULL THEN coalesce(fork.input, {input}) END AS input,
    root, NULL AS root_id, coalesce(ancestors[1], key) AS lineage, key AS mailbox, generation, NULL::bigint AS request, false AS is_branch,
    false AS is_child, false AS in_bulk, NULL::bigint AS held_by, NULL AS hold_before,
    CASE WHEN $trust THEN generation::bigint << 32 ELSE coalesce(trusted_below, 0) END AS trusted_below,
    CASE WHEN fork.input IS NULL THEN {input_since} ELSE generation::bigint << 32 END AS input_since, fork.repeats,
    NULL AS allow_new,
    0 AS crashes, date_part('epoch', forkflow.clock()) AS claimed_at, NULL::float8 AS deadline,
    CASE WHEN NOT ($only_light AND is_heavy) THEN ARRAY(
        SELECT ({Checkpoint}) FROM (
            SELECT *, {age} FROM forkflow.history(0, run.ancestors || run.key, fork.inherited::int8multirange)
        ) AS checkpoint
    ) END AS checkpoints, NULL AS stop_reason, coalesce(continued, 0) AS continued, 0::bigint AS history_from,
    NULL AS trace, false AS is_from_format_1, fair_key, attributes, first_attributes
FROM (SELECT $forks::NewFork[]) AS fork,
LATERAL (SELECT *, coalesce(cardinality(ancestors), 0) + 1 AS generation FROM forkflow.run WHERE key = fork.source OFFSET 0) AS run;

-- name: answer_dry_run
UPDATE forkflow.dry_run SET answer = $answer WHERE key = $key;

-- name: dry_run_answer
SELECT answer FROM forkflow.dry_run WHERE key = $key AND answer IS NOT NULL;

-- name: forget_dry_runs
-- This one, and any that a caller who died left behind.
DELETE FROM forkflow.dry_run WHERE key = $key OR created_at < now() - interval '1 hour';
