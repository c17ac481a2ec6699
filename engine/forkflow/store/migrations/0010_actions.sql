-- What operators did, and what they need to see before they act.

CREATE TABLE forkflow.action (
    key      bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    at       timestamptz NOT NULL DEFAULT forkflow.clock(),
    run      bigint,                                -- the workflow that it is about, and is purged with
    request  bigint REFERENCES forkflow.recovery ON DELETE CASCADE,  -- likewise for a recovery
    id       text COLLATE "C" NOT NULL UNIQUE,      -- made by the client, so that sending it twice is safe
    kind     text COLLATE "C" NOT NULL,
    subject  text COLLATE "C" NOT NULL,
    verb     text NOT NULL,
    acted_by text,                                  -- NULL where a recovery paused itself
    reason   text
);
CREATE INDEX action_subject ON forkflow.action (kind, subject, key);
CREATE INDEX action_run ON forkflow.action (run) WHERE run IS NOT NULL;
CREATE INDEX action_request ON forkflow.action (request) WHERE request IS NOT NULL;

INSERT INTO forkflow.action (at, request, id, kind, subject, verb, acted_by, reason)
SELECT created_at, key, id, 'recovery', id, 'start', forked_by, reason
FROM forkflow.recovery JOIN forkflow.fork_request ON key = request ORDER BY key;

ALTER TABLE forkflow.recovery
    ADD revision integer NOT NULL DEFAULT 0,        -- counts its pauses, resumes, release and cancellation
    ADD is_failing boolean NOT NULL DEFAULT false;  -- the failure rate is what paused it

ALTER TABLE forkflow.worker ADD long_steps text;    -- JSON: the names of the steps that have been running a while, by run
