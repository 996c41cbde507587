import time
from datetime import timedelta

import pytest

from stateward import Failure
from stateward.testing import Drills
from tests.drills.apps import ASK, Bank, judged, refunds, screening, verdicts

DEDUPED = {"dedupe_window": timedelta(hours=1)}
hooked = pytest.mark.parametrize("hooked", [False, True], ids=["no hooks", "hooks"])


async def problem(drill, bank, hooked, only, **planted):
    hooks = bank.hooks if hooked else None
    report = await drill(refunds(bank, **planted), "support", ASK, hooks=hooks, only=[only])
    [found] = report.problems
    assert found.verdict == "failed" and not report.ok
    assert ("at the service" in found.method) == hooked
    return found


async def test_a_lookup_that_never_finds_is_caught(drill):
    bank = Bank()
    found = await problem(drill, bank, False, "lost_response", lookup=lambda: None)
    assert "2 times" in found.observed and "@refund.lookup" in found.fix
    assert len(bank.paid) == 1 + 2


async def test_a_lookup_that_never_finds_is_caught_though_requires_stops_the_repeat(drill):
    bank = Bank(marks_refunded=True)
    found = await problem(drill, bank, True, "lost_response", lookup=lambda: None)
    assert "missed" in found.observed and len(bank.paid) == 1


@hooked
async def test_a_lookup_that_always_finds_is_caught(drill, hooked):
    bank = Bank()
    planted = {"lookup": lambda: {"id": "rf-1"}, "verify": None}
    found = await problem(drill, bank, hooked, "lost_request", **planted)
    assert "lost write" in found.observed and "@refund.lookup" in found.fix
    assert len(bank.paid) == (0 if hooked else 1)


@hooked
async def test_a_dedupe_window_on_a_service_that_does_not_dedupe_is_caught(drill, hooked):
    found = await problem(drill, Bank(), hooked, "lost_response", options=DEDUPED)
    assert "dedupe_window" in found.fix
    assert ("counted 2 writes, not 1" if hooked else "receipts differ") in found.observed


@pytest.mark.parametrize(("says_id", "verdict"), [(True, "passed"), (False, "inconclusive")])
async def test_uncounted_deduping_passes_only_if_the_receipt_shows_it(drill, says_id, verdict):
    bank = Bank(dedupes=True)

    def pay(key, amount):
        return bank.pay(key, amount) | ({} if says_id else {"id": "ok"})

    app = refunds(bank, pay=pay, options=DEDUPED)
    report = await drill(app, "support", ASK, only=["lost_response"])
    assert verdicts(report) == {"lost_response": verdict} and report.ok == says_id


async def test_evidence_that_differs_on_every_read_is_caught(drill):
    bank = Bank()
    found = await problem(drill, bank, False, "6", requires=lambda: {"read_at": time.time()})
    assert found.drill == "clean" and "read_at" in found.observed and "timestamps" in found.fix
    assert not bank.paid


async def test_evidence_that_leaves_out_what_changed_is_caught(drill):
    bank = Bank()
    found = await problem(drill, bank, True, "6", requires=lambda: bank.order["status"])
    assert "old approval" in found.observed and "@refund.requires" in found.fix


@hooked
async def test_a_verify_that_always_passes_is_caught(drill, hooked):
    found = await problem(drill, Bank(), hooked, "7", verify=lambda amount, receipt: True)
    assert "never made" in found.observed and "@refund.verify" in found.fix


@pytest.mark.parametrize("on_record", [False, True])
async def test_a_handler_that_turns_a_provider_fault_into_a_verdict_is_caught(drill, on_record):
    async def hasty(run):
        try:
            await judged(run)
        except Failure:
            if on_record:
                run.decide("fail", "no answer")
            return run.go("rejected")
        return run.go("accepted")

    app = screening(hasty, on={"model_unavailable": "failed"})
    report = await drill(app, "screening", only=[2 if on_record else 1])
    [found] = report.problems
    assert found.verdict == "failed" and "model_unavailable" in found.fix
    assert ("verdict 'fail'" if on_record else "went to rejected") in found.observed
    with pytest.raises(AssertionError, match="model_unavailable"):
        report.check()


async def test_a_handler_that_takes_needs_review_for_a_pass_is_caught(drill):
    async def credulous(run):
        return run.go("rejected" if (await judged(run)).outcome == "fail" else "accepted")

    report = await drill(screening(credulous), "screening", only=[3])
    assert verdicts(report) == {"missing_evidence": "failed"}


async def test_a_careful_handler_passes_and_drills_of_writes_do_not_apply(drill):
    app = screening(on={"model_unavailable": "unsure"})
    report = await drill(app, "screening", only=[1, 3, 7])
    assert report.ok and verdicts(report) == {
        "provider_timeout": "passed",
        "missing_evidence": "passed",
        "readback_mismatch": "not applicable",
    }


async def test_a_count_that_misses_the_write_fails_the_clean_run(drill):
    hooks = Drills(count_writes=lambda: 0)
    report = await drill(refunds(Bank()), "support", ASK, hooks=hooks, only=[4])
    assert [(each.drill, each.verdict) for each in report.results] == [("clean", "failed")]
