-- name: probe
SELECT
    pg_backend_pid() AS pid,
    current_setting('server_version_num')::integer AS server_version,
    current_setting('server_encoding') AS encoding,
    current_setting('synchronous_commit') AS synchronous_commit,
    current_setting('client_min_messages') AS client_min_messages,
    current_setting('transaction_read_only')::boolean AS is_read_only,
    version() ~* 'windows|visual c|mingw' AS is_windows;

-- name: is_read_only
SELECT current_setting('transaction_read_only')::boolean;

-- name: has_client_certificate
SELECT client_serial IS NOT NULL FROM pg_stat_ssl WHERE pid = pg_backend_pid();

-- name: wait_for_standby
-- For a call that finds its work done without trying to write. This fires the trigger of the same name.
DELETE FROM forkflow.message WHERE false;

-- name: apply_settings
SELECT set_config(name, value, true) FROM json_each_text($settings::text::json) AS setting (name, value);

-- name: notify
SELECT pg_notify($channel, hint) FROM unnest($hints::text[]) AS hint;
