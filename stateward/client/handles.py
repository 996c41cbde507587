"""Handles on a run, a request and a dead letter."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Self

from pydantic import BaseModel, PrivateAttr

from stateward.client.link import Link
from stateward.core.errors import InvalidInput, RunEnded, RunHeld
from stateward.core.records import (
    ENDED,
    DeadLetter,
    Delivery,
    Entry,
    Outcome,
    Report,
    Request,
    Said,
)
from stateward.core.values import bounded
from stateward.ledger import reports, views
from stateward.ledger.schema import EntryRow, LetterRow, RequestRow, RunRow, SignalRow, StepRow
from stateward.ledger.tx import Tx
from stateward.signals.payloads import Control, Decision, Message, Repair

Timeout = timedelta | float | None


class _Linked(BaseModel):
    _link: Link = PrivateAttr()

    @classmethod
    def _of(cls, link: Link, record: BaseModel) -> Self:
        made = cls.model_construct(**dict(record))
        made._link = link
        return made


class PendingRequest(Request, _Linked):
    """A request, and the ways to decide it. Each raises `NotCounted` if the decision is refused.

    The caller vouches for `by` and `roles`. A decision is bound to the `digest` seen here.
    """

    async def approve(
        self,
        *,
        by: str,
        roles: Sequence[str] = (),
        reason: str = "",
        edit: dict[str, Any] | None = None,
    ) -> Delivery:
        """Say yes. `edit` changes arguments first; they are validated and gated again."""
        return await self._decide("approve", by, roles, reason, edit or None)

    async def reject(self, *, by: str, roles: Sequence[str] = (), reason: str = "") -> Delivery:
        """Say no. An agent is told the reason."""
        return await self._decide("reject", by, roles, reason, None)

    async def answer(self, value: Any, *, by: str, roles: Sequence[str] = ()) -> Delivery:
        """Answer a run's question."""
        return await self._decide("answer", by, roles, "", value)

    async def _decide(
        self, verdict: str, by: str, roles: Sequence[str], reason: str, value: Any
    ) -> Delivery:
        about = {"run": self.run, "request": self.id, "digest": self.digest, "verdict": verdict}
        value = bounded("the value", value)
        return await self._link.send(
            Decision, by=by, roles=roles, reason=reason, value=value, **about
        )


class Letter(DeadLetter, _Linked):
    """A dead letter, and its repairs. `actions` says what each would do."""

    async def retry(self, *, by: str, reason: str = "") -> Delivery:
        """Resume from the failed step. If `retry_resends`, you vouch that nothing was written."""
        return await self._repair("retry", by=by, reason=reason)

    async def resolve(self, receipt: Any = None, *, by: str, reason: str = "") -> Delivery:
        """The write happened, and this is its receipt."""
        return await self._repair(
            "resolve", by=by, reason=reason, receipt=bounded("the receipt", receipt)
        )

    async def abandon(self, *, by: str, reason: str = "", undo: bool | None = None) -> Delivery:
        """End the run as failed. `undo` overrides what its `failed` state declares."""
        return await self._repair("abandon", by=by, reason=reason, undo=undo)

    async def _repair(self, action: str, **fields: Any) -> Delivery:
        return await self._link.send(Repair, run=self.run, letter=self.id, action=action, **fields)


