-- A fork copies no entry. It marks those that it lets go of with its own key, so that withdrawing it can undo that.

-- name: lineage_of_source
LATERAL (SELECT root, coalesce(mailbox, key) AS lineage, ancestors || key AS runs FROM forkflow.run WHERE key = given.source OFFSET 0) AS source;

-- name: lineage_of_fork
LATERAL (SELECT root, mailbox AS lineage FROM forkflow.run WHERE key = given.fork OFFSET 0) AS fork;

-- name: release_effects
-- A kept result that the source had stopped waiting for is claimed again. Replay releases it if the fork stops too.
-- So is a doubt that a replaced child's successor keeps, in order to verify it.
UPDATE forkflow.effect
SET released_in = CASE WHEN NOT seq <@ seqs THEN fork.lineage END,
    released_by = CASE WHEN NOT seq <@ seqs THEN coalesce(released_by, given.fork) END,
    ruling = coalesce(effect.ruling, CASE WHEN state = 'DONE' THEN given.ruling WHEN state IN ('FAILED', 'UNDONE') THEN 'WAIVED' END),
    ruled_by = CASE WHEN effect.ruling IS NULL THEN given.fork ELSE ruled_by END
FROM (SELECT *, kept::int8multirange AS seqs FROM (SELECT $releases::Release[]) AS release OFFSET 0) AS given,
    {lineage_of_source}, {lineage_of_fork}
WHERE effect.lineage = ANY (ARRAY[source.lineage]) AND CASE
    WHEN seq <@ seqs THEN released_in IS NOT NULL AND (released_by IS NULL OR {is_in_doubt})
    ELSE is_replaced OR (state NOT IN ('FAILED', 'UNDONE') AND released_by IS NULL)
END;

-- name: earlier_lineages
-- Those that hold the effects of the histories before the present one of the run `given.child`.
LATERAL (
    SELECT coalesce(mailbox, key) AS mailbox, children_from FROM forkflow.run WHERE key = given.child AND continued IS NOT NULL OFFSET 0
) AS continued, LATERAL (
    SELECT -continued.mailbox
    UNION ALL
    SELECT unnest(ARRAY[member.lineage, -member.lineage]) FROM (
        SELECT * FROM forkflow.run WHERE parent = continued.mailbox AND key < continued.children_from AND ancestors IS NULL OFFSET 0
    ) AS child, LATERAL ({subtree}) AS member
) AS earlier (lineage);

-- name: release_earlier_effects
-- A replaced child's successor doesn't replay its earlier histories, so it claims their effects all at once.
UPDATE forkflow.effect SET released_in = fork.lineage, released_by = given.fork
FROM (SELECT $children::ChildOfFork[]) AS given, {lineage_of_fork}, {earlier_lineages}
WHERE effect.lineage = ANY (ARRAY[earlier.lineage]) AND state = 'DONE' AND released_in IS NULL;

-- name: reclaim_earlier_effects
UPDATE forkflow.effect SET released_in = NULL, released_by = NULL
FROM unnest($children::bigint[]) AS given (child), {earlier_lineages}
WHERE effect.lineage = ANY (ARRAY[earlier.lineage]) AND released_by IS NOT NULL AND ruling IS NULL
    AND released_in NOT IN (abs(earlier.lineage), continued.mailbox);

