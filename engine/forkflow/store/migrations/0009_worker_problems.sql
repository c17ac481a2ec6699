-- oldest code: 8
-- Why a worker isn't healthy, as of the last renewal of its lease.
ALTER TABLE forkflow.worker ADD problems text[] NOT NULL DEFAULT '{}';
