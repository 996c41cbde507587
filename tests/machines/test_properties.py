"""Random machines meet random events on the real engine, and three promises hold.

The judge of each write is `Witness`, which knows only what the test sent and the service saw.
`MACHINE_EXAMPLES=100 pytest -s tests/machines/test_properties.py` searches for longer.
"""

import asyncio
import os
import uuid
from collections import Counter
from contextlib import AsyncExitStack, suppress

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from stateward import App
from stateward.errors import NotCounted
from stateward.testing.environment import environment
from tests.machines import random_machines as shapes
from tests.machines.service import Service
from tests.machines.support import DANA, entries, until

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("MACHINE_EXAMPLES", "3"))
MACHINES, LIVE = 8, 3
# Repeats are weights. With a single rule, Hypothesis cannot switch off the ones that make progress.
EVENTS = [
    *["approve"] * 7,
    *["reject", "edit", "decide_wrongly", "decide_again", "change_evidence"],
    *["skip", "skip", "fault", "fault", "fault", "repair", "repair", "repair"],
    *["nudge", "pause", "resume", "resume", "cancel", "restart"],
]


class Witness:
    def __init__(self, now):
        self.now, self.problems = now, []
        self.yeses, self.reads, self.writes = [], {}, Counter()

    def yes(self, request, **edit):
        call = {"name": request.name, **request.arguments, **edit}
        self.yeses.append({"call": call, "evidence": request.evidence["version"], "at": self.now()})
        return self.yeses[-1]

    def saw(self, verb, body, evidence):
        name, order = body["name"], body["order"]
        if verb == "read":
            self.reads[name, order] = {"evidence": evidence, "at": self.now()}
            return
        once = order if name.removeprefix("undo ") in shapes.ONCE_PER_RUN else None
        lap = (order, body["amount"]) if name.endswith("mail") else None
        for same in (body["key"], (name, once or lap or body["key"])):
            self.writes[same] += 1
            if self.writes[same] > 1:
                self.problems.append(f"repeated: {body}")
        if name in shapes.GATED:
            read = self.reads.get((f"{name} evidence", order), {"evidence": None})
            for yes in self.yeses:
                if (
                    yes["call"] == {"name": name, "order": order, "amount": body["amount"]}
                    and yes["evidence"] == read["evidence"]
                    and 0 <= read["at"] - yes["at"] <= shapes.VALID_FOR.total_seconds() + 60
                ):
                    return self.yeses.remove(yes)
            self.problems.append(f"unapproved: {body}")


