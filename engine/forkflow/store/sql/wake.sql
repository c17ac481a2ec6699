-- A WAITING run wakes at its wake_at, or when it is signalled. A message or a child's end leaves a doorbell in
-- its own transaction. `ring` then counts a signal on the run. A worker notes that count whenever it looks for
-- news, and `write` lets the run wait only if the count still stands. So no wake-up falls between the two.

-- name: number_messages
-- Under one lock, so that numbers become visible in order and a reader can keep a cursor.
WITH new AS MATERIALIZED (
    SELECT key FROM forkflow.message WHERE number IS NULL ORDER BY key LIMIT $limit
), one_at_a_time AS MATERIALIZED (
    SELECT pg_advisory_xact_lock('forkflow.message'::regclass::oid::bigint) WHERE EXISTS (SELECT FROM new)
), numbering AS MATERIALIZED (
    SELECT key, nextval('forkflow.message_number') AS number FROM one_at_a_time, LATERAL (SELECT key FROM new) AS new
), numbered AS (
    UPDATE forkflow.message SET number = numbering.number FROM numbering
    WHERE message.key = ANY (ARRAY[numbering.key]) AND coalesce(message.number, 0) = 0
    RETURNING mailbox
), rung AS (
    INSERT INTO forkflow.doorbell (mailbox, from_child) SELECT DISTINCT mailbox, false FROM numbered
)
SELECT count(*) FROM numbered;

-- name: ring
-- While other children are still live, one child's end wakes a large parent only after its nap.
WITH bell AS MATERIALIZED (
    SELECT * FROM forkflow.doorbell ORDER BY key LIMIT $limit FOR UPDATE SKIP LOCKED
), house AS MATERIALIZED (
    SELECT bells.*, latest, locked.status, locked.key IS NOT NULL AS is_locked,
        CASE WHEN from_children AND locked.nap > '0' AND (
            SELECT true FROM forkflow.run WHERE parent = bells.mailbox AND finished_at IS NULL ORDER BY key DESC LIMIT 1
        ) THEN locked.nap END AS nap
    FROM (SELECT mailbox, bool_and(from_child) AS from_children, array_agg(key) AS keys FROM bell GROUP BY mailbox) AS bells
    CROSS JOIN forkflow.latest(mailbox)
    LEFT JOIN LATERAL (
        SELECT key, status, nap FROM forkflow.run WHERE key = latest FOR NO KEY UPDATE SKIP LOCKED
    ) AS locked ON true
), signalled AS (
    UPDATE forkflow.run
    SET signals = coalesce(signals, 0) + 1,
        status = CASE WHEN house.status = 'WAITING' AND house.nap IS NULL THEN 'PENDING' ELSE house.status END,
        wake_at = CASE
            WHEN house.status <> 'WAITING' THEN wake_at
            WHEN house.nap IS NOT NULL THEN least(wake_at, forkflow.clock() + house.nap)
        END
    FROM house WHERE run.key = ANY (ARRAY[latest]) AND house.status IN ('PENDING', 'RUNNING', 'WAITING')
), answered AS (
    DELETE FROM forkflow.doorbell
    WHERE key = ANY (ARRAY(
        SELECT unnest(keys) FROM house WHERE is_locked OR (SELECT true FROM forkflow.run WHERE key = latest) IS NULL
    ))
    RETURNING 1
)
SELECT
    (SELECT count(*) FROM answered) AS answered, (SELECT count(*) FROM bell) AS rung,
    bool_or(status = 'WAITING') AS woke, bool_or(status = 'RUNNING') AS signalled
FROM house;

-- name: wake
WITH woken AS (
    UPDATE forkflow.run SET wake_at = NULL, status = 'PENDING'
    WHERE key = ANY (ARRAY(
        SELECT key FROM forkflow.run WHERE wake_at <= forkflow.clock() ORDER BY wake_at LIMIT $limit
        FOR NO KEY UPDATE SKIP LOCKED
    ))
    RETURNING 1
)
SELECT count(*) AS woken, date_part(
    'epoch', (SELECT min(wake_at) FROM forkflow.run WHERE wake_at > forkflow.clock()) - forkflow.clock()
) AS seconds_to_next
FROM woken;

-- name: signals
SELECT key, coalesce(signals, 0) AS signals,
    (SELECT hold_before FROM forkflow.recovery WHERE request = held_by) IS NOT NULL AS is_held
FROM forkflow.run WHERE key = ANY ($keys::bigint[]);

-- name: unread
-- One message for each receiver that waits, and more while they are small.
SELECT wanted.place, message.number, message.value, date_part('epoch', sent_at)
FROM unnest($mailbox::bigint[], $topic::text[], $after::bigint[], $received::text[])
    WITH ORDINALITY AS wanted (mailbox, topic, after, received, place),
LATERAL (SELECT received::int8multirange OFFSET 0) AS parsed (numbers),
LATERAL (
    SELECT number, value, sent_at, row_number() OVER in_order AS rank, sum(octet_length(value)) OVER in_order AS bytes
    FROM forkflow.message
    WHERE mailbox = wanted.mailbox AND topic = wanted.topic AND number > wanted.after AND NOT numbers @> number
    WINDOW in_order AS (ORDER BY number ROWS UNBOUNDED PRECEDING) ORDER BY number LIMIT $limit
) AS message
WHERE rank <= $receivers OR bytes <= $light_bytes;

-- name: children_ended
-- For each awaited id that is unknown, has ended, or isn't a child of the parent and so won't ring it.
SELECT wanted.place, child.status, child.result, child.error, child.finished_at IS NULL AS is_live
FROM unnest($id::text[], $parent::bigint[]) WITH ORDINALITY AS wanted (id, parent, place)
LEFT JOIN LATERAL (
    SELECT last.* FROM forkflow.run AS first, LATERAL (
        -- Only one that has ended can have a successor.
        SELECT * FROM forkflow.run WHERE key = CASE
            WHEN first.finished_at IS NULL THEN first.key ELSE (SELECT * FROM forkflow.latest(first.key))
        END OFFSET 0
    ) AS last
    WHERE first.id = wanted.id OFFSET 0
) AS child ON true
WHERE child.finished_at IS NOT NULL OR child.parent IS DISTINCT FROM wanted.parent;
