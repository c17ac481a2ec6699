-- name: probe
SELECT
    pg_backend_pid() AS pid,
    current_setting('server_version_num')::integer AS server_version,
    current_setting('server_encoding') AS encoding,
    current_setting('synchronous_commit') AS synchronous_commit,
    version() ~* 'windows|visual c|mingw' AS is_windows;

-- name: is_read_only
SELECT current_setting('transaction_read_only')::boolean;

-- name: apply_settings
SELECT set_config(name, value, $locally) FROM unnest($names::text[], $values::text[]) AS setting (name, value);

-- name: find_schema
SELECT
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $schema) AS has_schema,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $schema AND tablename = 'migration') AS has_migrations;

-- name: schema_version
SELECT coalesce(max(number), 0) AS number FROM forkflow.migration;

-- name: lock_migrations
SELECT pg_advisory_xact_lock(hashtextextended('forkflow migrations of ' || $schema, 0));

-- name: create_schema
CREATE SCHEMA forkflow;

-- name: create_migrations
CREATE TABLE forkflow.migration (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());

-- name: note_migration
INSERT INTO forkflow.migration (number) VALUES ($number);

-- name: notify
SELECT pg_notify($channel, topic) FROM unnest($topics::text[]) AS topic;
