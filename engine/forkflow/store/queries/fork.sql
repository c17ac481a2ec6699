-- name: create_request
-- No row means that this is a retry, and the first try committed.
INSERT INTO forkflow.fork_request (id, forked_by, reason, filter, options, overrides, sources)
VALUES ($id, $forked_by, $reason, $filter, $options, $overrides, nullif($sources::bigint[], '{}'))
ON CONFLICT (id) DO NOTHING
RETURNING key;

-- name: request
SELECT {StoredRequest} FROM forkflow.fork_request WHERE key = $key;

-- name: live_versions
SELECT workflow, array_agg(DISTINCT version ORDER BY version) AS versions
FROM forkflow.worker, unnest(workflows) AS workflow
WHERE expires_at > now()
GROUP BY workflow;

-- name: lock_live
SELECT FROM forkflow.run WHERE key = ANY ($members::bigint[]) AND finished_at IS NULL ORDER BY key FOR UPDATE;

-- name: lock_inputs
-- So that no workflow continues, and so changes its input, between the cut of a branch and its commit.
SELECT FROM forkflow.run
WHERE key = ANY (ARRAY(SELECT unnest(ARRAY[key, input_of]) FROM forkflow.run WHERE key = ANY ($members::bigint[]))) AND finished_at IS NULL
ORDER BY key FOR SHARE;

-- name: survey
-- Groups the members that a fork would treat alike. One with no shape, or with its own results or input, is alone.
SELECT
    array_agg(key ORDER BY key) AS members, min(id) AS id, shape, workflow, version, status, failed_step, blame, repeats,
    parent IS NOT NULL AS is_child, handled_by IS NOT NULL AS is_handled,
    stop_reason IS NOT NULL AND finished_at IS NULL AS is_cleaning_up,
    -- A clean-up that keeps killing its workers ends as ERROR.
    'CANCELLED' IN (status, stop_reason) IS TRUE AND stop_reason IS NOT NULL AND cause IS NOT NULL AS is_cleanup_unfinished,
    CASE WHEN parent IS NOT NULL THEN ARRAY(
        SELECT seq FROM forkflow.effect WHERE lineage = coalesce(run.mailbox, run.key) AND {is_in_doubt} ORDER BY seq
    ) END AS doubts,
    is_branch, coalesce(cardinality(ancestors), 0) AS generation,
    -- A live fork that its recovery doesn't hold back may be moved on.
    CASE
        WHEN held_by IS NOT NULL AND finished_at IS NULL THEN held_by  -- a child that a held fork spawned has no request
        WHEN in_bulk AND (finished_at IS NOT NULL OR wake_at = {NEVER}) THEN request
    END AS recovery,
    ancestors IS NOT NULL AND supersedes IS NULL AND NOT is_branch AS is_withdrawn,
    (SELECT request FROM forkflow.run AS successor WHERE successor.supersedes = run.key) AS superseded_by
FROM forkflow.run
WHERE key = ANY ($members::bigint[])
GROUP BY
    shape, CASE WHEN shape IS NULL OR id = ANY ($overridden::text[]) OR ($alone_with_children AND (
        SELECT true FROM forkflow.run AS child WHERE child.parent = coalesce(run.mailbox, run.key) LIMIT 1
    )) THEN key END,
    workflow, version, status, failed_step, blame, repeats, is_child, is_handled, is_cleaning_up, is_cleanup_unfinished, doubts, is_branch, generation,
    recovery, is_withdrawn, superseded_by;

-- name: outlines
-- The last three fields aren't part of a shape, so they count only for a workflow that is alone.
SELECT key, ARRAY(
    SELECT ({OUTLINE}, effect, attempt, digest)
    FROM forkflow.history(run.key, run.ancestors, run.inherited)
) AS checkpoints
FROM forkflow.run WHERE key = ANY ($keys::bigint[]);

-- name: latest_children
SELECT member.key AS member, child.*
FROM forkflow.run AS member, LATERAL (
    SELECT key, id, request, spawn_id, spawned_in, call_digest, workflow, version,
        status = 'ERROR' OR (cancelled_by_parent IS TRUE AND status <> 'SUCCESS') AS needs_repair, status = 'ERROR' AS has_failed,
        (status = 'ERROR' OR cancelled_by_parent IS TRUE) AND (EXISTS (
            SELECT FROM unnest(member.ancestors || member.key) AS line (key)
            WHERE run.version = (SELECT version FROM forkflow.run AS parent WHERE parent.key = line.key)
        ) OR (  -- its parent was upgraded after it had ended
            (SELECT true FROM forkflow.declaration WHERE (workflow, version) = (run.workflow, member.version))
            AND NOT EXISTS (SELECT FROM ({live_workers}) AS worker WHERE version = run.version OFFSET 0)
        ) IS TRUE) AS follows_parent
    FROM forkflow.run
    WHERE parent = coalesce(member.mailbox, member.key) AND {is_latest}
        AND coalesce(run.mailbox, run.key) > coalesce(member.children_from, 0)
    OFFSET 0
) AS child
WHERE member.key = ANY ($members::bigint[])
ORDER BY child.spawned_in, child.key;

-- name: inputs
SELECT key, input FROM forkflow.run_detail WHERE key = ANY ($keys::bigint[]);

