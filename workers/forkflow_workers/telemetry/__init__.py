"""What a worker tells the outside: its metrics and its health."""
