"""Forkflow, DBOS and Absurd on one workload and one PostgreSQL. Run it with `python -m benchmarks`."""
