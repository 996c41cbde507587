"""A reviewer changes the arguments before saying yes."""

from decimal import Decimal
from typing import Annotated

from pydantic import AfterValidator

from stateward import Approval, Context, effect
from tests.engine.bank import Receipt, pay, refunds
from tests.engine.support import (
    DANA,
    ERIN,
    FINANCE,
    asked,
    call,
    heard,
    refusal,
    running,
    until,
)


def validated(bank, validator):
    checked = Annotated[Decimal, AfterValidator(validator)]

    @effect(approval=FINANCE)
    async def refund(order_id: str, amount: checked, ctx: Context) -> Receipt:
        return await pay(bank.url, order_id, amount, ctx.key)

    return [refund]


async def test_an_edit_is_validated_and_the_model_is_told_who_made_it_and_why(env, bank):
    """Case: Approval: model ignores the human (an edited amount)."""
    async with running(env, [refunds(bank.url, approval=FINANCE)], call(), call()) as run:
        request = await asked(run)
        for wrong in ({"amount": "lots"}, {"colour": "red"}, ["amount"]):
            assert await refusal(request.approve(**DANA, edit=wrong)) == "invalid"
        assert await refusal(request.approve(by="sam", edit={"amount": 600})) == "own_request"
        await request.approve(**DANA, edit={"amount": 45}, reason="less the shipping")
        edited, repeated = await heard(run)
    assert all(word in edited for word in ("A person (dana) edited", "45", "less the shipping"))
    assert "conflict" in repeated
    assert bank.paid == [("1", "45")]


async def test_an_edit_that_a_validator_alters_is_shown_before_it_runs(env, bank):
    async with running(env, validated(bank, lambda amount: amount + 1), call()) as run:
        await (await asked(run)).approve(**DANA, edit={"amount": 45})
        again = await asked(run)
        assert (again.arguments["amount"], bank.requests) == ("46", [])
        await again.approve(**DANA)
        await heard(run)
    assert bank.paid == [("1", "46")]


async def test_an_edit_does_not_validate_the_other_arguments_twice(env, bank):
    async with running(env, validated(bank, lambda amount: amount + 1), call()) as run:
        await (await asked(run)).approve(**DANA, edit={"order_id": "2"})
        await heard(run)
    assert bank.paid == [("2", "61")]


async def test_an_edit_cannot_take_a_call_out_from_under_its_quorum(env, bank):
    approval = Approval(quorum=2, when=lambda amount: amount >= 50)
    async with running(env, [refunds(bank.url, approval=approval)], call()) as run:
        first = await asked(run)
        await first.approve(**ERIN)
        await first.approve(**DANA, edit={"amount": 5})
        second = await asked(run)
        assert ([each.by for each in second.votes], bank.requests) == (["dana"], [])
        await second.approve(**ERIN)
        await heard(run)
    assert bank.paid == [("1", "5")]


async def test_an_edit_to_a_target_with_other_evidence_is_shown_again(env, bank):
    bank.orders["2"]["total"] = 7
    async with running(env, [refunds(bank.url, approval=FINANCE)], call()) as run:
        await (await asked(run)).approve(**DANA, edit={"order_id": "2"})
        assert (await asked(run)).evidence == {"status": "delivered", "total": 7}
    assert bank.requests == []


async def test_the_model_hears_of_an_edit_that_was_then_refused(env, bank):
    bank.orders["2"] = {"status": "pending"}
    async with running(env, [refunds(bank.url, approval=FINANCE)], call()) as run:
        await (await asked(run)).approve(**DANA, edit={"order_id": "2"})
        (told,) = await heard(run)
    assert ("the order is pending" in told, "edited" in told) == (True, True)
    assert bank.requests == []


async def test_an_edit_of_the_target_after_a_failed_send_takes_the_new_targets_key(env, bank):
    bank.faults.append("busy")
    refund = refunds(bank.url, requires=False, approval=FINANCE)
    refund.requires(lambda: {"bank_was_tried": bool(bank.requests)})
    async with running(env, [refund], call("1"), call("2")) as run:
        await (await asked(run)).approve(**DANA)
        await (await asked(run)).approve(**DANA, edit={"order_id": "2"})
        await until(lambda: bank.writes)
        outcome = await run.result(timeout=20)
    assert "already done" in outcome.output
    assert bank.paid == [("2", "60")]


async def test_an_edit_that_crashes_a_validator_is_refused_and_the_run_goes_on(env, bank):
    async with running(env, validated(bank, lambda amount: {60: amount}[amount]), call()) as run:
        request = await asked(run)
        assert await refusal(request.approve(**DANA, edit={"amount": 45})) == "invalid"
        await request.approve(**DANA)
        await heard(run)
    assert bank.paid == [("1", "60")]
