"""Forkflow's benchmarks, alone and beside DBOS and Absurd. Run `python -m benchmarks --help`.

A suite is a list of scenarios. Each takes a `rig.bench.Bench`, checks its outcome and adds figures to tables.
"""
