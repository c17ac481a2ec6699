-- Each page is read in one snapshot, so that `has_ended` never hides a value that came just before the end.

-- name: latest_value
SELECT finished_at IS NOT NULL AS has_ended, ARRAY(
    SELECT (seq, value, NULL::text) FROM forkflow.all_histories(key, ancestors, inherited, $after)
    WHERE kind = 'publish' AND topic = $topic AND status IN ('SUCCESS', 'NOTE') ORDER BY seq DESC LIMIT 1
) AS rows
FROM forkflow.run WHERE id = $id;

-- name: stream_page
-- The limit is applied to each ancestor too, so that a page costs the same wherever it is in a long stream.
SELECT run.finished_at IS NOT NULL AS has_ended, ARRAY(
    SELECT (item.seq, item.value, CASE WHEN item.undoes IS NOT NULL THEN to_json(ARRAY({replaced_items}))::text END) FROM (
        SELECT *, sum(octet_length(value)) OVER (ORDER BY seq) - octet_length(value) AS bytes_before
        FROM (
            SELECT own.* FROM unnest(run.ancestors || run.key) AS holder, LATERAL (
                SELECT seq, value, undoes, task, name, occurrence FROM forkflow.checkpoint
                WHERE checkpoint.run = holder AND seq > $after AND {is_item} AND {is_in_history} ORDER BY seq LIMIT $limit
            ) AS own
            ORDER BY seq LIMIT $limit
        ) AS page
    ) AS item WHERE bytes_before < $bytes ORDER BY item.seq
) AS rows
FROM forkflow.run WHERE id = $id;

-- name: replaced_items
-- What the same call emitted from `undoes` on.
SELECT earlier.seq FROM unnest(run.ancestors || run.key) AS holder, LATERAL (
    SELECT seq FROM forkflow.checkpoint
    WHERE checkpoint.run = holder AND seq >= item.undoes AND seq < item.seq AND {is_item} AND {is_in_history}
        AND (task, name, occurrence) = (item.task, item.name, item.occurrence) OFFSET 0
) AS earlier ORDER BY earlier.seq;

-- name: dropped_items
-- What a reader that has come as far as $until in this fork's source may have seen, and the fork doesn't have.
-- The source's earlier histories weren't cut, so their items stand.
SELECT dropped.seq FROM forkflow.run, LATERAL (
    SELECT coalesce(max(history_from), 0) AS first FROM forkflow.run AS source WHERE source.key = ANY (run.ancestors)
) AS present, unnest(run.ancestors) AS holder, LATERAL (
    SELECT seq FROM forkflow.checkpoint
    WHERE checkpoint.run = holder AND seq BETWEEN present.first AND $until AND {is_item}
        AND ({is_in_history}) IS NOT TRUE OFFSET 0
) AS dropped
WHERE id = $id AND $until::bigint >> 32 < cardinality(run.ancestors) ORDER BY dropped.seq;

-- name: is_item
kind = 'emit' AND topic = $topic AND status IN ('SUCCESS', 'NOTE');

-- name: is_in_history
(holder = run.key OR seq <@ run.inherited);
