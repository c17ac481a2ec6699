-- name: details
-- Of the run `wanted`.
SELECT
    id, workflow, status, version, queue, fair_key AS key, priority, forkflow.folded(input, $fold) AS input,
    forkflow.folded(result, $fold) AS result, error, failed_step, attributes, forked_from, forked_to, is_branch, recovery,
    forked_by, fork_reason, fork_options, parent, wake_at, created_at, started_at, finished_at,
    (SELECT coalesce(continued, 0) FROM forkflow.run WHERE key = wanted.key) AS continued
FROM (  -- so that `folded` is given plain columns, and is inlined
    SELECT * FROM forkflow.run_detail WHERE key = wanted.key OFFSET 0
) AS detail;

-- name: get
SELECT detail.* FROM forkflow.run AS wanted, LATERAL ({details}) AS detail WHERE wanted.id = $id;

-- name: get_by_key
SELECT detail.* FROM forkflow.run AS wanted, LATERAL ({details}) AS detail WHERE wanted.key = $key;

-- name: steps
SELECT
    position, name, kind, topic, status, forkflow.folded(result, $fold, $with_fingerprints) AS result, error, inherited,
    supplied, once, attempts, branch, occurrence, started_at, finished_at
FROM (
    SELECT * FROM forkflow.step_detail WHERE workflow_id = $id ORDER BY position OFFSET $start LIMIT $limit
) AS step;

-- name: count_steps
SELECT (SELECT count(*) FROM forkflow.step_detail WHERE workflow_id = $id) FROM forkflow.run WHERE id = $id;

-- name: keys_after
SELECT ARRAY(SELECT key FROM forkflow.run WHERE key > $after AND {conditions} ORDER BY key LIMIT $most) AS keys;

-- name: keys_before
SELECT ARRAY(SELECT key FROM forkflow.run WHERE key < $after AND {conditions} ORDER BY key DESC LIMIT $most) AS keys;

-- name: still_matching
SELECT run.*, given.number
FROM unnest($keys::bigint[]) WITH ORDINALITY AS given (run_key, number),
LATERAL (SELECT * FROM forkflow.run WHERE key = given.run_key OFFSET 0) AS run
WHERE {conditions};

-- name: keys_among
SELECT key FROM ({still_matching}) AS run ORDER BY number;

-- name: list_page
-- It ends with the row that reaches $bytes. Measuring a value doesn't read it.
SELECT * FROM (
    SELECT detail.*, number, bytes, sum(bytes) OVER (ORDER BY number ROWS UNBOUNDED PRECEDING) AS bytes_so_far
    FROM (SELECT key, number FROM ({still_matching}) AS run ORDER BY number LIMIT $limit) AS wanted,
    LATERAL ({details}) AS detail, LATERAL (
        SELECT coalesce(octet_length(input), 0) + coalesce(octet_length(result), octet_length(error), 0)
            + coalesce(octet_length(attributes), 0) AS bytes
    ) AS size
) AS page
WHERE bytes_so_far - bytes < $bytes ORDER BY number;

-- name: count
SELECT count(*) FROM forkflow.run WHERE {conditions};

-- name: count_up_to
SELECT count(*) FROM (SELECT FROM forkflow.run WHERE {conditions} LIMIT $at_most) AS some_of_them;
