"""Every statement, in an SQL file, and beside it the typed function that runs it."""
