-- model/ledger.py has the rules. Forks change the ledger in rulings.sql.
-- Updates join with ANY and BETWEEN, which can't be hashed. So a plan made on an empty table uses all of an index.

-- name: change_effects
-- Applies the CTE `change`, and lists what it didn't in `refused`. The primary key decides between two first tries.
allowed AS MATERIALIZED (
    SELECT DISTINCT ON (root, identity, key) * FROM change
    WHERE state IS NOT NULL AND (condition = 'OWN' OR key <> ALL (ARRAY(SELECT undoes FROM change WHERE undone_identity IS NOT NULL)))
        AND (condition <> 'CLEAR' OR (
            (SELECT true FROM forkflow.effect WHERE root = change.root AND released_in IS NOT NULL ORDER BY released_in LIMIT 1) IS NULL
            AND (once_per IS NULL OR (
                SELECT true FROM forkflow.effect
                WHERE (root, identity, step) = (change.root, change.identity, change.step) AND key <> change.key::uuid LIMIT 1
            ) IS NULL)
        ))
    ORDER BY root, identity, key, condition = 'OWN' DESC
), inserted AS (
    INSERT INTO forkflow.effect (
        root, identity, key, made_by, lineage, call, run, seq, state, step, digest, arguments, once_per, identity_values, undoes
    )
    SELECT
        root, identity, key::uuid, run, lineage, call, run, seq, state, step, digest, arguments, once_per, identity_values,
        undoes::uuid
    FROM allowed WHERE condition = 'CLEAR' OR (condition = 'AS_READ' AND revision IS NULL)
    ON CONFLICT DO NOTHING
    RETURNING run, seq
), updated AS (
    UPDATE forkflow.effect
    SET state = change.state, lineage = change.lineage, run = change.run, seq = change.seq,
        call = coalesce(change.call, effect.call), step = coalesce(change.step, effect.step),
        first_step = coalesce(first_step, CASE WHEN change.step <> effect.step THEN effect.step END),
        undoes = coalesce(change.undoes::uuid, effect.undoes), revision = effect.revision + 1, updated_at = forkflow.clock(),
        made_by = CASE WHEN is_new_try THEN change.run ELSE made_by END,
        digest = CASE WHEN is_new_try THEN change.digest ELSE effect.digest END,
        arguments = CASE WHEN is_new_try THEN change.arguments ELSE effect.arguments END,
        released_in = CASE WHEN condition = 'OWN' THEN released_in END,
        released_by = CASE WHEN condition = 'OWN' THEN released_by END,
        ruling = CASE WHEN condition = 'OWN' THEN ruling END
    FROM (
        SELECT *, is_attempt AND condition <> 'OWN' AS is_new_try FROM allowed
        WHERE condition = 'OWN' OR revision IS NOT NULL AND condition = 'AS_READ'
            OR condition = 'CLEAR' AND (run, seq) NOT IN (TABLE inserted)
        OFFSET 0
    ) AS change
    WHERE effect.root = ANY (ARRAY[change.root]) AND effect.identity BETWEEN change.identity AND change.identity
        AND effect.key BETWEEN change.key::uuid AND change.key::uuid AND CASE condition
            WHEN 'CLEAR' THEN effect.state = 'FAILED' WHEN 'AS_READ' THEN effect.revision = change.revision ELSE true
        END
    RETURNING effect.run, effect.seq
), undone AS (
    UPDATE forkflow.effect SET state = 'UNDONE', revision = effect.revision + 1, updated_at = forkflow.clock()
    FROM (SELECT * FROM change WHERE undone_identity IS NOT NULL OFFSET 0) AS change
    WHERE effect.root = ANY (ARRAY[change.root]) AND effect.identity BETWEEN undone_identity AND undone_identity
        AND effect.key BETWEEN change.undoes::uuid AND change.undoes::uuid
), refused AS MATERIALIZED (
    SELECT run, seq FROM change WHERE condition <> 'OWN' EXCEPT (TABLE inserted UNION ALL TABLE updated)
);

