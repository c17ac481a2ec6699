-- The tables are private. The views `workflows` and `steps` are public.
-- Values are JSON held as text: jsonb would reorder their keys.

-- The time, for everything but leases. Tests replace this function to move it.
CREATE FUNCTION forkflow.clock() RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE RETURN now();

CREATE SEQUENCE forkflow.run_key;
CREATE SEQUENCE forkflow.message_number;
CREATE SEQUENCE forkflow.claim_token;

-- One row for each workflow, forks included.
CREATE TABLE forkflow.run (
    key           bigint PRIMARY KEY DEFAULT nextval('forkflow.run_key'),
    created_at    timestamptz NOT NULL DEFAULT forkflow.clock(),
    priority      integer NOT NULL DEFAULT 0,
    crashes       smallint NOT NULL DEFAULT 0,      -- workers that died holding it since it last made progress
    in_bulk       boolean NOT NULL DEFAULT false,   -- part of a recovery, so it gives way to live traffic
    is_branch     boolean NOT NULL DEFAULT false,
    is_heavy      boolean NOT NULL DEFAULT false,   -- its history may be too large to come with a claim
    id            text COLLATE "C" NOT NULL UNIQUE,
    workflow      text COLLATE "C" NOT NULL,
    queue         text COLLATE "C" NOT NULL,
    version       text COLLATE "C" NOT NULL,        -- '' until a worker claims it
    status        text COLLATE "C" NOT NULL DEFAULT 'PENDING',
    fair_key      text COLLATE "C" NOT NULL DEFAULT '',

    -- Set exactly while it is RUNNING. Every write by a worker checks the token.
    worker        bigint,
    token         bigint,

    started_at    timestamptz,
    finished_at   timestamptz,
    wake_at       timestamptz,                      -- it can't be claimed until upkeep clears this
    nap           interval,                         -- how long the end of one child among many may wait to wake it
    signals       bigint,                           -- counts messages and ends of children; see wake.sql
    dedupe        text COLLATE "C",
    is_debounced  boolean,
    timeout       interval,                         -- from started_at
    crashed_at    bigint,                           -- its last position when a worker last died holding it
    strikes       smallint,                         -- crashes while it was on trial

    -- A fork refers to what it inherits. Positions are described in replay/checkpoint.py.
    ancestors     bigint[],                         -- from the first of its lineage down to its source
    inherited     int8multirange,                   -- positions, among the ancestors' checkpoints
    input_of      bigint,                           -- the ancestor that holds its input
    supersedes    bigint,                           -- its source, unless it is a branch or was withdrawn
    request       bigint,
    held_by       bigint,                           -- the recovery whose hold_before applies
    trusted_below bigint,
    heritage      text,
    mailbox       bigint,                           -- shared by a line of successors; NULL means its own key

    parent        bigint,                           -- the parent's mailbox, so that its forks are parents too
    place         bigint,                           -- which of the parent's calls spawned it
    spawned_in    integer,                          -- the generation of the parent that did
    call_digest   bigint,                           -- of that call's arguments
    cancelled_by_parent boolean,                    -- only then does the parent's fork revive it

    shape         bigint,
    cause         bigint,                           -- of an ERROR; see values/causes.py
    failed_step   text,
    blame         text,
    trace         text,                             -- see tracing.py
    attributes    text,
    input         text,
    result        text,
    error         text
) WITH (
    -- A queue's dead rows are counted in thousands, however many finished rows lie beside them.
    autovacuum_vacuum_scale_factor = 0.01, autovacuum_vacuum_threshold = 20000
);

CREATE INDEX run_ready ON forkflow.run (queue, workflow, version, in_bulk, fair_key, (-priority), key)
    WHERE status = 'PENDING' AND wake_at IS NULL AND crashes < 2;
CREATE INDEX run_suspect ON forkflow.run (crashes DESC, key) WHERE status = 'PENDING' AND crashes >= 2;
CREATE INDEX run_asleep ON forkflow.run (wake_at) WHERE wake_at IS NOT NULL;
CREATE INDEX run_held ON forkflow.run (worker, queue) WHERE worker IS NOT NULL;
CREATE INDEX run_parked ON forkflow.run (queue, workflow, version)
    WHERE status IN ('PENDING', 'WAITING') AND (status = 'PENDING' AND wake_at IS NULL AND crashes < 2) IS NOT TRUE;
