-- name: continue_run
-- Its worker still holds it afterwards, and gives it back as usual. A second try finds the count changed.
WITH RECURSIVE held AS MATERIALIZED (
    SELECT key, ancestors, inherited, input, coalesce(mailbox, key) AS mailbox FROM forkflow.run
    WHERE key = $run AND token = $token AND coalesce(continued, 0) = $continued FOR NO KEY UPDATE
), read AS (
    -- With a negative number no receive finds it, and its key still keeps a repeat out.
    UPDATE forkflow.message SET number = -number
    FROM (
        SELECT DISTINCT mailbox, topic, message FROM held, forkflow.history(held.key, held.ancestors, held.inherited)
        WHERE message <> ALL ($unread::bigint[]) AND message IS NOT NULL
    ) AS received
    WHERE message.mailbox = ANY (ARRAY[received.mailbox]) AND message.topic BETWEEN received.topic AND received.topic
        AND number BETWEEN received.message AND received.message
), settled AS (
    -- With a negative lineage no later call takes it for its own, and no fork releases it. `once_per` still finds it.
    UPDATE forkflow.effect SET lineage = -lineage WHERE lineage = (SELECT mailbox FROM held) AND released_in IS NULL
), relative (key) AS (
    SELECT coalesce(ancestors[1], key) FROM held
    UNION ALL
    SELECT fork.key FROM relative AS member, LATERAL ({forks_of_member} OFFSET 0) AS fork
), branches AS (
    UPDATE forkflow.run SET input = (SELECT input FROM held), input_of = NULL
    WHERE key = ANY (ARRAY(TABLE relative)) AND input_of = $run
)
UPDATE forkflow.run
SET workflow = $workflow, input = $input, input_of = NULL, continued = $continued + 1, history_from = $history_from,
    children_from = nextval('forkflow.run_key'), is_heavy = false, trusted_below = NULL, repeats = NULL, allow_new = NULL,
    first_attributes = NULL,
    -- A deduplication key belongs to one workflow name, and under the new name another may hold it.
    dedupe = CASE WHEN workflow = $workflow OR (
        SELECT true FROM forkflow.run AS other
        WHERE other.workflow = $workflow AND other.dedupe = run.dedupe AND other.finished_at IS NULL
            AND (other.is_debounced IS NULL OR other.started_at IS NULL)
    ) IS NULL THEN dedupe END
WHERE key = (SELECT key FROM held);

-- name: continued_runs
SELECT key FROM forkflow.run WHERE history_from IS NOT NULL AND key > $after AND workflow = ANY ($workflows::text[])
ORDER BY key LIMIT $limit;

-- name: forget_histories
-- What stays: `once_per` and unclaimed effects with their results, each latest published value, and all that a live
-- branch may be replaying.
WITH old AS MATERIALIZED (
    SELECT key, history_from, coalesce(mailbox, key) AS mailbox, forkflow.clock() - make_interval(secs => $age) AS cutoff
    FROM forkflow.run
    WHERE key = ANY ($keys::bigint[]) AND NOT {has_live_branch}
), effects AS (
    DELETE FROM forkflow.effect USING old
    WHERE lineage = ANY (ARRAY[-old.mailbox]) AND once_per IS NULL AND updated_at <= cutoff AND released_in IS NULL
), messages AS (
    DELETE FROM forkflow.message USING old WHERE message.mailbox = ANY (ARRAY[old.mailbox]) AND number < 0 AND sent_at <= cutoff
)
DELETE FROM forkflow.checkpoint USING (
    SELECT old.*, (
        SELECT coalesce(range_agg(int8range(seq, seq + 1)), '{}') FROM (
            SELECT seq FROM forkflow.effect
            WHERE lineage = ANY (ARRAY[mailbox, -mailbox]) AND (lineage > 0 OR once_per IS NOT NULL OR updated_at > cutoff OR released_in IS NOT NULL)
            UNION ALL
            SELECT max(seq) FROM forkflow.checkpoint WHERE run = old.key AND kind = 'publish' GROUP BY topic
        ) AS needed
    ) AS kept
    FROM old OFFSET 0
) AS old
WHERE run = ANY (ARRAY[old.key]) AND seq < history_from AND finished_at <= cutoff AND NOT seq <@ kept;

-- name: has_live_branch
EXISTS (
    SELECT FROM forkflow.run AS branch
    WHERE branch.ancestors[1] = coalesce(run.ancestors[1], run.key) AND branch.ancestors IS NOT NULL
        AND branch.supersedes IS NULL AND branch.finished_at IS NULL OFFSET 0
);

-- name: earlier_children
-- The ended children of earlier histories, except any that the present history has joined by its id.
SELECT child.key FROM unnest($keys::bigint[]) AS given (key), LATERAL (
    SELECT *, ARRAY(
        SELECT split_part(topic, {FORK_MARK}, 1) FROM forkflow.history(run.key, run.ancestors, run.inherited) WHERE spawn_id IS NOT NULL
    ) AS joined
    FROM forkflow.run WHERE key = given.key AND {is_latest} AND NOT {has_live_branch} OFFSET 0
) AS run, LATERAL (
    SELECT key FROM forkflow.run AS child
    WHERE parent = coalesce(run.mailbox, run.key) AND key > $after AND key < run.children_from AND ancestors IS NULL
        AND finished_at <= forkflow.clock() - make_interval(secs => $age) AND id <> ALL (joined)
    ORDER BY parent, key LIMIT $limit
) AS child
ORDER BY child.key LIMIT $limit;
