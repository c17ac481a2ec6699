"""Values and exceptions as readable JSON that comes back exactly."""
