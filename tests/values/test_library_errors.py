"""The errors and rows of real libraries, as a workflow sees them."""

import asyncio

import aiohttp
import grpc
import pytest
import sqlalchemy
from aiohttp import test_utils, web

from forkflow.values.codec import Codec
from forkflow.values.exceptions import dump_exception, load_exception

TOKEN = "hunter" + "2"  # in two parts, since tracebacks quote the source


async def test_an_error_of_aiohttp_keeps_its_status_and_no_credential():
    async def busy(request):
        return web.Response(status=429, headers={"Retry-After": "7", "Set-Cookie": TOKEN})

    application = web.Application()
    application.router.add_get("/", busy)
    async with test_utils.TestServer(application) as server, aiohttp.ClientSession() as session:
        with pytest.raises(aiohttp.ClientResponseError) as raised:
            await session.get(url := server.make_url("/"), headers={"Authorization": TOKEN}, raise_for_status=True)
    error = load_exception(stored := dump_exception(raised.value))
    assert isinstance(error, aiohttp.ClientResponseError)
    assert (error.status, error.headers["retry-after"], error.request_info.url) == (429, "7", str(url))
    assert str(error) == str(raised.value)
    assert TOKEN not in stored


@pytest.mark.parametrize("is_async", [True, False])
async def test_an_error_of_grpc_keeps_its_code_and_details(is_async):
    async def charge(request, context):
        await context.abort(grpc.StatusCode.NOT_FOUND, "no such card", (("reason", "expired"), ("cookie", TOKEN)))

    methods = {"Charge": grpc.unary_unary_rpc_method_handler(charge)}
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("Bank", methods)])
    address, options = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", [("grpc.enable_http_proxy", 0)]
    await server.start()
    try:
        with pytest.raises(grpc.RpcError) as raised:
            if is_async:
                async with grpc.aio.insecure_channel(address, options) as channel:
                    await channel.unary_unary("/Bank/Charge")(b"")
            else:
                with grpc.insecure_channel(address, options) as channel:
                    await asyncio.to_thread(channel.unary_unary("/Bank/Charge"), b"")
    finally:
        await server.stop(None)
    error = load_exception(stored := dump_exception(raised.value))
    assert isinstance(error, type(raised.value))
    assert (error.code(), error.details()) == (grpc.StatusCode.NOT_FOUND, "no such card")
    assert str(error) == str(raised.value)
    assert TOKEN not in stored


def test_rows_of_sqlalchemy_come_back_as_tuples_and_dicts():
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).connect() as connection:
        rows = connection.execute(sqlalchemy.text("SELECT 1 AS id, 'ada' AS name")).all()
    assert Codec(list[tuple[int, str]], "", "").round_trip(rows)[1] == [(1, "ada")]
    assert Codec(dict, "", "").round_trip(rows[0]._mapping)[1] == {"id": 1, "name": "ada"}
