"""A second app, in a schema of its own, which is deployed, cancelled, continued and purged under the same faults."""