-- name: rule_on_effects
WITH target AS (
    SELECT DISTINCT ON (effect.root, effect.identity, effect.key) effect.*, given.fork
    FROM (SELECT $rulings::Ruled[]) AS given, {lineage_of_source}, LATERAL (
        SELECT root, identity, key, CASE WHEN is_stopped THEN 'WAIVED' ELSE given.ruling END AS ruling FROM forkflow.effect
        WHERE lineage = source.lineage AND call = given.call AND (is_stopped OR seq >= given.seq)
            AND released_in IS NOT NULL AND state <> 'FAILED' AND NOT {is_spent}
        UNION ALL
        SELECT effect.root, identity, key, given.ruling FROM forkflow.checkpoint, LATERAL (
            SELECT * FROM forkflow.effect WHERE root = source.root AND identity = checkpoint.effect OFFSET 0
        ) AS effect
        -- A call that was stopped, or that shares another's `once_per` identity, claims no entry itself.
        WHERE (checkpoint.run, checkpoint.seq) = (runs[(given.seq >> 32)::integer + 1], given.seq) AND step = checkpoint.name
            AND state = 'DONE' AND NOT {is_spent} AND CASE
                WHEN once_per IS NOT NULL THEN is_stopped OR given.ruling = 'UNDONE'
                ELSE is_stopped AND effect.ruling IN ('UNSURE', 'SUSPECT')
            END
    ) AS effect
    ORDER BY effect.root, effect.identity, effect.key, effect.ruling = 'WAIVED'
)
UPDATE forkflow.effect SET ruling = target.ruling, ruled_by = target.fork, revision = revision + 1 FROM target
WHERE effect.root = ANY (ARRAY[target.root]) AND effect.identity BETWEEN target.identity AND target.identity
    AND effect.key BETWEEN target.key AND target.key;

-- name: supply_effects
WITH supplied AS (
    UPDATE forkflow.effect
    SET state = 'DONE', run = given.fork, seq = given.seq, ruling = NULL, revision = revision + 1, updated_at = forkflow.clock(),
        released_in = CASE WHEN is_beyond_cut THEN fork.lineage END, released_by = CASE WHEN is_beyond_cut THEN given.fork END
    FROM (SELECT $supplied::Supplied[]) AS given, {lineage_of_fork}
    WHERE effect.lineage = ANY (ARRAY[fork.lineage]) AND effect.call BETWEEN given.call AND given.call AND effect.seq >= source_seq
        AND state <> 'UNDONE'
    RETURNING effect.root, undoes
)
UPDATE forkflow.effect SET state = 'UNDONE', revision = revision + 1, updated_at = forkflow.clock()
FROM (SELECT * FROM supplied WHERE undoes IS NOT NULL) AS undo
WHERE effect.root = ANY (ARRAY[undo.root]) AND effect.key = undo.undoes;

-- name: reclaim_children
-- The source had stopped waiting for these children, and the fork waits again.
UPDATE forkflow.effect SET released_in = NULL
FROM (SELECT $children::ChildOfFork[]) AS given, {lineage_of_fork},
    LATERAL (SELECT * FROM forkflow.run WHERE key = given.child OFFSET 0) AS child, LATERAL ({subtree}) AS member
WHERE effect.lineage = ANY (ARRAY[member.lineage]) AND released_in = fork.lineage AND released_by IS NULL;

-- name: mark_handled
UPDATE forkflow.run SET handled_by = given.fork FROM (SELECT $children::ChildOfFork[]) AS given
WHERE run.key = ANY (ARRAY[given.child]) AND handled_by IS NULL AND ({step_in_doubt}) IS NULL;

-- name: step_in_doubt
SELECT step FROM forkflow.effect WHERE lineage = coalesce(run.mailbox, run.key) AND {is_in_doubt} LIMIT 1;

-- name: settle_cancelled
-- A statement of its own, so that it sees a marker whose commit the cancellation had to wait for.
WITH cancelled AS MATERIALIZED (
    SELECT run.*, started_at IS NULL AND supersedes IS NULL AND ancestors IS NOT NULL AS is_withdrawn
    FROM unnest($keys::bigint[]) AS given (key), LATERAL (
        SELECT key, root, mailbox, started_at, supersedes, ancestors FROM forkflow.run
        WHERE key = given.key AND status = 'CANCELLED' AND NOT is_branch OFFSET 0
    ) AS run
), in_doubt AS (
    -- With a cause, a cancelled workflow counts as a failure.
    UPDATE forkflow.run SET failed_step = doubt.step, cause = hashtextextended(doubt.step, 0)
    FROM (SELECT key, ({step_in_doubt}) AS step FROM cancelled AS run WHERE NOT is_withdrawn OFFSET 0) AS doubt
    WHERE run.key = ANY (ARRAY[doubt.key]) AND doubt.step IS NOT NULL
), unhandled AS (
    UPDATE forkflow.run SET handled_by = NULL FROM cancelled AS fork
    WHERE is_withdrawn AND run.parent = ANY (ARRAY[fork.mailbox]) AND handled_by = fork.key
)
-- A withdrawn fork's say-so goes with it. A result that it supplied stays true, for the next fork to ask for.
UPDATE forkflow.effect
SET released_in = CASE WHEN run = ANY (forks) THEN lineage WHEN released_by = ANY (forks) THEN NULL ELSE released_in END,
    released_by = CASE WHEN run = ANY (forks) THEN run WHEN released_by <> ALL (forks) THEN released_by END,
    ruling = CASE WHEN ruled_by = ANY (forks) THEN NULL ELSE ruling END
