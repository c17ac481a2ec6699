-- A WAITING run wakes at its wake_at, or when it is signalled. A message or a child's end leaves a wakeup in
-- its own transaction. `deliver_wakeups` then counts a signal on the run. A worker notes that count whenever it looks for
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
), wakeups AS (
    INSERT INTO forkflow.wakeup (mailbox, from_child) SELECT DISTINCT mailbox, false FROM numbered
)
SELECT count(*) FROM numbered;

-- name: deliver_wakeups
-- While other children are still live, one child's end wakes a large parent only after its wake_delay.
WITH batch AS MATERIALIZED (
    SELECT * FROM forkflow.wakeup ORDER BY key LIMIT $limit FOR UPDATE SKIP LOCKED
), recipient AS MATERIALIZED (
    SELECT news.*, latest, locked.status, locked.key IS NOT NULL AS is_locked,
        CASE WHEN from_children AND locked.wake_delay > '0' AND (
            SELECT true FROM forkflow.run WHERE parent = news.mailbox AND finished_at IS NULL ORDER BY key DESC LIMIT 1
        ) THEN locked.wake_delay END AS wake_delay
    FROM (SELECT mailbox, bool_and(from_child) AS from_children, array_agg(key) AS keys FROM batch GROUP BY mailbox) AS news
    CROSS JOIN forkflow.latest(mailbox)
    LEFT JOIN LATERAL (
        SELECT key, status, wake_delay FROM forkflow.run WHERE key = latest FOR NO KEY UPDATE SKIP LOCKED
    ) AS locked ON true
), signalled AS (
    UPDATE forkflow.run
    SET signals = coalesce(signals, 0) + 1,
        status = CASE WHEN recipient.status = 'WAITING' AND recipient.wake_delay IS NULL THEN 'PENDING' ELSE recipient.status END,
        wake_at = CASE
            WHEN recipient.status <> 'WAITING' THEN wake_at
            WHEN recipient.wake_delay IS NOT NULL THEN least(wake_at, forkflow.clock() + recipient.wake_delay)
        END
    FROM recipient WHERE run.key = ANY (ARRAY[latest]) AND recipient.status IN ('PENDING', 'RUNNING', 'WAITING')
), delivered AS (
    DELETE FROM forkflow.wakeup
    WHERE key = ANY (ARRAY(
        SELECT unnest(keys) FROM recipient WHERE is_locked OR (SELECT true FROM forkflow.run WHERE key = latest) IS NULL
    ))
    RETURNING 1
)
SELECT
    (SELECT count(*) FROM delivered) AS delivered, (SELECT count(*) FROM batch) AS found,
    bool_or(status = 'WAITING') AS woke, bool_or(status = 'RUNNING') AS signalled
FROM recipient;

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
SELECT wanted.index AS wanted, message.number, message.value, date_part('epoch', sent_at) AS sent_at
FROM (SELECT *, row_number() OVER () - 1 AS index FROM (SELECT $topics::WantedMessages[]) AS given) AS wanted,
LATERAL (SELECT received::int8multirange OFFSET 0) AS parsed (numbers),
LATERAL (
    SELECT number, value, sent_at, row_number() OVER in_order AS rank, sum(octet_length(value)) OVER in_order AS bytes
    FROM forkflow.message
    WHERE mailbox = wanted.mailbox AND topic = wanted.topic AND number > wanted.after AND NOT numbers @> number
    WINDOW in_order AS (ORDER BY number ROWS UNBOUNDED PRECEDING) ORDER BY number LIMIT $limit
) AS message
WHERE rank <= $receivers OR bytes <= {LIGHT_BYTES};

-- name: children_ended
-- For each awaited id that is unknown, has ended, or isn't a child of the parent and so won't wake it.
SELECT wanted.index AS wanted, child.status, child.result, child.error, child.finished_at IS NULL AS is_live,
    coalesce(date_part('epoch', child.finished_at), 0) AS ended_at
FROM (SELECT *, row_number() OVER () - 1 AS index FROM (SELECT $children::ChildId[]) AS given) AS wanted
LEFT JOIN LATERAL (
    SELECT last.* FROM forkflow.run AS first, LATERAL (
        -- Only one that has ended can have a successor.
        SELECT * FROM forkflow.run WHERE key = CASE
            WHEN first.finished_at IS NULL THEN first.key ELSE (SELECT * FROM forkflow.latest(first.key))
        END OFFSET 0
    ) AS last
    WHERE first.id = wanted.id OFFSET 0
) AS child ON true
WHERE child.finished_at IS NOT NULL OR child.parent IS DISTINCT FROM wanted.mailbox;
