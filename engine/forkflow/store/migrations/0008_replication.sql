-- oldest code: 7
-- What logical and synchronous replication need.

-- It has no key, and PostgreSQL refuses to delete from such a table once a publication covers it.
ALTER TABLE forkflow.queue_start REPLICA IDENTITY FULL;

-- A commit waits for a synchronous standby only if it wrote something. But a write whose wait was cut short is visible
-- on the primary, so its retry changes no row. These triggers fire even then, and write to the log. That makes the
-- retry wait until the standby has all that came before it. A sequence takes no lock and is in no publication.
CREATE SEQUENCE forkflow.standby_wait;
CREATE FUNCTION forkflow.wait_for_standby() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER SET search_path = '' AS $$
BEGIN
    PERFORM setval('forkflow.standby_wait', 1);
    RETURN NULL;
END
$$;

DO $$
DECLARE
    name text;
BEGIN
    FOREACH name IN ARRAY '{run,checkpoint,message,fork_request,recovery,queue,schedule,version}'::text[] LOOP
        EXECUTE format(
            $sql$
                CREATE TRIGGER wait_for_standby BEFORE INSERT OR UPDATE OR DELETE ON forkflow.%I FOR EACH STATEMENT
                WHEN (current_setting('synchronous_standby_names') <> '') EXECUTE FUNCTION forkflow.wait_for_standby()
            $sql$, name
        );
    END LOOP;
END
$$;