class World:
    """One ledger, one service, one worker and a few runs, each of a machine of its own."""

    def __init__(self, tally):
        self.tally, self.stack, self.worker = tally, AsyncExitStack(), AsyncExitStack()
        self.runs, self.endings, self.decided = {}, {}, []

    async def open(self, server, home, seeds):
        self.service = service = self.stack.enter_context(Service())
        self.env = await self.stack.enter_async_context(environment(server, home, drain_seconds=9))
        self.client = self.env.client
        self.witness = Witness(self.client._link.ledger.clock.now)
        service.watch = lambda verb, body: self.witness.saw(
            verb, body, service.values.get(body["name"], 1)
        )
        built = {f"m{n}": shapes.build(f"m{n}", seed, service) for n, seed in enumerate(seeds)}
        self.app = App(*(made for made, _ in built.values()))
        self.stack.push_async_callback(self.worker.aclose)
        await self.restart(seeds[0])
        self.unused = [(name, edges) for name, (_, edges) in built.items()]
        await self.replace_ended_runs()

    async def replace_ended_runs(self):
        while self.unused and len(self.runs) - len(self.endings) < LIVE:
            (name, edges), id = self.unused.pop(), uuid.uuid4().hex
            self.runs[id] = edges
            await self.client.start(name, {"order": id}, by="sam", id=id)
            self.tally["machines"] += 1
            await self.settle()

    async def settle(self):
        async def still():
            return all(
                each.status not in ("queued", "running") for each in await self.client.runs()
            )

        await until(still)

    def run(self, pick):
        live = [id for id in self.runs if id not in self.endings] or list(self.runs)
        return self.client.run(live[pick % len(live)])

    async def requests(self):
        order = list(self.runs)
        return sorted(await self.client.approvals(), key=lambda r: (order.index(r.run), r.name))

    async def approve(self, pick, **edit):
        for request in await self.requests():
            if request.kind == "question":
                await request.answer(10 + pick % 4 // 3, by="sam")
                continue
            yes = self.witness.yes(request, **edit)
            try:
                await request.approve(edit=edit, **DANA)
            except NotCounted:
                self.witness.yeses.remove(yes)
            else:
                self.decided.append(request)

    async def edit(self, pick):
        await self.approve(pick, amount=5)

    async def reject(self, pick):
        for request in (await self.requests())[pick % 2 :][:2]:
            await request.reject(**DANA)
            call = {"name": request.name, **request.arguments}
            self.witness.yeses[:] = [each for each in self.witness.yeses if each["call"] != call]

    async def decide_wrongly(self, pick):
        for request in await self.requests():
            stale = request.model_copy(update={"digest": "0" * 64})
            unsigned = {"request": request.id, "verdict": "approve", **DANA}
            await self.env.temporal.get_workflow_handle(request.run).signal("decision", unsigned)
            for which, who in [(request, {"by": "sam"}), (request, {"roles": []}), (stale, {})]:
                with suppress(NotCounted):
                    await which.approve(**DANA | who)

    async def decide_again(self, pick):
        for request in self.decided[-3:]:
            with suppress(NotCounted):
                await request.approve(by=("dana", "lee")[pick % 2], roles=["finance"])

    async def change_evidence(self, pick):
        for name in shapes.GATED:
            self.service.values[f"{name} evidence"] = pick % 3

    async def skip(self, pick):
        await self.env.skip((1, 1, 4, 7)[pick % 4] * shapes.HOUR)

    async def fault(self, pick):
        faults = (["lose"], ["lose"], ["drop"], ["refuse"], ["busy", "busy"])[pick % 5]
        for name in shapes.EFFECTS:
            self.service.faults[name] = list(faults)
            self.service.faults[f"undo {name}"] = list(faults)
        self.service.faults["check"] = ["refuse"] * (pick % 3)

    async def repair(self, pick):
        """An honest operator, who looks in the service before saying what happened."""
        for letter in await self.client.dead_letters():
            receipt = letter.key and self.service.serve("find", {"key": letter.key})[1]
            if receipt:
                await letter.resolve(receipt, by="ops")
            elif "retry" in letter.actions and pick % 8 != 7:
                await letter.retry(by="ops")
            else:
                await letter.abandon(by="ops")
            self.tally["repairs"] += 1

    async def nudge(self, pick):
        for n in range(LIVE):
            with suppress(NotCounted):
                await self.run(n).send(shapes.Nudge(), by="bank")

    async def pause(self, pick):
        await self.run(pick).pause(by="ops")

    async def resume(self, pick):
        for each in await self.client.runs(status="paused"):
            await self.client.run(each.id).resume(by="ops")

    async def cancel(self, pick):
        await self.run(pick).cancel(by="ops", undo=(None, True, False)[pick // LIVE % 3])

    async def restart(self, pick):
        await self.worker.aclose()
        rollover = {"history_events": 1} if pick % 3 == 1 else {}
        await self.worker.enter_async_context(self.env.worker(self.app, **rollover))
        self.tally["workers that roll over at each step"] += bool(rollover)

    async def happen(self, dice):
        await self.replace_ended_runs()
        idle = set() if await self.requests() else {"approve", "reject", "edit", "decide_wrongly"}
        idle |= set() if await self.client.dead_letters() else {"repair"}
        idle |= set() if await self.client.runs(status="paused") else {"resume"}
        event = dice.choice([each for each in EVENTS if each not in idle])
        pick, patiently = dice.getrandbits(16), dice.random() < 0.75
        print(event, pick)
        self.tally["events"] += 1
        self.tally[f"event: {event}"] += 1
        with suppress(NotCounted):
            await getattr(self, event)(pick)
        if patiently:
            await self.settle()

    async def check(self):
        assert not self.witness.problems
        for run in await self.client.runs():
            writes = sum(each["order"] == run.id for each in self.service.writes)
            if run.ended_at is not None or run.id in self.endings:
                ending = (run.status, run.state, writes)
                assert self.endings.setdefault(run.id, ending) == ending, "an ended run moved"

    async def audit(self):
        await self.settle()
        await self.check()
        for id, edges in self.runs.items():
            for move in await entries(self.client.run(id), "transition", "made"):
                source, to = move.detail["source"], move.detail["to"]
                assert source not in shapes.TERMINAL, f"the terminal state {source} was left"
                if source and "(paused)" not in (source, to):
                    ordered = move.owner == "ops" and to in ("failed", "cancelled")
                    review = move.owner == "stateward" and to.startswith("review")
                    assert to in edges[source] or ordered or review
                self.tally["transitions"] += 1
        self.tally["ended runs"] += len(self.endings)
        for write in self.service.writes:
            self.tally["writes"] += 1
            self.tally["gated writes"] += write["name"] in shapes.GATED
            self.tally["undos"] += write["name"].startswith("undo")


@pytest.mark.timeout(400 * EXAMPLES)
def test_no_unapproved_or_repeated_write_and_no_way_out_of_a_terminal_state(
    stateward_server, tmp_path
):
    tally = Counter()

    class Runs(RuleBasedStateMachine):
        @initialize(dice=st.randoms(use_true_random=True))
        def begin(self, dice):
            self.loop, self.world, self.dice = asyncio.new_event_loop(), World(tally), dice
            seeds = [dice.getrandbits(32) for _ in range(MACHINES)]
            home = tmp_path / uuid.uuid4().hex
            self.loop.run_until_complete(self.world.open(stateward_server, home, seeds))

        @rule()
        def something_happens(self):
            self.loop.run_until_complete(self.world.happen(self.dice))

        @invariant()
        def the_promises_hold(self):
            self.loop.run_until_complete(self.world.check())

        def teardown(self):
            if hasattr(self, "loop"):
                try:
                    self.loop.run_until_complete(self.world.audit())
                finally:
                    self.loop.run_until_complete(self.world.stack.aclose())
                    self.loop.close()

    run_state_machine_as_test(
        Runs,
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=40,
            derandomize=True,
            deadline=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        ),
    )
    print(dict(sorted(tally.items())))
    assert tally["gated writes"] >= 5 and tally["ended runs"] >= 3, "too little was exercised"
