"""One turn of an agent: call the model once, and record its reply or its fault."""

from __future__ import annotations

import base64
import hashlib
from dataclasses import dataclass
from typing import Any

from stateward.activities import passes
from stateward.activities.job import AGAIN, Job, log, reference
from stateward.core import limits
from stateward.core.agent import Agent
from stateward.core.answers import looks_like_a_call, output_instructions, read_output
from stateward.core.codec import Codec, Unfit
from stateward.core.failures import Retry
from stateward.core.messages import ModelFault, ModelRequest, Reply, Usage, model_name
from stateward.core.text import line
from stateward.core.wire import Progress
from stateward.ledger import steps, transcript
from stateward.ledger.schema import FileRow, StepRow
from stateward.ledger.tx import RunTx
from stateward.models import cost

_WASTED = ("unknown_tool", "invalid_arguments", "already_rejected", "not_allowed", "conflict")
_HINTS = {
    "cut_off": "Your last reply was cut off, and was discarded. Be briefer.",
    "empty": "Your last reply was empty. Answer, or call a tool.",
    "malformed": "Your last reply could not be read, and was discarded.",
}


@dataclass(frozen=True)
class Turn:
    """One call of one model, as the journal will describe it."""

    agent: Agent
    output: Codec | None
    number: int
    wasted: int
    model: Any
    last_model: bool
    request: ModelRequest
    saw: list[str]


async def take_turn(job: Job) -> Progress:
    ask, memo = job.step, job.step.memo
    rows = await job.runtime.ledger.read(
        lambda tx: transcript.thread(tx, ask.run, ask.thread or "")
    )
    number = memo.get("turn", 0)
    calls = [row for row in rows if row.place.startswith(f"{ask.place}/{number}.")]
    if unfinished := [row for row in calls if row.status != "done"]:
        return Progress(steps=[reference(job.table, row) for row in unfinished])
    agent, output = await passes.agent_of(job)
    fruitless = bool(calls) and all(row.cause in _WASTED or row.kind == "note" for row in calls)
    counted = number - memo.get("counted_from", 0)
    wasted = memo.get("wasted", 0) + 1 if fruitless and counted else 0
    if wasted >= limits.WASTED_TURNS:
        last = calls[-1].result.get("error") or calls[-1].input["text"]
        problem = f"{agent.name} got nowhere in {wasted} turns in a row. The last: {last}"
        kind = "validation_failed" if calls[-1].kind == "note" else "wrong_inference"
        return await job.change(
            lambda tx, step: job.give_up(tx, step, kind, "no_progress", problem)
        )
    if counted >= agent.max_turns:
        problem = (
            f"{agent.name} reached max_turns ({agent.max_turns}); a retry allows as many again"
        )
        return await job.change(
            lambda tx, step: job.give_up(tx, step, "wrong_inference", "turn_limit", problem)
        )
    route = job.state.on.get(job.run.memo.get("route"))
    models = [route.model] if isinstance(route, Retry) and route.model else agent.models
    index = min(memo.get("model", 0), len(models) - 1)
    parts = [
        agent.instructions,
        output_instructions(output) if output else None,
        _HINTS.get(memo.get("hint", "")),
    ]
    request = ModelRequest(
        instructions="\n\n".join(filter(None, parts)),
        messages=transcript.messages(rows),
        tools=[tool.spec for name, tool in agent.tools.items() if name in job.state.tools],
        max_tokens=agent.max_tokens,
        options=agent.options,
    )
    saw = [rows[0].place, rows[-1].place]
    turn = Turn(
        agent, output, number + 1, wasted, models[index], index == len(models) - 1, request, saw
    )
    result: Reply | ModelFault
    try:
        result = await job.runtime.gateway.complete(turn.model, request, timeout=agent.timeout)
        if len(result.tool_calls) > limits.CALLS_PER_REPLY:
            problem = f"the reply has more than {limits.CALLS_PER_REPLY} tool calls"
            raise ModelFault("malformed", problem, retryable=True, usage=result.usage)
    except ModelFault as fault:
        result = fault
    return await job.change(lambda tx, step: _record(job, tx, step, turn, result))


