-- name: details
-- The fields of client.info.WorkflowInfo, and the key.
SELECT
    id, workflow, status, version, queue, fair_key, priority, forkflow.folded(input, $fold) AS input,
    forkflow.folded(result, $fold) AS result, error, failed_step, attributes, forked_from, forked_to, is_branch, recovery,
    forked_by, fork_reason, fork_options, parent, wake_at, created_at, started_at, finished_at, key
FROM forkflow.run_detail;

-- name: get
{details} WHERE id = $id;

-- name: steps
-- The fields of client.info.StepInfo.
SELECT
    position, name, kind, topic, status, forkflow.folded(result, $fold, $with_fingerprints) AS result, error, inherited,
    supplied, once, attempts, branch, occurrence, started_at, finished_at
FROM (
    SELECT * FROM forkflow.step_detail WHERE workflow_id = $id ORDER BY position OFFSET $start LIMIT $limit
) AS step;

-- name: count_steps
SELECT (SELECT count(*) FROM forkflow.step_detail WHERE workflow_id = $id) FROM forkflow.run WHERE id = $id;

-- name: oldest_first
SELECT detail.*
FROM (SELECT key FROM forkflow.run WHERE key > $after AND {conditions} ORDER BY key LIMIT $page) AS page,
LATERAL ({details} WHERE key = page.key OFFSET 0) AS detail
ORDER BY page.key;

-- name: newest_first
SELECT detail.*
FROM (SELECT key FROM forkflow.run WHERE key < $after AND {conditions} ORDER BY key DESC LIMIT $page) AS page,
LATERAL ({details} WHERE key = page.key OFFSET 0) AS detail
ORDER BY page.key DESC;

-- name: count
SELECT count(*) FROM forkflow.run WHERE {conditions};

-- name: count_up_to
SELECT count(*) FROM (SELECT FROM forkflow.run WHERE {conditions} LIMIT $at_most) AS some_of_them;
