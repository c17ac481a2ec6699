"""The parts of a worker. Each runs as one task, or thread, of the Worker that owns it."""
