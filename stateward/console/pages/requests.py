"""The inbox, and the page on which a request is decided."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from stateward.client.oversight import URGENT_SECONDS, obstacle
from stateward.console import forms
from stateward.console.access import Anyone, Approver, RequestReader, Visit
from stateward.console.api import requests as api
from stateward.console.api import shapes
from stateward.console.api.shapes import Optional
from stateward.console.pages.frame import Form, go, page, submit
from stateward.core.errors import InvalidInput

router = APIRouter()


@router.get("/")
async def home(visit: Anyone) -> Response:
    """The first page that is any use to this person."""
    reach = visit.person.reach
    if reach("approve"):
        return go(visit, "requests")
    return go(visit, "runs" if reach("read") else "dead-letters" if reach("repair") else "start")


@router.get("/requests")
async def inbox(visit: RequestReader, all: bool = False, after: Optional = None) -> Response:
    all = all or not visit.person.reach("approve")
    found = await api.list_requests(visit, all=all, after=after)
    values = {"all": all, "after": after, "total": await visit.sight.open_requests()}
    return await page(visit, "inbox.html", found=found, urgent=URGENT_SECONDS, **values)


async def _show(visit: Visit, id: str, status: int = 200, **values: Any) -> Response:
    request, person, sight = await api.find(visit, id), visit.person, visit.sight
    about = (request.workflow, request.tenant)
    barred = obstacle(request, person.name, person.deciding_roles, sight.now())
    if not person.may("approve", *about):
        barred = "you may read this request, but have no permission to decide it"
    waiting = (await api.list_requests(visit, limit=2)).items if barred else []
    return await page(
        visit,
        "request.html",
        status,
        it=request,
        barred=barred,
        readable=person.may("read", *about),
        fields=forms.fields(
            request.form, None if request.kind == "question" else request.arguments
        ),
        uncounted=[each for each in await sight.uncounted(request.run) if each.subject == id],
        successor=None if request.status == "open" else await sight.successor(request),
        following=next((each for each in waiting if each.id != id), None),
        **values,
    )


@router.get("/requests/{id}")
async def request_page(visit: RequestReader, id: str) -> Response:
    return await _show(visit, id)


async def _decide(visit: Visit, id: str, act: Callable[[Form], Awaitable[object]]) -> Response:
    return await submit(visit, act, partial(_show, visit, id), lambda _: go(visit, "requests", id))


def _said(form: Form) -> dict[str, Any]:
    return {"digest": form.get("digest", ""), "reason": form.get("reason", "").strip()}


@router.post("/requests/{id}/approve")
async def approve_form(visit: Approver, id: str) -> Response:
    return await _decide(
        visit, id, lambda form: api.approve(visit, id, shapes.Approve(**_said(form)), Response())
    )


@router.post("/requests/{id}/reject")
async def reject_form(visit: Approver, id: str) -> Response:
    return await _decide(
        visit, id, lambda form: api.reject(visit, id, shapes.Reject(**_said(form)), Response())
    )


@router.post("/requests/{id}/edit")
async def edit_form(visit: Approver, id: str) -> Response:
    async def act(form: Form) -> object:
        request = await api.find(visit, id)
        if not (edit := forms.edits(request.form, request.arguments, form)):
            raise InvalidInput("no argument was changed; to accept them as they are, use Approve")
        return await api.approve(visit, id, shapes.Approve(**_said(form), edit=edit), Response())

    return await _decide(visit, id, act)


@router.post("/requests/{id}/answer")
async def answer_form(visit: Approver, id: str) -> Response:
    async def act(form: Form) -> object:
        value = forms.filled((await api.find(visit, id)).form, form)
        body = shapes.Answer(digest=form.get("digest", ""), value=value)
        return await api.answer(visit, id, body, Response())

    return await _decide(visit, id, act)
