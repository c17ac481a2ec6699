"""A transaction of each kind, for worker processes. Each adds an entry, and then does as it is told."""

import inspect

import asyncpg
import psycopg
import sqlalchemy
from django.db import connection as django_connection
from django.db import transaction as django_transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import forkflow

app = forkflow.App(version="v1")
INSERT = "INSERT INTO entry VALUES ('{}')"


class Base(DeclarativeBase):
    pass


class Entry(Base):
    __tablename__ = "entry"
    name: Mapped[str] = mapped_column(primary_key=True)


def statements(name, then):
    yield from (INSERT.format(name), *then)


async def with_asyncpg(connection: asyncpg.Connection, name, then):
    for text in statements(name, then):
        await connection.execute(text)


async def with_async_psycopg(connection: psycopg.AsyncConnection, name, then):
    for text in statements(name, then):
        await connection.execute(text)


async def with_async_connection(connection: AsyncConnection, name, then):
    for text in statements(name, then):
        await connection.exec_driver_sql(text)


async def with_async_session(session: AsyncSession, name, then):
    session.add(Entry(name=name))  # and with nothing else to do, it is never flushed here
    for text in then:
        await session.commit()
        await session.execute(sqlalchemy.text(text))


def with_psycopg(connection: psycopg.Connection, name, then):
    for text in statements(name, then):
        connection.execute(text)


def with_connection(connection: sqlalchemy.Connection, name, then):
    for text in statements(name, then):
        connection.exec_driver_sql(text)


def with_session(session: Session, name, then):
    session.add(Entry(name=name))
    for text in then:
        session.commit()
        session.execute(sqlalchemy.text(text))


def with_django(_: BaseDatabaseWrapper, name, then):
    django_transaction.on_commit(lambda: 1 / 0)
    for text in statements(name, then):
        django_connection.cursor().execute(text)  # the thread's own, as the ORM uses


FUNCTIONS = {name: each for name, each in globals().items() if name.startswith("with_") and inspect.isfunction(each)}
STEPS = {
    (kind, variant): app.transaction(name=f"{kind} {variant}", **options)(function)
    for kind, function in FUNCTIONS.items()
    for variant, options in {"plain": {}, "strict": {"isolation": "serializable"}, "hasty": {"timeout": 0.5}}.items()
}


@app.workflow
async def book(kind, variant, name, then):
    await STEPS[kind, variant](name, then)


@app.step
def query_in_thread():
    with django_connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return cursor.fetchone()[0]


@app.step
async def query_from_loop():
    from asgiref.sync import sync_to_async

    return await sync_to_async(query_in_thread.function)()  # as the ORM's async methods do


@app.step(retry=forkflow.Retry(attempts=2, delay=0))
def query_with_retry():
    return query_in_thread.function()


@app.workflow
async def query(is_async):
    return await (query_from_loop() if is_async else query_with_retry())
