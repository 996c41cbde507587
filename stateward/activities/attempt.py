"""One attempt at a write: commit the intent, send, and store how it ended."""

from __future__ import annotations

import asyncio
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from temporalio import activity
from temporalio.service import RPCError

from stateward.activities.invoke import Invocation
from stateward.activities.job import AGAIN, Hold, Job, asked_wait, log
from stateward.core import wire
from stateward.core.codec import Unfit
from stateward.core.effects import Effect
from stateward.core.errors import InvalidInput
from stateward.core.failures import Refused, TryAgain
from stateward.core.parameters import Hook
from stateward.core.text import describe_error, words
from stateward.core.tools import Tool
from stateward.core.values import bounded, digest
from stateward.core.wire import Progress
from stateward.ledger import budgets, effects, sessions, steps
from stateward.ledger.schema import EffectRow, LeaseRow, StepRow
from stateward.ledger.tx import RunTx


@dataclass(frozen=True)
class Write:
    """A call of an effect, or with `undoes` (the key and receipt of one) of its undo hook."""

    effect: Effect[..., Any]
    frozen: Mapping[str, Any]
    arguments: Mapping[str, Any]
    target: str | None
    slot: str
    undoes: tuple[str, Any] | None = None

    @classmethod
    def of(cls, job: Job, effect: Effect[..., Any], frozen: Any, arguments: Any) -> Write:
        target = effect.target_of(frozen)
        slot = job.step.memo.get("slot") or effect.slot(
            sessions.root(job.run), job.run.id, job.step.place, target
        )
        return cls(effect, frozen, arguments, target, slot)

    @classmethod
    def undoing(cls, effect: Effect[..., Any], done: EffectRow) -> Write:
        frozen, undoes = done.body["arguments"], (done.key, done.body["receipt"])
        slot = digest(["undo", done.key])
        return cls(effect, frozen, thaw(effect, frozen), done.body["target"], slot, undoes)

    @property
    def name(self) -> str:
        return f"undo of {self.effect.name}" if self.undoes else self.effect.name

    @property
    def lease(self) -> str:
        return self.slot if self.target is None else digest(["target", self.target])

    @property
    def lookup(self) -> Hook | None:
        return self.effect.hooks.get("undo_lookup" if self.undoes else "lookup")

    def values(self, job: Job, key: str) -> dict[str, Any]:
        """What hooks may take by name."""
        receipt = {"receipt": self.effect.returns.restore(self.undoes[1])} if self.undoes else {}
        return {**self.arguments, "ctx": job.context(key), **receipt}

    def call(self, job: Job, key: str) -> Invocation:
        values = self.values(job, key)
        if self.undoes:
            hook = self.effect.hooks["undo"]
            return Invocation(hook.function, hook.arguments(values))
        context = self.effect.parameters.context
        return Invocation(
            self.effect.body, {**self.arguments, **({context: values["ctx"]} if context else {})}
        )


