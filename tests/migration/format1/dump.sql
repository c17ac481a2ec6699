-- Format 1, as written by make.py. Run it as one transaction.
SET LOCAL check_function_bodies = false;
SET LOCAL standard_conforming_strings = on;


CREATE SCHEMA forkflow;

CREATE FUNCTION forkflow.clock() RETURNS timestamp with time zone
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN now();

CREATE FUNCTION forkflow.folded(value text, most integer, with_fingerprint boolean DEFAULT false) RETURNS text
    LANGUAGE sql STABLE PARALLEL SAFE
    RETURN CASE WHEN (octet_length(value) > most) THEN format('~%s %s %s'::text, octet_length(value), CASE WHEN with_fingerprint THEN hashtextextended(value, (0)::bigint) ELSE NULL::bigint END, "left"(value, most)) ELSE value END;

CREATE TABLE forkflow.checkpoint (
    run bigint NOT NULL,
    "position" bigint NOT NULL,
    began_after bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone DEFAULT forkflow.clock() NOT NULL,
    digest bigint,
    reacts_to bigint,
    place bigint,
    makes_good bigint,
    message bigint,
    occurrence integer NOT NULL,
    attempt integer NOT NULL,
    once boolean NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    branch text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    within text,
    kind text,
    topic text,
    value text
);

CREATE FUNCTION forkflow.history(key bigint, ancestors bigint[], inherited int8multirange, after bigint DEFAULT 0) RETURNS SETOF forkflow.checkpoint
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    SELECT checkpoint.*
    FROM (
        SELECT ancestors[(lower(span) >> 32)::integer + 1], lower(span), upper(span) FROM unnest(inherited) AS span
        UNION ALL
        SELECT key, 0, 9223372036854775807
    ) AS stretch (run, low, high),
    LATERAL (
        SELECT * FROM "forkflow".checkpoint
        WHERE run = stretch.run AND position >= greatest(stretch.low, after + 1) AND position < stretch.high
        OFFSET 0
    ) AS checkpoint
$$;

CREATE FUNCTION forkflow.latest(first bigint) RETURNS SETOF bigint
    LANGUAGE sql STABLE PARALLEL SAFE
    AS $$
    WITH RECURSIVE line (key) AS (
        SELECT first
        UNION ALL
        SELECT (SELECT key FROM "forkflow".run WHERE supersedes = line.key) FROM line WHERE key IS NOT NULL
    )
    SELECT max(key) FROM line
$$;

CREATE FUNCTION forkflow.lock_claim(held bigint, claim bigint) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    AS $$
BEGIN
    PERFORM FROM "forkflow".run WHERE key = held AND token = claim FOR NO KEY UPDATE;
    RETURN FOUND;
END
$$;

CREATE FUNCTION forkflow.ring_parent() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    INSERT INTO "forkflow".doorbell (mailbox, from_child) VALUES (NEW.parent, true);
    RETURN NULL;
END
$$;

CREATE SEQUENCE forkflow.claim_token
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE forkflow.doorbell (
    key bigint NOT NULL,
    mailbox bigint NOT NULL,
    from_child boolean NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='5000');

ALTER TABLE forkflow.doorbell ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME forkflow.doorbell_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE forkflow.fork_request (
    key bigint NOT NULL,
    created_at timestamp with time zone DEFAULT forkflow.clock() NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    forked_by text NOT NULL,
    reason text,
    filter text,
    options text NOT NULL,
    sources bigint[],
    overrides text NOT NULL,
    versions text
);

ALTER TABLE forkflow.fork_request ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME forkflow.fork_request_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE forkflow.message (
    key bigint NOT NULL,
    mailbox bigint NOT NULL,
    number bigint,
    sent_at timestamp with time zone DEFAULT forkflow.clock() NOT NULL,
    topic text NOT NULL COLLATE pg_catalog."C",
    dedupe text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);