-- name: is_in_doubt
effect.state IN ('STARTED', 'UNKNOWN') AND effect.ruling IS NULL;

-- name: is_spent
(effect.state = 'UNDONE' OR effect.ruling = 'UNDONE' OR (effect.state = 'DONE' AND effect.ruling = 'RERUN')) IS TRUE;

-- name: holder
(SELECT * FROM forkflow.run WHERE key = (SELECT * FROM forkflow.latest(abs(effect.lineage))) OFFSET 0) AS holder;

-- name: result_of_effect
SELECT value AS result, digest IS NULL AS is_supplied FROM forkflow.checkpoint
WHERE (run, seq) = (effect.run, effect.seq) AND status = 'SUCCESS' OFFSET 0;

-- name: ask_ledger
SELECT
    question.index AS asked, is_match, effect.identity, effect.key::text, step, effect.state, ruling, effect.digest, arguments,
    effect.undoes::text, effect.lineage, effect.call, effect.seq, released_in IS NOT NULL AS is_released, revision,
    {is_in_doubt} AND holder.finished_at IS NULL AND (released_in IS NULL OR holder.key = effect.run) AS is_under_way,
    holder.id AS workflow_id, recorded.result, is_supplied IS TRUE AS is_supplied, made_by,
    CASE WHEN is_match AND (state <> 'DONE' OR ruling IS NOT NULL) THEN least(released_by, (
        SELECT min(fork.key) FROM unnest(holder.ancestors || holder.key) AS member (key),
        LATERAL (SELECT key, inherited FROM forkflow.run WHERE key = member.key OFFSET 0) AS fork
        WHERE fork.key > effect.run AND NOT effect.seq <@ fork.inherited
    )) END AS dropped_by
FROM (SELECT *, row_number() OVER () - 1 AS index FROM (SELECT $questions::Question[]) AS given) AS question, LATERAL (
    WITH RECURSIVE matching AS MATERIALIZED (
        SELECT effect.* FROM (SELECT question.identity UNION SELECT question.digest) AS sought (identity),
        LATERAL (SELECT * FROM forkflow.effect WHERE root = question.root AND identity = sought.identity OFFSET 0) AS effect
        WHERE (key = question.key::uuid OR question.steps::jsonb ?| ARRAY[step, first_step] AND (
            question.once_per IS NOT NULL OR released_in IS NOT NULL
            OR lineage = question.lineage AND (state IN ('FAILED', 'UNDONE') OR call = question.call OR question.is_branch)
        ))
        ORDER BY
            key <> question.key::uuid, {is_spent}, state = 'FAILED', digest <> question.digest, lineage <> question.lineage,
            call <> question.call, created_at, seq
        LIMIT 10
    ), in_place AS MATERIALIZED (
        SELECT * FROM forkflow.effect WHERE lineage = question.lineage AND call = question.call
    ), line (lineage) AS (
        SELECT question.lineage
        UNION ALL
        SELECT (SELECT parent FROM forkflow.run WHERE key = line.lineage) FROM line WHERE lineage IS NOT NULL
    ), released (lineage, kind) AS (
        -- Skips through the index from one kind to the next.
        SELECT lineage, '' COLLATE "C" FROM line WHERE lineage IS NOT NULL
        UNION ALL
        SELECT released.lineage, next.kind FROM released, LATERAL (
            SELECT {kind_of_entry} AS kind FROM forkflow.effect
            WHERE root = question.root AND released_in = released.lineage AND {kind_of_entry} > released.kind ORDER BY 1 LIMIT 1
        ) AS next
    )
    SELECT *, true AS is_match FROM matching
    UNION ALL
    SELECT *, true FROM in_place WHERE seq = question.seq
    UNION ALL
    SELECT *, false FROM in_place AS effect WHERE released_in IS NOT NULL AND {holds_back}
    UNION ALL
    SELECT *, false FROM (SELECT * FROM forkflow.effect WHERE undoes = question.undoes::uuid OFFSET 0) AS effect
    WHERE root = question.root AND released_in IS NOT NULL AND {holds_back}
    UNION ALL (
        SELECT effect.*, false FROM released, LATERAL (
            SELECT * FROM forkflow.effect
            WHERE root = question.root AND released_in = released.lineage AND {kind_of_entry} = released.kind
                AND state IN ('DONE', 'STARTED', 'UNKNOWN') AND key IS DISTINCT FROM question.undoes::uuid
            ORDER BY made_by DESC LIMIT 2
        ) AS effect
        -- A call that will take a recorded result needn't know.
        WHERE {holds_back} AND NOT (question.is_readable AND EXISTS (
            SELECT FROM matching AS effect
            WHERE state = 'DONE' AND released_in IS NOT NULL AND NOT {is_spent} AND undoes IS NULL
        ))
    )
) AS effect CROSS JOIN LATERAL {holder}
LEFT JOIN LATERAL ({result_of_effect}) AS recorded ON is_match;

