-- name: details
-- Of the run whose key is `wanted.key`.
SELECT detail.* FROM (SELECT * FROM forkflow.run WHERE key = wanted.key OFFSET 0) AS wanted, LATERAL ({details_of_row}) AS detail;

-- name: details_of_row
-- Of `wanted`, a whole row of forkflow.run. Going through run_detail would look each row up again.
SELECT
    wanted.id, wanted.workflow, wanted.status, nullif(wanted.version, '') AS version, wanted.queue,
    nullif(wanted.fair_key, '') AS key, wanted.priority,
    coalesce(
        forkflow.folded(wanted.input, $fold), (SELECT forkflow.folded(input, $fold) FROM forkflow.run WHERE key = wanted.input_of)
    ) AS input,
    forkflow.folded(wanted.result, $fold) AS result, wanted.error, wanted.failed_step, wanted.attributes,
    CASE WHEN wanted.ancestors IS NOT NULL
        THEN (SELECT id FROM forkflow.run WHERE key = wanted.ancestors[cardinality(wanted.ancestors)])
    END AS forked_from,
    (SELECT id FROM forkflow.run WHERE supersedes = wanted.key) AS forked_to, wanted.is_branch,
    CASE WHEN wanted.parent IS NOT NULL THEN (SELECT id FROM forkflow.run WHERE key = wanted.parent) END AS parent,
    nullif(wanted.wake_at, {NEVER}) AS wake_at, wanted.created_at, wanted.started_at, wanted.finished_at,
    coalesce(wanted.continued, 0) AS continued, wanted.stop_reason IS NOT NULL AND wanted.finished_at IS NULL AS is_cleaning_up,
    request.*
FROM (SELECT) AS always LEFT JOIN LATERAL (
    SELECT CASE WHEN filter IS NOT NULL THEN id END AS recovery, forked_by, reason AS fork_reason, options AS fork_options
    FROM forkflow.fork_request WHERE key = wanted.request AND wanted.request IS NOT NULL OFFSET 0
) AS request ON true;

-- name: get
SELECT detail.* FROM forkflow.run AS wanted, LATERAL ({details_of_row}) AS detail WHERE wanted.id = $id;

-- name: get_by_key
SELECT detail.* FROM forkflow.run AS wanted, LATERAL ({details_of_row}) AS detail WHERE wanted.key = $key;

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

-- name: oldest_page
-- Most listings fit in one page, so the first is found and read at once.
WITH wanted AS (SELECT *, key AS number FROM forkflow.run WHERE key > $after AND {conditions} ORDER BY key LIMIT $limit)
{page};

-- name: newest_page
WITH wanted AS (SELECT *, -key AS number FROM forkflow.run WHERE key < $after AND {conditions} ORDER BY key DESC LIMIT $limit)
{page};

-- name: list_page
WITH wanted AS ({still_matching} ORDER BY number LIMIT $limit)
{page};

-- name: page
-- It ends with the row that reaches $bytes. Measuring a value doesn't read it.
SELECT {WorkflowInfo}, run_key, bytes_so_far FROM (
    SELECT detail.*, wanted.key AS run_key, number, bytes, sum(bytes) OVER (ORDER BY number ROWS UNBOUNDED PRECEDING) AS bytes_so_far
    FROM wanted, LATERAL ({details_of_row}) AS detail, LATERAL (
        SELECT coalesce(octet_length(detail.input), 0) + coalesce(octet_length(detail.result), octet_length(detail.error), 0)
            + coalesce(octet_length(detail.attributes), 0) AS bytes
    ) AS size
) AS page
WHERE bytes_so_far - bytes < $bytes ORDER BY number;

-- name: count
SELECT count(*) FROM forkflow.run WHERE {conditions};

-- name: count_up_to
SELECT count(*) FROM (SELECT FROM forkflow.run WHERE {conditions} LIMIT $at_most) AS some_of_them;