ALTER TABLE forkflow.message ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME forkflow.message_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE SEQUENCE forkflow.message_number
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE forkflow.migration (
    number integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE forkflow.queue (
    name text NOT NULL COLLATE pg_catalog."C",
    paused boolean DEFAULT false NOT NULL,
    concurrency integer,
    rate integer,
    period interval,
    key_concurrency integer,
    key_rate integer,
    key_period interval,
    is_limited boolean GENERATED ALWAYS AS ((paused OR (num_nonnulls(concurrency, rate, key_concurrency, key_rate) > 0))) STORED,
    turn bigint DEFAULT 0 NOT NULL,
    declared text
);

CREATE TABLE forkflow.queue_start (
    queue text NOT NULL COLLATE pg_catalog."C",
    at timestamp with time zone DEFAULT forkflow.clock() NOT NULL,
    fair_key text NOT NULL COLLATE pg_catalog."C",
    count integer NOT NULL
);

CREATE TABLE forkflow.recovery (
    request bigint NOT NULL,
    controls text NOT NULL,
    is_active boolean DEFAULT true NOT NULL,
    is_cancelled boolean DEFAULT false NOT NULL,
    paused_because text,
    paused_by_hand boolean DEFAULT false NOT NULL,
    canary_ends_at timestamp with time zone,
    rationed bigint DEFAULT 0 NOT NULL,
    next_fork_at timestamp with time zone DEFAULT forkflow.clock() NOT NULL,
    next_check_at timestamp with time zone DEFAULT now() NOT NULL,
    failed_before bigint DEFAULT 0 NOT NULL,
    succeeded_before bigint DEFAULT 0 NOT NULL,
    hold_before text,
    is_releasing boolean DEFAULT false NOT NULL
);

CREATE TABLE forkflow.recovery_chunk (
    request bigint NOT NULL,
    number integer NOT NULL,
    selected integer NOT NULL,
    forks int8multirange,
    descendants int8multirange,
    outcomes integer[],
    skipped jsonb,
    members bigint[] NOT NULL
);

CREATE TABLE forkflow.recovery_skip (
    request bigint NOT NULL,
    number integer NOT NULL,
    reason text NOT NULL,
    members bigint[] NOT NULL
);

CREATE TABLE forkflow.rehearsal (
    key bigint NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    taken_at timestamp with time zone,
    workflow text NOT NULL,
    version text NOT NULL,
    task text NOT NULL,
    answer text
);

ALTER TABLE forkflow.rehearsal ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME forkflow.rehearsal_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE SEQUENCE forkflow.run_key
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE forkflow.run (
    key bigint DEFAULT nextval('forkflow.run_key'::regclass) NOT NULL,
    created_at timestamp with time zone DEFAULT forkflow.clock() NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    crashes smallint DEFAULT 0 NOT NULL,
    in_bulk boolean DEFAULT false NOT NULL,
    is_branch boolean DEFAULT false NOT NULL,
    is_heavy boolean DEFAULT false NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    workflow text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    version text NOT NULL COLLATE pg_catalog."C",
    status text DEFAULT 'PENDING'::text NOT NULL COLLATE pg_catalog."C",
    fair_key text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    worker bigint,
    token bigint,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    wake_at timestamp with time zone,
    nap interval,
    signals bigint,
    dedupe text COLLATE pg_catalog."C",
    is_debounced boolean,
    timeout interval,
    crashed_at bigint,
    strikes smallint,
    ancestors bigint[],
    inherited int8multirange,
    input_of bigint,
    supersedes bigint,
    request bigint,
    held_by bigint,
    trusted_below bigint,
    heritage text,
    mailbox bigint,
    parent bigint,
    place bigint,
    spawned_in integer,
    call_digest bigint,
    cancelled_by_parent boolean,
    shape bigint,
    cause bigint,
    failed_step text,
    blame text,
    trace text,
    attributes text,
    input text,
    result text,
    error text
)
WITH (autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='20000');

CREATE VIEW forkflow.run_detail AS
 SELECT run.key,
    run.id,
    run.workflow,
    run.status,
    NULLIF(run.version, ''::text) AS version,
    run.queue,
    run.priority,
    COALESCE(run.input, ( SELECT holder.input
           FROM forkflow.run holder
          WHERE (holder.key = run.input_of))) AS input,
    run.result,
    run.error,
    run.failed_step,
    run.attributes,
    ( SELECT source.id
           FROM forkflow.run source
          WHERE (source.key = run.ancestors[cardinality(run.ancestors)])) AS forked_from,
    ( SELECT successor.id
           FROM forkflow.run successor
          WHERE (successor.supersedes = run.key)) AS forked_to,
    run.is_branch,
    NULLIF(run.fair_key, ''::text) AS fair_key,
    ( SELECT parent.id
           FROM forkflow.run parent
          WHERE (parent.key = run.parent)) AS parent,
        CASE
            WHEN (request.filter IS NOT NULL) THEN request.id
            ELSE NULL::text
        END AS recovery,
    request.forked_by,
    request.reason AS fork_reason,
    request.options AS fork_options,
    run.created_at,
    run.started_at,
    run.finished_at,
    NULLIF(run.wake_at, '9999-01-01 00:00:00+00'::timestamp with time zone) AS wake_at
   FROM (forkflow.run
     LEFT JOIN forkflow.fork_request request ON ((request.key = run.request)));

CREATE TABLE forkflow.schedule (
    name text NOT NULL COLLATE pg_catalog."C",
    paused boolean DEFAULT false NOT NULL,
    next_at timestamp with time zone NOT NULL,
    definition text NOT NULL
);

CREATE VIEW forkflow.step_detail AS
 SELECT run.id AS workflow_id,
    run.workflow,
    step."position",
    step.name,
    step.kind,
    step.topic,
    step.status,
    step.result,
    step.error,
    step.inherited,
    step.supplied,
    step.once,
    step.attempts,
    step.branch,
    step.occurrence,
    step.started_at,
    step.finished_at
   FROM forkflow.run,
    LATERAL ( SELECT ((row_number() OVER (ORDER BY call."position") - 1))::integer AS "position",
            call.name,
            COALESCE(call.kind, 'step'::text) AS kind,
            call.topic,
                CASE
                    WHEN (call.status <> 'STARTED'::text) THEN call.status
                    WHEN (run.status = 'RUNNING'::text) THEN 'RUNNING'::text
                    ELSE 'UNKNOWN'::text
                END AS status,
                CASE
                    WHEN (call.status = 'SUCCESS'::text) THEN call.value
                    ELSE NULL::text
                END AS result,
                CASE
                    WHEN (call.status <> ALL (ARRAY['SUCCESS'::text, 'WAITING'::text])) THEN call.value
                    ELSE NULL::text
                END AS error,
            (call.run <> run.key) AS inherited,
            (call.digest IS NULL) AS supplied,
            call.once,
            call.attempt AS attempts,
            call.branch,
            call.occurrence,
            call.first_started_at AS started_at,
                CASE
                    WHEN (call.status <> ALL (ARRAY['STARTED'::text, 'RETRYING'::text, 'WAITING'::text])) THEN call.finished_at
                    ELSE NULL::timestamp with time zone
                END AS finished_at
           FROM ( SELECT DISTINCT ON (history.branch, history.name, history.occurrence) history.run,
                    history."position",
                    history.began_after,
                    history.started_at,
                    history.finished_at,
                    history.digest,
                    history.reacts_to,
                    history.place,
                    history.makes_good,
                    history.message,
                    history.occurrence,
                    history.attempt,
                    history.once,
                    history.status,
                    history.branch,
                    history.name,
                    history.within,
                    history.kind,
                    history.topic,
                    history.value,
                    min(history.started_at) OVER (PARTITION BY history.branch, history.name, history.occurrence) AS first_started_at
                   FROM forkflow.history(run.key, run.ancestors, run.inherited) history(run, "position", began_after, started_at, finished_at, digest, reacts_to, place, makes_good, message, occurrence, attempt, once, status, branch, name, within, kind, topic, value)
                  WHERE (history.status <> ALL (ARRAY['TIMER'::text, 'PATCH'::text, 'NOTE'::text]))
                  ORDER BY history.branch, history.name, history.occurrence, history."position" DESC) call) step;

CREATE VIEW forkflow.steps AS
 SELECT step_detail.workflow_id,
    step_detail.workflow,
    step_detail."position",
    step_detail.name,
    step_detail.kind,
    step_detail.topic,
    step_detail.status,
    (step_detail.result)::jsonb AS result,
    (step_detail.error)::jsonb AS error,
    step_detail.inherited,
    step_detail.supplied,
    step_detail.once,
    step_detail.attempts,
    step_detail.branch,
    step_detail.occurrence,
    step_detail.started_at,
    step_detail.finished_at
   FROM forkflow.step_detail;

CREATE TABLE forkflow.tally (
    minute timestamp with time zone NOT NULL,
    backend integer NOT NULL,
    succeeded integer NOT NULL,
    failed integer NOT NULL
);

CREATE TABLE forkflow.worker (
    key bigint NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    steady_since timestamp with time zone DEFAULT now() NOT NULL,
    live_until timestamp with time zone,
    version text NOT NULL COLLATE pg_catalog."C",
    workflows text[] NOT NULL,
    steps text[] DEFAULT '{}'::text[] NOT NULL,
    queues text[],
    process text NOT NULL
);

ALTER TABLE forkflow.worker ALTER COLUMN key ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME forkflow.worker_key_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW forkflow.workflows AS
 SELECT run_detail.id,
    run_detail.workflow,
    run_detail.status,
    run_detail.version,
    run_detail.queue,
    run_detail.fair_key AS key,
    run_detail.priority,
    (run_detail.input)::jsonb AS input,
    (run_detail.result)::jsonb AS result,
    (run_detail.error)::jsonb AS error,
    run_detail.failed_step,
    (COALESCE(run_detail.attributes, '{}'::text))::jsonb AS attributes,
    run_detail.forked_from,
    run_detail.forked_to,
    run_detail.is_branch,
    run_detail.recovery,
    run_detail.forked_by,
    run_detail.fork_reason,
    run_detail.parent,
    run_detail.created_at,
    run_detail.started_at,
    run_detail.finished_at,
    run_detail.wake_at
   FROM forkflow.run_detail;

CREATE TABLE public.booking (
    subject text NOT NULL,
    key text NOT NULL
);

INSERT INTO forkflow.checkpoint VALUES
	(1, 1, 0, '2025-03-03 09:00:00.079514+00', '2025-03-03 09:00:00.079514+00', 9118406191236815752, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'receive', NULL, 'receive', 'approval', NULL),
	(2, 1, 0, '2025-03-03 11:00:00.151227+00', '2025-03-03 11:00:00.151309+00', 4943874568993957229, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare succeeded"'),
	(2, 2, 1, '2025-03-03 11:00:00.151771+00', '2025-03-03 11:00:00.151771+00', 4943874568993957229, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(2, 3, 1, '2025-03-03 11:00:00.151716+00', '2025-03-03 11:00:00.152108+00', 4943874568993957229, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge succeeded"'),
	(4, 1, 0, '2025-03-03 11:00:00.162323+00', '2025-03-03 11:00:00.164871+00', 2037427012398615263, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'book', NULL, 'transaction', NULL, 'null'),
	(4, 2, 1, '2025-03-03 11:00:00.168641+00', '2025-03-03 11:00:00.168641+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743591600.1687093'),
	(5, 1, 0, '2025-03-03 11:00:00.173864+00', '2025-03-03 11:00:00.173891+00', 2293009377406473293, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare failed"'),
	(5, 2, 1, '2025-03-03 11:00:00.174123+00', '2025-03-03 11:00:00.174123+00', 2293009377406473293, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(5, 3, 1, '2025-03-03 11:00:00.174144+00', '2025-03-03 11:00:00.174765+00', 2293009377406473293, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for failed","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for failed"],"traceback":"Scrubbed"}'),
	(6, 1, 0, '2025-03-03 11:00:00.184832+00', '2025-03-03 11:00:00.184857+00', -3975471183887250373, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare zażółć-顧客-🐢"'),
	(6, 2, 1, '2025-03-03 11:00:00.185096+00', '2025-03-03 11:00:00.185096+00', -3975471183887250373, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(6, 3, 1, '2025-03-03 11:00:00.185112+00', '2025-03-03 11:00:00.18551+00', -3975471183887250373, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for zażółć-顧客-🐢","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for zażółć-顧客-🐢"],"traceback":"Scrubbed"}'),
	(7, 1, 0, '2025-03-03 11:00:00.195693+00', '2025-03-03 11:00:00.195726+00', 8317644617365419604, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare long"'),
	(7, 2, 1, '2025-03-03 11:00:00.196209+00', '2025-03-03 11:00:00.196209+00', 8317644617365419604, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(7, 3, 1, '2025-03-03 11:00:00.196211+00', '2025-03-03 11:00:00.196599+00', 8317644617365419604, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for long","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for long"],"traceback":"Scrubbed"}'),
	(8, 1, 0, '2025-03-03 11:00:00.206726+00', '2025-03-03 11:00:00.206936+00', -3772068245805082844, NULL, NULL, NULL, NULL, 0, 1, false, 'RETRYING', '', 'fetch', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for back-off-fetch","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for back-off-fetch"],"traceback":"Scrubbed"}'),
	(9, 1, 0, '2025-03-03 11:00:00.218254+00', '2025-03-03 11:00:00.218277+00', -7422204890619673646, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'fetch', NULL, NULL, NULL, '"fetch back-off-pay_out"'),
	(9, 2, 1, '2025-03-03 11:00:00.218509+00', '2025-03-03 11:00:00.218509+00', -7422204890619673646, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'pay_out', NULL, NULL, NULL, NULL),
	(9, 3, 1, '2025-03-03 11:00:00.218523+00', '2025-03-03 11:00:00.218879+00', -7422204890619673646, NULL, NULL, NULL, NULL, 0, 1, true, 'RETRYING', '', 'pay_out', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for back-off-pay_out","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for back-off-pay_out"],"traceback":"Scrubbed"}'),
	(10, 1, 0, '2025-03-03 11:00:00.22907+00', '2025-03-03 11:00:00.229092+00', -7280936145421592127, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare cancelled-in-once"'),
	(10, 2, 1, '2025-03-03 11:00:00.229322+00', '2025-03-03 11:00:00.229322+00', -7280936145421592127, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(11, 1, 0, '2025-03-03 11:00:00.242581+00', '2025-03-03 11:00:00.2426+00', 3275163826403503427, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare unknown-took-effect"'),
	(11, 2, 1, '2025-03-03 11:00:00.242904+00', '2025-03-03 11:00:00.242904+00', 3275163826403503427, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(11, 3, 1, '2025-03-03 11:00:00.242925+00', '2025-03-03 11:00:00.243482+00', 3275163826403503427, NULL, NULL, NULL, NULL, 0, 1, true, 'UNKNOWN', '', 'charge', NULL, NULL, NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(12, 1, 0, '2025-03-03 11:00:00.253662+00', '2025-03-03 11:00:00.253711+00', 472974526386000173, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare unknown-no-effect"'),
	(12, 2, 1, '2025-03-03 11:00:00.253998+00', '2025-03-03 11:00:00.253998+00', 472974526386000173, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(17, 4, 3, '2025-03-03 11:00:00.322435+00', '2025-03-03 11:00:00.322435+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1740999600.332388'),
	(17, 5, 3, '2025-03-03 11:00:00.332857+00', '2025-03-03 11:00:00.332857+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'sleep', NULL, 'sleep', NULL, 'null'),
	(17, 6, 0, '2025-03-03 11:00:00.384477+00', '2025-03-03 11:00:00.384477+00', NULL, NULL, NULL, NULL, NULL, 0, 0, false, 'TIMER', '', '	timeout after never 0', NULL, NULL, NULL, NULL),
	(17, 7, 5, '2025-03-03 11:00:00.384868+00', '2025-03-03 11:00:00.384868+00', -7833503709921256426, 6, NULL, NULL, NULL, 0, 1, false, 'CANCELLED', '', 'never', NULL, NULL, NULL, NULL),
	(12, 3, 1, '2025-03-03 11:00:00.254012+00', '2025-03-03 11:00:00.254534+00', 472974526386000173, NULL, NULL, NULL, NULL, 0, 1, true, 'UNKNOWN', '', 'charge', NULL, NULL, NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(13, 1, 0, '2025-03-03 11:00:00.264929+00', '2025-03-03 11:00:00.264958+00', -3929099200058459548, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare before-patch monthly"'),
	(13, 2, 1, '2025-03-03 11:00:00.265301+00', '2025-03-03 11:00:00.265301+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(14, 1, 0, '2025-03-03 11:00:00.275854+00', '2025-03-03 11:00:00.275854+00', NULL, NULL, NULL, NULL, NULL, 0, 0, false, 'PATCH', '', '	patch annual', NULL, NULL, NULL, NULL),
	(14, 2, 0, '2025-03-03 11:00:00.275835+00', '2025-03-03 11:00:00.275854+00', 669774870566292930, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare after-patch annual"'),
	(14, 3, 2, '2025-03-03 11:00:00.276345+00', '2025-03-03 11:00:00.276345+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(15, 1, 0, '2025-03-03 11:00:00.28782+00', '2025-03-03 11:00:00.28863+00', 2837998880702851314, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'echo', NULL, NULL, NULL, '{"json":[null,true,-1,1.5,"żółw 🐢",{"b":1,"a":[]}],"collections":[{"$tuple":[1,{"$tuple":[2]}]},{"$set":[1,2]},{"$frozenset":["a"]},{"$bytes":"AP8="}],"numbers":[{"$decimal":"12.50"},{"$int":"1180591620717411303424"},{"$float":"nan"},{"$float":"inf"},{"$float":"-inf"}],"uuid":{"$uuid":"00000000-0000-0000-0000-000000000001"},"days":[{"$date":"2026-12-01"},{"$timedelta":[-1,2,3]},{"$time":"09:30:00"},{"$time":"09:30:00+00:00"}],"moments":[{"$datetime":"2026-12-01T09:00:00"},{"$datetime":"2025-04-01T00:00:00+00:00"},{"$datetime":"2026-10-25T02:30:00+01:00[Europe/Berlin]*"}],"strings":[{"$str":"a\\x00b"},{"$str":"\\ud800"},"it''s \\"],"keys":[{"$dict":{"1":"int","{\"$tuple\":[1,2]}":"tuple","{\"$date\":\"2026-01-01\"}":"date","null":"none"}},{"$dict":{"\"$decimal\"":"no tag"}}]}'),
	(23, 3, 1, '2025-03-03 11:00:00.514188+00', '2025-03-03 11:00:00.514188+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'NOTE', '', 'pack', NULL, 'publish', 'parcel', '{"kilos":{"$decimal":"1.5"}}'),
	(23, 4, 1, '2025-03-03 11:00:00.513957+00', '2025-03-03 11:00:00.514374+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'pack', NULL, NULL, NULL, 'null'),
	(15, 2, 1, '2025-03-03 11:00:00.289138+00', '2025-03-03 11:00:00.289367+00', 111946835815586364, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'echo_account', NULL, NULL, NULL, '{"$class":"Account","customer":{"$class":"Customer","name":"Zoë","since":{"$date":"2020-02-29"},"tier":{"$enum":["Tier","free"]},"$unset":["tier"]},"places":{"home":{"$class":"Point","x":1,"y":2}},"means":[{"$class":"Card","number":"1"},{"$class":"Voucher","number":"2"}],"labels":["paid",{"$enum":["Tier","paid"]}],"balance":{"$decimal":"0"}}'),
	(16, 1, 0, '2025-03-03 11:00:00.299518+00', '2025-03-03 11:00:00.300089+00', 2837998880702851314, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'echo', NULL, NULL, NULL, '{"json":[null,true,-1,1.5,"żółw 🐢",{"b":1,"a":[]}],"collections":[{"$tuple":[1,{"$tuple":[2]}]},{"$set":[1,2]},{"$frozenset":["a"]},{"$bytes":"AP8="}],"numbers":[{"$decimal":"12.50"},{"$int":"1180591620717411303424"},{"$float":"nan"},{"$float":"inf"},{"$float":"-inf"}],"uuid":{"$uuid":"00000000-0000-0000-0000-000000000001"},"days":[{"$date":"2026-12-01"},{"$timedelta":[-1,2,3]},{"$time":"09:30:00"},{"$time":"09:30:00+00:00"}],"moments":[{"$datetime":"2026-12-01T09:00:00"},{"$datetime":"2025-04-01T00:00:00+00:00"},{"$datetime":"2026-10-25T02:30:00+01:00[Europe/Berlin]*"}],"strings":[{"$str":"a\\x00b"},{"$str":"\\ud800"},"it''s \\"],"keys":[{"$dict":{"1":"int","{\"$tuple\":[1,2]}":"tuple","{\"$date\":\"2026-01-01\"}":"date","null":"none"}},{"$dict":{"\"$decimal\"":"no tag"}}]}'),
	(16, 2, 1, '2025-03-03 11:00:00.300398+00', '2025-03-03 11:00:00.300541+00', 111946835815586364, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'echo_account', NULL, NULL, NULL, '{"$class":"Account","customer":{"$class":"Customer","name":"Zoë","since":{"$date":"2020-02-29"},"tier":{"$enum":["Tier","free"]},"$unset":["tier"]},"places":{"home":{"$class":"Point","x":1,"y":2}},"means":[{"$class":"Card","number":"1"},{"$class":"Voucher","number":"2"}],"labels":["paid",{"$enum":["Tier","paid"]}],"balance":{"$decimal":"0"}}'),
	(16, 3, 2, '2025-03-03 11:00:00.300787+00', '2025-03-03 11:00:00.301049+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'ERROR', '', 'decline', NULL, NULL, NULL, '{"type":"Declined","message":"1 was declined","classes":["tests.migration.format1.app:Declined","builtins:Exception"],"fields":{"card":{"$instance":["tests.migration.format1.app:Card",false,{"number":"1"}]},"amount":{"$decimal":"12.50"},"response":{"$lost":"<object>"}},"args":["1 was declined"],"cause":{"type":"OSError","message":"[Errno 5] line down","classes":["builtins:OSError","builtins:Exception"],"fields":{},"args":[5,"line down"]},"traceback":"Scrubbed"}'),
	(16, 4, 3, '2025-03-03 11:00:00.301366+00', '2025-03-03 11:00:00.30152+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'ERROR', '', 'fail_twice', NULL, NULL, NULL, '{"type":"ExceptionGroup","message":"both (2 sub-exceptions)","classes":["builtins:ExceptionGroup","builtins:Exception"],"fields":{},"args":["both"],"exceptions":[{"type":"KeyError","message":"''a''","classes":["builtins:KeyError","builtins:LookupError","builtins:Exception"],"fields":{},"args":["a"]},{"type":"ValueError","message":"b","classes":["builtins:ValueError","builtins:Exception"],"fields":{},"args":["b"]}],"traceback":"Scrubbed"}'),
	(16, 5, 4, '2025-03-03 11:00:00.302863+00', '2025-03-03 11:00:00.302863+00', -8047877595052484980, NULL, NULL, NULL, 1, 0, 0, false, 'SUCCESS', '', 'receive', NULL, 'receive', 'account', '{"$class":"Account","customer":{"$class":"Customer","name":"Zoë","since":{"$date":"2020-02-29"},"tier":{"$enum":["Tier","free"]},"$unset":["tier"]},"places":{"home":{"$class":"Point","x":1,"y":2}},"means":[{"$class":"Card","number":"1"},{"$class":"Voucher","number":"2"}],"labels":["paid",{"$enum":["Tier","paid"]}],"balance":{"$decimal":"0"}}'),
	(16, 6, 5, '2025-03-03 11:00:00.303444+00', '2025-03-03 11:00:00.303444+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(17, 1, 0, '2025-03-03 11:00:00.311302+00', '2025-03-03 11:00:00.311302+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'now', NULL, 'now', NULL, '{"$datetime":"2025-03-03T11:00:00.311014+00:00"}'),
	(17, 2, 1, '2025-03-03 11:00:00.311554+00', '2025-03-03 11:00:00.311554+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'uuid', NULL, 'uuid', NULL, '{"$uuid":"380b72dd-566d-4a22-98d6-15c21f6949b7"}'),
	(17, 3, 0, '2025-03-03 11:00:00.322057+00', '2025-03-03 11:00:00.322057+00', NULL, NULL, NULL, NULL, NULL, 0, 0, false, 'TIMER', '', '	sleep after uuid 0', NULL, NULL, NULL, NULL),
	(17, 8, 6, '2025-03-03 11:00:00.385009+00', '2025-03-03 11:00:00.395826+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'ERROR', '', 'too_slow', NULL, NULL, NULL, '{"type":"StepTimeout","message":"Step ''too_slow'' ran past its timeout of 0.01 seconds.","classes":["forkflow.errors:StepTimeout","forkflow.errors:ForkflowError","builtins:TimeoutError","builtins:OSError","builtins:Exception"],"fields":{},"args":["Step ''too_slow'' ran past its timeout of 0.01 seconds."],"cause":{"type":"TimeoutError","message":"","classes":["builtins:TimeoutError","builtins:OSError","builtins:Exception"],"fields":{},"args":[],"cause":{"type":"CancelledError","message":"","classes":[],"fields":{},"args":[]}},"traceback":"Scrubbed"}'),
	(17, 9, 8, '2025-03-03 11:00:00.396883+00', '2025-03-03 11:00:00.396883+00', -9048824976488666975, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'receive', NULL, 'receive', 'nothing', '1740999600.4063785'),
	(17, 10, 8, '2025-03-03 11:00:00.407699+00', '2025-03-03 11:00:00.407699+00', -9048824976488666975, NULL, NULL, NULL, NULL, 0, 0, false, 'ERROR', '', 'receive', NULL, 'receive', 'nothing', '{"type":"ReceiveTimeout","message":"No message came on topic ''nothing'' in time.","classes":["forkflow.errors:ReceiveTimeout","forkflow.errors:ForkflowError","builtins:TimeoutError","builtins:OSError","builtins:Exception"],"fields":{},"args":["No message came on topic ''nothing'' in time."],"traceback":"Scrubbed"}'),
	(17, 11, 10, '2025-03-03 11:00:00.40802+00', '2025-03-03 11:00:00.40802+00', -6215175195145305139, NULL, NULL, NULL, NULL, 1, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(18, 1, 0, '2025-03-03 11:00:00.419436+00', '2025-03-03 11:00:00.419466+00', -1113588222118844929, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', '1@0', NULL, NULL, '"prepare parallel a"'),
	(18, 2, 0, '2025-03-03 11:00:00.419456+00', '2025-03-03 11:00:00.419466+00', 7027004011506044451, NULL, NULL, NULL, NULL, 1, 1, false, 'SUCCESS', '', 'prepare', '2@0', NULL, NULL, '"prepare parallel b"'),
	(18, 3, 2, '2025-03-03 11:00:00.419819+00', '2025-03-03 11:00:00.419819+00', 5419447070215707889, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '3', 'charge', '3@2', NULL, NULL, NULL),
	(18, 4, 2, '2025-03-03 11:00:00.419819+00', '2025-03-03 11:00:00.419819+00', 8676893895479626565, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '4', 'charge', '4@2', NULL, NULL, NULL),
	(18, 5, 2, '2025-03-03 11:00:00.419814+00', '2025-03-03 11:00:00.420076+00', 5419447070215707889, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '3', 'charge', '3@2', NULL, NULL, '"charge parallel left 1"'),
	(18, 6, 2, '2025-03-03 11:00:00.419807+00', '2025-03-03 11:00:00.420076+00', 8676893895479626565, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '4', 'charge', '4@2', NULL, NULL, '"charge parallel right 1"'),
	(18, 7, 5, '2025-03-03 11:00:00.420337+00', '2025-03-03 11:00:00.420337+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '3', 'sleep', '3@2', 'sleep', NULL, '1743465600.0'),
	(18, 8, 6, '2025-03-03 11:00:00.420508+00', '2025-03-03 11:00:00.420508+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '4', 'sleep', '4@2', 'sleep', NULL, '1743465600.0'),
	(19, 1, 0, '2025-03-03 11:00:00.432893+00', '2025-03-03 11:00:00.432893+00', -5363263617345047190, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(19, 2, 0, '2025-03-03 11:00:00.432855+00', '2025-03-03 11:00:00.433137+00', -5363263617345047190, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge report 2025-03-03 06:00 CET"'),
	(20, 1, 0, '2025-03-03 11:00:00.442597+00', '2025-03-03 11:00:00.442617+00', -742075051826222800, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare limited-done"'),
	(20, 2, 1, '2025-03-03 11:00:00.443013+00', '2025-03-03 11:00:00.443013+00', -742075051826222800, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(20, 3, 1, '2025-03-03 11:00:00.443031+00', '2025-03-03 11:00:00.44331+00', -742075051826222800, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge limited-done"'),
	(22, 1, 0, '2025-03-03 11:00:00.455652+00', '2025-03-03 11:00:00.455652+00', -223441538664306626, NULL, NULL, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'publish', NULL, 'publish', 'state', '"open"'),
	(22, 2, 1, '2025-03-03 11:00:00.45618+00', '2025-03-03 11:00:00.45618+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'NOTE', '', 'pack', NULL, 'emit', 'progress', '"packed"'),
	(22, 3, 1, '2025-03-03 11:00:00.456409+00', '2025-03-03 11:00:00.456409+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'NOTE', '', 'pack', NULL, 'publish', 'parcel', '{"kilos":{"$decimal":"1.5"}}'),
	(22, 4, 1, '2025-03-03 11:00:00.455884+00', '2025-03-03 11:00:00.456599+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'pack', NULL, NULL, NULL, 'null'),
	(22, 5, 4, '2025-03-03 11:00:00.457199+00', '2025-03-03 11:00:00.457199+00', -4929579130468891899, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'receive', NULL, 'receive', 'note', NULL),
	(23, 1, 0, '2025-03-03 11:00:00.513708+00', '2025-03-03 11:00:00.513708+00', -223441538664306626, NULL, NULL, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'publish', NULL, 'publish', 'state', '"open"'),
	(23, 2, 1, '2025-03-03 11:00:00.513979+00', '2025-03-03 11:00:00.513979+00', -7833503709921256426, NULL, NULL, NULL, NULL, 0, 1, false, 'NOTE', '', 'pack', NULL, 'emit', 'progress', '"packed"'),
	(23, 5, 4, '2025-03-03 11:00:00.514978+00', '2025-03-03 11:00:00.514978+00', -4929579130468891899, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'receive', NULL, 'receive', 'note', NULL),
	(24, 2, 1, '2025-03-03 11:00:00.579046+00', '2025-03-03 11:00:00.579046+00', -923185275345688324, NULL, NULL, NULL, NULL, 0, 0, true, 'SUCCESS', '', 'send', NULL, 'send', 'note', 'null'),
	(23, 6, 4, '2025-03-03 11:00:00.580765+00', '2025-03-03 11:00:00.580765+00', -4929579130468891899, NULL, NULL, NULL, 2, 0, 0, false, 'SUCCESS', '', 'receive', NULL, 'receive', 'note', '"first"'),
	(23, 7, 6, '2025-03-03 11:00:00.581372+00', '2025-03-03 11:00:00.581372+00', 9118406191236815752, NULL, NULL, NULL, NULL, 1, 0, false, 'WAITING', '', 'receive', NULL, 'receive', 'approval', '1772535600.580976'),
	(25, 2, 1, '2025-03-03 11:00:00.594571+00', '2025-03-03 11:00:00.594571+00', 6997185272319192418, NULL, NULL, NULL, NULL, 0, 0, true, 'SUCCESS', '', 'send', NULL, 'send', 'note', 'null'),
	(25, 3, 2, '2025-03-03 11:00:00.594895+00', '2025-03-03 11:00:00.594895+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(22, 6, 4, '2025-03-03 11:00:00.596265+00', '2025-03-03 11:00:00.596265+00', -4929579130468891899, NULL, NULL, NULL, 4, 0, 0, false, 'SUCCESS', '', 'receive', NULL, 'receive', 'note', '"one"'),
	(22, 7, 6, '2025-03-03 11:00:00.597112+00', '2025-03-03 11:00:00.597112+00', 9118406191236815752, NULL, NULL, NULL, NULL, 1, 0, false, 'WAITING', '', 'receive', NULL, 'receive', 'approval', '1772535600.596749'),
	(22, 8, 6, '2025-03-03 11:00:00.599792+00', '2025-03-03 11:00:00.599792+00', 9118406191236815752, NULL, NULL, NULL, 7, 1, 0, false, 'SUCCESS', '', 'receive', NULL, 'receive', 'approval', '"sales"'),
	(22, 9, 8, '2025-03-03 11:00:00.600002+00', '2025-03-03 11:00:00.600002+00', -223441538664306626, NULL, NULL, NULL, NULL, 1, 0, false, 'SUCCESS', '', 'publish', NULL, 'publish', 'state', '"approved"'),
	(22, 10, 9, '2025-03-03 11:00:00.600197+00', '2025-03-03 11:00:00.600197+00', -2703929673782488002, NULL, NULL, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'emit', NULL, 'emit', 'progress', '"shipped"'),
	(22, 11, 10, '2025-03-03 11:00:00.600693+00', '2025-03-03 11:00:00.600693+00', -4929579130468891899, NULL, NULL, NULL, 5, 2, 0, false, 'SUCCESS', '', 'receive', NULL, 'receive', 'note', '"two"'),
	(22, 12, 11, '2025-03-03 11:00:00.600879+00', '2025-03-03 11:00:00.600879+00', -4929579130468891899, NULL, NULL, NULL, 6, 3, 0, false, 'SUCCESS', '', 'receive', NULL, 'receive', 'note', '"three"'),
	(22, 13, 12, '2025-03-03 11:00:00.601064+00', '2025-03-03 11:00:00.601064+00', 6192649758651074088, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(22, 14, 12, '2025-03-03 11:00:00.601064+00', '2025-03-03 11:00:00.601252+00', 6192649758651074088, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge order-done"'),
	(26, 1, 0, '2025-03-03 11:00:00.610704+00', '2025-03-03 11:00:00.610704+00', 9118406191236815752, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'receive', NULL, 'receive', 'approval', NULL),
	(27, 1, 0, '2025-03-03 11:00:00.674079+00', '2025-03-03 11:00:00.67411+00', 6803435704526026979, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare family-done"'),
	(27, 2, 1, '2025-03-03 11:00:00.676138+00', '2025-03-03 11:00:00.676138+00', -453340721182715352, NULL, -8510983884636556190, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'batch', NULL, 'spawn', 'family-done/spawned', '"family-done/spawned"'),
	(28, 1, 0, '2025-03-03 11:00:00.676321+00', '2025-03-03 11:00:00.676331+00', -453340721182715352, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["family-done spawned"]'),
	(28, 2, 1, '2025-03-03 11:00:00.676606+00', '2025-03-03 11:00:00.676606+00', -1226640820495589211, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(28, 3, 1, '2025-03-03 11:00:00.676608+00', '2025-03-03 11:00:00.676778+00', -1226640820495589211, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge family-done spawned"'),
	(24, 1, 0, '2025-03-03 11:00:00.577074+00', '2025-03-03 11:00:00.577367+00', -3082658205751339429, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'book', NULL, 'transaction', NULL, 'null'),
	(25, 1, 0, '2025-03-03 11:00:00.593505+00', '2025-03-03 11:00:00.593694+00', 3060013448158589679, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'book', NULL, 'transaction', NULL, 'null'),
	(27, 3, 2, '2025-03-03 11:00:00.678173+00', '2025-03-03 11:00:00.678173+00', 2881624181873228710, NULL, -1927990694073930370, NULL, NULL, 0, 0, false, 'WAITING', '', 'guardian', NULL, 'child', 'family-done~child27.e53e66adbd76ed7e', '"family-done~child27.e53e66adbd76ed7e"'),
	(29, 1, 0, '2025-03-03 11:00:00.680946+00', '2025-03-03 11:00:00.680946+00', 2881624181873228710, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'WAITING', '', 'bill', NULL, 'child', 'family-done~child29.c00b5626d5add1ac', '"family-done~child29.c00b5626d5add1ac"'),
	(30, 1, 0, '2025-03-03 11:00:00.681751+00', '2025-03-03 11:00:00.681773+00', 2881624181873228710, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare family-done grandchild"'),
	(30, 2, 1, '2025-03-03 11:00:00.682199+00', '2025-03-03 11:00:00.682199+00', 2881624181873228710, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(30, 3, 1, '2025-03-03 11:00:00.68217+00', '2025-03-03 11:00:00.682437+00', 2881624181873228710, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge family-done grandchild"'),
	(29, 2, 0, '2025-03-03 11:00:00.684216+00', '2025-03-03 11:00:00.684216+00', 2881624181873228710, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'bill', NULL, 'child', 'family-done~child29.c00b5626d5add1ac', '"charge family-done grandchild"'),
	(27, 4, 2, '2025-03-03 11:00:00.685241+00', '2025-03-03 11:00:00.685241+00', 2881624181873228710, NULL, -1927990694073930370, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'guardian', NULL, 'child', 'family-done~child27.e53e66adbd76ed7e', '"charge family-done grandchild"'),
	(27, 5, 4, '2025-03-03 11:00:00.685455+00', '2025-03-03 11:00:00.685455+00', -8510983884636556190, NULL, -8510983884636556190, NULL, NULL, 1, 0, false, 'WAITING', '', 'batch', NULL, 'child', 'family-done/spawned', NULL),
	(27, 6, 4, '2025-03-03 11:00:00.685859+00', '2025-03-03 11:00:00.685859+00', -8510983884636556190, NULL, -8510983884636556190, NULL, NULL, 1, 0, false, 'SUCCESS', '', 'batch', NULL, 'child', 'family-done/spawned', '["charge family-done spawned"]'),
	(31, 1, 0, '2025-03-03 11:00:00.696223+00', '2025-03-03 11:00:00.696249+00', -2481201663518186121, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare family-anew"'),
	(31, 2, 1, '2025-03-03 11:00:00.697152+00', '2025-03-03 11:00:00.697152+00', 7904528391127762634, NULL, -8510983884636556190, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'batch', NULL, 'spawn', 'family-anew/spawned', '"family-anew/spawned"'),
	(32, 1, 0, '2025-03-03 11:00:00.69756+00', '2025-03-03 11:00:00.69757+00', 7904528391127762634, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["sleep","family-anew spawned"]'),
	(32, 2, 1, '2025-03-03 11:00:00.697953+00', '2025-03-03 11:00:00.697953+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(31, 3, 2, '2025-03-03 11:00:00.698804+00', '2025-03-03 11:00:00.698804+00', -8205182666116548373, NULL, -1927990694073930370, NULL, NULL, 0, 0, false, 'WAITING', '', 'guardian', NULL, 'child', 'family-anew~child31.e53e66adbd76ed7e', '"family-anew~child31.e53e66adbd76ed7e"'),
	(33, 1, 0, '2025-03-03 11:00:00.699499+00', '2025-03-03 11:00:00.699499+00', -8205182666116548373, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'WAITING', '', 'bill', NULL, 'child', 'family-anew~child33.c00b5626d5add1ac', '"family-anew~child33.c00b5626d5add1ac"'),
	(34, 1, 0, '2025-03-03 11:00:00.699917+00', '2025-03-03 11:00:00.699936+00', -8205182666116548373, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare family-anew grandchild"'),
	(34, 2, 1, '2025-03-03 11:00:00.700151+00', '2025-03-03 11:00:00.700151+00', -8205182666116548373, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(34, 3, 1, '2025-03-03 11:00:00.700145+00', '2025-03-03 11:00:00.70034+00', -8205182666116548373, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge family-anew grandchild"'),
	(33, 2, 0, '2025-03-03 11:00:00.701304+00', '2025-03-03 11:00:00.701304+00', -8205182666116548373, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'bill', NULL, 'child', 'family-anew~child33.c00b5626d5add1ac', '"charge family-anew grandchild"'),
	(31, 4, 2, '2025-03-03 11:00:00.702229+00', '2025-03-03 11:00:00.702229+00', -8205182666116548373, NULL, -1927990694073930370, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'guardian', NULL, 'child', 'family-anew~child31.e53e66adbd76ed7e', '"charge family-anew grandchild"'),
	(31, 5, 4, '2025-03-03 11:00:00.702427+00', '2025-03-03 11:00:00.702427+00', -8510983884636556190, NULL, -8510983884636556190, NULL, NULL, 1, 0, false, 'WAITING', '', 'batch', NULL, 'child', 'family-anew/spawned', NULL),
	(35, 4294967297, 0, '2025-03-03 11:00:00.776601+00', '2025-03-03 11:00:00.776651+00', -2481201663518186121, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare family-anew"'),
	(35, 4294967298, 4294967297, '2025-03-03 11:00:00.788236+00', '2025-03-03 11:00:00.788236+00', 7904528391127762634, NULL, -8510983884636556190, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'batch', NULL, 'spawn', 'family-anew/spawned~fork37', '"family-anew/spawned~fork37"'),
	(37, 4294967297, 0, '2025-03-03 11:00:00.788459+00', '2025-03-03 11:00:00.788476+00', 7904528391127762634, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["sleep","family-anew spawned"]'),
	(37, 4294967298, 4294967297, '2025-03-03 11:00:00.788807+00', '2025-03-03 11:00:00.788807+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(35, 4294967299, 4294967298, '2025-03-03 11:00:00.791309+00', '2025-03-03 11:00:00.791309+00', -8205182666116548373, NULL, -1927990694073930370, NULL, NULL, 0, 0, false, 'WAITING', '', 'guardian', NULL, 'child', 'family-anew~child31.e53e66adbd76ed7e~fork39', '"family-anew~child31.e53e66adbd76ed7e~fork39"'),
	(39, 4294967297, 0, '2025-03-03 11:00:00.793555+00', '2025-03-03 11:00:00.793555+00', -8205182666116548373, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'WAITING', '', 'bill', NULL, 'child', 'family-anew~child33.c00b5626d5add1ac~fork41', '"family-anew~child33.c00b5626d5add1ac~fork41"'),
	(41, 4294967297, 0, '2025-03-03 11:00:00.794076+00', '2025-03-03 11:00:00.794117+00', -8205182666116548373, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare family-anew grandchild"'),
	(39, 4294967298, 0, '2025-03-03 11:00:00.79475+00', '2025-03-03 11:00:00.79475+00', -8205182666116548373, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'bill', NULL, 'child', 'family-anew~child33.c00b5626d5add1ac~fork41', '"charge family-anew grandchild"'),
	(35, 4294967300, 4294967298, '2025-03-03 11:00:00.796139+00', '2025-03-03 11:00:00.796139+00', -8205182666116548373, NULL, -1927990694073930370, NULL, NULL, 0, 0, false, 'SUCCESS', '', 'guardian', NULL, 'child', 'family-anew~child31.e53e66adbd76ed7e~fork39', '"charge family-anew grandchild"'),
	(35, 4294967301, 4294967300, '2025-03-03 11:00:00.796373+00', '2025-03-03 11:00:00.796373+00', -8510983884636556190, NULL, -8510983884636556190, NULL, NULL, 1, 0, false, 'WAITING', '', 'batch', NULL, 'child', 'family-anew/spawned~fork37', NULL),
	(43, 1, 0, '2025-03-03 11:00:00.860822+00', '2025-03-03 11:00:00.860822+00', -222286757556793530, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'WAITING', '', 'bill', NULL, 'child', 'failed-by-child~child43.c00b5626d5add1ac', '"failed-by-child~child43.c00b5626d5add1ac"'),
	(44, 1, 0, '2025-03-03 11:00:00.861009+00', '2025-03-03 11:00:00.86103+00', -222286757556793530, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare failed-child"'),
	(44, 2, 1, '2025-03-03 11:00:00.861271+00', '2025-03-03 11:00:00.861271+00', -222286757556793530, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(44, 3, 1, '2025-03-03 11:00:00.861304+00', '2025-03-03 11:00:00.861714+00', -222286757556793530, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for failed-child","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for failed-child"],"traceback":"Scrubbed"}'),
	(43, 2, 0, '2025-03-03 11:00:00.863027+00', '2025-03-03 11:00:00.863027+00', -222286757556793530, NULL, -4608495068889886292, NULL, NULL, 0, 0, false, 'ERROR', '', 'bill', NULL, 'child', 'failed-by-child~child43.c00b5626d5add1ac', '{"type":"ConnectionError","message":"503 for failed-child","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for failed-child"],"traceback":"Scrubbed"}'),
	(45, 1, 0, '2025-03-03 11:00:00.871626+00', '2025-03-03 11:00:00.871626+00', -7833503709921256426, NULL, -6638661535160910693, NULL, NULL, 0, 0, false, 'WAITING', '', 'hopeless', NULL, 'child', 'handled-child~child45.a3debc81c4af3c9b', '"handled-child~child45.a3debc81c4af3c9b"'),
	(45, 2, 0, '2025-03-03 11:00:00.872675+00', '2025-03-03 11:00:00.872675+00', -7833503709921256426, NULL, -6638661535160910693, NULL, NULL, 0, 0, false, 'ERROR', '', 'hopeless', NULL, 'child', 'handled-child~child45.a3debc81c4af3c9b', '{"type":"ValueError","message":"no stock","classes":["builtins:ValueError","builtins:Exception"],"fields":{},"args":["no stock"],"traceback":"Scrubbed"}'),
	(45, 3, 2, '2025-03-03 11:00:00.873083+00', '2025-03-03 11:00:00.873083+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(47, 1, 0, '2025-03-03 11:00:00.882648+00', '2025-03-03 11:00:00.882648+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(48, 1, 0, '2025-03-03 11:00:00.893801+00', '2025-03-03 11:00:00.893822+00', -4234222107455792122, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare forked-twice"'),
	(48, 2, 1, '2025-03-03 11:00:00.89404+00', '2025-03-03 11:00:00.89404+00', -4234222107455792122, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(48, 3, 1, '2025-03-03 11:00:00.894053+00', '2025-03-03 11:00:00.89441+00', -4234222107455792122, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for forked-twice","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for forked-twice"],"traceback":"Scrubbed"}'),
	(49, 4294967297, 1, '2025-03-03 11:00:00.905767+00', '2025-03-03 11:00:00.905767+00', -4234222107455792122, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(49, 4294967298, 1, '2025-03-03 11:00:00.905782+00', '2025-03-03 11:00:00.906291+00', -4234222107455792122, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for forked-twice","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for forked-twice"],"traceback":"Scrubbed"}'),
	(51, 8589934593, 1, '2025-03-03 11:00:00.9182+00', '2025-03-03 11:00:00.9182+00', -4234222107455792122, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(51, 8589934594, 1, '2025-03-03 11:00:00.918197+00', '2025-03-03 11:00:00.918423+00', -4234222107455792122, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge forked-twice"'),
	(55, 1, 0, '2025-03-03 11:00:00.948375+00', '2025-03-03 11:00:00.948395+00', -7508345462002282726, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare settled-with-result"'),
	(55, 2, 1, '2025-03-03 11:00:00.94862+00', '2025-03-03 11:00:00.94862+00', -7508345462002282726, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(55, 3, 1, '2025-03-03 11:00:00.948642+00', '2025-03-03 11:00:00.949018+00', -7508345462002282726, NULL, NULL, NULL, NULL, 0, 1, true, 'UNKNOWN', '', 'charge', NULL, NULL, NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(56, 4294967297, 1, '2025-03-03 11:00:00.95867+00', '2025-03-03 11:00:00.95867+00', NULL, NULL, NULL, NULL, NULL, 0, 0, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"supplied"'),
	(58, 1, 0, '2025-03-03 11:00:00.971211+00', '2025-03-03 11:00:00.971232+00', 7361323207820956256, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare settled-with-rerun"'),
	(58, 2, 1, '2025-03-03 11:00:00.971457+00', '2025-03-03 11:00:00.971457+00', 7361323207820956256, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(58, 3, 1, '2025-03-03 11:00:00.971476+00', '2025-03-03 11:00:00.971861+00', 7361323207820956256, NULL, NULL, NULL, NULL, 0, 1, true, 'UNKNOWN', '', 'charge', NULL, NULL, NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(59, 4294967297, 1, '2025-03-03 11:00:00.982841+00', '2025-03-03 11:00:00.982841+00', 7361323207820956256, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(59, 4294967298, 1, '2025-03-03 11:00:00.982818+00', '2025-03-03 11:00:00.983064+00', 7361323207820956256, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge settled-with-rerun"'),
	(61, 1, 0, '2025-03-03 11:00:00.993738+00', '2025-03-03 11:00:00.993756+00', -7141866608085643975, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare repeat-failed"'),
	(61, 2, 1, '2025-03-03 11:00:00.993974+00', '2025-03-03 11:00:00.993974+00', -7141866608085643975, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(61, 3, 1, '2025-03-03 11:00:00.993971+00', '2025-03-03 11:00:00.99416+00', -7141866608085643975, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge repeat-failed"'),
	(62, 4294967297, 0, '2025-03-03 11:00:01.005775+00', '2025-03-03 11:00:01.005793+00', -7141866608085643975, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare repeat-failed"'),
	(62, 4294967298, 4294967297, '2025-03-03 11:00:01.006231+00', '2025-03-03 11:00:01.006231+00', -7141866608085643975, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(62, 4294967299, 4294967297, '2025-03-03 11:00:01.006238+00', '2025-03-03 11:00:01.006574+00', -7141866608085643975, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for repeat-failed","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for repeat-failed"],"traceback":"Scrubbed"}'),
	(64, 1, 0, '2025-03-03 11:00:01.017431+00', '2025-03-03 11:00:01.017441+00', -4956803923855565496, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["second-call"]'),
	(64, 2, 1, '2025-03-03 11:00:01.017658+00', '2025-03-03 11:00:01.017658+00', -4194104795978601257, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(64, 3, 1, '2025-03-03 11:00:01.017667+00', '2025-03-03 11:00:01.017981+00', -4194104795978601257, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for second-call","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for second-call"],"traceback":"Scrubbed"}'),
	(64, 4, 3, '2025-03-03 11:00:01.01825+00', '2025-03-03 11:00:01.01825+00', -4194104795978601257, 3, NULL, 3, NULL, 1, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(64, 5, 3, '2025-03-03 11:00:01.018243+00', '2025-03-03 11:00:01.018436+00', -4194104795978601257, 3, NULL, 3, NULL, 1, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge second-call"'),
	(65, 1, 0, '2025-03-03 11:00:01.028153+00', '2025-03-03 11:00:01.028161+00', 5852822330920001653, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["b1"]'),
	(65, 2, 1, '2025-03-03 11:00:01.028382+00', '2025-03-03 11:00:01.028382+00', 8796950653703783722, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(65, 3, 1, '2025-03-03 11:00:01.028378+00', '2025-03-03 11:00:01.028571+00', 8796950653703783722, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge b1"'),
	(66, 4294967297, 0, '2025-03-03 11:00:01.040277+00', '2025-03-03 11:00:01.040286+00', 5852822330920001653, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["sleep","b1","b2"]'),
	(66, 4294967298, 4294967297, '2025-03-03 11:00:01.040511+00', '2025-03-03 11:00:01.040511+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(68, 1, 0, '2025-03-03 11:00:01.050868+00', '2025-03-03 11:00:01.050877+00', 8819231389308695339, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["c1"]'),
	(68, 2, 1, '2025-03-03 11:00:01.051084+00', '2025-03-03 11:00:01.051084+00', -9046483595853508940, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(68, 3, 1, '2025-03-03 11:00:01.051079+00', '2025-03-03 11:00:01.051263+00', -9046483595853508940, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge c1"'),
	(69, 4294967297, 0, '2025-03-03 11:00:01.062945+00', '2025-03-03 11:00:01.062954+00', 8819231389308695339, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["c1","sleep","c2"]'),
	(69, 4294967298, 4294967297, '2025-03-03 11:00:01.063199+00', '2025-03-03 11:00:01.063199+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(71, 1, 0, '2025-03-03 11:00:01.073957+00', '2025-03-03 11:00:01.073966+00', -7947204644297895898, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["d1","d2","d3"]'),
	(71, 2, 1, '2025-03-03 11:00:01.074192+00', '2025-03-03 11:00:01.074192+00', -7272047027385355145, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(71, 3, 1, '2025-03-03 11:00:01.074187+00', '2025-03-03 11:00:01.074388+00', -7272047027385355145, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge d1"'),
	(71, 4, 3, '2025-03-03 11:00:01.074591+00', '2025-03-03 11:00:01.074591+00', 6235752617508904506, NULL, NULL, NULL, NULL, 1, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(71, 5, 3, '2025-03-03 11:00:01.074589+00', '2025-03-03 11:00:01.074768+00', 6235752617508904506, NULL, NULL, NULL, NULL, 1, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge d2"'),
	(71, 6, 5, '2025-03-03 11:00:01.074962+00', '2025-03-03 11:00:01.074962+00', 3750234055289426684, NULL, NULL, NULL, NULL, 2, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(71, 7, 5, '2025-03-03 11:00:01.074959+00', '2025-03-03 11:00:01.075134+00', 3750234055289426684, NULL, NULL, NULL, NULL, 2, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge d3"'),
	(72, 4294967297, 0, '2025-03-03 11:00:01.085742+00', '2025-03-03 11:00:01.085751+00', -7947204644297895898, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["d3","d1","sleep","d2","d4"]'),
	(72, 4294967298, 4294967297, '2025-03-03 11:00:01.086165+00', '2025-03-03 11:00:01.086165+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(74, 1, 0, '2025-03-03 11:00:01.096548+00', '2025-03-03 11:00:01.096556+00', 2633928307422177200, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["e1"]'),
	(74, 2, 1, '2025-03-03 11:00:01.096773+00', '2025-03-03 11:00:01.096773+00', -720423294604594782, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(74, 3, 1, '2025-03-03 11:00:01.096788+00', '2025-03-03 11:00:01.097115+00', -720423294604594782, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for e1","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for e1"],"traceback":"Scrubbed"}'),
	(74, 4, 3, '2025-03-03 11:00:01.097363+00', '2025-03-03 11:00:01.097363+00', -720423294604594782, 3, NULL, 3, NULL, 1, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(74, 5, 3, '2025-03-03 11:00:01.097359+00', '2025-03-03 11:00:01.097553+00', -720423294604594782, 3, NULL, 3, NULL, 1, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge e1"'),
	(75, 4294967297, 0, '2025-03-03 11:00:01.108365+00', '2025-03-03 11:00:01.108374+00', 2633928307422177200, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'plan', NULL, NULL, NULL, '["e1","sleep","e2"]'),
	(75, 4294967298, 4294967297, '2025-03-03 11:00:01.108627+00', '2025-03-03 11:00:01.108627+00', -6215175195145305139, NULL, NULL, NULL, NULL, 0, 0, false, 'WAITING', '', 'sleep', NULL, 'sleep', NULL, '1743465600.0'),
	(77, 1, 0, '2025-03-03 11:00:01.11973+00', '2025-03-03 11:00:01.119749+00', -7284251270581274522, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare cut-not-started"'),
	(77, 2, 1, '2025-03-03 11:00:01.119992+00', '2025-03-03 11:00:01.119992+00', -7284251270581274522, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(77, 3, 1, '2025-03-03 11:00:01.119988+00', '2025-03-03 11:00:01.120179+00', -7284251270581274522, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge cut-not-started"'),
	(78, 1, 0, '2025-03-03 11:00:01.13082+00', '2025-03-03 11:00:01.130838+00', 6741664269038123437, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare repeat-not-started"'),
	(78, 2, 1, '2025-03-03 11:00:01.131053+00', '2025-03-03 11:00:01.131053+00', 6741664269038123437, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(78, 3, 1, '2025-03-03 11:00:01.131047+00', '2025-03-03 11:00:01.13124+00', 6741664269038123437, NULL, NULL, NULL, NULL, 0, 1, true, 'SUCCESS', '', 'charge', NULL, NULL, NULL, '"charge repeat-not-started"'),
	(79, 1, 0, '2025-03-03 11:00:01.142006+00', '2025-03-03 11:00:01.142025+00', -4657195563055490472, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare withdrawn"'),
	(79, 2, 1, '2025-03-03 11:00:01.142242+00', '2025-03-03 11:00:01.142242+00', -4657195563055490472, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(79, 3, 1, '2025-03-03 11:00:01.142253+00', '2025-03-03 11:00:01.142574+00', -4657195563055490472, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for withdrawn","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for withdrawn"],"traceback":"Scrubbed"}'),
	(80, 1, 0, '2025-03-03 11:00:01.15343+00', '2025-03-03 11:00:01.153448+00', -7777441314619351760, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare new-input"'),
	(80, 2, 1, '2025-03-03 11:00:01.153665+00', '2025-03-03 11:00:01.153665+00', -7777441314619351760, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(80, 3, 1, '2025-03-03 11:00:01.153676+00', '2025-03-03 11:00:01.153991+00', -7777441314619351760, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for new-input","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for new-input"],"traceback":"Scrubbed"}'),
	(81, 1, 0, '2025-03-03 11:00:01.164211+00', '2025-03-03 11:00:01.16423+00', 362657921525671438, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare member-0"'),
	(81, 2, 1, '2025-03-03 11:00:01.164455+00', '2025-03-03 11:00:01.164455+00', 362657921525671438, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(81, 3, 1, '2025-03-03 11:00:01.164464+00', '2025-03-03 11:00:01.16478+00', 362657921525671438, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for member-0","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-0"],"traceback":"Scrubbed"}'),
	(82, 1, 0, '2025-03-03 11:00:01.175638+00', '2025-03-03 11:00:01.175656+00', -144533522604002538, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare member-1"'),
	(82, 2, 1, '2025-03-03 11:00:01.176015+00', '2025-03-03 11:00:01.176015+00', -144533522604002538, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(82, 3, 1, '2025-03-03 11:00:01.175891+00', '2025-03-03 11:00:01.17643+00', -144533522604002538, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for member-1","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-1"],"traceback":"Scrubbed"}'),
	(83, 1, 0, '2025-03-03 11:00:01.187237+00', '2025-03-03 11:00:01.187255+00', -371792063938232777, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare member-2"'),
	(83, 2, 1, '2025-03-03 11:00:01.187476+00', '2025-03-03 11:00:01.187476+00', -371792063938232777, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(83, 3, 1, '2025-03-03 11:00:01.187484+00', '2025-03-03 11:00:01.187794+00', -371792063938232777, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for member-2","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-2"],"traceback":"Scrubbed"}'),
	(84, 1, 0, '2025-03-03 11:00:01.198623+00', '2025-03-03 11:00:01.198641+00', 4312805843740081447, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare held"'),
	(84, 2, 1, '2025-03-03 11:00:01.198857+00', '2025-03-03 11:00:01.198857+00', 4312805843740081447, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(84, 3, 1, '2025-03-03 11:00:01.19887+00', '2025-03-03 11:00:01.199177+00', 4312805843740081447, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for held","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for held"],"traceback":"Scrubbed"}'),
	(85, 4294967297, 1, '2025-03-03 11:00:01.219766+00', '2025-03-03 11:00:01.219766+00', 362657921525671438, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL),
	(85, 4294967298, 1, '2025-03-03 11:00:01.219782+00', '2025-03-03 11:00:01.220163+00', 362657921525671438, NULL, NULL, NULL, NULL, 0, 1, true, 'ERROR', '', 'charge', NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for member-0","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-0"],"traceback":"Scrubbed"}'),
	(90, 1, 0, '2025-03-03 11:00:01.351487+00', '2025-03-03 11:00:01.351535+00', -2927271026090947301, NULL, NULL, NULL, NULL, 0, 1, false, 'SUCCESS', '', 'prepare', NULL, NULL, NULL, '"prepare dead-in-charge"'),
	(90, 2, 1, '2025-03-03 11:00:01.354569+00', '2025-03-03 11:00:01.354569+00', -2927271026090947301, NULL, NULL, NULL, NULL, 0, 1, true, 'STARTED', '', 'charge', NULL, NULL, NULL, NULL);

INSERT INTO forkflow.fork_request OVERRIDING SYSTEM VALUE VALUES
	(1, '2025-03-03 11:00:00.764811+00', '8eb774457013ecf8cbf7f515459ffd99', 'operator', NULL, NULL, '{"from_step":"prepare","every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{31}', '{}', NULL),
	(2, '2025-03-03 11:00:00.904083+00', '4758c64775eb189e65eaf330941b4ade', 'operator', 'first try', NULL, '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{48}', '{}', NULL),
	(3, '2025-03-03 11:00:00.916679+00', '43d04b54c7d301acb1fab9144ec09ed0', 'operator', NULL, NULL, '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{49}', '{}', NULL),
	(4, '2025-03-03 11:00:00.929164+00', '72d647acd374c93f0a8c74e82b415271', 'operator', NULL, NULL, '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":true,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{5}', '{}', NULL),
	(5, '2025-03-03 11:00:00.95867+00', '1ec634436b8ba5f0b34e04714b0ad62b', 'operator', NULL, NULL, '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":["charge"]}', '{55}', '{"settled-with-result":{"results":{"charge":"\"supplied\""},"input":null}}', NULL),
	(6, '2025-03-03 11:00:00.981401+00', 'd5e1f92dd4b0ba4cd2e02ea74e229703', 'operator', NULL, NULL, '{"from_step":null,"every_call":false,"rerun":["charge"],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{58}', '{}', NULL),
	(7, '2025-03-03 11:00:01.00437+00', 'cdf4256cc330b21ecf18cdc0d860bb1c', 'operator', NULL, NULL, '{"from_step":"prepare","every_call":false,"rerun":["charge"],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{61}', '{}', NULL),
	(8, '2025-03-03 11:00:01.038769+00', 'c7ac7dd039a4c5bdb41cbbeaab289524', 'operator', NULL, NULL, '{"from_step":"plan","every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{65}', '{}', NULL),
	(9, '2025-03-03 11:00:01.061414+00', 'c371c53f0f5afc6f934771574099839c', 'operator', NULL, NULL, '{"from_step":"plan","every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{68}', '{}', NULL),
	(10, '2025-03-03 11:00:01.084272+00', '4d96995651d891eb7e6236464ad1fe68', 'operator', NULL, NULL, '{"from_step":"plan","every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{71}', '{}', NULL),
	(11, '2025-03-03 11:00:01.106737+00', '8978871ecae58aea709d8d30dadd85c3', 'operator', NULL, NULL, '{"from_step":"plan","every_call":false,"rerun":[],"discard":["charge"],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{74}', '{}', NULL),
	(12, '2025-03-03 11:00:01.209278+00', 'd055d833483d58f3ad3415fb6030eb0d', 'operator', 'The provider is back', '{"status":["ERROR"],"id_prefix":"member-"}', '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":["ERROR"],"input":false,"results":[]}', NULL, '{}', '{"bill":{"v1":"v1"}}'),
	(13, '2025-03-03 11:00:01.278679+00', '1f26f2787f5b20f676ec3809ff83efe7', 'operator', 'The provider is back', '{"status":["ERROR"],"id_prefix":"held"}', '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":["ERROR"],"input":false,"results":[]}', NULL, '{}', '{"bill":{"v1":"v1"}}'),
	(14, '2025-03-03 11:00:01.360132+00', 'c16a514010b319c4b49ea87bd4b3dad3', 'operator', NULL, NULL, '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{7}', '{}', NULL),
	(15, '2025-03-03 11:00:01.361393+00', 'd7d1e7b43f8091214a6cdfa37be977d1', 'operator', NULL, NULL, '{"from_step":"prepare","every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{77}', '{}', NULL),
	(16, '2025-03-03 11:00:01.362457+00', '453e84ce0097005723412a31c6a172c5', 'operator', NULL, NULL, '{"from_step":"prepare","every_call":false,"rerun":["charge"],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{78}', '{}', NULL),
	(17, '2025-03-03 11:00:01.363463+00', '26973f6ba89ea77d7ef460058d2bdf38', 'operator', NULL, NULL, '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":true,"branch":false,"version":null,"cancel":false,"statuses":null,"input":true,"results":[]}', '{80}', '{"new-input":{"results":{},"input":"[{\"subject\":\"corrected\"},[]]"}}', NULL),
	(18, '2025-03-03 11:00:01.365331+00', 'e785108b17f45388d04c5f42e5d0037a', 'operator', NULL, NULL, '{"from_step":null,"every_call":false,"rerun":[],"discard":[],"trust_checkpoints":false,"branch":false,"version":null,"cancel":false,"statuses":null,"input":false,"results":[]}', '{79}', '{}', NULL);

INSERT INTO forkflow.message OVERRIDING SYSTEM VALUE VALUES
	(1, 16, 1, '2025-03-03 11:00:00.298719+00', 'account', '2e2090c57f0e4c4ea7811df0b7649b85', '{"$class":"Account","customer":{"$class":"Customer","name":"Zoë","since":{"$date":"2020-02-29"},"tier":{"$enum":["Tier","free"]},"$unset":["tier"]},"places":{"home":{"$class":"Point","x":1,"y":2}},"means":[{"$class":"Card","number":"1"},{"$class":"Voucher","number":"2"}],"labels":["paid",{"$enum":["Tier","paid"]}],"balance":{"$decimal":"0"}}'),
	(2, 23, 2, '2025-03-03 11:00:00.578335+00', 'note', '350a24b7-f815-4625-b5aa-5b8d5e18bd7b', '"first"'),
	(3, 23, 3, '2025-03-03 11:00:00.58769+00', 'note', 'second', '"second"'),
	(4, 22, 4, '2025-03-03 11:00:00.594386+00', 'note', 'b356da12-1c27-44ff-b379-19c133be867c', '"one"'),
	(5, 22, 5, '2025-03-03 11:00:00.598801+00', 'note', '7e1fdf88d7b14f4cbe1f99ac8c172818', '"two"'),
	(6, 22, 6, '2025-03-03 11:00:00.598924+00', 'note', '3c2b4d0b04b4405086840054578d399e', '"three"'),
	(7, 22, 7, '2025-03-03 11:00:00.599075+00', 'approval', '233ff1a18ce64f7f966dd014a61ce948', '"sales"'),
	(8, 26, NULL, '2025-03-03 11:59:00.000498+00', 'approval', '70b22d95d3c44fce930facfc01a6c14c', '"sales"');

INSERT INTO forkflow.migration VALUES
	(1, '2025-03-03 09:00:00+00');

INSERT INTO forkflow.queue VALUES
	('limited', true, 3, 100, '00:01:00', 1, NULL, NULL, DEFAULT, 4, '{''name'': ''limited'', ''concurrency'': 2, ''rate'': 100, ''period'': 60.0, ''key_concurrency'': 1, ''key_rate'': None, ''key_period'': None}');

INSERT INTO forkflow.queue_start VALUES
	('limited', '2025-03-03 11:00:00.438649+00', 'tenant', 1);

INSERT INTO forkflow.recovery VALUES
	(12, '{"canary":1,"canary_timeout":600.0,"max_failure_rate":0.05,"rate":null,"hold_before":null}', true, false, '1 of 1 forks failed again, which is more than 5%.', false, '2025-03-03 11:10:01.209278+00', 1, '2025-03-03 11:00:01.223219+00', '2025-03-03 09:00:00+00', 0, 0, NULL, false),
	(13, '{"canary":null,"canary_timeout":600.0,"max_failure_rate":null,"rate":null,"hold_before":"charge"}', false, false, NULL, false, NULL, 1, '2025-03-03 11:00:01.288674+00', '2025-03-03 09:00:00+00', 0, 0, 'charge', false);

INSERT INTO forkflow.recovery_chunk VALUES
	(12, -1, 2, NULL, NULL, NULL, NULL, '{82,83}'),
	(13, 0, 1, '{[87,88)}', NULL, NULL, NULL, '{84}'),
	(12, 0, 1, '{[85,86)}', NULL, '{0,1,0,0}', NULL, '{81}');

INSERT INTO forkflow.run VALUES
	(1, '2025-03-03 09:00:00.067367+00', 0, 0, false, false, false, 'timed-out', 'await_approval', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 09:00:00.069682+00', '2025-03-03 11:00:00.142646+00', NULL, NULL, NULL, NULL, NULL, '01:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -2816523929877915659, 4759998199511010407, NULL, NULL, NULL, NULL, '{"subject":"timed-out"}', NULL, '{"type":"WorkflowTimeout","message":"Workflow ''timed-out'' ran past its timeout. A fork gets a new deadline.","classes":["forkflow.errors:WorkflowTimeout","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["Workflow ''timed-out'' ran past its timeout. A fork gets a new deadline."],"traceback":"Scrubbed"}'),
	(2, '2025-03-03 11:00:00.150003+00', 3, 0, false, false, false, 'succeeded', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.150784+00', '2025-03-03 11:00:00.152361+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 7662382386500053201, NULL, NULL, NULL, NULL, '{"region":"eu","cents":{"$decimal":"1.50"}}', '{"subject":"succeeded"}', '"charge succeeded"', NULL),
	(3, '2025-03-03 11:00:00.161599+00', 0, 0, false, false, false, 'delayed', 'bill', 'default', '', 'PENDING', '', NULL, NULL, NULL, NULL, '2025-03-13 11:00:00.161599+00', NULL, NULL, 'delayed', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"delayed"}', NULL, NULL),
	(4, '2025-03-03 11:00:00.162171+00', 0, 0, false, false, false, 'sleeping', 'trial', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.16249+00', NULL, '2025-04-02 11:00:00.168709+00', '00:00:00', NULL, NULL, NULL, '8760:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"sleeping"}', NULL, NULL),
	(5, '2025-03-03 11:00:00.173051+00', 0, 0, false, false, false, 'failed', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.173492+00', '2025-03-03 11:00:00.175084+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, 2305170170856491576, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"failed"}', NULL, '{"type":"ConnectionError","message":"503 for failed","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for failed"],"traceback":"Scrubbed"}'),
	(6, '2025-03-03 11:00:00.184049+00', 0, 0, false, false, false, 'zażółć-顧客-🐢', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.184454+00', '2025-03-03 11:00:00.185815+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, -6452874143194557469, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"zażółć-顧客-🐢"}', NULL, '{"type":"ConnectionError","message":"503 for zażółć-顧客-🐢","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for zażółć-顧客-🐢"],"traceback":"Scrubbed"}'),
	(7, '2025-03-03 11:00:00.194917+00', 0, 0, false, false, false, 'long-é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.195318+00', '2025-03-03 11:00:00.196889+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, -3722006377168615818, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"long"}', NULL, '{"type":"ConnectionError","message":"503 for long","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for long"],"traceback":"Scrubbed"}'),
	(8, '2025-03-03 11:00:00.20578+00', 0, 0, false, false, false, 'back-off-fetch', 'pay', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.206314+00', NULL, '2025-03-10 11:00:00.207089+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"back-off-fetch"}', NULL, NULL),
	(9, '2025-03-03 11:00:00.217509+00', 0, 0, false, false, false, 'back-off-pay_out', 'pay', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.217892+00', NULL, '2025-03-10 11:00:00.219024+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"back-off-pay_out"}', NULL, NULL),
	(10, '2025-03-03 11:00:00.228339+00', 0, 0, false, false, true, 'cancelled-in-once', 'bill', 'default', 'v1', 'CANCELLED', '', NULL, NULL, '2025-03-03 11:00:00.228716+00', '2025-03-03 11:00:00.240274+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"cancelled-in-once"}', NULL, NULL),
	(11, '2025-03-03 11:00:00.241446+00', 0, 0, false, false, false, 'unknown-took-effect', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.242106+00', '2025-03-03 11:00:00.244072+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4181997763243150258, 7659486004830708627, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"unknown-took-effect"}', NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(13, '2025-03-03 11:00:00.263948+00', 0, 0, false, false, false, 'before-patch', 'offer', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.264474+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"before-patch"}', NULL, NULL),
	(14, '2025-03-03 11:00:00.275012+00', 0, 0, false, false, false, 'after-patch', 'offer', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.27538+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"after-patch"}', NULL, NULL),
	(17, '2025-03-03 11:00:00.31051+00', 0, 0, false, false, false, 'timers', 'timers', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.310936+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"timers"}', NULL, NULL),
	(18, '2025-03-03 11:00:00.41856+00', 0, 0, false, false, false, 'parallel', 'parallel', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.418977+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"parallel"}', NULL, NULL),
	(20, '2025-03-03 11:00:00.435351+00', 0, 0, false, false, false, 'limited-done', 'bill', 'limited', 'v1', 'SUCCESS', 'tenant', NULL, NULL, '2025-03-03 11:00:00.438649+00', '2025-03-03 11:00:00.443588+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 7662382386500053201, NULL, NULL, NULL, NULL, NULL, '{"subject":"limited-done"}', '"charge limited-done"', NULL),
	(21, '2025-03-03 11:00:00.449271+00', 0, 0, false, false, false, 'limited-pending', 'bill', 'limited', '', 'PENDING', 'tenant', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"limited-pending"}', NULL, NULL),
	(24, '2025-03-03 11:00:00.576399+00', 0, 0, false, false, false, 'sender-done', 'remind', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.576828+00', '2025-03-03 11:00:00.57951+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -3106908148694211587, NULL, NULL, NULL, NULL, NULL, '{"target":"order-waiting","note":"first"}', 'null', NULL),
	(26, '2025-03-03 11:00:00.609643+00', 0, 0, false, false, false, 'message-in-flight', 'await_approval', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.610041+00', NULL, NULL, '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"message-in-flight"}', NULL, NULL),
	(25, '2025-03-03 11:00:00.587991+00', 0, 0, false, false, false, 'sender-asleep', 'remind', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.593365+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"target":"order-done","note":"one","then_sleep":true}', NULL, NULL),
	(22, '2025-03-03 11:00:00.449718+00', 0, 0, false, false, false, 'order-done', 'order', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.455283+00', '2025-03-03 11:00:00.601479+00', NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -3875944501716228162, NULL, NULL, NULL, NULL, NULL, '{"subject":"order-done"}', '["one","sales","two","three","charge order-done"]', NULL),
	(91, '2025-03-03 11:00:01.359182+00', 0, 0, false, false, false, 'pending', 'bill', 'default', '', 'PENDING', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"pending"}', NULL, NULL),
	(12, '2025-03-03 11:00:00.252806+00', 0, 0, false, false, false, 'unknown-no-effect', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.253251+00', '2025-03-03 11:00:00.255354+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4181997763243150258, 7659486004830708627, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"unknown-no-effect"}', NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(87, '2025-03-03 11:00:01.282219+00', 0, 0, true, false, false, 'held~fork87', 'bill', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:01.284472+00', NULL, NULL, '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, '{84}', '{[1,2)}', 84, 84, 13, 13, NULL, '[[[["","charge",0],0]],[]]', 84, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(45, '2025-03-03 11:00:00.870435+00', 0, 0, false, false, false, 'handled-child', 'forgiving', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.870813+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"handled-child"}', NULL, NULL),
	(55, '2025-03-03 11:00:00.947636+00', 0, 0, false, false, false, 'settled-with-result', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.94804+00', '2025-03-03 11:00:00.949451+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4181997763243150258, 7659486004830708627, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"settled-with-result"}', NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(15, '2025-03-03 11:00:00.286714+00', 0, 0, false, false, false, 'values', 'values', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.28721+00', '2025-03-03 11:00:00.28991+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 5897967589820469121, NULL, NULL, NULL, NULL, NULL, '{"plain":{"json":[null,true,-1,1.5,"żółw 🐢",{"b":1,"a":[]}],"collections":[{"$tuple":[1,{"$tuple":[2]}]},{"$set":[1,2]},{"$frozenset":["a"]},{"$bytes":"AP8="}],"numbers":[{"$decimal":"12.50"},{"$int":"1180591620717411303424"},{"$float":"nan"},{"$float":"inf"},{"$float":"-inf"}],"uuid":{"$uuid":"00000000-0000-0000-0000-000000000001"},"days":[{"$date":"2026-12-01"},{"$timedelta":[-1,2,3]},{"$time":"09:30:00"},{"$time":"09:30:00+00:00"}],"moments":[{"$datetime":"2026-12-01T09:00:00"},{"$datetime":"2025-04-01T00:00:00+00:00"},{"$datetime":"2026-10-25T02:30:00+01:00[Europe/Berlin]*"}],"strings":[{"$str":"a\\x00b"},{"$str":"\\ud800"},"it''s \\"],"keys":[{"$dict":{"1":"int","{\"$tuple\":[1,2]}":"tuple","{\"$date\":\"2026-01-01\"}":"date","null":"none"}},{"$dict":{"\"$decimal\"":"no tag"}}]},"account":{"$class":"Account","customer":{"$class":"Customer","name":"Zoë","since":{"$date":"2020-02-29"},"tier":{"$enum":["Tier","free"]},"$unset":["tier"]},"places":{"home":{"$class":"Point","x":1,"y":2}},"means":[{"$class":"Card","number":"1"},{"$class":"Voucher","number":"2"}],"labels":["paid",{"$enum":["Tier","paid"]}],"balance":{"$decimal":"0"}}}', '{"$tuple":[{"json":[null,true,-1,1.5,"żółw 🐢",{"b":1,"a":[]}],"collections":[{"$tuple":[1,{"$tuple":[2]}]},{"$set":[1,2]},{"$frozenset":["a"]},{"$bytes":"AP8="}],"numbers":[{"$decimal":"12.50"},{"$int":"1180591620717411303424"},{"$float":"nan"},{"$float":"inf"},{"$float":"-inf"}],"uuid":{"$uuid":"00000000-0000-0000-0000-000000000001"},"days":[{"$date":"2026-12-01"},{"$timedelta":[-1,2,3]},{"$time":"09:30:00"},{"$time":"09:30:00+00:00"}],"moments":[{"$datetime":"2026-12-01T09:00:00"},{"$datetime":"2025-04-01T00:00:00+00:00"},{"$datetime":"2026-10-25T02:30:00+01:00[Europe/Berlin]*"}],"strings":[{"$str":"a\\x00b"},{"$str":"\\ud800"},"it''s \\"],"keys":[{"$dict":{"1":"int","{\"$tuple\":[1,2]}":"tuple","{\"$date\":\"2026-01-01\"}":"date","null":"none"}},{"$dict":{"\"$decimal\"":"no tag"}}]},{"$class":"Account","customer":{"$class":"Customer","name":"Zoë","since":{"$date":"2020-02-29"},"tier":{"$enum":["Tier","free"]},"$unset":["tier"]},"places":{"home":{"$class":"Point","x":1,"y":2}},"means":[{"$class":"Card","number":"1"},{"$class":"Voucher","number":"2"}],"labels":["paid",{"$enum":["Tier","paid"]}],"balance":{"$decimal":"0"}}]}', NULL),
	(16, '2025-03-03 11:00:00.298364+00', 0, 0, false, false, false, 'values-asleep', 'values_asleep', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.298931+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"plain":{"json":[null,true,-1,1.5,"żółw 🐢",{"b":1,"a":[]}],"collections":[{"$tuple":[1,{"$tuple":[2]}]},{"$set":[1,2]},{"$frozenset":["a"]},{"$bytes":"AP8="}],"numbers":[{"$decimal":"12.50"},{"$int":"1180591620717411303424"},{"$float":"nan"},{"$float":"inf"},{"$float":"-inf"}],"uuid":{"$uuid":"00000000-0000-0000-0000-000000000001"},"days":[{"$date":"2026-12-01"},{"$timedelta":[-1,2,3]},{"$time":"09:30:00"},{"$time":"09:30:00+00:00"}],"moments":[{"$datetime":"2026-12-01T09:00:00"},{"$datetime":"2025-04-01T00:00:00+00:00"},{"$datetime":"2026-10-25T02:30:00+01:00[Europe/Berlin]*"}],"strings":[{"$str":"a\\x00b"},{"$str":"\\ud800"},"it''s \\"],"keys":[{"$dict":{"1":"int","{\"$tuple\":[1,2]}":"tuple","{\"$date\":\"2026-01-01\"}":"date","null":"none"}},{"$dict":{"\"$decimal\"":"no tag"}}]},"account":{"$class":"Account","customer":{"$class":"Customer","name":"Zoë","since":{"$date":"2020-02-29"},"tier":{"$enum":["Tier","free"]},"$unset":["tier"]},"places":{"home":{"$class":"Point","x":1,"y":2}},"means":[{"$class":"Card","number":"1"},{"$class":"Voucher","number":"2"}],"labels":["paid",{"$enum":["Tier","paid"]}],"balance":{"$decimal":"0"}}}', NULL, NULL),
	(19, '2025-03-03 11:00:00.43066+00', 0, 0, false, false, false, 'report@2025-03-03T05:00:00Z', 'report', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.432424+00', '2025-03-03 11:00:00.433356+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -8585494995537638789, NULL, NULL, NULL, NULL, NULL, '{"tick":{"$datetime":"2025-03-03T06:00:00+01:00[Europe/Berlin]"}}', '"charge report 2025-03-03 06:00 CET"', NULL),
	(23, '2025-03-03 11:00:00.512905+00', 0, 0, false, false, false, 'order-waiting', 'order', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.513343+00', NULL, '2026-03-03 11:00:00.580976+00', '00:00:00', 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"order-waiting"}', NULL, NULL),
	(28, '2025-03-03 11:00:00.674414+00', 0, 0, false, false, false, 'family-done/spawned', 'batch', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.67574+00', '2025-03-03 11:00:00.677029+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 27, -8510983884636556190, 0, -453340721182715352, NULL, -7601754941564321908, NULL, NULL, NULL, NULL, NULL, '{"name":"family-done","items":["family-done spawned"]}', '["charge family-done spawned"]', NULL),
	(30, '2025-03-03 11:00:00.678647+00', 0, 0, false, false, false, 'family-done~child29.c00b5626d5add1ac', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.680854+00', '2025-03-03 11:00:00.682659+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 29, -4608495068889886292, 0, 2881624181873228710, NULL, 7662382386500053201, NULL, NULL, NULL, NULL, NULL, '{"subject":"family-done grandchild"}', '"charge family-done grandchild"', NULL),
	(29, '2025-03-03 11:00:00.676443+00', 0, 0, false, false, false, 'family-done~child27.e53e66adbd76ed7e', 'guardian', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.678008+00', '2025-03-03 11:00:00.684451+00', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 27, -1927990694073930370, 0, 2881624181873228710, NULL, 5162919968164489874, NULL, NULL, NULL, NULL, NULL, '{"subject":"family-done grandchild"}', '"charge family-done grandchild"', NULL),
	(27, '2025-03-03 11:00:00.673273+00', 0, 0, false, false, false, 'family-done', 'family', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.673711+00', '2025-03-03 11:00:00.686233+00', NULL, NULL, 2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -40899107707528993, NULL, NULL, NULL, NULL, NULL, '{"name":"family-done"}', '["charge family-done grandchild","charge family-done spawned"]', NULL),
	(34, '2025-03-03 11:00:00.698967+00', 0, 0, false, false, false, 'family-anew~child33.c00b5626d5add1ac', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.699444+00', '2025-03-03 11:00:00.700528+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 33, -4608495068889886292, 0, -8205182666116548373, NULL, 7662382386500053201, NULL, NULL, NULL, NULL, NULL, '{"subject":"family-anew grandchild"}', '"charge family-anew grandchild"', NULL),
	(31, '2025-03-03 11:00:00.695224+00', 0, 0, false, false, false, 'family-anew', 'family', 'default', 'v1', 'CANCELLED', '', NULL, NULL, '2025-03-03 11:00:00.69565+00', '2025-03-03 11:00:00.759165+00', NULL, '00:00:00', 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"family-anew","sleeps":true}', NULL, NULL),
	(33, '2025-03-03 11:00:00.697795+00', 0, 0, false, false, false, 'family-anew~child31.e53e66adbd76ed7e', 'guardian', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.698537+00', '2025-03-03 11:00:00.701503+00', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 31, -1927990694073930370, 0, -8205182666116548373, NULL, 5162919968164489874, NULL, NULL, NULL, NULL, NULL, '{"subject":"family-anew grandchild"}', '"charge family-anew grandchild"', NULL),
	(32, '2025-03-03 11:00:00.696565+00', 0, 0, false, false, false, 'family-anew/spawned', 'batch', 'default', 'v1', 'CANCELLED', '', NULL, NULL, '2025-03-03 11:00:00.69708+00', '2025-03-03 11:00:00.759165+00', NULL, '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 31, -8510983884636556190, 0, 7904528391127762634, true, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"family-anew","items":["sleep","family-anew spawned"]}', NULL, NULL),
	(37, '2025-03-03 11:00:00.777026+00', 0, 0, false, false, false, 'family-anew/spawned~fork37', 'batch', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.787947+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, '{32}', '{}', NULL, 32, 1, NULL, NULL, NULL, 32, 31, -8510983884636556190, 1, 7904528391127762634, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"name":"family-anew","items":["sleep","family-anew spawned"]}', NULL, NULL),
	(35, '2025-03-03 11:00:00.764811+00', 0, 0, false, false, false, 'family-anew~fork35', 'family', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.775837+00', NULL, NULL, '00:00:00', 1, NULL, NULL, NULL, NULL, NULL, '{31}', '{}', 31, 31, 1, NULL, NULL, NULL, 31, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(47, '2025-03-03 11:00:00.881933+00', 0, 0, false, false, false, 'late-parent', 'late_parent', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:00.882324+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"late-child"}', NULL, NULL),
	(41, '2025-03-03 11:00:00.791714+00', 0, 0, false, false, false, 'family-anew~child33.c00b5626d5add1ac~fork41', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.793406+00', '2025-03-03 11:00:00.794376+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{34}', '{[2,4)}', NULL, 34, 1, NULL, NULL, '[[],[[3,[["","charge",0]]]]]', 34, 33, -4608495068889886292, 1, -8205182666116548373, NULL, -701461766882133925, NULL, NULL, NULL, NULL, NULL, '{"subject":"family-anew grandchild"}', '"charge family-anew grandchild"', NULL),
	(39, '2025-03-03 11:00:00.788625+00', 0, 0, false, false, false, 'family-anew~child31.e53e66adbd76ed7e~fork39', 'guardian', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.791235+00', '2025-03-03 11:00:00.795173+00', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, '{33}', '{}', NULL, 33, 1, NULL, NULL, NULL, 33, 31, -1927990694073930370, 1, -8205182666116548373, NULL, -6160971124320331501, NULL, NULL, NULL, NULL, NULL, '{"subject":"family-anew grandchild"}', '"charge family-anew grandchild"', NULL),
	(44, '2025-03-03 11:00:00.860237+00', 0, 0, false, false, false, 'failed-by-child~child43.c00b5626d5add1ac', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.86069+00', '2025-03-03 11:00:00.862021+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 43, -4608495068889886292, 0, -222286757556793530, NULL, -914987482255116080, -2597527454972121887, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"failed-child"}', NULL, '{"type":"ConnectionError","message":"503 for failed-child","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for failed-child"],"traceback":"Scrubbed"}'),
	(43, '2025-03-03 11:00:00.859308+00', 0, 0, false, false, false, 'failed-by-child', 'guardian', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.859852+00', '2025-03-03 11:00:00.863297+00', NULL, NULL, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 6283079802247404841, 2910675194530167619, 'bill', '[[2],[],[]]', NULL, NULL, '{"subject":"failed-child"}', NULL, '{"type":"ConnectionError","message":"503 for failed-child","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for failed-child"],"traceback":"Scrubbed"}'),
	(46, '2025-03-03 11:00:00.871141+00', 0, 0, false, false, false, 'handled-child~child45.a3debc81c4af3c9b', 'hopeless', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.871566+00', '2025-03-03 11:00:00.872145+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 45, -6638661535160910693, 0, -7833503709921256426, NULL, -5271683575480012321, -3495058866099916865, NULL, NULL, NULL, NULL, '{}', NULL, '{"type":"ValueError","message":"no stock","classes":["builtins:ValueError","builtins:Exception"],"fields":{},"args":["no stock"],"traceback":"Scrubbed"}'),
	(58, '2025-03-03 11:00:00.970519+00', 0, 0, false, false, false, 'settled-with-rerun', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.970881+00', '2025-03-03 11:00:00.972324+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 4181997763243150258, 7659486004830708627, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"settled-with-rerun"}', NULL, '{"type":"OutcomeUnknown","message":"It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t.","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["It isn''t known whether step ''charge'' took effect: OutcomeUnknown: no reply. Find out, then fork with results={''charge'': ...} if it did, or rerun=[''charge''] if it didn''t."],"cause":{"type":"OutcomeUnknown","message":"no reply","classes":["forkflow.errors:OutcomeUnknown","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["no reply"]},"traceback":"Scrubbed"}'),
	(64, '2025-03-03 11:00:01.016713+00', 0, 0, false, false, false, 'second-call', 'batch', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:01.017094+00', '2025-03-03 11:00:01.018622+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -5725615878244999641, NULL, NULL, NULL, NULL, NULL, '{"name":"second-call","items":["second-call"]}', '["charge second-call"]', NULL),
	(65, '2025-03-03 11:00:01.027392+00', 0, 0, false, false, false, 'cut-asleep-before', 'batch', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:01.027784+00', '2025-03-03 11:00:01.028761+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -7601754941564321908, NULL, NULL, NULL, NULL, NULL, '{"name":"cut-asleep-before","items":["sleep","b1","b2"]}', '["charge b1"]', NULL),
	(68, '2025-03-03 11:00:01.050184+00', 0, 0, false, false, false, 'cut-asleep-after', 'batch', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:01.050555+00', '2025-03-03 11:00:01.051445+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -7601754941564321908, NULL, NULL, NULL, NULL, NULL, '{"name":"cut-asleep-after","items":["c1","sleep","c2"]}', '["charge c1"]', NULL),
	(71, '2025-03-03 11:00:01.073234+00', 0, 0, false, false, false, 'cut-reordered', 'batch', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:01.073612+00', '2025-03-03 11:00:01.075322+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -5477936341530974432, NULL, NULL, NULL, NULL, NULL, '{"name":"cut-reordered","items":["d3","d1","sleep","d2","d4"]}', '["charge d1","charge d2","charge d3"]', NULL),
	(74, '2025-03-03 11:00:01.095627+00', 0, 0, false, false, false, 'cut-second-call', 'batch', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:01.096213+00', '2025-03-03 11:00:01.097748+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -5725615878244999641, NULL, NULL, NULL, NULL, NULL, '{"name":"cut-second-call","items":["e1","sleep","e2"]}', '["charge e1"]', NULL),
	(77, '2025-03-03 11:00:01.11906+00', 0, 0, false, false, false, 'cut-not-started', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:01.119418+00', '2025-03-03 11:00:01.120368+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 7662382386500053201, NULL, NULL, NULL, NULL, NULL, '{"subject":"cut-not-started"}', '"charge cut-not-started"', NULL),
	(78, '2025-03-03 11:00:01.130146+00', 0, 0, false, false, false, 'repeat-not-started', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:01.130509+00', '2025-03-03 11:00:01.131428+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 7662382386500053201, NULL, NULL, NULL, NULL, NULL, '{"subject":"repeat-not-started"}', '"charge repeat-not-started"', NULL),
	(79, '2025-03-03 11:00:01.141315+00', 0, 0, false, false, false, 'withdrawn', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.141686+00', '2025-03-03 11:00:01.142852+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, -8978564753452686578, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"withdrawn"}', NULL, '{"type":"ConnectionError","message":"503 for withdrawn","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for withdrawn"],"traceback":"Scrubbed"}'),
	(80, '2025-03-03 11:00:01.152701+00', 0, 0, false, false, false, 'new-input', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.153109+00', '2025-03-03 11:00:01.154253+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, -5527092740170086122, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"new-input"}', NULL, '{"type":"ConnectionError","message":"503 for new-input","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for new-input"],"traceback":"Scrubbed"}'),
	(81, '2025-03-03 11:00:01.163356+00', 0, 0, false, false, false, 'member-0', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.163845+00', '2025-03-03 11:00:01.165067+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, 3032040853447157196, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"member-0"}', NULL, '{"type":"ConnectionError","message":"503 for member-0","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-0"],"traceback":"Scrubbed"}'),
	(48, '2025-03-03 11:00:00.893137+00', 0, 0, false, false, false, 'forked-twice', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.89349+00', '2025-03-03 11:00:00.894685+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, 4326465140195237357, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"forked-twice"}', NULL, '{"type":"ConnectionError","message":"503 for forked-twice","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for forked-twice"],"traceback":"Scrubbed"}'),
	(61, '2025-03-03 11:00:00.993035+00', 0, 0, false, false, false, 'repeat-failed', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.993416+00', '2025-03-03 11:00:00.994345+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 7662382386500053201, NULL, NULL, NULL, NULL, NULL, '{"subject":"repeat-failed"}', '"charge repeat-failed"', NULL),
	(82, '2025-03-03 11:00:01.174945+00', 0, 0, false, false, false, 'member-1', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.175318+00', '2025-03-03 11:00:01.176686+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, 3032040853447157196, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"member-1"}', NULL, '{"type":"ConnectionError","message":"503 for member-1","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-1"],"traceback":"Scrubbed"}'),
	(83, '2025-03-03 11:00:01.186529+00', 0, 0, false, false, false, 'member-2', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.186917+00', '2025-03-03 11:00:01.188068+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, 3032040853447157196, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"member-2"}', NULL, '{"type":"ConnectionError","message":"503 for member-2","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-2"],"traceback":"Scrubbed"}'),
	(84, '2025-03-03 11:00:01.197916+00', 0, 0, false, false, false, 'held', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.198301+00', '2025-03-03 11:00:01.199432+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, -914987482255116080, 6402235854249380391, 'charge', '[[3],[],[]]', NULL, NULL, '{"subject":"held"}', NULL, '{"type":"ConnectionError","message":"503 for held","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for held"],"traceback":"Scrubbed"}'),
	(49, '2025-03-03 11:00:00.904083+00', 0, 0, false, false, false, 'forked-twice~fork49', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:00.905377+00', '2025-03-03 11:00:00.906575+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{48}', '{[1,2)}', 48, 48, 2, NULL, NULL, '[[[["","charge",0],0]],[]]', 48, NULL, NULL, NULL, NULL, NULL, -168715052817797858, 4326465140195237357, 'charge', '[[4294967298],[],[]]', NULL, NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for forked-twice","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for forked-twice"],"traceback":"Scrubbed"}'),
	(51, '2025-03-03 11:00:00.916679+00', 0, 0, false, false, false, 'forked-twice~fork51', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.917828+00', '2025-03-03 11:00:00.918626+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{48,49}', '{[1,2)}', 48, 49, 3, NULL, NULL, '[[[["","charge",0],0]],[]]', 48, NULL, NULL, NULL, NULL, NULL, -2319266139753149746, NULL, NULL, NULL, NULL, NULL, NULL, '"charge forked-twice"', NULL),
	(59, '2025-03-03 11:00:00.981401+00', 0, 0, false, false, false, 'settled-with-rerun~fork59', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.982454+00', '2025-03-03 11:00:00.983262+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{58}', '{[1,2)}', 58, 58, 6, NULL, NULL, '[[[["","charge",0],0]],[]]', 58, NULL, NULL, NULL, NULL, NULL, -8465979592182555793, NULL, NULL, NULL, NULL, NULL, NULL, '"charge settled-with-rerun"', NULL),
	(62, '2025-03-03 11:00:01.00437+00', 0, 0, false, false, false, 'repeat-failed~fork62', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.005439+00', '2025-03-03 11:00:01.006835+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{61}', '{}', 61, 61, 7, NULL, NULL, '[[[["","charge",0],1]],[]]', 61, NULL, NULL, NULL, NULL, NULL, 704657663924501757, 6296194361208598985, 'charge', '[[4294967299],[],[]]', NULL, NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for repeat-failed","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for repeat-failed"],"traceback":"Scrubbed"}'),
	(66, '2025-03-03 11:00:01.038769+00', 0, 0, false, false, false, 'cut-asleep-before~fork66', 'batch', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:01.039874+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, '{65}', '{[2,4)}', 65, 65, 8, NULL, NULL, '[[],[[3,[["","charge",0]]]]]', 65, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(69, '2025-03-03 11:00:01.061414+00', 0, 0, false, false, false, 'cut-asleep-after~fork69', 'batch', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:01.062519+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, '{68}', '{[2,4)}', 68, 68, 9, NULL, NULL, '[[],[[3,[["","charge",0]]]]]', 68, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(72, '2025-03-03 11:00:01.084272+00', 0, 0, false, false, false, 'cut-reordered~fork72', 'batch', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:01.085352+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, '{71}', '{[2,8)}', 71, 71, 10, NULL, NULL, '[[],[[3,[["","charge",0]]],[5,[["","charge",1]]],[7,[["","charge",2]]]]]', 71, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(75, '2025-03-03 11:00:01.106737+00', 0, 0, false, false, false, 'cut-second-call~fork75', 'batch', 'default', 'v1', 'WAITING', '', NULL, NULL, '2025-03-03 11:00:01.108002+00', NULL, '2025-04-01 00:00:00+00', '00:00:00', NULL, NULL, NULL, NULL, NULL, NULL, '{74}', '{[4,6)}', 74, 74, 11, NULL, NULL, '[[[["","charge",0],0]],[[5,[["","charge",1],["","charge",0]]]]]', 74, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(92, '2025-03-03 11:00:01.360132+00', 0, 0, false, false, false, 'long-é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é123456789é1234~fork92', 'bill', 'default', 'v1', 'PENDING', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{7}', '{[1,2)}', 7, 7, 14, NULL, NULL, '[[[["","charge",0],0]],[]]', 7, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(94, '2025-03-03 11:00:01.361393+00', 0, 0, false, false, false, 'cut-not-started~fork94', 'bill', 'default', 'v1', 'PENDING', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{77}', '{[2,4)}', 77, 77, 15, NULL, NULL, '[[],[[3,[["","charge",0]]]]]', 77, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(96, '2025-03-03 11:00:01.362457+00', 0, 0, false, false, false, 'repeat-not-started~fork96', 'bill', 'default', 'v1', 'PENDING', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{78}', '{}', 78, 78, 16, NULL, NULL, '[[[["","charge",0],1]],[]]', 78, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(100, '2025-03-03 11:00:01.365331+00', 0, 0, false, false, false, 'withdrawn~fork100', 'bill', 'default', 'v1', 'CANCELLED', '', NULL, NULL, NULL, '2025-03-03 11:00:01.366278+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{79}', '{[1,2)}', 79, NULL, 18, NULL, NULL, '[[[["","charge",0],0]],[]]', 79, NULL, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL),
	(53, '2025-03-03 11:00:00.929164+00', 0, 0, false, true, false, 'failed~fork53', 'bill', 'default', 'v1', 'CANCELLED', '', NULL, NULL, '2025-03-03 11:00:00.937349+00', '2025-03-03 11:00:00.937895+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{5}', '{[1,2)}', 5, NULL, 4, NULL, NULL, '[[[["","charge",0],0]],[]]', NULL, NULL, NULL, NULL, NULL, NULL, -731766449730403514, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"type":"WorkflowCancelled","message":"Branch ''failed~fork53'' stopped before step ''charge'', a once step.","classes":["forkflow.errors:WorkflowCancelled","forkflow.errors:ForkflowError","builtins:Exception"],"fields":{},"args":["Branch ''failed~fork53'' stopped before step ''charge'', a once step."],"traceback":"Scrubbed"}'),
	(56, '2025-03-03 11:00:00.95867+00', 0, 0, false, false, false, 'settled-with-result~fork56', 'bill', 'default', 'v1', 'SUCCESS', '', NULL, NULL, '2025-03-03 11:00:00.960288+00', '2025-03-03 11:00:00.960742+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{55}', '{[1,2)}', 55, 55, 5, NULL, NULL, '[[[["","charge",0],0]],[]]', 55, NULL, NULL, NULL, NULL, NULL, -4911835133556518655, NULL, NULL, NULL, NULL, NULL, NULL, '"supplied"', NULL),
	(85, '2025-03-03 11:00:01.213935+00', 0, 0, true, false, false, 'member-0~fork85', 'bill', 'default', 'v1', 'ERROR', '', NULL, NULL, '2025-03-03 11:00:01.219344+00', '2025-03-03 11:00:01.220624+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{81}', '{[1,2)}', 81, 81, 12, NULL, NULL, '[[[["","charge",0],0]],[]]', 81, NULL, NULL, NULL, NULL, NULL, -168715052817797858, 3032040853447157196, 'charge', '[[4294967298],[],[]]', NULL, NULL, NULL, NULL, '{"type":"ConnectionError","message":"503 for member-0","classes":["builtins:ConnectionError","builtins:OSError","builtins:Exception"],"fields":{},"args":["503 for member-0"],"traceback":"Scrubbed"}'),
	(89, '2025-03-03 11:00:01.323593+00', 0, 0, false, false, false, 'dead-in-prepare', 'bill', 'doomed', 'v1', 'RUNNING', '', 2, 75, '2025-03-03 11:00:01.341598+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"dead-in-prepare"}', NULL, NULL),
	(90, '2025-03-03 11:00:01.347496+00', 0, 0, false, false, false, 'dead-in-charge', 'bill', 'doomed', 'v1', 'RUNNING', '', 2, 76, '2025-03-03 11:00:01.348445+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"dead-in-charge"}', NULL, NULL),
	(98, '2025-03-03 11:00:01.363463+00', 0, 0, false, false, false, 'new-input~fork98', 'bill', 'default', 'v1', 'PENDING', '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{80}', '{[1,2)}', NULL, 80, 17, NULL, 4294967296, '[[[["","charge",0],0]],[]]', 80, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '{"subject":"corrected"}', NULL, NULL);

INSERT INTO forkflow.schedule VALUES
	('report', false, '2025-03-04 05:00:00+00', '{"name":"report","timing":{"cron":"0 6 * * *","timezone":"Europe/Berlin"},"catch_up":"latest","workflow":"report","input":"{}","options":"{}","time_parameter":"tick"}');

INSERT INTO forkflow.tally VALUES
	('2025-03-03 11:00:00+00', 24487, 25, 21);

INSERT INTO forkflow.worker OVERRIDING SYSTEM VALUE VALUES
	(2, '2025-03-03 09:00:00+00', '2025-03-03 09:00:00+00', '2025-03-03 09:00:00+00', NULL, 'v1', '{bill,pay,trial,batch,offer,report,order,remind,await_approval,timers,parallel,guardian,family,late_parent,hopeless,forgiving,values,values_asleep}', '{prepare,charge,fetch,pay_out,book,plan,pack,never,too_slow,echo,echo_account,decline,fail_twice,pay_out_account}', '{doomed}', 'host:1');

INSERT INTO public.booking VALUES
	('sleeping', '21b3a5b0-5054-40dd-ba52-4d5695ed9b1e'),
	('first', '8d74215f-f5cf-44f2-9b03-2c6d1240e0ba'),
	('one', '496c9732-298f-4cde-bb93-422c9f7caafb');

SELECT pg_catalog.setval('forkflow.claim_token', 76, true);

SELECT pg_catalog.setval('forkflow.doorbell_key_seq', 15, true);

SELECT pg_catalog.setval('forkflow.fork_request_key_seq', 18, true);

SELECT pg_catalog.setval('forkflow.message_key_seq', 8, true);

SELECT pg_catalog.setval('forkflow.message_number', 7, true);

SELECT pg_catalog.setval('forkflow.rehearsal_key_seq', 1, false);

SELECT pg_catalog.setval('forkflow.run_key', 101, true);

SELECT pg_catalog.setval('forkflow.worker_key_seq', 2, true);

ALTER TABLE ONLY forkflow.checkpoint
    ADD CONSTRAINT checkpoint_pkey PRIMARY KEY (run, "position");

ALTER TABLE ONLY forkflow.doorbell
    ADD CONSTRAINT doorbell_pkey PRIMARY KEY (key);

ALTER TABLE ONLY forkflow.fork_request
    ADD CONSTRAINT fork_request_id_key UNIQUE (id);

ALTER TABLE ONLY forkflow.fork_request
    ADD CONSTRAINT fork_request_pkey PRIMARY KEY (key);

ALTER TABLE ONLY forkflow.message
    ADD CONSTRAINT message_mailbox_dedupe_key UNIQUE (mailbox, dedupe);

ALTER TABLE ONLY forkflow.message
    ADD CONSTRAINT message_pkey PRIMARY KEY (key);

ALTER TABLE ONLY forkflow.migration
    ADD CONSTRAINT migration_pkey PRIMARY KEY (number);

ALTER TABLE ONLY forkflow.queue
    ADD CONSTRAINT queue_pkey PRIMARY KEY (name);

ALTER TABLE ONLY forkflow.recovery_chunk
    ADD CONSTRAINT recovery_chunk_pkey PRIMARY KEY (request, number);

ALTER TABLE ONLY forkflow.recovery
    ADD CONSTRAINT recovery_pkey PRIMARY KEY (request);

ALTER TABLE ONLY forkflow.recovery_skip
    ADD CONSTRAINT recovery_skip_pkey PRIMARY KEY (request, reason, number);

ALTER TABLE ONLY forkflow.rehearsal
    ADD CONSTRAINT rehearsal_pkey PRIMARY KEY (key);

ALTER TABLE ONLY forkflow.run
    ADD CONSTRAINT run_id_key UNIQUE (id);

ALTER TABLE ONLY forkflow.run
    ADD CONSTRAINT run_pkey PRIMARY KEY (key);

ALTER TABLE ONLY forkflow.schedule
    ADD CONSTRAINT schedule_pkey PRIMARY KEY (name);

ALTER TABLE ONLY forkflow.tally
    ADD CONSTRAINT tally_pkey PRIMARY KEY (minute, backend);

ALTER TABLE ONLY forkflow.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (key);

CREATE INDEX message_in_order ON forkflow.message USING btree (mailbox, topic, number) WHERE (number IS NOT NULL);

CREATE INDEX message_new ON forkflow.message USING btree (key) WHERE (number IS NULL);

CREATE INDEX queue_start_in_order ON forkflow.queue_start USING btree (queue, at);

CREATE INDEX recovery_active ON forkflow.recovery USING btree (request) WHERE is_active;

CREATE INDEX recovery_chunk_open ON forkflow.recovery_chunk USING btree (request, number) WHERE (forks IS NULL);

CREATE INDEX recovery_chunk_under_way ON forkflow.recovery_chunk USING btree (request) WHERE ((forks IS NOT NULL) AND (outcomes IS NULL));

CREATE INDEX run_asleep ON forkflow.run USING btree (wake_at) WHERE (wake_at IS NOT NULL);

CREATE INDEX run_child ON forkflow.run USING btree (parent, key) WHERE (parent IS NOT NULL);

CREATE UNIQUE INDEX run_dedupe ON forkflow.run USING btree (workflow, dedupe) WHERE ((dedupe IS NOT NULL) AND (finished_at IS NULL) AND ((is_debounced IS NULL) OR (started_at IS NULL)));

CREATE INDEX run_failed ON forkflow.run USING btree (key) WHERE (status = ANY (ARRAY['ERROR'::text, 'CANCELLED'::text]));

CREATE INDEX run_held ON forkflow.run USING btree (worker, queue) WHERE (worker IS NOT NULL);

CREATE INDEX run_on_hold ON forkflow.run USING btree (held_by) WHERE ((held_by IS NOT NULL) AND (finished_at IS NULL));

CREATE INDEX run_parked ON forkflow.run USING btree (queue, workflow, version) WHERE ((status = ANY (ARRAY['PENDING'::text, 'WAITING'::text])) AND (((status = 'PENDING'::text) AND (wake_at IS NULL) AND (crashes < 2)) IS NOT TRUE));

CREATE INDEX run_ready ON forkflow.run USING btree (queue, workflow, version, in_bulk, fair_key, ((- priority)), key) WHERE ((status = 'PENDING'::text) AND (wake_at IS NULL) AND (crashes < 2));

CREATE INDEX run_side_fork ON forkflow.run USING btree ((ancestors[1])) WHERE ((ancestors IS NOT NULL) AND (supersedes IS NULL));

CREATE UNIQUE INDEX run_successor ON forkflow.run USING btree (supersedes) WHERE (supersedes IS NOT NULL);

CREATE INDEX run_suspect ON forkflow.run USING btree (crashes DESC, key) WHERE ((status = 'PENDING'::text) AND (crashes >= 2));

CREATE TRIGGER child_ended AFTER UPDATE OF finished_at ON forkflow.run FOR EACH ROW WHEN (((new.parent IS NOT NULL) AND (new.finished_at IS NOT NULL))) EXECUTE FUNCTION forkflow.ring_parent();

ALTER TABLE ONLY forkflow.recovery_chunk
    ADD CONSTRAINT recovery_chunk_request_fkey FOREIGN KEY (request) REFERENCES forkflow.fork_request(key);

ALTER TABLE ONLY forkflow.recovery
    ADD CONSTRAINT recovery_request_fkey FOREIGN KEY (request) REFERENCES forkflow.fork_request(key);
