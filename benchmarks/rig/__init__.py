"""What the suites share: the server, trials, meters, checks and tables."""
