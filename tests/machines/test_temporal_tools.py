"""What Temporal's own cancel, reset, terminate and schedules do to a run."""

import uuid
from datetime import timedelta

import pytest
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError

from stateward import App, Approval
from stateward.errors import InvalidInput, NotCounted, NotFound
from tests.machines.support import (
    DANA,
    PATIENCE,
    asked,
    finished,
    held,
    machine,
    moves,
    one_state,
    reaches,
    running,
    until,
)


def paying_twice(service):
    """Two equal calls, both wanted: only their places tell them, and their approvals, apart."""
    orders, pay = machine(), service.effect("pay", "undo", target=None, approval=Approval())
    orders.end("cancelled", undo=True)

    @orders.state(initial=True, to=["done"], tools=[pay])
    async def work(run):
        await run.call(pay)
        await run.call(pay)
        return run.go("done")

    return orders


async def after_one_payment(run):
    await (await asked(run)).approve(**DANA)
    return await asked(run)


async def reset_to_the_start(env, run):
    """Temporal sends the new execution every signal of the old one again."""
    history = await env.temporal.get_workflow_handle(run.id).fetch_history()
    tasks = [e for e in history.events if e.HasField("workflow_task_completed_event_attributes")]
    reply = await env.temporal.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace=env.temporal.namespace,
            workflow_execution=WorkflowExecution(workflow_id=run.id),
            workflow_task_finish_event_id=tasks[0].event_id,
            request_id=uuid.uuid4().hex,
            reason="an operator's reset",
        )
    )
    return env.temporal.get_workflow_handle(run.id, run_id=reply.run_id)


async def test_a_reset_repeats_no_write_and_moves_no_decision_to_another_call(env, service):
    """Case: Temporal: reset or terminate"""
    async with running(env, paying_twice(service)) as run:
        second = await after_one_payment(run)
        execution = await reset_to_the_start(env, run)
        # Signals are taken in order, so the old decision has been seen again once this counts.
        assert (await run.resume(by="ops")).status == "counted"
        events = (await execution.fetch_history()).events
        signals = [each.workflow_execution_signaled_event_attributes.signal_name for each in events]
        assert "decision" in signals
        assert [(each.id, each.votes) for each in await env.client.approvals()] == [(second.id, [])]
        assert service.written == ["pay A"]
        await second.approve(**DANA)
        await finished(run)
        await execution.result()
        again = await reset_to_the_start(env, run)
        assert (await again.result())["status"] == "completed"
    assert service.written == ["pay A", "pay A"]
    assert (await run.show()).path == ["work", "done"]


async def test_a_terminated_run_leaves_the_inbox_by_itself(env, service):
    """Case: Temporal: reset or terminate"""
    async with running(env, paying_twice(service)) as run:
        request = await asked(run)
        await env.temporal.get_workflow_handle(run.id).terminate()
        await until(lambda: env.client.runs(status="failed"))
        assert await env.client.approvals() == []
        with pytest.raises(NotCounted):
            await request.approve(**DANA)
    assert "terminated" in (await run.show()).error
    assert not service.writes


async def test_terminating_a_run_during_its_undo_leaves_no_terminal_state(env, service):
    service.faults["undo pay"] = ["refuse"]
    async with running(env, paying_twice(service)) as run:
        await after_one_payment(run)
        await run.cancel(by="sam")
        await held(env, run)
        await env.temporal.get_workflow_handle(run.id).terminate()
        assert (await reaches(run, "failed")).path == ["work", "cancelled"]


async def test_temporals_own_cancel_is_a_transition_and_runs_the_undo(env, service):
    async with running(env, paying_twice(service)) as run:
        await after_one_payment(run)
        execution = env.temporal.get_workflow_handle(run.id)
        await execution.cancel()
        with pytest.raises(WorkflowFailureError):
            await execution.result()
    assert (await execution.describe()).status == WorkflowExecutionStatus.CANCELED
    assert (await moves(run))[-1] == ("work", "cancelled", "temporal")
    assert service.written == ["pay A", "undo pay A"]
    assert await env.client.approvals() == []


async def test_a_schedule_starts_runs_with_its_input_and_roles(env, service):
    pay, id = service.effect("pay", role="billing"), f"nightly-{uuid.uuid4().hex}"

    @one_state(tools=[pay])
    async def orders(run):
        await run.call(pay, order=run.data.order)
        return run.go("done")

    schedules, who = env.client.schedules, {"by": "sam", "roles": ["billing"]}
    async with env.worker(App(orders)):
        await schedules.set(id, "orders", {"order": "old"}, cron="0 3 29 2 *", **who)
        await schedules.set(id, "orders", {"order": "new"}, every=timedelta(seconds=1), **who)
        try:
            await until(lambda: len(service.writes) >= 2)
        finally:
            await schedules.delete(id)
        first = (await env.client.runs())[-1]
        await env.client.run(first.id).result(timeout=PATIENCE)
    assert (first.id.startswith(f"{id}-"), first.requester) == (True, "sam")
    assert set(service.written) == {"pay new"}
    assert len({each["key"] for each in service.writes}) == len(service.writes)
    with pytest.raises(NotFound):
        await schedules.delete(id)


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ({}, "either"),
        ({"every": 60}, "timedelta"),
        ({"every": timedelta(0)}, "(?i)interval"),
        ({"cron": "at night"}, "(?i)cron"),
        ({"cron": "0 3 * * *", "time_zone": "Europe/Atlantis"}, "Atlantis"),
    ],
)
async def test_a_wrong_schedule_is_refused_with_its_cause(env, when, cause):
    with pytest.raises(InvalidInput, match=cause):
        await env.client.schedules.set(uuid.uuid4().hex, "orders", by="sam", **when)
