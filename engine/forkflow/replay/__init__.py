"""Runs one workflow: replays its checkpoints, executes the rest, and says how it ended."""
