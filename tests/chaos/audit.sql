-- Records who changed what, in the transaction that changed it. It knows nothing of tokens or of the engine's
-- statements: each worker's URL sets `chaos.process`, and that names the writer.
CREATE TABLE chaos.event (
    number     bigint GENERATED ALWAYS AS IDENTITY,
    at         float8 DEFAULT date_part('epoch', clock_timestamp()),
    xact       bigint DEFAULT txid_current(),
    process    text DEFAULT current_setting('chaos.process', true),
    kind       text NOT NULL,
    run        bigint,
    worker     bigint,
    old        text,
    new        text,
    step       text,
    label      text,
    began_at   float8
);
CREATE INDEX ON chaos.event (number) WHERE kind = 'status' AND new = 'SUCCESS';

CREATE FUNCTION chaos.status_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chaos.event (kind, run, worker, old, new, began_at)
    VALUES ('status', NEW.key, NEW.worker, OLD.status, NEW.status, date_part('epoch', now()));
    RETURN NULL;
END
$$;
CREATE TRIGGER audit_status AFTER UPDATE ON forkflow.run FOR EACH ROW
    WHEN ((OLD.status, OLD.worker, OLD.finished_at, OLD.result) IS DISTINCT FROM (NEW.status, NEW.worker, NEW.finished_at, NEW.result))
    EXECUTE FUNCTION chaos.status_changed();

CREATE FUNCTION chaos.checkpointed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chaos.event (kind, run, new, step, label)
    SELECT 'checkpoint', run, status, name,
        -- A result from the ledger was made by an earlier claim.
        CASE WHEN status = 'SUCCESS' AND kind IS NULL AND is_reused IS NULL THEN btrim(value, '"') END
    FROM written WHERE digest IS NOT NULL;  -- the others are results that the operator supplied
    RETURN NULL;
END
$$;
CREATE TRIGGER audit_checkpoints AFTER INSERT ON forkflow.checkpoint REFERENCING NEW TABLE AS written
    FOR EACH STATEMENT EXECUTE FUNCTION chaos.checkpointed();

CREATE FUNCTION chaos.lease_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chaos.event (kind, worker)
    VALUES (CASE TG_OP WHEN 'INSERT' THEN 'lease began' ELSE 'lease ended' END, coalesce(NEW.key, OLD.key));
    RETURN NULL;
END
$$;
CREATE TRIGGER audit_leases AFTER INSERT OR DELETE ON forkflow.worker FOR EACH ROW EXECUTE FUNCTION chaos.lease_changed();

-- Keeps each fork uncommitted for a moment, so that recoveries that begin together really do race.
CREATE FUNCTION chaos.linger() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_sleep(0.1) FROM inserted WHERE supersedes IS NOT NULL LIMIT 1;
    RETURN NULL;
END
$$;
CREATE TRIGGER widen_races AFTER INSERT ON forkflow.run REFERENCING NEW TABLE AS inserted
    FOR EACH STATEMENT EXECUTE FUNCTION chaos.linger();
