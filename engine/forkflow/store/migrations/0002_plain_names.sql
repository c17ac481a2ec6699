-- oldest code: 2
-- Gives private names ordinary words. The public views keep theirs.

ALTER TABLE forkflow.run RENAME nap TO wake_delay;
ALTER TABLE forkflow.run RENAME strikes TO solo_crashes;
ALTER TABLE forkflow.run RENAME place TO spawn_id;
ALTER TABLE forkflow.checkpoint RENAME position TO seq;
ALTER TABLE forkflow.checkpoint RENAME branch TO task;
ALTER TABLE forkflow.checkpoint RENAME place TO spawn_id;

CREATE OR REPLACE FUNCTION forkflow.history(key bigint, ancestors bigint[], inherited int8multirange, after bigint DEFAULT 0)
RETURNS SETOF forkflow.checkpoint LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT checkpoint.*
    FROM (
        SELECT ancestors[(lower(span) >> 32)::integer + 1], lower(span), upper(span) FROM unnest(inherited) AS span
        UNION ALL
        SELECT key, 0, 9223372036854775807
    ) AS stretch (run, low, high),
    LATERAL (
        SELECT * FROM forkflow.checkpoint
        WHERE run = stretch.run AND seq >= greatest(stretch.low, after + 1) AND seq < stretch.high
        OFFSET 0
    ) AS checkpoint
$$;

ALTER TABLE forkflow.doorbell RENAME TO wakeup;
ALTER INDEX forkflow.doorbell_pkey RENAME TO wakeup_pkey;
ALTER SEQUENCE forkflow.doorbell_key_seq RENAME TO wakeup_key_seq;
ALTER FUNCTION forkflow.ring_parent RENAME TO wake_parent;
CREATE OR REPLACE FUNCTION forkflow.wake_parent() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO forkflow.wakeup (mailbox, from_child) VALUES (NEW.parent, true);
    RETURN NULL;
END
$$;

DELETE FROM forkflow.rehearsal;  -- these last only as long as the call that made them
ALTER TABLE forkflow.rehearsal RENAME TO dry_run;
ALTER TABLE forkflow.dry_run RENAME task TO forks;
ALTER INDEX forkflow.rehearsal_pkey RENAME TO dry_run_pkey;
ALTER SEQUENCE forkflow.rehearsal_key_seq RENAME TO dry_run_key_seq;

-- That which the worker's code is written for. It has no default, so a worker too old to give it can't register.
ALTER TABLE forkflow.worker ADD schema_version integer NOT NULL;
