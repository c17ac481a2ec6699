-- name: lock_attributes
SELECT attributes, token FROM forkflow.run WHERE key = $run FOR NO KEY UPDATE;

-- name: set_attributes
UPDATE forkflow.run SET attributes = $attributes, first_attributes = {first_attributes_kept} WHERE key = $run;

-- name: first_attributes_kept
-- Once a workflow has a history, its replay must go on finding the attributes that it began with.
CASE WHEN run.started_at IS NOT NULL OR run.ancestors IS NOT NULL THEN coalesce(run.first_attributes, run.attributes, '{}') END;
