"""Traces, metrics, health and the fields of log lines."""

import asyncio
import socket
from contextlib import closing

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import forkflow
from forkflow_workers import Worker
from tests.proxy import proxy_to
from tests.support import ended, until, until_status


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)  # the real setter works once a process
    return exporter.get_finished_spans


def paths(spans):
    """Each span as the names from its root down."""
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return sorted(map(path, spans))


async def test_a_trace_runs_from_start_through_steps_and_children_and_replay_adds_none(client, app, url, spans):
    @app.step
    def query():
        with trace.get_tracer("user").start_as_current_span("select"):
            return 1

    @app.workflow
    async def child():
        return await query()

    @app.workflow
    async def parent():
        await query()
        await forkflow.receive("go")
        return await child()

    async with Worker(app, url):
        with trace.get_tracer("user").start_as_current_span("request"):
            handle = await client.start(parent())
        await until_status(client, handle.id, "WAITING")
        await handle.send("go")
        await handle.result()
    top = "request > start parent > workflow parent"
    assert [path for path in paths(spans()) if path.endswith("select")] == [
        f"{top} > step query > select",
        f"{top} > workflow child > step query > select",
    ]
    stretches = [span.attributes["forkflow.status"] for span in spans() if span.name == "workflow parent"]
    assert (stretches[0], stretches[-1]) == ("WAITING", "SUCCESS")


async def test_a_fork_is_linked_to_its_source_and_a_failure_shows_no_data(client, app, url, spans):
    @app.step
    async def invoice():
        return 1

    @app.step
    async def charge():
        if forkflow.current().workflow_id == "b":
            raise ValueError("card 4242")

    @app.workflow
    async def bill():
        await invoice()
        await charge()

    async with Worker(app, url):
        with trace.get_tracer("user").start_as_current_span("batch") as batch:
            (handle,) = await client.start_many([bill().options(id="b")])
        await ended(handle)
        await (await client.fork("b")).result()
    source, fork = (span for span in spans() if span.name == "workflow bill")
    assert [link.context.span_id for link in source.links] == [batch.get_span_context().span_id]
    assert [link.context.span_id for link in fork.links] == [source.context.span_id]
    assert [span.name for span in spans() if span.context.trace_id == fork.context.trace_id] == [
        "step charge",
        "workflow bill",
    ]
    assert [span.attributes["error.type"] for span in spans() if not span.status.is_ok] == ["ValueError"] * 2
    assert not any("card" in span.to_json() for span in spans())


async def test_metrics_count_what_ran_and_health_follows_the_database(client, app, url):
    @app.step
    async def invert(number):
        assert forkflow.log_context() == {
            "workflow_id": f"n{number}",
            "workflow": "job",
            "version": "v1",
            "step": "invert",
        }
        return 1 / number

    @app.workflow
    async def job(number):
        return await invert(number)

    async with (
        proxy_to(url) as proxy,
        Worker(app, proxy.url, lease=1, metrics_port=0) as worker,
        httpx.AsyncClient(base_url=f"http://127.0.0.1:{worker.metrics_port}", trust_env=False) as http,
    ):

        async def answers(status):
            return (await http.get("/health")).status_code == status

        for number in (0, 1, 2):
            await ended(await client.start(job(number), id=f"n{number}"))
        await until(lambda: answers(200))
        lines = (await http.get("/metrics")).text.splitlines()
        assert 'forkflow_workflows_total{status="SUCCESS",workflow="job"} 2.0' in lines
        assert 'forkflow_step_seconds_count{status="ERROR",step="invert"} 1.0' in lines
        proxy.swallowing = True
        await until(lambda: answers(503))
        assert not worker.is_healthy
        proxy.swallowing = False
        proxy.cut_all()
        await until(lambda: answers(200))
    assert not worker.is_healthy
    assert forkflow.log_context() == {}


async def test_a_metrics_port_that_is_taken_is_a_clear_error(app, url):
    app.workflow(asyncio.sleep)
    with (
        closing(socket.create_server(("127.0.0.1", 0))) as taken,
        pytest.raises(forkflow.InvalidArgument, match="Can't serve metrics"),
    ):
        await Worker(app, url, metrics_port=taken.getsockname()[1]).__aenter__()
