"""A refund agent and a screening machine, in which a test can plant one bug at a time."""

import itertools
from datetime import timedelta

from pydantic import BaseModel

from stateward import Agent, App, Approval, Context, Machine, Refused, Verdict, effect, tool
from stateward.models import ScriptedModel, ToolCall
from stateward.testing import Drills

ASK = "Refund order 1042"
SCRIPT = ScriptedModel(
    ToolCall("get_order", {"order_id": "1042"}),
    ToolCall("refund", {"order_id": "1042", "amount": 80}),
    "Refunded.",
)


class Bank:
    def __init__(self, *, dedupes=False, marks_refunded=False):
        self.dedupes, self.marks_refunded = dedupes, marks_refunded
        self._numbers = itertools.count(501)
        self.reset()

    def reset(self):
        self.order, self.paid = {"status": "delivered", "total": 80}, []

    def find(self, key):
        return next((each for each in self.paid if each["key"] == key), None)

    def pay(self, key, amount):
        if not (self.dedupes and self.find(key)):
            self.paid.append({"id": f"rf-{next(self._numbers)}", "key": key, "amount": amount})
        if self.marks_refunded:
            self.order = self.order | {"status": "refunded"}
        return self.paid[-1]

    def change(self):
        self.order = self.order | {"total": 20}

    @property
    def hooks(self):
        return Drills(
            reset=self.reset, count_writes=lambda: len(self.paid), change_source=self.change
        )


def refunds(bank, *, model=SCRIPT, pay=None, options=None, **planted):
    """A keyword replaces the hook of that name, and None removes it."""

    @tool
    async def get_order(order_id: str) -> dict:
        return bank.order

    defaults = {"approval": Approval(role="finance"), "settle": timedelta(seconds=0.2)}

    @effect(target="order_id", **defaults | (options or {}))
    async def refund(order_id: str, amount: int, ctx: Context) -> dict:
        return (pay or bank.pay)(ctx.key, amount)

    def delivered():
        if bank.order["status"] != "delivered":
            raise Refused("only delivered orders can be refunded")
        return bank.order

    hooks = {
        "requires": delivered,
        "lookup": lambda ctx: bank.find(ctx.key),
        "verify": lambda ctx, amount: (bank.find(ctx.key) or {}).get("amount") == amount,
    }
    for role, hook in (hooks | planted).items():
        if hook is not None:
            getattr(refund, role)(hook)
    return App(Agent("support", model=model, tools=[get_order, refund]))


class Lead(BaseModel):
    name: str = "northwind"


@tool
def get_lead(name: str) -> dict:
    return {"name": name, "budget": "approved"}


screener = Agent(
    "screener",
    model=ScriptedModel(Verdict(outcome="pass", reason="a budget", evidence=["get_lead"])),
)


async def judged(run):
    await run.observe(get_lead, name=run.data.name)
    return await run.judge(screener, "Is it worth a call?", evidence=[get_lead])


async def careful(run):
    goes = {"pass": "accepted", "fail": "rejected", "needs_review": "unsure"}
    return run.go(goes[(await judged(run)).outcome])


def screening(handler=careful, on=None):
    machine = Machine("screening", data=Lead)

    @machine.state(initial=True, to=["accepted", "rejected", "unsure"], tools=[get_lead], on=on)
    async def judging(run):
        return await handler(run)

    for name in ("accepted", "rejected", "unsure"):
        machine.end(name)
    return App(machine)


def verdicts(report):
    """Each drill's verdicts, the clean run's aside."""
    found = {}
    for result in report.results[1:]:
        found.setdefault(result.drill, []).append(result.verdict)
    return {drill: " ".join(dict.fromkeys(each)) for drill, each in found.items()}