class RunHandle:
    """One run. A `timeout` is a timedelta or seconds; when it passes, `TimeoutError` is raised."""

    def __init__(self, link: Link, id: str) -> None:
        self.id, self._link = id, link
        self._last_message: str | None = None
        self._seen: set[str] = set()

    def __repr__(self) -> str:
        return f"RunHandle({self.id!r})"

    async def result(self, *, timeout: Timeout = None) -> Outcome:
        """Wait for it to complete. Raises `RunHeld`, or `RunEnded` on any other ending."""

        def look(tx: Tx) -> Outcome | None:
            row = reports.run_row(tx, self.id)
            return reports.outcome(tx, self.id) if row.status == "completed" else _stopped(tx, row)

        return await self._link.watch(self.id, look, _seconds(timeout))

    async def next_approval(self, *, timeout: Timeout = None) -> PendingRequest:
        """Wait for an open request, preferring one not returned before. Raises as `result` does."""

        def look(tx: Tx) -> Request | None:
            row = reports.run_row(tx, self.id)
            asked = views.approvals(tx, RequestRow.run == self.id, RequestRow.status == "open")
            undecided = [each for each in asked if len(each.votes) + len(each.queued) < each.quorum]
            if undecided:
                return min(undecided, key=lambda each: each.id in self._seen)
            # Beside a held call, another may be about to ask.
            busy = any(
                step.kind != "ask" and "queued_since" not in step.memo
                for step in tx.all(StepRow, run=self.id, status="pending")
            )
            return None if busy else _stopped(tx, row)

        request = await self._link.watch(self.id, look, _seconds(timeout))
        self._seen.add(request.id)
        return PendingRequest._of(self._link, request)

    async def send(
        self, message: str | BaseModel, *, by: str, roles: Sequence[str] = (), id: str | None = None
    ) -> Delivery:
        """Send text to an agent, or an event to a machine. Sending an `id` again does nothing."""
        event = type(message).__name__ if isinstance(message, BaseModel) else None
        return await self._send(message, event, by, roles, id)

    async def send_event(
        self, name: str, value: Any, *, by: str, id: str | None = None
    ) -> Delivery:
        """As `send`, for a sender that has the event's name and JSON but not its class."""
        return await self._send(value, name, by, (), id)

    async def _send(
        self, value: Any, event: str | None, by: str, roles: Sequence[str], id: str | None
    ) -> Delivery:
        fields = {
            "id": uuid.uuid4().hex if id is None else id,
            "value": bounded("the message", value),
        }
        delivery = await self._link.send(
            Message, run=self.id, by=by, roles=roles, event=event, **fields
        )
        self._last_message = fields["id"]
        return delivery

    async def reply(self, *, timeout: Timeout = None) -> Any:
        """Wait for the agent's reply to what this handle last sent, or else to the run's input."""
        message = self._last_message

        def look(tx: Tx) -> Any:
            row, visit = reports.run_row(tx, self.id), None if message else 1
            for sent in (
                tx.all(SignalRow, run=self.id, kind="message", subject=message) if message else []
            ):
                visit = sent.answer["visit"] if sent.status == "read" else visit
            for step in tx.all(StepRow, run=self.id, visit=visit, parent="") if visit else []:
                if step.kind == "ask" and "value" in (step.result or {}):
                    return [step.result["value"]]
            return _stopped(tx, row)

        replies: list[Any] = await self._link.watch(self.id, look, _seconds(timeout))
        return replies[0]

    async def close(self, *, by: str) -> Delivery:
        """End a conversation once it has answered what it was sent."""
        return await self._link.send(Control, run=self.id, by=by, action="close")

    async def cancel(self, *, by: str, reason: str = "", undo: bool | None = None) -> Delivery:
        """Begin no more writes, settle those in flight, and end. `undo` takes writes back too."""
        return await self._link.send(
            Control, run=self.id, by=by, action="cancel", reason=reason, undo=undo
        )

    async def pause(self, *, by: str, reason: str = "") -> Delivery:
        """Begin nothing new until `resume`. Deadlines keep running, and people may still decide."""
        return await self._link.send(Control, run=self.id, by=by, action="pause", reason=reason)

    async def resume(self, *, by: str, reason: str = "") -> Delivery:
        return await self._link.send(Control, run=self.id, by=by, action="resume", reason=reason)

    async def show(self) -> Report:
        """The run as it stands."""
        problem = await self._link._glance(self.id)
        report = await self._link.ledger.read(lambda tx: reports.report(tx, self.id))
        return report if report.status in ENDED else report.model_copy(update={"problem": problem})

    async def journal(self, *, after: int = 0) -> list[Entry]:
        """The run's entries whose `seq` is past `after`."""

        def read(tx: Tx) -> list[Entry]:
            return views.entries(
                tx, EntryRow.run == reports.run_row(tx, self.id).id, EntryRow.seq > after
            )

        return await self._link.ledger.read(read)

    async def transcript(self) -> list[Said]:
        return await self._link.ledger.read(lambda tx: reports.said(tx, self.id))


def _stopped(tx: Tx, row: RunRow) -> Any:
    """None while the run may still move by itself. Otherwise, raises."""
    if row.status == "held":
        letters = views.letters(tx, LetterRow.run == row.id, LetterRow.status == "open")
        repairs = tx.all(SignalRow, run=row.id, status="queued", kind="repair")
        if {each.id for each in letters} - {each.subject for each in repairs}:
            causes = "; ".join(f"{each.error} ({each.error_class}, {each.id})" for each in letters)
            raise RunHeld(f"the run {row.id} is held: {causes}", letters)
    if row.status in ENDED:
        outcome = reports.outcome(tx, row.id)
        cause = f": {outcome.error}" if outcome.error else ""
        raise RunEnded(f"the run {row.id} has ended as {row.status}{cause}", outcome)
    return None


def _seconds(timeout: Timeout) -> float | None:
    if timeout is None or isinstance(timeout, int | float):
        return timeout
    if not isinstance(timeout, timedelta):
        raise InvalidInput(f"timeout must be a timedelta or a number of seconds, not {timeout!r}")
    return timeout.total_seconds()
