"""The one path to a tool's body, whether a handler or a model asked for it."""

from __future__ import annotations

from typing import Any

from stateward.activities import cache, children, gate, standing, write
from stateward.activities.intent import Write, thaw
from stateward.activities.invoke import invoke
from stateward.activities.job import Hold, Job
from stateward.activities.sight import PAGER
from stateward.core.codec import Unfit
from stateward.core.delegation import Delegation
from stateward.core.effects import Effect, key_of
from stateward.core.errors import InvalidInput
from stateward.core.failures import Failure
from stateward.core.text import describe_error
from stateward.core.tools import Tool
from stateward.core.values import bounded, digest
from stateward.core.wire import Progress
from stateward.ledger import budgets, steps
from stateward.ledger.schema import StepRow
from stateward.ledger.tx import RunTx


async def dispatch(job: Job) -> Progress:
    step = job.step
    if "child" in step.memo:
        return await children.resume(job)
    tool = PAGER if step.name == PAGER.name and step.parent else job.table.tools.get(step.name)
    if tool is None and ("frozen" in step.memo or step.kind == "refresh"):
        raise Hold("tool_removed", f"the deployed code no longer has the tool {step.name}")
    if tool is None:
        return await gate.block(job, "not_allowed", gate.not_allowed(job))
    if elsewhere := job.redirect(job.table.queues.get(tool.name, "")):
        return elsewhere
    try:
        frozen, arguments = await _arguments(job, tool)
    except Unfit as error:
        result = steps.failed(
            "validation_failed", "invalid_arguments", f"invalid arguments: {error}"
        )
        return await job.change(lambda tx, step: _answer(job, tx, step, result))
    if isinstance(tool, Effect):
        return await write.perform(job, Write.of(job, tool, frozen, arguments))
    if tool is not PAGER and (stopped := await gate.allow(job, tool)):
        return stopped
    if isinstance(tool, Delegation):
        return await children.delegate(job, tool, frozen)
    return await _read(job, tool, frozen, arguments)


async def _arguments(job: Job, tool: Tool[..., Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Validate once. From then on the frozen values are what is shown, approved and run."""
    if "frozen" in job.step.memo:
        try:
            return job.step.memo["frozen"], thaw(tool, job.step.memo["frozen"])
        except Hold:
            if job.step.key is not None:
                raise
        # A deploy changed the signature. Nothing was sent, so this is a new call to approve.
        await job.change(lambda tx, step: steps.remember(tx, step, frozen=None, request=None))
    frozen = tool.parameters.freeze(job.step.memo.get("raw", job.step.input))
    if isinstance(tool, Effect):
        job.unsaved["frozen"] = frozen
        frozen = await standing.claim(job, tool, frozen)
    return frozen, tool.parameters.thaw(frozen)


async def _read(job: Job, tool: Tool[..., Any], frozen: Any, arguments: dict[str, Any]) -> Progress:
    if hit := await cache.find(job, tool, frozen):
        return await job.change(
            lambda tx, step: _answer(
                job,
                tx,
                step,
                {"value": hit.value},
                cached_at=hit.at,
                spent=(None, None, tool.cost and 0),
            )
        )
    if tool.parameters.context:
        key = key_of(digest(["call", job.run.id, tool.name, job.step.place]), 0)
        arguments = {**arguments, tool.parameters.context: job.context(key)}
    try:
        with job.runtime.telemetry.tool_call(job.run, job.step.place, tool.name):
            value = await invoke(tool.body, arguments, tool.timeout)
    except Failure as failure:
        result = steps.failed(failure.kind, failure.kind, str(failure))
    except Exception as error:
        return await job.stumble(tool.name, error, tool.attempts)
    else:
        try:
            result = {"value": bounded(f"the result of {tool.name}", value)}
        except InvalidInput as error:
            raise Hold("invalid_result", describe_error(error)) from None

    def record(tx: RunTx, step: StepRow) -> Progress:
        if "value" in result:
            cache.keep(tx, job, tool, frozen, result["value"])
        if tool.cost:
            budgets.charge(tx, dollars=tool.cost)
        return _answer(job, tx, step, result, spent=(None, None, tool.cost))

    return await job.change(record)


def _answer(job: Job, tx: RunTx, step: StepRow, result: dict[str, Any], **more: Any) -> Progress:
    outcome = "failed" if "error" in result else "returned"
    tx.log(
        "tool",
        outcome,
        step.name,
        place=step.place,
        owner=step.name,
        error=result.get("error"),
        **more,
    )
    return job.finish(tx, step, result)
