"""Forking: where to cut, on which version, for one workflow or a recovery."""