-- name: kind_of_entry
-- As the index effect_released has it. Entries of one kind hold back the same calls, and those of none hold back few.
(CASE WHEN undoes IS NULL AND coalesce(ruling, 'SUSPECT') = 'SUSPECT' THEN step || ' ' || coalesce(once_per, '') END) COLLATE "C";

-- name: holds_back
-- Whether a released entry keeps the effect in `question` from beginning. After `rerun`, which was meant for a call with
-- its key, one in doubt still holds back the call in its place. An undo is held back neither by its target nor by another's undo.
CASE effect.ruling
    WHEN 'RERUN' THEN effect.state IN ('STARTED', 'UNKNOWN') AND (effect.lineage, effect.call) = (question.lineage, question.call)
    ELSE coalesce(effect.ruling, 'SUSPECT') = 'SUSPECT' AND effect.state IN ('DONE', 'STARTED', 'UNKNOWN')
END
AND effect.key IS DISTINCT FROM question.undoes::uuid AND coalesce(effect.undoes = question.undoes::uuid, effect.undoes IS NULL)
-- A further `once_per` identity goes on beside those of its own step. So it does beside those of another such step
-- that the code still has, unless this one is new to the tree, and so may be that one renamed.
AND (effect.once_per = question.once_per_steps::jsonb ->> effect.step AND (
    question.steps::jsonb ? effect.step OR effect.identity <> question.identity AND (
        SELECT true FROM forkflow.effect WHERE root = question.root AND question.steps::jsonb ? step LIMIT 1
    )
)) IS NOT TRUE;

-- name: release_unreceived
UPDATE forkflow.effect SET released_in = effect.lineage FROM (SELECT $calls::Unreceived[]) AS unreceived
WHERE effect.lineage = ANY (ARRAY[unreceived.lineage]) AND effect.call BETWEEN unreceived.call AND unreceived.call
    AND effect.seq <= unreceived.seq AND released_in IS NULL AND state IN ('DONE', 'STARTED', 'UNKNOWN');

