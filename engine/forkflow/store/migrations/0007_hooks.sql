-- Attributes can change. A workflow's own code is replayed, so it goes on seeing those that it began with.

ALTER TABLE forkflow.run ADD first_attributes text;  -- NULL until they change

-- Hooks that run when a workflow fails. See model/failure_hooks.py.

ALTER TABLE forkflow.declaration ADD failure_hooks text;  -- JSON: their names

-- A trigger, so that no way for a workflow to fail can forget its hooks.
CREATE FUNCTION forkflow.start_failure_hooks() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO forkflow.run (key, root, id, workflow, queue, version, input, attributes)
    SELECT
        run_key, run_key, format('on_failure~%s.%s', NEW.key, number), NEW.workflow || '.on_failure', 'on_failure', '',
        format('{"run":%s,"hook":%s}', NEW.key, hook), NEW.attributes
    FROM (
        SELECT nextval('forkflow.run_key') AS run_key, hook, number
        FROM forkflow.declaration, json_array_elements(failure_hooks::json) WITH ORDINALITY AS declared (hook, number)
        WHERE (workflow, version) = (NEW.workflow, NEW.version)
    ) AS due
    ON CONFLICT DO NOTHING;
    RETURN NULL;
END
$$;
CREATE TRIGGER run_failed AFTER UPDATE OF finished_at ON forkflow.run FOR EACH ROW
    WHEN (NEW.status = 'ERROR' AND OLD.finished_at IS NULL AND NOT NEW.is_branch)
    EXECUTE FUNCTION forkflow.start_failure_hooks();
