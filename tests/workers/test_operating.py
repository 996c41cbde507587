"""A worker process as an operator sees it: health, metrics, traces, and SIGTERM."""

import asyncio
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families

from stateward import Agent, App, tool
from stateward.errors import InvalidInput
from stateward.models import ScriptedModel, ToolCall
from tests.engine.bank import refunds
from tests.engine.support import (
    DANA,
    FINANCE,
    WAIT,
    app_of,
    asked,
    call,
    orders,
    start,
    until,
    worker_process,
)
from tests.models.provider import answer, error
from tests.models.provider import call as proposed
from tests.servers import free_port


async def get(address, path):
    async with httpx.AsyncClient(trust_env=False, verify=False, timeout=WAIT) as http:
        with suppress(httpx.TransportError):
            response = await http.get(f"http://{address}{path}")
            return response.status_code, response.text


async def metrics(address):
    families = text_string_to_metric_families((await get(address, "/metrics"))[1])
    return {
        (each.name, *(value for _, value in sorted(each.labels.items()))): each.value
        for family in families
        for each in family.samples
    }


@pytest.fixture
def collector(monkeypatch):
    """The names of the spans that reach an OTLP endpoint on loopback."""
    names = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
                names.extend(span.name for scope in resource.scope_spans for span in scope.spans)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        yield names
        server.shutdown()


async def test_sigterm_lets_a_write_finish_and_its_spans_leave(env, bank, collector, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("STATEWARD_HEALTH_ADDRESS", address)
    bank.faults.append("slow")
    with worker_process(env, bank) as worker:
        assert await until(lambda: get(address, "/readyz")) == (200, "ok\n")
        run = await start(env, orders(call(name="blind_refund")))
        await until(lambda: bank.requests)
        worker.terminate()

        async def draining():
            return await get(address, "/readyz") == (503, "draining\n")

        await until(draining)
        assert await get(address, "/healthz") == (200, "ok\n")
        bank.release.set()
        assert await asyncio.to_thread(worker.wait, WAIT) == 0
    assert [each.phase for each in (await run.show()).effects] == ["confirmed"]
    assert len(bank.requests) == 1
    assert {"chat scripted", "execute_tool blind_refund"} <= set(collector)


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


async def test_each_span_and_metric_appears_once_with_the_workflow_cache_off(
    env, bank, provider, spans
):
    """Case: Audit: replay"""
    address = f"127.0.0.1:{free_port()}"
    order = {"order_id": "Zebediah", "amount": 60}
    replies = [
        error(503, "Zebediah is busy"),
        answer("", proposed("helper", {"task": "Zebediah"}), proposed("refund", order, "call_2")),
        answer("Done, Zebediah."),
    ]
    provider.respond = lambda body: replies.pop(0)

    @tool
    async def peek() -> None:
        with trace.get_tracer("theirs").start_as_current_span("theirs"):
            pass

    helper = Agent("helper", model=ScriptedModel(ToolCall("peek"), "ok"), tools=[peek])
    tools = [helper.as_tool(), refunds(bank.url, approval=FINANCE)]
    app = App(Agent("support", model="openai:m", tools=tools), prices={"openai:m": (1e5, 0)})
    async with env.worker(app, cached_runs=0, history_events=30, health_address=address):
        run = await start(env)
        request = await asked(run)
        assert (await metrics(address))["stateward_requests", "support"] == 1
        await request.approve(**DANA)
        await run.result(timeout=WAIT)
        await env.temporal.get_workflow_handle(run.id).result()
        found = await metrics(address)
    journal = Counter((each.kind, each.outcome, "support") for each in await run.journal())
    records = {key[1:]: n for key, n in found.items() if key[0] == "stateward_records_total"}
    assert {key: n for key, n in records.items() if key[2] == "support"} == journal
    assert found["stateward_runs_ended_total", "completed", "support"] == 1
    assert found["stateward_tokens_total", "openai:m", "input"] == 20
    assert found["stateward_dollars_total", "openai:m"] == pytest.approx(2)
    assert found["stateward_call_seconds_count", "server_error", "openai:m", "chat"] == 1
    assert found[("stateward_ledger_up",)] == 1

    names = {each.context.span_id: each.name for each in spans()}
    assert Counter((each.parent and names[each.parent.span_id], each.name) for each in spans()) == {
        (None, "invoke_agent support"): 1,
        ("invoke_agent support", "chat m"): 3,
        ("invoke_agent support", "execute_tool refund"): 1,
        ("invoke_agent support", "invoke_agent helper"): 1,
        ("invoke_agent helper", "chat scripted"): 2,
        ("invoke_agent helper", "execute_tool peek"): 1,
        ("execute_tool peek", "theirs"): 1,
    }
    assert len({each.context.trace_id for each in spans()}) == 1
    failed, answered, _ = (dict(each.attributes) for each in spans() if each.name == "chat m")
    assert failed["error.type"] == "server_error"
    assert (answered["gen_ai.provider.name"], answered["gen_ai.usage.input_tokens"]) == (
        "openai",
        10,
    )
    assert "Zebediah" not in "".join(each.to_json() for each in spans()) + str(found)


async def test_a_health_port_that_is_taken_is_named(env):
    address = f"127.0.0.1:{free_port()}"
    async with env.worker(app_of([]), health_address=address):
        assert (await get(address, "/other"))[0] == 404
        with pytest.raises(InvalidInput, match="STATEWARD_HEALTH_ADDRESS: cannot listen"):
            async with env.worker(app_of([]), health_address=address):
                pass
