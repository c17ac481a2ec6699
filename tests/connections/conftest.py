import pytest


class Entries:
    """A table of the user's."""

    def __init__(self, sql):
        self._sql = sql

    async def __call__(self):
        return sorted(row[0] for row in await self._sql.fetch("SELECT name FROM entry"))

    async def stall_commits(self):
        """A transaction that has added an entry stops in the middle of its COMMIT."""
        await self._sql.execute("""
            CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS '
                BEGIN SET LOCAL client_connection_check_interval = 0; PERFORM pg_advisory_xact_lock_shared(1);
                RETURN NULL; END';
            CREATE CONSTRAINT TRIGGER stall AFTER INSERT ON entry INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION stall();
            SELECT pg_advisory_lock(1)
        """)

    async def end_commits(self, *, succeed):
        """Let them go on, or have the server abort them. Returns once all have ended."""
        if not succeed:
            await self._sql.execute("""
                SELECT pg_terminate_backend(pid, 30000) FROM pg_locks
                WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
            """)
        await self._sql.execute("SELECT pg_advisory_unlock(1), pg_advisory_lock(1), pg_advisory_unlock(1)")


@pytest.fixture
async def entries(sql):
    await sql.execute("CREATE TABLE entry (name text)")
    return Entries(sql)
