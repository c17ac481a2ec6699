"""The private PostgreSQL that Forkflow runs when no database is configured."""

from forkflow.local.database import LocalDatabase, LocalStatus, temporary_database

__all__ = ["LocalDatabase", "LocalStatus", "temporary_database"]