-- name: claim_effect
-- Claims a checkpoint's entry. A result that was supplied for a call which the ledger had stopped has none yet. It
-- takes over the entry with its `once_per` identity, or else gets a new one that answers for what stopped that call.
WITH entry AS MATERIALIZED (
    SELECT FROM forkflow.effect WHERE lineage = $change.lineage AND call = $change.call AND seq = $change.seq
), namesake AS MATERIALIZED (
    SELECT key, once_per IS NOT NULL AND state = 'DONE' AND NOT {is_spent} AS is_the_same FROM forkflow.effect
    WHERE root = $change.root AND identity = $change.identity AND (step = $change.step OR key = $change.key::text::uuid)
), maker (run) AS (
    SELECT coalesce(ancestors[($change.seq >> 32)::integer + 1], key) FROM forkflow.run WHERE key = $change.run
), claimed AS (
    UPDATE forkflow.effect SET released_in = NULL, released_by = NULL, revision = revision + 1
    WHERE lineage = $change.lineage AND call = $change.call AND seq = $change.seq AND released_by IS NOT NULL AND ruling IS NULL
), taken_over AS (
    UPDATE forkflow.effect
    SET lineage = $change.lineage, call = $change.call, run = (TABLE maker), seq = $change.seq, step = $change.step,
        digest = $change.digest, arguments = $change.arguments, released_in = NULL, released_by = NULL, ruling = NULL,
        revision = revision + 1
    WHERE NOT EXISTS (TABLE entry) AND root = $change.root AND identity = $change.identity AND released_in IS NOT NULL
        AND key = (SELECT key FROM namesake WHERE is_the_same LIMIT 1)
), is_new AS MATERIALIZED (
    SELECT WHERE NOT EXISTS (TABLE entry) AND NOT EXISTS (SELECT FROM namesake WHERE is_the_same)
), answered AS (
    UPDATE forkflow.effect SET ruling = 'UNSURE'
    WHERE EXISTS (TABLE is_new) AND root = $change.root AND released_in IS NOT NULL AND state = 'DONE'
        AND coalesce(ruling, 'SUSPECT') = 'SUSPECT'
        AND ((lineage, call) = ($change.lineage, $change.call) OR (identity, step) = ($change.identity, $change.step))
)
INSERT INTO forkflow.effect (
    root, identity, key, made_by, lineage, call, run, seq, state, step, digest, arguments, once_per, identity_values
)
SELECT
    $change.root, $change.identity,
    CASE WHEN $change.key::text::uuid IN (SELECT key FROM namesake) THEN gen_random_uuid() ELSE $change.key::text::uuid END,
    run, $change.lineage, $change.call, run, $change.seq, 'DONE', $change.step, $change.digest, $change.arguments,
    $change.once_per, $change.identity_values
FROM maker, is_new
ON CONFLICT DO NOTHING;

-- name: is_tree_busy
-- A workflow whose last checkpoint is an effect's WAITING is itself waiting for the tree to go quiet.
SELECT EXISTS (
    SELECT FROM (
        SELECT key, status, wake_at, wake_delay, coalesce(mailbox, key) AS mailbox FROM forkflow.run
        WHERE root = $root AND parent IS NOT NULL AND finished_at IS NULL
        UNION ALL
        SELECT key, status, wake_at, wake_delay, coalesce(mailbox, key) FROM forkflow.run
        WHERE key = (SELECT * FROM forkflow.latest($root)) AND finished_at IS NULL
    ) AS other
    WHERE mailbox IN (SELECT mailbox FROM forkflow.wakeup) OR key <> $run AND (
        status = 'RUNNING' OR (status = 'PENDING' AND wake_at IS NULL)
        OR wake_at <= greatest(forkflow.clock() + wake_delay, to_timestamp($until))
    ) AND (
        SELECT once AND status = 'WAITING' FROM forkflow.checkpoint WHERE run = other.key ORDER BY run DESC, seq DESC LIMIT 1
    ) IS NOT TRUE
);

-- name: undoable
SELECT identity, key::text, CASE WHEN {is_spent} THEN 'UNDONE' WHEN state <> 'DONE' AND ruling IS NOT NULL THEN 'FAILED' ELSE state END AS state,
    lineage, seq, coalesce(identity_values, arguments) AS identity_values, result, made_by
FROM forkflow.effect LEFT JOIN LATERAL ({result_of_effect}) AS recorded ON true
WHERE step = ANY ($steps::text[]) AND ruling IS DISTINCT FROM 'UNSURE';

