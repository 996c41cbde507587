"""The overview, a run's own page, and starting one."""

from __future__ import annotations

import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, get_args

from fastapi import APIRouter, Response

from stateward.client.oversight import Filter
from stateward.console import diagram, forms
from stateward.console.access import Reader, Repairer, Starter, Visit, missing
from stateward.console.api import runs as api
from stateward.console.api import shapes
from stateward.console.api.shapes import Optional
from stateward.console.pages.frame import Form, go, page, submit
from stateward.console.site import site_of
from stateward.console.why import explain
from stateward.core.records import Status

router = APIRouter()
_SHOWN = 300
_MESSAGE = {"properties": {"message": {"type": "string"}}, "required": ["message"]}


@router.get("/runs")
async def overview_page(visit: Reader, filter: api.Filtered, after: Optional = None) -> Response:
    return await page(
        visit,
        "overview.html",
        filter=filter,
        found=await visit.sight.runs(filter, after=after),
        totals=None if after else await visit.sight.totals(filter),
        workflows=list(await visit.sight.definitions()),
        statuses=get_args(Status),
    )


async def _show(visit: Visit, run: str, status: int = 200, **values: Any) -> Response:
    handle, sight = await api.find(visit, run), visit.sight
    # Taken first, so that whatever is written while the page is read comes as an event.
    position = await sight.last_entry()
    report, journal = await handle.show(), await handle.journal()
    return await page(
        visit,
        "run.html",
        status,
        it=report,
        position=position,
        journal=journal,
        transcript=await handle.transcript(),
        shown=_SHOWN,
        whys=explain(report, journal),
        drawing=diagram.draw((await sight.definitions()).get(report.workflow), report.path),
        children=await sight.runs(Filter(parent=run), limit=10),
        queued=[each for each in await sight.uncounted(run) if each.queued],
        may_repair=visit.person.may("repair", report.workflow, report.tenant),
        history=sight.history_url(run, site_of(visit.request).options.temporal_ui),
        **values,
    )


@router.get("/runs/{run:path}")
async def run_page(visit: Reader, run: str) -> Response:
    return await _show(visit, run)


async def _control(visit: Visit, run: str, act: Callable[[Form], Awaitable[object]]) -> Response:
    # A refusal shows the run's page, which takes a permission of its own.
    about = await visit.seeing("read", "repair").run(run)
    if not visit.person.may("read", about.workflow, about.tenant):
        await act(await forms.posted(visit.request))
        return go(visit)
    return await submit(visit, act, partial(_show, visit, run), lambda _: go(visit, "runs", run))


@router.post("/runs/{run:path}/pause")
async def pause_form(visit: Repairer, run: str) -> Response:
    return await _control(visit, run, lambda _: api.pause(visit, run, shapes.Reason(), Response()))


@router.post("/runs/{run:path}/resume")
async def resume_form(visit: Repairer, run: str) -> Response:
    return await _control(visit, run, lambda _: api.resume(visit, run, shapes.Reason(), Response()))


@router.post("/runs/{run:path}/cancel")
async def cancel_form(visit: Repairer, run: str) -> Response:
    async def act(form: Form) -> object:
        body = shapes.Stop(reason=form.get("reason", "").strip(), undo="undo" in form or None)
        return await api.cancel(visit, run, body, Response())

    return await _control(visit, run, act)


async def _schema(visit: Visit, workflow: str) -> dict[str, Any]:
    definition = (await visit.sight.definitions()).get(workflow)
    if definition is None:
        raise missing("agent or machine", workflow)
    return _MESSAGE if definition["agent"] else dict(definition["input"])


async def _start(visit: Visit, workflow: str | None, status: int = 200, **values: Any) -> Response:
    workflows = list(await visit.sight.definitions())
    workflow = workflow or next(iter(workflows), None)
    schema = await _schema(visit, workflow) if workflow else {}
    return await page(
        visit,
        "start.html",
        status,
        workflows=workflows,
        workflow=workflow,
        fields=forms.fields(schema) if forms.record_of(schema) else [],
        # The form holds the id, so sending it twice starts one run.
        fresh_id=f"run-{uuid.uuid4().hex[:16]}",
        **{"started": None} | values,
    )


@router.get("/start")
async def start_page(visit: Starter, workflow: Optional = None) -> Response:
    return await _start(visit, workflow)


@router.post("/start")
async def start_form(visit: Starter, workflow: str) -> Response:
    schema, form = await _schema(visit, workflow), await forms.posted(visit.request)
    named = {name: form.get(name, "").strip() or None for name in ("id", "tenant")}

    async def act(form: Form) -> str:
        given = forms.filled(schema, form) if forms.record_of(schema) else {}
        input = given["message"] if schema is _MESSAGE else given
        body = shapes.Start(workflow=workflow, input=input, id=named["id"], tenant=named["tenant"])
        return (await api.start(visit, body)).id

    def then(id: str) -> Awaitable[Response] | Response:
        if visit.person.may("read", workflow, named["tenant"]):
            return go(visit, "runs", id)
        return _start(visit, workflow, 201, started=id)

    return await submit(visit, act, partial(_start, visit, workflow), then)