CREATE INDEX run_failed ON forkflow.run (key) WHERE status IN ('ERROR', 'CANCELLED');
CREATE INDEX run_on_hold ON forkflow.run (held_by) WHERE held_by IS NOT NULL AND finished_at IS NULL;
CREATE INDEX run_child ON forkflow.run (parent, key) WHERE parent IS NOT NULL;
CREATE INDEX run_side_fork ON forkflow.run ((ancestors[1])) WHERE ancestors IS NOT NULL AND supersedes IS NULL;
CREATE UNIQUE INDEX run_dedupe ON forkflow.run (workflow, dedupe)
    WHERE dedupe IS NOT NULL AND finished_at IS NULL AND (is_debounced IS NULL OR started_at IS NULL);
-- One successor: this index is what keeps two recoveries from repeating a workflow twice.
CREATE UNIQUE INDEX run_successor ON forkflow.run (supersedes) WHERE supersedes IS NOT NULL;

-- Never updated. The columns are those of replay.checkpoint.Checkpoint.
CREATE TABLE forkflow.checkpoint (
    run         bigint NOT NULL,
    position    bigint NOT NULL,
    began_after bigint NOT NULL,
    started_at  timestamptz NOT NULL,
    finished_at timestamptz NOT NULL DEFAULT forkflow.clock(),
    digest      bigint,
    reacts_to   bigint,
    place       bigint,
    makes_good  bigint,
    message     bigint,
    occurrence  integer NOT NULL,
    attempt     integer NOT NULL,
    once        boolean NOT NULL,
    status      text COLLATE "C" NOT NULL,
    branch      text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    within      text,
    kind        text,
    topic       text,
    value       text,
    PRIMARY KEY (run, position)
);

-- Checkpoints record which messages were received, so a fork gets the rest without any being moved.
CREATE TABLE forkflow.message (
    key       bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    mailbox   bigint NOT NULL,
    number    bigint,                               -- given after the commit, in the order that readers see
    sent_at   timestamptz NOT NULL DEFAULT forkflow.clock(),
    topic     text COLLATE "C" NOT NULL,
    dedupe    text COLLATE "C" NOT NULL,
    value     text NOT NULL,
    UNIQUE (mailbox, dedupe)
);
CREATE INDEX message_new ON forkflow.message (key) WHERE number IS NULL;
CREATE INDEX message_in_order ON forkflow.message (mailbox, topic, number) WHERE number IS NOT NULL;

-- The default method takes longer over a large value than all the rest of its step.
DO $$
BEGIN
    ALTER TABLE forkflow.run ALTER input SET COMPRESSION lz4, ALTER result SET COMPRESSION lz4, ALTER error SET COMPRESSION lz4;
    ALTER TABLE forkflow.checkpoint ALTER value SET COMPRESSION lz4;
    ALTER TABLE forkflow.message ALTER value SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN  -- a server built without it
END
$$;