-- name: own_undoable
{undoable} AND lineage = $lineage AND seq > $after;

-- name: others_undoable
{undoable} AND root = $root AND lineage <> $lineage;

-- name: child_containing
WITH RECURSIVE line AS (
    SELECT key, parent FROM forkflow.run WHERE key = $lineage
    UNION ALL
    SELECT above.* FROM line, LATERAL (SELECT key, parent FROM forkflow.run WHERE key = line.parent OFFSET 0) AS above
)
SELECT (SELECT spawn_id FROM forkflow.run WHERE key = (SELECT * FROM forkflow.latest(line.key))) FROM line WHERE parent = $parent;

-- name: earlier_calls
-- A call may have been cancelled before it was checked.
SELECT DISTINCT task, digest
FROM unnest((SELECT ancestors FROM forkflow.run WHERE key = $run)) AS ancestor,
LATERAL (SELECT task, digest FROM forkflow.checkpoint WHERE run = ancestor AND status <> 'CANCELLED' OFFSET 0) AS checkpoint;

-- name: subtree
-- The lineages of the run `child` and of all its descendants.
WITH RECURSIVE member (lineage) AS (
    SELECT coalesce(child.mailbox, child.key)
    UNION
    SELECT below.* FROM member, LATERAL (
        SELECT coalesce(mailbox, key) FROM forkflow.run WHERE parent = member.lineage OFFSET 0
    ) AS below
)
TABLE member;

-- name: given_children
-- The latest run of each, unless its parent only joined it.
(SELECT *, row_number() OVER () AS number FROM (SELECT $children::ChildId[]) AS given) AS wanted, LATERAL (
    SELECT latest.* FROM forkflow.run AS first, LATERAL (
        SELECT * FROM forkflow.run WHERE key = (SELECT * FROM forkflow.latest(first.key)) OFFSET 0
    ) AS latest
    WHERE first.id = wanted.id AND latest.parent = wanted.mailbox OFFSET 0
) AS child;

-- name: set_handled
UPDATE forkflow.run SET handled_by = parents[wanted.number]
FROM {given_children}, (SELECT $parents::bigint[] OFFSET 0) AS given (parents)
WHERE run.key = ANY (ARRAY[child.key]) AND run.status = 'ERROR' AND ({step_in_doubt}) IS NULL;

-- name: release_children
UPDATE forkflow.effect SET released_in = wanted.mailbox
FROM {given_children}, LATERAL ({subtree}) AS member
WHERE effect.lineage = ANY (ARRAY[member.lineage]) AND released_in IS NULL AND state IN ('DONE', 'STARTED', 'UNKNOWN');

-- name: children_standing
SELECT wanted.number - 1 AS wanted, child.status NOT IN ('ERROR', 'CANCELLED') AS is_forked, doubt.*
FROM {given_children} LEFT JOIN LATERAL (
    SELECT step AS doubtful_step, holder.id AS doubtful_id
    FROM ({subtree}) AS member,
    LATERAL (SELECT * FROM forkflow.effect WHERE lineage = member.lineage AND {is_in_doubt} OFFSET 0) AS effect, LATERAL {holder}
    WHERE holder.finished_at IS NOT NULL LIMIT 1
) AS doubt ON true;

-- name: effects
SELECT
    step, state, forkflow.folded(identity, $fold) AS identity, forkflow.folded(arguments, $fold) AS arguments,
    forkflow.folded(result, $fold) AS result, idempotency_key, workflow_id, root_id, is_claimed, created_at, updated_at
FROM (
    SELECT * FROM forkflow.effect_detail WHERE root = (SELECT root FROM forkflow.run WHERE id = $id)
    ORDER BY created_at, made_by, seq OFFSET $start LIMIT $limit
) AS effect;

-- name: count_effects
SELECT (SELECT count(*) FROM forkflow.effect WHERE root = run.root) FROM forkflow.run WHERE id = $id;
