"""A sales discount: a model drafts it, code checks it, a manager approves it, and then it applies.

The run waits for the manager with no worker running at all.

    python -m examples.discount
"""

import asyncio
from contextlib import AbstractContextManager
from datetime import timedelta

from pydantic import BaseModel, Field

from examples.support import Api, Outside, Record, count, serving, tell, throwaway
from stateward import Agent, App, Approval, Context, Machine, Next, Refused, Run, effect, tool
from stateward.models import ScriptedModel

sales = Api("SALES_URL")


@tool(max_age=timedelta(hours=1))
async def get_quote(quote: str) -> Record:
    """Look up a quote."""
    return await sales.get(f"/quotes/{quote}")


@effect(
    target="quote",
    approval=Approval(role="sales-manager", timeout=timedelta(days=2)),
    settle=timedelta(seconds=2),
)
async def apply_discount(quote: str, percent: int, ctx: Context) -> Record:
    """Take a percentage off a quote."""
    return await sales.write(f"/quotes/{quote}", ctx.key, discount=percent)


@apply_discount.requires
async def still_open(quote: str) -> Record:
    found = await get_quote(quote)
    if found["status"] != "open":
        raise Refused(f"the quote is {found['status']}")
    return found


@apply_discount.lookup
async def landed(ctx: Context) -> Record | None:
    return await sales.find(f"/writes/{ctx.key}")


@apply_discount.verify
async def shows_discount(quote: str, percent: int) -> bool:
    return bool((await get_quote(quote))["discount"] == percent)


class Offer(BaseModel):
    percent: int = Field(gt=0, le=100)
    why: str


class Deal(BaseModel):
    quote: str
    request: str
    percent: int = 0


analyst = Agent(
    "analyst",
    model=ScriptedModel(Offer(percent=15, why="a three-year term earns 15%")),
    instructions="Propose the smallest discount that wins the deal.",
)
discount = Machine("discount", data=Deal, on={"refused": "failed"})


@discount.state(
    initial=True, to=["ready_for_review"], tools=[get_quote], needs=[get_quote], sees=["request"]
)
async def draft(run: Run[Deal]) -> Next:
    quote = await run.observe(get_quote, quote=run.data.quote)
    offer = await run.ask(analyst, quote, output=Offer)
    run.data.percent = offer.percent
    return run.go("ready_for_review", reason=offer.why)


@discount.state(to=["waiting_for_approval", "failed"])
async def ready_for_review(run: Run[Deal]) -> Next:
    margin = run.evidence(get_quote)["margin"]
    if run.data.percent >= margin:
        return run.go("failed", reason=f"{run.data.percent}% off would use up a {margin}% margin")
    return run.go("waiting_for_approval", reason=f"it fits the {margin}% margin")


discount.wait_for_approval(
    "waiting_for_approval",
    apply_discount,
    lambda deal: {"quote": deal.quote, "percent": deal.percent},
    yes="approved",
    no="cancelled",
    expired="cancelled",
    review="draft",  # If the quote changes after the yes, the offer is made afresh.
)


@discount.state(to=["executing"])
async def approved(run: Run[Deal]) -> Next:
    run.decide("pass", run.reason)
    return run.go("executing", reason="cleared to apply")


@discount.state(to=["completed"], tools=[apply_discount], needs=[apply_discount])
async def executing(run: Run[Deal]) -> Next:
    receipt = await run.call(apply_discount, quote=run.data.quote, percent=run.data.percent)
    done = f"{receipt['after']['discount']}% off {run.data.quote}"
    run.claim(done, apply_discount)
    return run.go("completed", reason=done, output=done)


discount.end("completed")

app = App(discount)
INPUT = {"quote": "Q-1", "request": "They will sign for three years if the price moves."}


def services() -> AbstractContextManager[Outside]:
    quote = {"status": "open", "total": 48_000, "margin": 40, "discount": 0}
    quotes = {"/quotes/Q-1": quote, "/quotes/Q-2": quote, "/quotes/Q-3": quote | {"margin": 10}}
    return serving(Outside(quotes, change=("/quotes/Q-1", {"total": 96_000})), http="SALES_URL")


async def main() -> None:
    with services() as outside:
        async with throwaway() as env:
            print("Completed: the manager approves while no worker is running.")
            async with env.worker(app):
                run = await env.client.start("discount", INPUT, id="discount-Q-1", by="sam")
                request = await run.next_approval()
            delivery = await request.approve(by="dana", roles=["sales-manager"])
            await tell(run, f"dana approves {request.arguments}; her answer is {delivery.status}")

            async with env.worker(app):
                await run.result()
                await tell(run)

                print("\nCancelled: the manager says no.")
                run = await env.client.start("discount", INPUT | {"quote": "Q-2"}, by="sam")
                request = await run.next_approval()
                await request.reject(by="dana", roles=["sales-manager"], reason="hold the price")
                await run.ended()
                await tell(run)

                print("\nFailed: the margin is too thin, so nobody is even asked.")
                run = await env.client.start("discount", INPUT | {"quote": "Q-3"}, by="sam")
                await run.ended()
                await tell(run)
        count("the sales system", outside.writes)


if __name__ == "__main__":
    asyncio.run(main())
