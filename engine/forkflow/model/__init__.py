"""Definitions, records and pure rules. Nothing here runs a workflow or reaches the database."""
