-- Retention deletes every workflow of the club, so these are all that is left of them.
CREATE TABLE chaos.deletion (
    key bigint, id text, status text, result text, error text, continued bigint, finished_at float8, at float8,
    is_parent_live boolean
);
CREATE FUNCTION chaos.deleted() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chaos.deletion VALUES (
        OLD.key, OLD.id, OLD.status, OLD.result, OLD.error::jsonb ->> 'type', OLD.continued, date_part('epoch', OLD.finished_at),
        date_part('epoch', clock_timestamp()), EXISTS (SELECT FROM club.run WHERE key = OLD.parent AND finished_at IS NULL)
    );
    RETURN NULL;
END
$$;
CREATE TRIGGER audit_deletions AFTER DELETE ON club.run FOR EACH ROW EXECUTE FUNCTION chaos.deleted();

CREATE TABLE chaos.upgrade (id text, status text, changed text[]);
CREATE FUNCTION chaos.upgraded() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO chaos.upgrade VALUES (OLD.id, OLD.status, ARRAY(
        SELECT key FROM (SELECT * FROM jsonb_each(to_jsonb(NEW)) EXCEPT SELECT * FROM jsonb_each(to_jsonb(OLD))) AS field
    ));
    RETURN NULL;
END
$$;
CREATE TRIGGER audit_upgrades AFTER UPDATE ON club.run FOR EACH ROW
    WHEN (OLD.version NOT IN ('', NEW.version)) EXECUTE FUNCTION chaos.upgraded();
