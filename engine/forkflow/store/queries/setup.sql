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
SELECT set_config(name, value, true) FROM unnest($names::text[], $values::text[]) AS setting (name, value);

-- name: notify
SELECT pg_notify($channel, hint) FROM unnest($hints::text[]) AS hint;
