"""Compensation: undo hooks run last write first, under the effect protocol."""

from datetime import timedelta

import pytest

from tests.machines.support import ended, held, machine, reaches, running

MADE = ["flight A", "mail A", "hotel A"]
UNDONE = ["undo hotel A", "undo flight A"]


def trip(service, *hooks, undoes=("failed",)):
    """Books a flight, sends a mail that nothing takes back, and books a hotel and a car."""
    orders, mail = machine(on={"refused": "failed"}), service.effect("mail")
    flight, hotel, car = (service.effect(n, "undo", *hooks) for n in ("flight", "hotel", "car"))
    for name in undoes:
        orders.end(name, undo=True)

    @orders.state(initial=True, to=["rest"], tools=[flight, mail])
    async def first(run):
        await run.call(flight)
        await run.call(mail)
        return run.go("rest")

    @orders.state(to=["done"], tools=[hotel, car])
    async def rest(run):
        await run.call(hotel)
        if run.data.note == "wait":
            await run.sleep(timedelta(days=1))
        await run.call(car)
        return run.go("done")

    return orders


async def test_confirmed_writes_are_undone_last_first_each_with_its_own_key(env, service):
    service.faults["car"] = ["refuse"]
    async with running(env, trip(service), history_events=1) as run:
        report = await ended(run)
    assert service.written == MADE + UNDONE
    assert len({each["key"] for each in service.writes}) == 5
    assert {each.effect: each.phase for each in report.effects if not each.undoes} == {
        "flight": "undone",
        "mail": "confirmed",
        "hotel": "undone",
        "car": "refused",
    }


@pytest.mark.parametrize(
    ("faults", "error_class"),
    [
        (["refuse"], "undo_refused"),
        (["busy"] * 2, "retries_exhausted"),
        (["drop"], "unknown_outcome"),
    ],
)
async def test_an_undo_that_fails_is_held_and_those_before_it_wait(
    env, service, faults, error_class
):
    service.faults.update({"car": ["refuse"], "undo hotel": list(faults)})
    async with running(env, trip(service)) as run:
        letter = await held(env, run)
        assert (letter.error_class, letter.state, service.written) == (error_class, "failed", MADE)
        await letter.retry(by="ops")
        await ended(run)
    assert service.written == MADE + UNDONE


async def test_an_undo_with_an_unknown_outcome_is_not_sent_again(env, service):
    service.faults.update({"car": ["refuse"], "undo hotel": ["lose"]})
    async with running(env, trip(service, "lookup")) as run:
        await (await held(env, run)).resolve({"cancelled": True}, by="ops")
        await ended(run)
    assert service.written == MADE + UNDONE


@pytest.mark.parametrize("fault", ["lose", "drop"])
async def test_undo_lookup_settles_an_unknown_undo_with_no_operator(env, service, fault):
    service.faults.update({"car": ["refuse"], "undo hotel": [fault]})
    async with running(env, trip(service, "undo_lookup")) as run:
        assert (await ended(run)).dead_letters == []
    assert service.written == MADE + UNDONE


async def test_abandoning_an_undo_fails_the_run_with_its_writes_on_show(env, service):
    service.faults["undo hotel"] = ["refuse"]
    async with running(env, trip(service, undoes=["cancelled"]), {"note": "wait"}) as run:
        await reaches(run, "waiting")
        await run.cancel(by="sam")
        await (await held(env, run)).abandon(by="ops")
        report = await ended(run)
    assert (report.status, report.state, service.written) == ("failed", "cancelled", MADE)
    assert [each.effect for each in report.receipts] == ["flight", "mail", "hotel"]


@pytest.mark.parametrize(
    ("declared", "asked", "undone"),
    [([], None, []), ([], True, UNDONE), (["cancelled"], None, UNDONE), (["cancelled"], False, [])],
)
async def test_a_cancel_undoes_as_declared_unless_it_says_otherwise(
    env, service, declared, asked, undone
):
    async with running(env, trip(service, undoes=declared), {"note": "wait"}) as run:
        await reaches(run, "waiting")
        await run.cancel(by="sam", undo=asked)
        assert (await ended(run)).status == "cancelled"
    assert service.written == MADE + undone


async def test_a_cancel_that_undoes_waits_for_an_unknown_write(env, service):
    service.faults["hotel"] = ["lose"]
    async with running(env, trip(service, undoes=["cancelled"])) as run:
        letter = await held(env, run)
        await run.cancel(by="sam")
        await run.cancel(by="sam")
        await letter.resolve(service.writes[-1], by="ops")
        assert (await ended(run)).status == "cancelled"
    assert service.written == MADE + UNDONE
