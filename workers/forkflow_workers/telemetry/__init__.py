"""What a worker tells the outside: traces, metrics and its health."""