def thaw(effect: Tool[..., Any], frozen: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return effect.parameters.thaw(frozen)
    except Unfit as error:
        problem = f"{effect.name} was sent with arguments that it no longer takes: {error}"
        raise Hold("arguments_changed", problem) from None


def as_receipt(value: Any) -> Any:
    """A write that happened is never lost, or repeated, because of what it returned."""
    try:
        return bounded("the receipt", value)
    except Exception as error:
        return _stand_in(value, error)


def _stand_in(receipt: Any, error: Exception) -> dict[str, str]:
    return {"not_stored": words(error), "summary": words(receipt, reprlib.repr)}


def intend(
    job: Job,
    tx: RunTx,
    step: StepRow,
    write: Write,
    record: EffectRow | None,
    token: str,
    evidence: Any,
) -> Progress | EffectRow:
    """Commit the intent, if this attempt still holds the lease and the run may still write."""
    lease = tx.get(LeaseRow, target=write.lease)
    if lease is None or lease.token != token:
        return AGAIN
    if "withdrawn" in step.memo or "paused" in tx.run.memo:
        steps.release(tx, step)
        return AGAIN
    sends, key = step.memo.get("sends", 0), effects.next_key(write.slot, record)
    known = record if record is not None and record.key == key else None
    if known is not None and sends >= write.effect.attempts.most:
        problem = (
            f"{write.name} failed {sends} times: {known.body.get('error', 'its worker was lost')}"
        )
        return job.give_up(tx, step, "tool_unavailable", "retries_exhausted", problem)
    attempt = {
        "token": token,
        "worker": job.runtime.worker,
        "place": step.place,
        "at": tx.now,
        "times_out_at": tx.now + write.effect.timeout,
        "overlaps": known is not None and known.phase != "queued",
    }
    known = put_record(tx, step, write, record, attempt, evidence)
    # The slot is kept so that a deploy which changes `target` or `once_per` cannot lose the record.
    steps.remember(
        tx, step, sends=sends + 1, slot=write.slot, not_before=None, note=None, until=None
    )
    tx.log(
        "effect",
        "queued",
        f"intent to send {write.name}, attempt {len(known.body['tries'])}",
        place=step.place,
        owner=write.effect.name,
        key=key,
        request=step.memo.get("request"),
        code=job.runtime.version,
        spent=(None, None, write.effect.cost),
    )
    if write.effect.cost:
        budgets.charge(tx, dollars=write.effect.cost)
    return known


def put_record(
    tx: RunTx, step: StepRow, write: Write, last: EffectRow | None, attempt: Any, evidence: Any
) -> EffectRow:
    """Add an attempt to the slot's `last` record, or to a new one if that key is spent."""
    key = effects.next_key(write.slot, last)
    known = last if last is not None and last.key == key else None
    body = (known.body if known else {}) | {"arguments": write.frozen, "evidence": evidence}
    body |= {"target": write.target, "tries": [*body.get("tries", []), attempt]}
    body.pop("erased", None)
    fields: dict[str, Any] = {"run": step.run, "place": step.place, "phase": "sent", "body": body}
    fields["identity"] = write.effect.identity(write.frozen)
    if known is None:
        known = EffectRow(
            key=key,
            slot=write.slot,
            generation=effects.generation(last),
            effect=write.effect.name,
            undoes=write.undoes and write.undoes[0],
            **fields,
        )
        tx.add(known)
    else:
        tx.set(known, **fields)
    tx.set(step, key=key)
    return known


async def attempt(
    job: Job,
    write: Write,
    token: str,
    commit: Callable[[RunTx, StepRow, EffectRow | None], Progress | EffectRow],
) -> Progress | EffectRow:
    """Returns the key's record once the body has ended or timed out, or why nothing was sent."""

    def commit_once(tx: RunTx, step: StepRow) -> Progress | EffectRow:
        # The commit may have gone through although its reply was lost.
        record = effects.latest(tx, write.slot)
        ours = record is not None and record.body["tries"][-1]["token"] == token
        return (
            record
            if record and ours and "ended_at" not in record.body["tries"][-1]
            else commit(tx, step, record)
        )

    overdue: asyncio.Future[EffectRow] = asyncio.get_running_loop().create_future()
    task = job.runtime.detach(_run(job, write, token, commit_once, overdue))
    either: list[asyncio.Future[Any]] = [task, overdue]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    return task.result() if task.done() else overdue.result()


async def _run(
    job: Job,
    write: Write,
    token: str,
    commit: Callable[[RunTx, StepRow], Progress | EffectRow],
    overdue: asyncio.Future[EffectRow],
) -> Progress | EffectRow:
    runtime, run, place = job.runtime, job.run.id, job.step.place
    await runtime.reached("before_intent", run, place)
    record = await job.change(commit)
    if isinstance(record, Progress):
        return record
    key, times_out_at = record.key, record.body["tries"][-1]["times_out_at"]
    await runtime.reached("after_intent", run, place)
    left = times_out_at - runtime.ledger.clock.now()
    error: BaseException | None = None
    value: Any
    if left <= 0:
        # This worker was frozen, and another may have settled the intent as never sent.
        outcome, value = "unsent", "the worker stalled between the intent and the send"
    else:
        log.info("sending", key=key)
        with runtime.telemetry.tool_call(job.run, place, write.name, key) as observed:
            call = write.call(job, key)
            if not await call.within(left):
                late = f"no answer within {write.effect.timeout:g} s"
                overdue.set_result(
                    await runtime.ledger.change(run, lambda tx: _timed_out(tx, key, token, late))
                )
                await asyncio.wait([call.task])
            cancelled = TimeoutError("the attempt was cancelled")
            observed.error = error = cancelled if call.task.cancelled() else call.task.exception()
        outcome, value = _classify(error) if error else ("receipt", as_receipt(call.task.result()))
        await runtime.reached("after_send", run, place)

    def store(tx: RunTx) -> tuple[bool, EffectRow]:
        dedupes = write.effect.dedupe_window is not None
        stored = tx.one(EffectRow, key=key)
        freed = effects.conclude(tx, stored, token, outcome, value, dedupes=dedupes)
        if error is not None and stored.body["tries"][-1]["token"] == token:
            step = tx.one(StepRow, run=run, place=place)
            seconds = write.effect.attempts.wait_after(step.memo.get("sends", 1), error)
            if seconds is None:
                steps.remember(tx, step, sends=write.effect.attempts.most)
            else:
                steps.remember(tx, step, resend_at=tx.now + max(seconds, asked_wait(error)))
        return freed, stored

    try:
        freed, record = await runtime.ledger.change(run, store)
    except InvalidInput as problem:  # too large for the ledger's server
        value = _stand_in(value, problem)
        freed, record = await runtime.ledger.change(run, store)
    if outcome == "receipt":
        await runtime.reached("after_receipt", run, place)
    if freed or overdue.done():
        with suppress(RPCError):
            await activity.client().get_workflow_handle(run).signal(wire.WAKE)
    return record


def _classify(error: BaseException) -> tuple[str, str]:
    if isinstance(error, Refused):
        return "refused", words(error)
    return "again" if isinstance(error, TryAgain) else "unknown", describe_error(error)


def _timed_out(tx: RunTx, key: str, token: str, problem: str) -> EffectRow:
    record = tx.one(EffectRow, key=key)
    if record.phase == "sent" and record.body["tries"][-1]["token"] == token:
        effects.note(tx, record, "unknown", problem, error=problem)
    return record
