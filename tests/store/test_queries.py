"""Each typed function agrees with its statement, as PostgreSQL reads that."""

import ast
import importlib
import inspect
import pkgutil
import re
from datetime import datetime
from types import NoneType
from typing import get_args, get_origin

import asyncpg

from forkflow.model.filter import Filter
from forkflow.model.info import EffectInfo, MessageInfo, StepInfo, WorkflowInfo
from forkflow.store import queries
from forkflow.store.query import QUERIES, is_record, row_type
from forkflow.store.statements import source, sources, statement
from tests.support import ROOT

for module in pkgutil.iter_modules(queries.__path__):
    importlib.import_module(f"{queries.__name__}.{module.name}")

CONDITIONS = tuple(name.removeprefix("where_") for name in sources() if name.startswith("where_"))
PYTHON_TYPES = {"text": str, "name": str, "bool": bool, "float8": float, "timestamptz": datetime, "record": tuple}
PYTHON_TYPES |= dict.fromkeys(["int2", "int4", "int8"], int)
# These take a record that is meant for another statement.
TAKE_PART_OF_A_RECORD = {"join_duplicates", "respawn", "adopt_children", "would_be_claims"}


def columns_of(record):
    """The type of each column that a record is read from. None where the record converts it."""
    if record in (WorkflowInfo, StepInfo, EffectInfo, MessageInfo):
        return dict.fromkeys(record.__match_args__)
    columns = {}
    for name, hint in record.__annotations__.items():
        columns |= columns_of(hint) if is_record(hint) else {name: hint}
    return columns


def fits(hint, sql_type):
    choices = get_args(hint) if NoneType in get_args(hint) else [hint]
    found = list if sql_type.kind == "array" or sql_type.name.endswith("[]") else PYTHON_TYPES.get(sql_type.name)
    return hint is None or found in [get_origin(each) or each for each in choices]


async def test_every_statement_gives_the_columns_that_its_function_returns(sql):
    await sql.execute(statement("make_clock_movable", "forkflow").text)
    problems = []
    for name, function in QUERIES.items():
        conditions = CONDITIONS if "where" in function.__annotations__ else ()
        try:
            prepared = await sql.prepare(statement(name, "forkflow", conditions).text)
        except asyncpg.PostgresError as error:
            problems.append((name, str(error)))
            continue
        columns, row = [(each.name, each.type) for each in prepared.get_attributes()], row_type(function)
        if is_record(row):
            for field, hint in columns_of(row).items():
                if [fits(hint, sql_type) for column, sql_type in columns if column == field] != [True]:
                    problems.append((name, field))
        elif row is not NoneType and (len(columns) != 1 or not fits(row, columns[0][1])):
            problems.append((name, columns))
    assert problems == []
    assert len(QUERIES) > 100


def test_every_statement_uses_the_parameters_that_its_function_takes_and_all_their_fields():
    problems = []
    for name, function in QUERIES.items():
        prepared = statement(name, "forkflow")
        used = {parameter.partition(".")[0] for parameter in prepared.parameters} - {"boundary", "null_mark"}
        if used != inspect.signature(function).parameters.keys() - {"store", "where"}:
            problems.append((name, used))
        fields = [column.partition(".")[2] for columns in prepared.record_lists.values() for column in columns]
        if name not in TAKE_PART_OF_A_RECORD:
            problems += [(name, field) for field in fields if not re.search(rf"\b{field}\b", source(name))]
    assert problems == []


def test_every_statement_is_run_or_is_part_of_another_and_every_filter_has_its_condition():
    parts = set(re.findall(r"\{(\w+)\}", " ".join(sources().values())))
    assert {name for name in sources().keys() - QUERIES.keys() - parts if not name.startswith("where_")} == set()
    assert set(Filter.__dataclass_fields__) <= set(CONDITIONS)


def test_only_the_store_runs_statements():
    outside = [path for part in ("engine", "workers", "console") for path in (ROOT / part).rglob("*.py")]
    assert [
        f"{path.name}:{node.lineno}"
        for path in outside
        if "store" not in path.relative_to(ROOT).parts
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and node.attr in ("fetch", "fetch_sql", "execute")
    ] == []
