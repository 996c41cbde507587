"""Dead letters and their repairs."""

from __future__ import annotations

import asyncio

from fastapi import APIRouter, Response

from stateward.client import Letter
from stateward.client.oversight import Page
from stateward.console.access import LetterReader, Repairer, Visit, missing
from stateward.console.api import shapes
from stateward.console.api.exact import ExactRoute
from stateward.console.api.shapes import QUEUED, Limit, Optional, delivered
from stateward.core.errors import InvalidInput, NotFound, StatewardError
from stateward.core.records import DeadLetter, Delivery

router = APIRouter(prefix="/dead-letters", tags=["dead letters"], route_class=ExactRoute)
_AT_ONCE = 200


async def find(visit: Visit, id: str) -> Letter:
    try:
        letter = await visit.client.dead_letter(id)
    except NotFound:
        raise missing("dead letter", id) from None
    visit.admit("dead letter", letter)
    return letter


def is_safe(letter: DeadLetter) -> bool:
    """Whether a retry needs nobody to look first: it vouches for nothing and grants nothing."""
    return "retry" in letter.actions and not letter.retry_resends and letter.error_class != "budget"


@router.get("")
async def list_dead_letters(
    visit: LetterReader,
    workflow: Optional = None,
    error_class: Optional = None,
    after: Optional = None,
    limit: Limit = 50,
) -> Page[DeadLetter]:
    """The open dead letters, oldest first."""
    return await visit.sight.letters(
        workflow=workflow, error_class=error_class, after=after, limit=limit
    )


@router.post("/retry")
async def retry_all(visit: Repairer, body: shapes.Letters) -> shapes.Retried:
    """Retry up to 200 letters after an outage, leaving those that a person must look at first."""
    safe: list[str] = []
    result, after = shapes.Retried(retried={}, refused={}, skipped=0, more=False), None
    while len(safe) <= _AT_ONCE:
        page = await visit.sight.letters(after=after, limit=_AT_ONCE, **dict(body))
        safe += [each.id for each in page.items if is_safe(each)]
        result.skipped += sum(not is_safe(each) for each in page.items)
        if (after := page.next) is None:
            break
    few = asyncio.Semaphore(20)

    async def one(id: str) -> None:
        try:
            async with few:
                result.retried[id] = await (await find(visit, id)).retry(by=visit.person.name)
        except StatewardError as error:
            result.refused[id] = str(error)

    await asyncio.gather(*map(one, safe[:_AT_ONCE]))
    result.more = len(safe) > _AT_ONCE
    return result


@router.get("/{id}")
async def get_dead_letter(visit: LetterReader, id: str) -> DeadLetter:
    """One dead letter, open or not. `actions` says what each repair would do."""
    return await find(visit, id)


@router.post("/{id}/retry", responses=QUEUED)
async def retry(visit: Repairer, id: str, body: shapes.Retry, response: Response) -> Delivery:
    """Resume from the failed step."""
    letter = await find(visit, id)
    if letter.retry_resends and not body.not_written:
        raise InvalidInput(
            "a retry sends this write again; confirm that it did not happen (`not_written`)"
        )
    return delivered(response, await letter.retry(by=visit.person.name, reason=body.reason))


@router.post("/{id}/resolve", responses=QUEUED)
async def resolve(visit: Repairer, id: str, body: shapes.Resolve, response: Response) -> Delivery:
    """Say that the write happened, and give its receipt. Nothing is sent."""
    letter = await find(visit, id)
    return delivered(response, await letter.resolve(by=visit.person.name, **dict(body)))


@router.post("/{id}/abandon", responses=QUEUED)
async def abandon(visit: Repairer, id: str, body: shapes.Stop, response: Response) -> Delivery:
    """End the run as failed."""
    letter = await find(visit, id)
    return delivered(response, await letter.abandon(by=visit.person.name, **dict(body)))
