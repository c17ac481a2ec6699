-- name: export_page
-- With a rough size in bytes for each, so that the histories can be fetched a bounded amount at a time.
SELECT key, {export_size} AS size FROM ({still_matching}) AS run ORDER BY number LIMIT $limit;

-- name: export_size
500 + coalesce(octet_length(result), 0) + coalesce(octet_length(error), 0) + octet_length({input}) + (
    SELECT 500 * count(*) + coalesce(sum(octet_length(value)), 0) FROM forkflow.history(run.key, run.ancestors, run.inherited)
);

-- name: export_histories
-- One snapshot, so that each status agrees with its checkpoints.
SELECT
    id, workflow, nullif(version, '') AS version, status, {input} AS input, result, error, failed_step,
    coalesce(cardinality(ancestors), 0) AS generation,
    (
        SELECT coalesce(max(number), 0) FROM unnest(run.ancestors) WITH ORDINALITY AS line (key, number)
        WHERE line.key < CASE WHEN run.input IS NULL THEN run.input_of ELSE run.key END
            OR (SELECT version FROM forkflow.run AS ancestor WHERE ancestor.key = line.key) <> run.version
    ) AS alike_since,
    coalesce(trusted_below, 0) AS trusted_below, coalesce(continued, 0) AS continued,
    fair_key, coalesce(first_attributes, attributes) AS first_attributes,
    (SELECT salt FROM forkflow.run AS first WHERE first.key = run.root) AS salt,
    ARRAY({history}) AS checkpoints
FROM forkflow.run WHERE key = ANY ($keys::bigint[]) ORDER BY key DESC;
