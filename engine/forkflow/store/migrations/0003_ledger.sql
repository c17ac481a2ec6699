-- oldest code: 3
-- The effects ledger. model/ledger.py has its rules.

CREATE TABLE forkflow.effect (
    root            bigint NOT NULL,
    identity        bigint NOT NULL,                -- a digest of its arguments, or of those that once_per names
    key             uuid NOT NULL,                  -- its idempotency key
    made_by         bigint NOT NULL,                -- the run that last attempted it

    -- The call that claims it, and that call's last checkpoint, which holds the result.
    lineage         bigint NOT NULL,
    call            bigint NOT NULL,                -- a digest of its id
    run             bigint NOT NULL,
    seq             bigint NOT NULL,

    created_at      timestamptz NOT NULL DEFAULT forkflow.clock(),
    updated_at      timestamptz NOT NULL DEFAULT forkflow.clock(),
    digest          bigint,                         -- of all its arguments
    released_in     bigint,                         -- the lineage that let go of it, which it holds back with its descendants
    released_by     bigint,                         -- the fork that did, if one did
    ruled_by        bigint,                         -- the fork that made the ruling
    undoes          uuid,
    revision        integer NOT NULL DEFAULT 0,
    state           text COLLATE "C" NOT NULL,
    step            text COLLATE "C" NOT NULL,
    first_step      text COLLATE "C",               -- set once a renamed step has taken it over, so that a rollback finds it
    ruling          text COLLATE "C",
    once_per        text,
    identity_values text,
    arguments       text,
    -- This is what lets only one call begin an effect.
    PRIMARY KEY (root, identity, key)
) WITH (fillfactor = 50);  -- an attempt updates its row at once, and with room on the page that touches no index

CREATE INDEX effect_claim ON forkflow.effect (lineage, call);
CREATE INDEX effect_undo ON forkflow.effect (undoes) WHERE undoes IS NOT NULL;
CREATE INDEX effect_released ON forkflow.effect (
    root, released_in,
    (CASE WHEN undoes IS NULL AND coalesce(ruling, 'SUSPECT') = 'SUSPECT' THEN step || ' ' || coalesce(once_per, '') END) COLLATE "C",
    made_by
) WHERE released_in IS NOT NULL;

DO $$
BEGIN
    ALTER TABLE forkflow.effect ALTER arguments SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN  -- a server built without it
END
$$;

ALTER TABLE forkflow.run
    ADD root bigint,                                -- the first workflow of its tree
    ADD handled_by bigint,                          -- the parent's run that dealt with its failure
    ADD repeats text,                               -- see model/rules.py
    ADD allow_new text;

ALTER TABLE forkflow.checkpoint
    ADD undoes bigint, ADD effect bigint, ADD marks bigint, ADD is_beyond_cut boolean, ADD is_reused boolean;

ALTER TABLE forkflow.worker ADD verifies text[] NOT NULL DEFAULT '{}';

CREATE OR REPLACE VIEW forkflow.step_detail AS
SELECT
    run.id AS workflow_id, run.workflow, step.*
FROM forkflow.run, LATERAL (
    SELECT
        (row_number() OVER (ORDER BY seq) - 1)::integer AS position,
        name, coalesce(kind, 'step') AS kind, topic,
        CASE
            WHEN call.status = 'STOPPED' THEN 'ERROR'
            WHEN call.status <> 'STARTED' THEN call.status
            WHEN run.status = 'RUNNING' THEN 'RUNNING'
            ELSE 'UNKNOWN'
        END AS status,
        CASE WHEN call.status = 'SUCCESS' THEN value END AS result,
        CASE WHEN call.status NOT IN ('SUCCESS', 'WAITING') THEN value END AS error,
        call.run <> run.key OR is_reused IS TRUE AS inherited,
        digest IS NULL AS supplied,
        once, attempt AS attempts, task AS branch, occurrence, call.first_started_at AS started_at,
        CASE WHEN call.status NOT IN ('STARTED', 'RETRYING', 'WAITING') THEN call.finished_at END AS finished_at
    FROM (
        -- The last checkpoint of each call.
        SELECT DISTINCT ON (task, name, occurrence)
            history.run, seq, task, name, occurrence, history.status, kind, topic, value, digest, once, attempt, is_reused,
            history.finished_at, min(history.started_at) OVER (PARTITION BY task, name, occurrence) AS first_started_at
        FROM forkflow.history(run.key, run.ancestors, run.inherited)
        WHERE history.status NOT IN ('TIMER', 'PATCH', 'NOTE')
        ORDER BY task, name, occurrence, seq DESC
    ) AS call
) AS step;

-- What `effects` shows, with values still as exact text.
CREATE VIEW forkflow.effect_detail AS
SELECT
    root, made_by, seq, (SELECT id FROM forkflow.run WHERE key = effect.root) AS root_id,
    (SELECT id FROM forkflow.run WHERE key = made_by) AS workflow_id, step,
    CASE
        WHEN ruling = 'UNDONE' THEN 'UNDONE'
        WHEN state IN ('STARTED', 'UNKNOWN') AND ruling IS NOT NULL THEN 'FAILED'
        WHEN state = 'STARTED' AND (SELECT finished_at FROM forkflow.run WHERE key = effect.run) IS NOT NULL THEN 'UNKNOWN'
        ELSE state
    END AS state,
    coalesce(identity_values, arguments) AS identity, arguments,
    (SELECT value FROM forkflow.checkpoint WHERE (run, seq, status) = (effect.run, effect.seq, 'SUCCESS')) AS result,
    key::text AS idempotency_key, released_in IS NULL AS is_claimed, created_at, updated_at
FROM forkflow.effect;

CREATE VIEW forkflow.effects AS
SELECT
    root_id, workflow_id, step, state, identity::jsonb, arguments::jsonb, result::jsonb, idempotency_key, is_claimed,
    created_at, updated_at
FROM forkflow.effect_detail;

-- step: batches
WITH RECURSIVE batch AS (
    SELECT key, coalesce(ancestors[1], parent) AS above FROM forkflow.run WHERE key > $1 ORDER BY key LIMIT 5000
), climb (key, top, above) AS (
    SELECT key, key, above FROM batch
    UNION ALL
    SELECT key, above, (SELECT coalesce(ancestors[1], parent) FROM forkflow.run WHERE key = climb.above)
    FROM climb WHERE above IS NOT NULL
), rooted AS (
    UPDATE forkflow.run SET root = top FROM climb WHERE run.key = ANY (ARRAY[climb.key]) AND above IS NULL
)
SELECT max(key) FROM batch

-- step: python
build_ledger

-- step: transaction
ALTER TABLE forkflow.run DROP heritage;
ALTER TABLE forkflow.checkpoint DROP makes_good;

-- step: index
CREATE INDEX run_live_child ON forkflow.run (root) WHERE parent IS NOT NULL AND finished_at IS NULL