FROM (SELECT root, array_agg(key) AS forks FROM cancelled WHERE is_withdrawn GROUP BY root) AS tree
WHERE effect.root = ANY (ARRAY[tree.root]) AND ARRAY[run, released_by, ruled_by] && forks;

-- name: child_effects
SELECT child.spawn_id, step
FROM (
    SELECT * FROM forkflow.run
    WHERE parent = (SELECT coalesce(mailbox, key) FROM forkflow.run WHERE key = $key) AND {is_latest}
        AND coalesce(mailbox, key) > (SELECT coalesce(children_from, 0) FROM forkflow.run WHERE key = $key) OFFSET 0
) AS child, LATERAL ({subtree}) AS member,
LATERAL (SELECT step FROM forkflow.effect WHERE lineage = member.lineage AND state = 'DONE' AND NOT {is_spent} AND undoes IS NULL OFFSET 0) AS effect;

-- name: is_latest
(ancestors IS NULL OR supersedes IS NOT NULL) AND (SELECT true FROM forkflow.run AS successor WHERE successor.supersedes = run.key) IS NULL;

-- name: verifiable_steps
-- By every live worker that could take the fork.
WITH able AS (
    SELECT verifies FROM forkflow.worker WHERE expires_at > now() AND $workflow = ANY (workflows) AND $version IN ('', version)
)
SELECT step FROM able, unnest(verifies) AS step GROUP BY step HAVING count(*) = (SELECT count(*) FROM able);

-- name: lock_children
-- A parent marks its child's failure as handled under this lock, so one of the two comes first.
SELECT FROM forkflow.run WHERE key = ANY ($keys::bigint[]) ORDER BY key FOR SHARE;

-- name: failed_parents
SELECT child.key AS child, child.spawn_id, parent.key, parent.id
FROM unnest($keys::bigint[]) AS given (key), LATERAL (SELECT * FROM forkflow.run WHERE key = given.key OFFSET 0) AS child,
LATERAL (SELECT * FROM forkflow.run WHERE key = (SELECT * FROM forkflow.latest(child.parent)) OFFSET 0) AS parent
WHERE parent.status IN ('ERROR', 'CANCELLED');

-- name: has_parent_acted
-- Whether its parent, or a later child, has made an effect since this child ended.
SELECT EXISTS (
    SELECT FROM forkflow.run AS child, LATERAL (
        SELECT lineage FROM forkflow.effect
        WHERE root = child.root AND updated_at >= child.finished_at AND state <> 'FAILED' OFFSET 0
    ) AS effect
    WHERE child.key = $key AND (
        lineage = child.parent OR (SELECT created_at FROM forkflow.run WHERE key = lineage) >= child.finished_at
    )
);

-- name: relative_id
SELECT id FROM forkflow.run WHERE key = (
    SELECT CASE $relation::text
        WHEN 'source' THEN ancestors[cardinality(ancestors)]
        WHEN 'parent' THEN (SELECT * FROM forkflow.latest(parent))
        WHEN 'root' THEN (SELECT * FROM forkflow.latest(root))
        WHEN 'latest' THEN (SELECT * FROM forkflow.latest(key))
    END
    FROM forkflow.run WHERE key = $key
);

-- name: any_released
SELECT EXISTS (
    SELECT FROM unnest($keys::bigint[]) AS given (key), LATERAL (SELECT root FROM forkflow.run WHERE key = given.key OFFSET 0) AS run,
    LATERAL (SELECT FROM forkflow.effect WHERE root = run.root AND released_in IS NOT NULL ORDER BY released_in LIMIT 1) AS effect
);
