-- name: record_action
-- One on a workflow that is gone isn't recorded, since no purge would ever remove its id.
INSERT INTO forkflow.action (id, verb, kind, subject, acted_by, reason, run, request)
SELECT $action.id, $action.verb, kind, subject, $action.by, $action.reason, run, request
FROM (SELECT $action.kind::text, $action.subject::text) AS given (kind, subject), LATERAL (
    SELECT
        (SELECT key FROM forkflow.run WHERE id = subject AND kind = 'workflow') AS run,
        (SELECT key FROM forkflow.fork_request WHERE id = subject AND kind = 'recovery' AND filter IS NOT NULL) AS request
) AS found
WHERE kind <> 'workflow' OR run IS NOT NULL
ON CONFLICT (id) DO NOTHING;

-- name: has_action
SELECT EXISTS (SELECT FROM forkflow.action WHERE id = $id);

-- name: earlier_actions
SELECT key AS number, at, verb, kind, subject, acted_by AS by, reason FROM forkflow.action WHERE key < $before;

-- name: actions
{earlier_actions} ORDER BY key DESC LIMIT $limit;

-- name: actions_on
{earlier_actions} AND kind = $kind AND subject = $subject ORDER BY key DESC LIMIT $limit;
