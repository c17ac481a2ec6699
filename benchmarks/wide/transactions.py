"""Forkflow's transactions through the libraries other than asyncpg, which only these cases need."""

from typing import Any

import psycopg
import sqlalchemy
from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session

import forkflow
from benchmarks.wide import cases
from benchmarks.workload import Document

INSERT = "INSERT INTO ledger VALUES (%(number)s, %(revision)s)"
INSERT_BY_SQLALCHEMY = sqlalchemy.text("INSERT INTO ledger VALUES (:number, :revision)")

app = forkflow.App(version="v1")


def session(session: Session, document: Document) -> Document:
    session.execute(INSERT_BY_SQLALCHEMY, document)
    return cases.revise_plainly(document)


async def async_session(session: AsyncSession, document: Document) -> Document:
    await session.execute(INSERT_BY_SQLALCHEMY, document)
    return cases.revise_plainly(document)


def blocking_psycopg(connection: psycopg.Connection, document: Document) -> Document:
    connection.execute(INSERT, document)
    return cases.revise_plainly(document)


async def async_psycopg(connection: psycopg.AsyncConnection, document: Document) -> Document:
    await connection.execute(INSERT, document)
    return cases.revise_plainly(document)


def declare(book: forkflow.Step[[Document], Any]) -> None:
    @app.workflow(name=f"bookings_{book.name}")
    async def bookings(value: Document) -> Document:
        return await cases.chain(book, value)


for function in (session, async_session, blocking_psycopg, async_psycopg):
    declare(app.transaction(function))
