"""Dead letters, and the page on which one is repaired."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Response

from stateward.console import forms
from stateward.console.access import LetterReader, Repairer, Visit
from stateward.console.api import letters as api
from stateward.console.api import shapes
from stateward.console.api.shapes import Optional
from stateward.console.pages.frame import Form, go, page, submit
from stateward.core.records import DeadLetter

router = APIRouter(prefix="/dead-letters")


async def _list(visit: Visit, retried: shapes.Retried | None, **query: Any) -> Response:
    found = await api.list_dead_letters(visit, **query)
    safe = {
        each.id
        for each in found.items
        if api.is_safe(each) and visit.person.may("repair", each.workflow, each.tenant)
    }
    return await page(visit, "letters.html", found=found, safe=safe, retried=retried, **query)


@router.get("")
async def letters_page(
    visit: LetterReader, error_class: Optional = None, after: Optional = None
) -> Response:
    return await _list(visit, None, error_class=error_class, after=after)


@router.post("/retry")
async def retry_all_form(visit: Repairer, error_class: Optional = None) -> Response:
    retried = await api.retry_all(visit, shapes.Letters(error_class=error_class))
    return await _list(visit, retried, error_class=error_class, after=None)


async def _receipt_form(visit: Visit, letter: DeadLetter) -> forms.Schema:
    """The schema of the receipt that a person must type, if it has named fields."""
    definition = (await visit.sight.definitions()).get(letter.workflow, {})
    schema = definition.get("receipts", {}).get(letter.step, {})
    return schema if forms.record_of(schema) and "receipt" not in letter.evidence else {}


async def _show(visit: Visit, id: str, status: int = 200, **values: Any) -> Response:
    letter, may = await api.find(visit, id), visit.person.may
    return await page(
        visit,
        "letter.html",
        status,
        it=letter,
        fields=forms.fields(schema) if (schema := await _receipt_form(visit, letter)) else [],
        may_repair=may("repair", letter.workflow, letter.tenant),
        readable=may("read", letter.workflow, letter.tenant),
        uncounted=[each for each in await visit.sight.uncounted(letter.run) if each.subject == id],
        **values,
    )


@router.get("/{id}")
async def letter_page(visit: LetterReader, id: str) -> Response:
    return await _show(visit, id)


async def _repair(visit: Visit, id: str, act: Callable[[Form], Awaitable[object]]) -> Response:
    show = partial(_show, visit, id)
    return await submit(visit, act, show, lambda _: go(visit, "dead-letters", id))


@router.post("/{id}/retry")
async def retry_form(visit: Repairer, id: str) -> Response:
    async def act(form: Form) -> object:
        body = shapes.Retry(not_written="not_written" in form)
        return await api.retry(visit, id, body, Response())

    return await _repair(visit, id, act)


@router.post("/{id}/resolve")
async def resolve_form(visit: Repairer, id: str) -> Response:
    async def act(form: Form) -> object:
        if "receipt" in form:
            text = form["receipt"].strip()
            receipt = forms.parse_json("the receipt", text) if text else None
        else:
            receipt = forms.filled(await _receipt_form(visit, await api.find(visit, id)), form)
        return await api.resolve(visit, id, shapes.Resolve(receipt=receipt), Response())

    return await _repair(visit, id, act)


@router.post("/{id}/abandon")
async def abandon_form(visit: Repairer, id: str) -> Response:
    async def act(form: Form) -> object:
        body = shapes.Stop(reason=form.get("reason", "").strip(), undo="undo" in form or None)
        return await api.abandon(visit, id, body, Response())

    return await _repair(visit, id, act)
