-- These run on a schema of any version. So they read newer columns through to_jsonb, which allows for their absence.

-- name: find_schema
SELECT
    EXISTS (SELECT FROM pg_namespace WHERE nspname = $schema) AS has_schema,
    EXISTS (SELECT FROM pg_tables WHERE schemaname = $schema AND tablename = 'migration') AS has_migrations;

-- name: applied_migrations
SELECT number, coalesce(stored.oldest_code, 1) AS oldest_code, stored.is_finished IS NOT FALSE AS is_finished,
    coalesce(stored.steps_done, 0) AS steps_done, coalesce(stored.cursor, 0) AS cursor
FROM forkflow.migration,
    jsonb_to_record(to_jsonb(migration)) AS stored (oldest_code integer, is_finished boolean, steps_done integer, cursor bigint)
ORDER BY number;

-- name: try_to_lock_migrations
SELECT pg_try_advisory_xact_lock(hashtextextended('forkflow migrations of ' || $schema, 0));

-- name: create_schema
CREATE SCHEMA forkflow;

-- name: create_migrations
CREATE TABLE forkflow.migration (number integer PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now());

-- name: add_progress_to_migrations
ALTER TABLE forkflow.migration
    ADD IF NOT EXISTS oldest_code integer NOT NULL DEFAULT 1,
    ADD IF NOT EXISTS is_finished boolean NOT NULL DEFAULT true,
    ADD IF NOT EXISTS steps_done integer NOT NULL DEFAULT 0,
    ADD IF NOT EXISTS cursor bigint NOT NULL DEFAULT 0;

-- name: keep_workers_out
LOCK forkflow.worker IN SHARE ROW EXCLUSIVE MODE;

-- name: outdated_workers
SELECT process FROM forkflow.worker WHERE {is_outdated} AND expires_at > now() ORDER BY key;

-- name: forget_outdated_workers
-- One that was only frozen then finds its lease gone, and can't get another.
DELETE FROM forkflow.worker WHERE {is_outdated};

-- name: is_outdated
coalesce((to_jsonb(worker) ->> 'schema_version')::integer, 1) < $oldest_code;

-- name: note_progress
INSERT INTO forkflow.migration ({Applied})
VALUES ($progress.number, $progress.oldest_code, $progress.is_finished, $progress.steps_done, $progress.cursor)
ON CONFLICT (number) DO UPDATE
SET is_finished = excluded.is_finished, steps_done = excluded.steps_done, cursor = excluded.cursor, applied_at = now();
