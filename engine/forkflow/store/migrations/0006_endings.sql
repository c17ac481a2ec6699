-- A workflow that is cancelled or times out stays live while it cleans up. Older workers would run it on.

ALTER TABLE forkflow.run
    ADD stop_reason text,                           -- CANCELLED or TIMED_OUT, once it has been asked to stop
    ADD was_moved boolean,                          -- it was ended so that a fork could take its place
    ADD cleanup_until timestamptz;                  -- when it is then ended by force

-- A workflow that continues keeps its row. Its earlier checkpoints stay too, until retention, but are no longer replayed.

ALTER TABLE forkflow.run
    ADD continued bigint,                           -- how many times it has, or its source had
    ADD history_from bigint,                        -- the first seq of its present history
    ADD children_from bigint;                       -- children with lower keys belong to earlier histories

ALTER TABLE forkflow.run ADD salt text;             -- of a tree, on its first workflow; see values/salts.py

CREATE FUNCTION forkflow.all_histories(key bigint, ancestors bigint[], inherited int8multirange, after bigint)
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

CREATE OR REPLACE FUNCTION forkflow.history(key bigint, ancestors bigint[], inherited int8multirange, after bigint DEFAULT 0)
RETURNS SETOF forkflow.checkpoint LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT checkpoint.*
    FROM (SELECT greatest($4, (SELECT history_from - 1 FROM forkflow.run WHERE run.key = $1)) OFFSET 0) AS present (above),
        forkflow.all_histories($1, $2, $3, present.above) AS checkpoint
$$;

-- step: index
CREATE INDEX run_due ON forkflow.run ((coalesce(timezone('UTC', cleanup_until), timezone('UTC', started_at) + timeout)))
    WHERE finished_at IS NULL AND (cleanup_until IS NOT NULL OR timeout IS NOT NULL)

-- step: index
CREATE INDEX run_continued ON forkflow.run (key) WHERE history_from IS NOT NULL
