"""Each way that a caller may hold a transaction. It commits at the end of the block, unless that raises."""

import os
from contextlib import asynccontextmanager, contextmanager
from functools import partial

import asyncpg
import psycopg
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, scoped_session, sessionmaker


def set_up_django():
    """Only in a process of its own, since Django's settings last."""
    import django
    from django.conf import settings

    options = conninfo_to_dict(os.environ["FORKFLOW_DATABASE_URL"])
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": options.pop("dbname"), "OPTIONS": options}
    settings.configure(DATABASES={"default": database | {"CONN_MAX_AGE": None}})
    django.setup()


def engine_for(url, driver, **options):
    if driver == "asyncpg":
        return create_async_engine(
            "postgresql+asyncpg://",
            async_creator=partial(asyncpg.connect, url),
            poolclass=sqlalchemy.NullPool,
            **options,
        )
    create = create_async_engine if driver == "psycopg_async" else sqlalchemy.create_engine
    return create(
        f"postgresql+{driver}://", connect_args=conninfo_to_dict(url), poolclass=sqlalchemy.NullPool, **options
    )


@contextmanager
def with_psycopg(url):
    with psycopg.connect(url, row_factory=dict_row) as connection:
        yield connection, connection.execute


@contextmanager
def with_session(url, driver="psycopg"):
    with Session(engine_for(url, driver)) as session, session.begin():
        yield session, lambda text: session.execute(sqlalchemy.text(text))


@contextmanager
def with_scoped_session(url):
    session = scoped_session(sessionmaker(engine_for(url, "psycopg")))
    with session(), session.begin():
        yield session, lambda text: session.execute(sqlalchemy.text(text))


@contextmanager
def with_connection(url):
    with engine_for(url, "psycopg").begin() as connection:
        yield connection, connection.exec_driver_sql


@contextmanager
def with_django(url):
    from django.db import connection, transaction

    with transaction.atomic():
        yield connection, lambda text: connection.cursor().execute(text)


@asynccontextmanager
async def with_asyncpg(url):
    async with asyncpg.create_pool(url, min_size=1) as pool, pool.acquire() as connection, connection.transaction():
        yield connection, connection.execute


@asynccontextmanager
async def with_async_psycopg(url):
    async with await psycopg.AsyncConnection.connect(url) as connection:
        yield connection, connection.execute


@asynccontextmanager
async def with_async_session(url, driver="asyncpg"):
    async with AsyncSession(engine_for(url, driver)) as session, session.begin():
        yield session, lambda text: session.execute(sqlalchemy.text(text))


@asynccontextmanager
async def with_async_connection(url):
    async with engine_for(url, "asyncpg").begin() as connection:
        yield connection, connection.exec_driver_sql


BLOCKING = {
    "psycopg": with_psycopg,
    "session": with_session,
    "session on psycopg2": partial(with_session, driver="psycopg2"),
    "scoped session": with_scoped_session,
    "connection": with_connection,
    "django": with_django,
}
AWAITED = {
    "asyncpg": with_asyncpg,
    "async psycopg": with_async_psycopg,
    "async session": with_async_session,
    "async session on psycopg": partial(with_async_session, driver="psycopg_async"),
    "async connection": with_async_connection,
}