-- name: insert_forks
-- In key order, so that two requests for the same sources can't deadlock. The one that comes second
-- violates run_successor, and is tried again from its survey.
WITH plan AS MATERIALIZED (  -- takes its keys in one go, so that they form few ranges
    SELECT nextval('forkflow.run_key') AS key, $forks::NewFork[]
), fork AS (
    INSERT INTO forkflow.run (
        key, id, workflow, queue, priority, attributes, first_attributes, timeout, is_timeout_declared, version, in_bulk, is_branch,
        ancestors, inherited, input, input_of, supersedes, request, trusted_below, repeats, allow_new, root,
        fair_key, mailbox, parent, spawn_id, spawned_in, call_digest, held_by, is_heavy, continued, children_from, trace,
        history_from, not_before, wake_at
    )
    SELECT
        plan.key, left(split_part(source.id, {FORK_MARK}, 1), {FORK_STEM_LENGTH}) || {FORK_MARK} || plan.key,
        source.workflow, source.queue, source.priority, source.attributes, source.first_attributes,
        CASE WHEN declared.workflow IS NULL THEN source.timeout ELSE declared.timeout END,
        CASE WHEN declared.workflow IS NULL THEN source.is_timeout_declared WHEN declared.timeout IS NOT NULL THEN true END,
        plan.version, $in_bulk, $branch OR source.is_branch,
        source.ancestors || source.key, plan.inherited::int8multirange + ({earlier_histories}), plan.input,
        CASE WHEN plan.input IS NULL THEN coalesce(source.input_of, source.key) END,
        CASE WHEN NOT $branch THEN source.key END, $request,
        CASE WHEN $trust THEN (coalesce(cardinality(source.ancestors), 0) + 1)::bigint << 32 ELSE source.trusted_below END,
        plan.repeats, $allow_new, source.root, source.fair_key, CASE WHEN NOT $branch THEN coalesce(source.mailbox, source.key) END,
        CASE WHEN NOT $branch THEN source.parent END, source.spawn_id, source.spawned_in, source.call_digest,
        CASE WHEN $is_held THEN $request::bigint END, source.is_heavy OR source.worker IS NOT NULL,
        source.continued, source.children_from, '~' || ltrim(source.trace, '~'),
        source.history_from, {delay_left}, {delay_left}
    FROM (SELECT * FROM plan ORDER BY source) AS plan,
    LATERAL (SELECT * FROM forkflow.run WHERE key = plan.source OFFSET 0) AS source
    LEFT JOIN LATERAL (
        SELECT * FROM forkflow.declaration
        WHERE (workflow, version) = (source.workflow, plan.version) AND (source.is_timeout_declared OR source.timeout IS NULL AND (
            SELECT bool_or(timeout IS NOT NULL) FROM forkflow.declaration  -- asked once, it spares most apps a lookup for each fork
        )) OFFSET 0
    ) AS declared ON true
    RETURNING key, ancestors[cardinality(ancestors)] AS source
)
SELECT coalesce(array_agg(source), '{}') AS sources, coalesce(array_agg(key), '{}') AS forks FROM fork;

-- name: earlier_histories
-- Replay reads nothing below `history_from`, but streams and published values do.
CASE WHEN source.history_from IS NULL THEN '{}' ELSE int8multirange(int8range(0, source.history_from)) * (
    coalesce(source.inherited, '{}') + int8multirange(int8range(coalesce(cardinality(source.ancestors), 0)::bigint << 32, NULL))
) END;

-- name: delay_left
CASE WHEN source.started_at IS NULL AND NOT $branch THEN source.not_before END;

-- name: note_delays
-- Cancelling clears wake_at.
UPDATE forkflow.run SET not_before = wake_at WHERE key = ANY ($keys::bigint[]) AND started_at IS NULL AND wake_at < {NEVER};

-- name: hand_over_dedupe
UPDATE forkflow.run SET dedupe = source.dedupe, is_debounced = source.is_debounced
FROM (SELECT unnest($sources::bigint[]) AS source, unnest($forks::bigint[]) AS fork) AS pair, LATERAL (
    SELECT dedupe, is_debounced FROM forkflow.run WHERE key = pair.source AND (is_debounced IS NULL OR started_at IS NULL) OFFSET 0
) AS source
WHERE run.key = ANY (ARRAY[pair.fork]) AND source.dedupe IS NOT NULL;

-- name: longest_lane
SELECT workflow, fair_key FROM forkflow.run WHERE key = ANY ($members::bigint[])
ORDER BY octet_length(workflow) + octet_length(fair_key) DESC LIMIT 1;

-- name: change_settings
UPDATE forkflow.run
SET queue = coalesce($queue, queue), priority = coalesce($priority, priority),
    timeout = coalesce(make_interval(secs => $timeout), timeout),
    is_timeout_declared = CASE WHEN $timeout IS NULL THEN is_timeout_declared END
WHERE key = ANY ($keys::bigint[]);

-- name: supply_results
{insert_checkpoints};

-- name: forks_made_by
SELECT source, fork.* FROM forkflow.fork_request AS request, unnest(sources) AS source, LATERAL (
    SELECT key, id, version, request FROM forkflow.run
    WHERE run.request = request.key AND key = ANY (ARRAY(
        SELECT key FROM forkflow.run WHERE supersedes = source
        UNION ALL
        SELECT key FROM forkflow.run WHERE ancestors IS NOT NULL AND supersedes IS NULL
            AND ancestors[1] = (SELECT coalesce(ancestors[1], key) FROM forkflow.run WHERE key = source)
    )) OFFSET 0
) AS fork
WHERE request.id = $request;

-- name: forks_by_key
SELECT ancestors[cardinality(ancestors)] AS source, key, id, version, request FROM forkflow.run WHERE key = ANY ($keys::bigint[]);

-- name: successors
SELECT supersedes AS source, key, id, version, request FROM forkflow.run WHERE supersedes = ANY ($sources::bigint[]);
