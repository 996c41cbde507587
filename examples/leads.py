"""A lead classifier that never mistakes an outage for a "no".

While the model's provider is down the lead is held, and unmarked. One retry then picks it up.

    python -m examples.leads
"""

import asyncio
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Literal

from pydantic import BaseModel
from temporalio.common import RetryPolicy

from examples.support import Api, Outside, Record, count, serving, tell, throwaway
from stateward import Agent, App, Context, Machine, Next, Refused, Run, Verdict, effect, tool
from stateward.errors import RunHeld
from stateward.models import ModelFault, ModelRequest, ScriptedModel

crm = Api("LEADS_URL")
Label = Literal["qualified", "unqualified"]


@tool(max_age=timedelta(days=1))
async def get_lead(lead: str) -> Record:
    """Look up a lead."""
    return await crm.get(f"/leads/{lead}")


@effect(target="lead", approval=None, settle=timedelta(seconds=2))
async def mark(lead: str, label: Label, ctx: Context) -> Record:
    """Mark a lead as qualified or unqualified."""
    return await crm.write(f"/leads/{lead}", ctx.key, label=label)


@mark.requires
async def unmarked(lead: str) -> Record:
    found = await get_lead(lead)
    if found["label"] is not None:
        raise Refused(f"somebody has already marked it {found['label']}")
    return found


@mark.lookup
async def landed(ctx: Context) -> Record | None:
    return await crm.find(f"/writes/{ctx.key}")


@mark.verify
async def shows_label(lead: str, label: Label) -> bool:
    return bool((await get_lead(lead))["label"] == label)


async def script(request: ModelRequest) -> Verdict | ModelFault:
    """Stands in for a hosted model, outages and all."""
    if (await crm.get("/provider"))["down"]:
        return ModelFault("server_error", "503 Service Unavailable", retryable=True)
    if "budget approved" in str(request.messages):
        return Verdict(outcome="pass", reason="they have a budget", evidence=["get_lead"])
    if "school project" in str(request.messages):
        return Verdict(outcome="fail", reason="not a buyer", evidence=["get_lead"])
    return Verdict(outcome="pass", reason="it just feels right")


class Lead(BaseModel):
    lead: str
    label: Label | None = None


screener = Agent(
    "screener",
    model=ScriptedModel(script),
    instructions="Pass leads that have a need and a budget.",
    retry_policy=RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_attempts=3),
)
triage = Machine("triage", data=Lead)


# No route for "model_unavailable" is declared, so an outage holds the run right here.
@triage.state(initial=True, to=["marking", "asking"], tools=[get_lead], needs=[get_lead])
async def classifying(run: Run[Lead]) -> Next:
    await run.observe(get_lead, lead=run.data.lead)
    verdict = await run.judge(screener, "Is this lead worth a call?", evidence=[get_lead])
    if verdict.outcome == "needs_review":
        return run.go("asking", reason="a person must decide")
    run.data.label = "qualified" if verdict.outcome == "pass" else "unqualified"
    return run.go("marking", reason=verdict.reason)


triage.wait_for_answer(
    "asking",
    lambda data: f"Is {data.lead} qualified or unqualified?",
    into="label",
    role="sales",
    then="marking",
    expired="left_alone",
)


@triage.state(to=["marked"], tools=[mark], needs=[mark], on={"refused": "left_alone"})
async def marking(run: Run[Lead]) -> Next:
    await run.call(mark, lead=run.data.lead, label=run.data.label)
    return run.go("marked", reason=f"{run.data.lead} is {run.data.label}")


triage.end("marked")
triage.end("left_alone")

app = App(triage)
INPUT = {"lead": "northwind"}


def services() -> AbstractContextManager[Outside]:
    records: dict[str, Record] = {
        "/leads/northwind": {"label": None, "note": "400 seats, budget approved"},
        "/leads/pat": {"label": None, "note": "asking for a school project"},
        "/leads/initech": {"label": None, "note": "call me"},
        "/provider": {"down": False},
    }
    outside = Outside(records, change=("/leads/northwind", {"label": "qualified"}))
    return serving(outside, http="LEADS_URL")


async def main() -> None:
    with services() as outside:
        async with throwaway() as env, env.worker(app):
            print("The provider is down.")
            outside.records["/provider"]["down"] = True
            run = await env.client.start("triage", INPUT, by="web-form")
            try:
                await run.result()
            except RunHeld as held:
                await tell(run, f"the run is held, with the dead letter {held.letters[0].id}")
            count("the CRM", outside.writes)

            print("\nThe provider is back, and an operator retries all that was held.")
            outside.records["/provider"]["down"] = False
            await env.client.retry_all(by="olu")
            await run.result()
            await tell(run)

            print("\nA pass that cites no evidence is not a pass.")
            run = await env.client.start("triage", {"lead": "initech"}, by="web-form")
            await (await run.next_approval()).answer("unqualified", by="dana", roles=["sales"])
            await run.result()
            await tell(run)
        count("the CRM", outside.writes)


if __name__ == "__main__":
    asyncio.run(main())
