"""What a workflow can do besides calling steps. Each is an Operation, and is checkpointed like a step."""
