"""What is done to workflows from outside: start, send, cancel, list and purge."""