-- Says that a mailbox has news. Writing here locks nothing, and upkeep passes it on.
CREATE TABLE forkflow.doorbell (
    key        bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    mailbox    bigint NOT NULL,
    from_child boolean NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

-- A trigger, so that no way for a child to end can forget its parent.
CREATE FUNCTION forkflow.ring_parent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO forkflow.doorbell (mailbox, from_child) VALUES (NEW.parent, true);
    RETURN NULL;
END
$$;
CREATE TRIGGER child_ended AFTER UPDATE OF finished_at ON forkflow.run FOR EACH ROW
    WHEN (NEW.parent IS NOT NULL AND NEW.finished_at IS NOT NULL) EXECUTE FUNCTION forkflow.ring_parent();

-- Only queues that were declared or changed have a row.
CREATE TABLE forkflow.queue (
    name            text COLLATE "C" PRIMARY KEY,
    paused          boolean NOT NULL DEFAULT false,
    concurrency     integer,
    rate            integer,
    period          interval,
    key_concurrency integer,
    key_rate        integer,
    key_period      interval,
    is_limited      boolean GENERATED ALWAYS AS (
        paused OR num_nonnulls(concurrency, rate, key_concurrency, key_rate) > 0
    ) STORED,
    turn            bigint NOT NULL DEFAULT 0,      -- counts claims; see claim_gated
    declared        text                            -- what the code last said, so that a restart keeps changes
);

CREATE TABLE forkflow.queue_start (
    queue    text COLLATE "C" NOT NULL,
    at       timestamptz NOT NULL DEFAULT forkflow.clock(),
    fair_key text COLLATE "C" NOT NULL,
    count    integer NOT NULL
);
CREATE INDEX queue_start_in_order ON forkflow.queue_start (queue, at);

CREATE TABLE forkflow.schedule (
    name       text COLLATE "C" PRIMARY KEY,
    paused     boolean NOT NULL DEFAULT false,
    next_at    timestamptz NOT NULL,
    definition text NOT NULL
);

CREATE TABLE forkflow.worker (
    key        bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    started_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    steady_since timestamptz NOT NULL DEFAULT now(), -- it has renewed on time ever since
    live_until timestamptz,                         -- until when it counts as having work from outside a recovery
    version    text COLLATE "C" NOT NULL,
    workflows  text[] NOT NULL,
    steps      text[] NOT NULL DEFAULT '{}',
    queues     text[],                              -- NULL for all
    process    text NOT NULL
);

-- How many workflows ended in each minute. Each connection has its own row, so that none waits for another.
CREATE TABLE forkflow.tally (
    minute    timestamptz NOT NULL,
    backend   integer NOT NULL,
    succeeded integer NOT NULL,
    failed    integer NOT NULL,
    PRIMARY KEY (minute, backend)
);

-- Who forked, when, why and how. A request with a filter is a recovery.
CREATE TABLE forkflow.fork_request (
    key        bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    created_at timestamptz NOT NULL DEFAULT forkflow.clock(),
    id         text COLLATE "C" NOT NULL UNIQUE,
    forked_by  text NOT NULL,
    reason     text,
    filter     text,
    options    text NOT NULL,
    sources    bigint[],                            -- of single forks, which share a request if they are made at once
    overrides  text NOT NULL,                       -- results and inputs, by workflow id
    versions   text                                 -- the version chosen for each workflow and source version
);

CREATE TABLE forkflow.recovery (
    request          bigint PRIMARY KEY REFERENCES forkflow.fork_request,
    controls         text NOT NULL,
    is_active        boolean NOT NULL DEFAULT true, -- workers have something to do for it
    is_cancelled     boolean NOT NULL DEFAULT false,
    paused_because   text,
    paused_by_hand   boolean NOT NULL DEFAULT false,
    canary_ends_at   timestamptz,                   -- NULL once the canary has passed
    rationed         bigint NOT NULL DEFAULT 0,     -- forks made or released under the canary or the rate
    next_fork_at     timestamptz NOT NULL DEFAULT forkflow.clock(),
    next_check_at    timestamptz NOT NULL DEFAULT now(),
    failed_before    bigint NOT NULL DEFAULT 0,     -- at the last resume
    succeeded_before bigint NOT NULL DEFAULT 0,
    hold_before      text,
    is_releasing     boolean NOT NULL DEFAULT false -- from that hold
);
CREATE INDEX recovery_active ON forkflow.recovery (request) WHERE is_active;

-- A plan's request that a worker replay some forks that don't exist.
CREATE TABLE forkflow.rehearsal (
    key        bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    created_at timestamptz NOT NULL DEFAULT now(),
    taken_at   timestamptz,
    workflow   text NOT NULL,
    version    text NOT NULL,
    task       text NOT NULL,
    answer     text
);

CREATE TABLE forkflow.recovery_chunk (
    request  bigint NOT NULL REFERENCES forkflow.fork_request,
    number   integer NOT NULL,
    selected integer NOT NULL,
    forks    int8multirange,                        -- their keys; NULL until the chunk is forked
    descendants int8multirange,                     -- forks of the members' failed children
    outcomes integer[],                             -- succeeded, failed and cancelled, once all its forks have ended
    skipped  jsonb,                                 -- counts by reason
    members  bigint[] NOT NULL,
    PRIMARY KEY (request, number)
);
CREATE INDEX recovery_chunk_open ON forkflow.recovery_chunk (request, number) WHERE forks IS NULL;
CREATE INDEX recovery_chunk_under_way ON forkflow.recovery_chunk (request) WHERE forks IS NOT NULL AND outcomes IS NULL;

CREATE TABLE forkflow.recovery_skip (
    request bigint NOT NULL,
    number  integer NOT NULL,
    reason  text NOT NULL,
    members bigint[] NOT NULL,
    PRIMARY KEY (request, reason, number)
);

-- A run's checkpoints: one index range for each stretch that it inherits, and one for its own.
CREATE FUNCTION forkflow.history(key bigint, ancestors bigint[], inherited int8multirange, after bigint DEFAULT 0)
RETURNS SETOF forkflow.checkpoint LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT checkpoint.*
    FROM (
        SELECT ancestors[(lower(span) >> 32)::integer + 1], lower(span), upper(span) FROM unnest(inherited) AS span
        UNION ALL
        SELECT key, 0, 9223372036854775807
    ) AS stretch (run, low, high),
    LATERAL (
        SELECT * FROM forkflow.checkpoint
        WHERE run = stretch.run AND position >= greatest(stretch.low, after + 1) AND position < stretch.high
        OFFSET 0
    ) AS checkpoint
$$;

-- A function, so that its plan depends neither on statistics nor on the settings of a user's connection.
CREATE FUNCTION forkflow.lock_claim(held bigint, claim bigint) RETURNS boolean LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM forkflow.run WHERE key = held AND token = claim FOR NO KEY UPDATE;
    RETURN FOUND;
END
$$;

-- The end of a run's line of successors.
CREATE FUNCTION forkflow.latest(first bigint) RETURNS SETOF bigint LANGUAGE sql STABLE PARALLEL SAFE AS $$
    WITH RECURSIVE line (key) AS (
        SELECT first
        UNION ALL
        SELECT (SELECT key FROM forkflow.run WHERE supersedes = line.key) FROM line WHERE key IS NOT NULL
    )
    SELECT max(key) FROM line
$$;

-- A value of more than `most` bytes as "~size fingerprint beginning". No JSON starts like that.
CREATE FUNCTION forkflow.folded(value text, most integer, with_fingerprint boolean DEFAULT false)
RETURNS text LANGUAGE sql STABLE PARALLEL SAFE RETURN CASE
    WHEN octet_length(value) > most
    THEN format('~%s %s %s', octet_length(value), CASE WHEN with_fingerprint THEN hashtextextended(value, 0) END, left(value, most))
    ELSE value
END;

-- What `workflows` and `steps` show, with values still as exact text.
CREATE VIEW forkflow.run_detail AS
SELECT
    run.key, run.id, run.workflow, run.status, nullif(run.version, '') AS version, run.queue, run.priority,
    coalesce(run.input, (SELECT input FROM forkflow.run AS holder WHERE holder.key = run.input_of)) AS input,
    run.result, run.error, run.failed_step, run.attributes,
    (SELECT id FROM forkflow.run AS source WHERE source.key = run.ancestors[cardinality(run.ancestors)]) AS forked_from,
    (SELECT id FROM forkflow.run AS successor WHERE successor.supersedes = run.key) AS forked_to,
    run.is_branch, nullif(run.fair_key, '') AS fair_key,
    (SELECT id FROM forkflow.run AS parent WHERE parent.key = run.parent) AS parent,
    CASE WHEN request.filter IS NOT NULL THEN request.id END AS recovery,
    request.forked_by, request.reason AS fork_reason, request.options AS fork_options,
    run.created_at, run.started_at, run.finished_at, nullif(run.wake_at, '9999-01-01 UTC') AS wake_at
FROM forkflow.run
LEFT JOIN forkflow.fork_request AS request ON request.key = run.request;

CREATE VIEW forkflow.step_detail AS
SELECT
    run.id AS workflow_id, run.workflow, step.*
FROM forkflow.run, LATERAL (
    SELECT
        (row_number() OVER (ORDER BY position) - 1)::integer AS position,
        name, coalesce(kind, 'step') AS kind, topic,
        CASE WHEN call.status <> 'STARTED' THEN call.status WHEN run.status = 'RUNNING' THEN 'RUNNING' ELSE 'UNKNOWN' END
            AS status,
        CASE WHEN call.status = 'SUCCESS' THEN value END AS result,
        CASE WHEN call.status NOT IN ('SUCCESS', 'WAITING') THEN value END AS error,
        call.run <> run.key AS inherited,
        digest IS NULL AS supplied,
        once, attempt AS attempts, branch, occurrence, call.first_started_at AS started_at,
        CASE WHEN call.status NOT IN ('STARTED', 'RETRYING', 'WAITING') THEN call.finished_at END AS finished_at
    FROM (
        -- The last checkpoint of each call.
        SELECT DISTINCT ON (branch, name, occurrence)
            *, min(history.started_at) OVER (PARTITION BY branch, name, occurrence) AS first_started_at
        FROM forkflow.history(run.key, run.ancestors, run.inherited)
        WHERE history.status NOT IN ('TIMER', 'PATCH', 'NOTE')
        ORDER BY branch, name, occurrence, position DESC
    ) AS call
) AS step;

CREATE VIEW forkflow.workflows AS
SELECT
    id, workflow, status, version, queue, fair_key AS key, priority, input::jsonb, result::jsonb, error::jsonb, failed_step,
    coalesce(attributes, '{}')::jsonb AS attributes, forked_from, forked_to, is_branch, recovery, forked_by,
    fork_reason, parent, created_at, started_at, finished_at, wake_at
FROM forkflow.run_detail;

CREATE VIEW forkflow.steps AS
SELECT
    workflow_id, workflow, position, name, kind, topic, status, result::jsonb, error::jsonb, inherited, supplied, once,
    attempts, branch, occurrence, started_at, finished_at
FROM forkflow.step_detail;