def _record(job: Job, tx: RunTx, ask: StepRow, turn: Turn, result: Reply | ModelFault) -> Progress:
    if ask.memo.get("turn", 0) != turn.number - 1 or ask.status != "pending":
        return AGAIN
    place, model = f"{ask.place}/{turn.number}", model_name(turn.model)
    fault = result if isinstance(result, ModelFault) else None
    provider, parse = fault.records if fault else ("received", "valid")
    about: dict[str, Any] = {"place": place, "owner": model}
    instructions = _keep_instructions(tx, ask, turn.request.instructions)
    tx.log(
        "provider",
        provider,
        f"turn {turn.number} of {turn.agent.name}",
        error=f"{fault.cause}: {fault}" if fault and not parse else None,
        spent=_spent(model, result.usage),
        saw={"from": turn.saw[0], "to": turn.saw[1], "messages": len(turn.request.messages)},
        instructions=instructions,
        tools=[tool.name for tool in turn.request.tools],
        code=job.runtime.version,
        **about,
    )
    if isinstance(result, ModelFault):
        if parse:
            tx.log("parse", parse, result.cause, error=str(result), **about)
        return _after_fault(job, tx, ask, turn, result)
    fresh = dict.fromkeys(("failures", "model", "hint", "not_before", "note", "until", "lost"))
    steps.remember(
        tx, ask, turn=turn.number, wasted=turn.wasted, instructions=instructions, **fresh
    )
    within: dict[str, Any] = {"parent": ask.place, "thread": ask.thread}
    reply = steps.new(tx, place, "reply", line(model), result=transcript.stored(result), **within)
    if result.tool_calls:
        tx.log(
            "parse", "valid", ", ".join(line(call.name, 64) for call in result.tool_calls), **about
        )
        calls = [
            _call(tx, turn, f"{place}.{n}", call, within)
            for n, call in enumerate(result.tool_calls)
        ]
        tx.add(reply, *calls)
        pending = [reference(job.table, call) for call in calls if call.status != "done"]
        return Progress(steps=pending) if pending else AGAIN
    try:
        value = result.text if turn.output is None else read_output(turn.output, result.text)
    except Unfit as error:
        tx.log("parse", "malformed", "the answer does not fit its type", error=str(error), **about)
        text = f"That answer is not valid: {error}. Reply with only JSON that fits the schema."
        note = steps.new(
            tx, f"{place}.0", "note", "", input={"text": text}, result={"value": None}, **within
        )
        tx.add(reply, note)
        return AGAIN
    warning = looks_like_a_call(result.text, turn.agent.tools) if turn.output is None else None
    tx.log("parse", "valid", "an answer", error=warning, **about)
    tx.add(reply)
    return job.finish(tx, ask, {"value": value})


def _call(tx: RunTx, turn: Turn, place: str, call: Any, within: dict[str, Any]) -> StepRow:
    fields, name = {"input": call.arguments, **within}, line(call.name, 64)
    if call.name not in turn.agent.tools:
        real = ", ".join(tool.name for tool in turn.request.tools) or "none"
        problem = f"there is no tool named '{name}'. The tools are: {real}"
        tx.log("authorization", "blocked", f"{name}: unknown_tool", place=place, error=problem)
        fields["result"] = steps.failed("permission_denied", "unknown_tool", problem)
    return steps.new(tx, place, "call", name, **fields)


def _after_fault(job: Job, tx: RunTx, ask: StepRow, turn: Turn, fault: ModelFault) -> Progress:
    model, failures = model_name(turn.model), ask.memo.get("failures", 0) + 1
    log.warning("model fault", model=model, cause=fault.cause, error=line(str(fault), 500))
    seconds, asked = turn.agent.attempts.wait_after(failures), fault.retry_after or 0
    steps.remember(tx, ask, failures=failures, hint=fault.cause)
    if fault.retryable and seconds is not None and asked <= limits.RETRY_AFTER_SECONDS:
        note = f"retry {model} after {fault.cause}, attempt {failures + 1}"
        return job.back_off(tx, ask, max(seconds, asked), note)
    if not turn.last_model:
        steps.remember(tx, ask, failures=None, model=ask.memo.get("model", 0) + 1)
        return AGAIN
    problem = f"{model}: {fault}"
    return job.give_up(
        tx, ask, "model_unavailable", fault.cause, problem, eligible_at=tx.now + asked
    )


def _keep_instructions(tx: RunTx, ask: StepRow, instructions: str) -> str:
    body = instructions.encode(errors="replace")
    sha = hashlib.sha256(body).hexdigest()
    if ask.memo.get("instructions") != sha and not tx.get(FileRow, run=ask.run, digest=sha):
        tx.add(FileRow(run=ask.run, digest=sha, base64=base64.b64encode(body).decode()))
    return sha


def _spent(model: str, usage: Usage) -> tuple[int | None, int | None, float | None]:
    dollars = cost(model, usage)
    # Anthropic counts cached input apart; OpenAI has already included it.
    cached = (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)
    apart = cached if model.startswith("anthropic:") else 0
    tokens = None if usage.input_tokens is None else usage.input_tokens + apart
    return tokens, usage.output_tokens, None if dollars is None else float(dollars)
