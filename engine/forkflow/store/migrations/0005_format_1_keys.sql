-- oldest code: 4
-- Format 1 left some arguments out of idempotency keys. The lineages up to this one may have used such keys.

DO $$
BEGIN
    EXECUTE format(
        'CREATE FUNCTION forkflow.last_format_1_run() RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN %s',
        (SELECT coalesce(max(key), 0) FROM forkflow.run)
    );
END
$$;
