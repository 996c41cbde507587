"""One turn of an agent: check its limits, build what the model sees, and call the model once."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from stateward.activities import files, passes
from stateward.activities.invoke import invoke
from stateward.activities.poll import AGAIN, StepPoll, log
from stateward.activities.steps import context_window, replies
from stateward.activities.steps.replies import Counters, Turn
from stateward.activities.steps.stream import Stream
from stateward.activities.story import reference
from stateward.core import limits
from stateward.core.answers import output_instructions
from stateward.core.declarations.agent import Agent
from stateward.core.declarations.delegation import Delegation
from stateward.core.failures import Retry
from stateward.core.messages import ModelFault, ModelRequest, Reply, check_model, model_name
from stateward.core.state.steps import Failed, Returned
from stateward.core.text import describe_error
from stateward.core.values import as_message, digest
from stateward.core.wire import Progress
from stateward.ledger import budgets, runs, sessions, steps, transcript
from stateward.ledger.schema import BudgetRow, StepRow, ThreadRow
from stateward.ledger.transcript import Line
from stateward.ledger.tx import RunTx, Tx
from stateward.models.options import shared_options

_WASTED = (
    "unknown_tool",
    "invalid_arguments",
    "already_rejected",
    "not_allowed",
    "conflict",
    "target_taken",
)
_REMEMBERED_TURNS = 40
# How long past its timeout a model object may ignore being cancelled.
_UNWIND_SECONDS = 2
_LAST_WORDS_SECONDS = 5
_HINTS = {
    "cut_off": "Your last reply was cut off, and was discarded. Be briefer.",
    "empty": "Your last reply was empty. Answer, or call a tool.",
    "malformed": "Your last reply could not be read, and was discarded.",
}


class _Limit(NamedTuple):
    kind: str | None
    error_class: str
    problem: str
    budget: str | None = None


class AskStep(StepPoll):
    # Whether this activity may go on from the turn, to its reads and to the next one.
    inline = False

    async def work(self) -> Progress:
        if self.step.thread is None and not await self.transaction(transcript.join):
            waited = self.runtime.ledger.clock.now() - self.step.created_at
            note = "another run of the session is answering"
            return Progress(seconds=min(0.1 + waited / 4, 30), note=note)
        return await _take_turn(self)

    def note_loss(self, tx: RunTx, step: StepRow) -> None:
        """Journal that a lost worker may have sent the turn that was due.

        Nothing is committed before a model call, so there is no way to tell.
        """
        calls = [each for each in steps.open_steps(tx, step.run) if each.parent == step.place]
        if step.thread is not None and step.status == "pending" and not calls:
            replies.record_lost(tx, step)
        elif calls:  # An inline agent's reads run in its model's activity.
            names = ", ".join(each.name for each in calls)
            log.warning("the model had already replied, and its calls are still open", calls=names)


async def _take_turn(poll: AskStep) -> Progress:
    ask, facts = poll.step, poll.step.ask

    def read(tx: Tx) -> tuple[ThreadRow, list[Line], list[BudgetRow]]:
        thread = transcript.header(tx, ask.thread or "")
        return thread, transcript.rows(tx, thread, thread.start), budgets.of(tx, poll.run)

    thread, rows, allowances = await poll.runtime.ledger.read_by_key(read)
    number = facts.turn
    if any((row.run, row.place) == (ask.run, f"{ask.place}/{number + 1}") for row in rows):
        # An overlapping attempt recorded the next turn after this one had read its step.
        return AGAIN
    calls = [
        row for row in rows if row.run == ask.run and row.place.startswith(f"{ask.place}/{number}.")
    ]
    if places := [row.place for row in calls if row.status != "done"]:
        unfinished = await poll.runtime.ledger.read_by_key(
            lambda tx: [tx.one(StepRow, run=ask.run, place=place) for place in places]
        )
        return Progress(steps=[reference(poll.definition, each) for each in unfinished])
    if poll.run.facts.steer and "message" in ask.input:
        return await poll.transaction(_steer)
    agent, output = await passes.agent_of(poll)
    counters = _limits(poll, agent, calls, allowances)
    if isinstance(counters, _Limit):
        kind, error_class, problem, budget = counters
        return await poll.transaction(
            lambda tx, step: poll.give_up(tx, step, kind, error_class, problem, budget=budget)
        )
    parts = [agent.instructions, output_instructions(output) if output else None]
    tools = [tool.spec for tool in agent.tools.values() if poll.allows(tool)]
    bare = ModelRequest(
        "\n\n".join(filter(None, parts)),
        [],
        tools,
        agent.max_tokens,
        output=output.schema if output else None,
        hint=_HINTS.get(facts.hint or "", ""),
    )
    await poll.fetch(ask.input.get("files"))
    await files.fetch_shown(poll.runtime.ledger, ask.run, rows)
    seen = context_window.build(ask, agent, thread, rows, bare)
    if seen.request is None:
        return await poll.transaction(lambda tx, step: replies.move_window(tx, thread, seen, None))
    models = _models(poll, agent)
    if seen.cut is not None and agent.window and agent.window.summarizer:
        models = [agent.window.summarizer]
    index = min(facts.model, len(models) - 1)
    queue = poll.runtime.app._model_queues.get(model_name(models[index]), "")
    if elsewhere := poll.redirect(queue):
        return elsewhere
    stream = Stream(poll, number + 1) if agent.stream and seen.cut is None else None
    end = rows[-1].position + 1 if rows else thread.start
    turn = Turn(
        agent,
        output,
        number + 1,
        counters,
        models[index],
        index == len(models) - 1,
        seen,
        thread,
        end,
        stream,
    )
    result: Reply | ModelFault | None = None
    try:
        result = outcome = await _complete(poll, turn, seen.request)
        if output is not None and isinstance(outcome, Reply):
            await poll.fetch(outcome.text)
        answer = await replies.answer_of(turn, outcome, sparse=not poll.definition.agent)
    except (Exception, asyncio.CancelledError) as error:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                await poll.transaction(
                    lambda tx, step: replies.record_unused(poll, tx, step, turn, result), ended=True
                )
        if isinstance(error, asyncio.CancelledError) and poll.runtime.draining.is_set():
            return AGAIN  # Hand it back, so that the next worker does not count a lost call too.
        raise
    progress = await poll.transaction(
        lambda tx, step: replies.record(poll, tx, step, turn, outcome, answer), ended=True
    )
    called = outcome.tool_calls if isinstance(outcome, Reply) else []
    delegates = any(isinstance(agent.tools.get(call.name), Delegation) for call in called)
    poll.inline = agent.inline and not queue and not delegates
    return replace(progress, queue=queue) if progress.steps else progress


async def _complete(poll: StepPoll, turn: Turn, request: ModelRequest) -> Reply | ModelFault:
    runtime, stream = poll.runtime, turn.stream
    on_text = stream.add if stream else None
    agent, model, timeout = turn.agent, turn.model, turn.agent.timeout
    # A summarizer that is none of the agent's own models may not know their options.
    if not (request.summary and agent.window and agent.window.summarizer) or model in agent.models:
        request = replace(request, options=shared_options(agent.options, model, agent.models))

    def resent(without: str, error: str) -> None:
        turn.without.append(without)
        log.warning("model request resent", model=model_name(model), without=without, error=error)

    async def call() -> Reply:
        return await runtime.gateway.complete(
            model, request, timeout=timeout, on_text=on_text, on_resend=resent
        )

    try:
        with runtime.telemetry.model_call(poll.run, agent.name, model) as observed:
            async with stream.flowing() if stream else nullcontext():
                reply = observed.reply = await _guarded(call, timeout)
    except ModelFault as fault:
        return fault
    if len(reply.tool_calls) > limits.CALLS_PER_REPLY:
        problem = f"the reply has more than {limits.CALLS_PER_REPLY} tool calls"
        return ModelFault("malformed", problem, retryable=True, usage=reply.usage)
    if turn.window.cut is not None and not reply.text.strip():
        return ModelFault("empty", "the summary is empty", retryable=True, usage=reply.usage)
    return reply


async def _guarded(call: Callable[[], Awaitable[Reply]], timeout: float) -> Reply:
    """Call a model, and raise `ModelFault` if a model object exits or will not stop.

    The gateway cannot catch those itself.
    """
    try:
        reply: Reply = await invoke(call, {}, timeout + _UNWIND_SECONDS)
    except TimeoutError:
        late = f"The model did not finish within {timeout:g} seconds."
        raise ModelFault("timeout", late, retryable=True) from None
    except RuntimeError as error:
        raise ModelFault("server_error", describe_error(error), retryable=True) from error
    return reply


def _models(poll: StepPoll, agent: Agent) -> list[Any]:
    route = poll.state.on.get(poll.run.facts.visit.route)
    if isinstance(route, Retry) and route.model:
        return [route.model]
    if forked := poll.run.facts.fork and poll.run.facts.fork.model:
        chosen = next((each for each in agent.models if model_name(each) == forked), forked)
        check_model(chosen)
        return [chosen]
    return agent.models


def _limits(
    poll: StepPoll, agent: Agent, calls: list[Line], allowances: list[BudgetRow]
) -> Counters | _Limit:
    """The counters to store with this turn, or the limit that stops it."""
    facts = poll.step.ask
    counted, recent = facts.turn - facts.counted_from, facts.recent
    fruitless = calls and all(row.cause in _WASTED or row.kind == "note" for row in calls)
    wasted = facts.wasted + 1 if fruitless and counted else 0
    for row in allowances:
        if problem := budgets.passed(row, poll.runtime.ledger.clock.now()):
            problem = f"the budget of the run {row.run} is used up: {problem}. A retry raises it"
            return _Limit(None, "budget", problem, row.run)
    if wasted >= limits.WASTED_TURNS:
        last = calls[-1]
        said = last.result.error if isinstance(last.result, Failed) else last.input["text"]
        problem = f"{agent.name} got nowhere in {wasted} turns in a row. The last: {said}"
        kind = "validation_failed" if last.kind == "note" else "wrong_inference"
        return _Limit(kind, "no_progress", problem)
    repeats = min((r.limits["repeats"] for r in allowances if "repeats" in r.limits), default=None)
    if repeats and calls and counted:
        this = digest([[row.name, row.input, transcript.result(row).text] for row in calls])[:8]
        recent = [*recent, this][-_REMEMBERED_TURNS:]
        if recent.count(this) >= max(repeats, 2):
            names = ", ".join(row.name for row in calls)
            problem = f"{agent.name} loops: {names} gave the same result {recent.count(this)} times"
            return _Limit("wrong_inference", "loop", problem)
    if counted >= agent.max_turns:
        problem = f"{agent.name} reached max_turns ({agent.max_turns})"
        return _Limit("wrong_inference", "turn_limit", f"{problem}; a retry allows as many again")
    return Counters(wasted, recent)


def _steer(tx: RunTx, ask: StepRow) -> Progress:
    """Between two turns, add the messages that were sent to steer the agent."""
    tx.run.facts.steer = False
    for row, sent in runs.unread(tx, ask.run):
        if row.payload.get("steer"):
            tx.set(row, status="read", answer=replace(sent, visit=ask.visit))
            position = transcript.length(tx, ask.thread or "")
            fields: dict[str, Any] = {"parent": ask.place, "thread": ask.thread}
            fields |= {"position": position, "input": as_message(row.payload["value"])}
            place = f"{ask.place}/steer{row.seq}"
            tx.add(steps.new(tx, place, "steer", sent.by, result=Returned(None), **fields))
    sessions.touch(tx)
    return AGAIN
