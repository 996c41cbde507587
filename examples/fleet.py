"""Triage for a fleet of devices. Each anomaly goes to a sub-agent of its own.

When memory holds a similar case, a cheaper model is enough. Both models are scripted, with token
counts estimated from their prompts and prices set below, so the costs show the mechanism only.

    python -m examples.fleet
"""

import asyncio
from decimal import Decimal

from pydantic import BaseModel

from examples.support import throwaway
from stateward import Agent, App, Budget, Machine, Next, Run
from stateward.memory import Memory
from stateward.models import ModelRequest, Reply, ScriptedModel, Usage

CAUSES = {"fan": "a worn fan bearing", "battery": "an aged battery", "gps": "a loose antenna"}


def scripted(name: str) -> ScriptedModel:
    def diagnose(request: ModelRequest) -> Reply:
        prompt = request.messages[-1].text
        cause = next((cause for part, cause in CAUSES.items() if part in prompt), "unknown")
        return Reply(cause, usage=Usage(len(request.instructions + prompt) // 4, len(cause) // 4))

    model = ScriptedModel(diagnose)
    model.name = name
    return model


memory = Memory()
expert = Agent("expert", model=scripted("scripted-large"), instructions="Diagnose the fault.")
clerk = Agent("clerk", model=scripted("scripted-small"), instructions="Does the past case fit?")


class Anomaly(BaseModel):
    device: str
    symptom: str
    cause: str = ""
    by: str = ""


diagnosis = Machine("diagnosis", data=Anomaly)


@diagnosis.state(initial=True, to=["diagnosed"], tools=memory.tools, sees=["device", "symptom"])
async def diagnosing(run: Run[Anomaly]) -> Next:
    cases = await run.call(memory.recall, query=run.data.symptom, limit=1)
    if cases and (cases[0].score or 0) >= 0.6:
        run.data.cause, run.data.by = await run.ask(clerk, cases[0].text), clerk.name
    else:
        run.data.cause, run.data.by = await run.ask(expert, "What is wrong?"), expert.name
        await run.call(memory.remember, text=f"{run.data.symptom}: {run.data.cause}")
    return run.go("diagnosed", reason=run.data.cause)


diagnosis.end("diagnosed")


class Sweep(BaseModel):
    anomalies: dict[str, str]


fleet = Machine("fleet", data=Sweep, budget=Budget(dollars=1))
diagnose = diagnosis.as_tool("Find the cause of one anomaly.")


@fleet.state(initial=True, to=["reported"], tools=[diagnose])
async def triaging(run: Run[Sweep]) -> Next:
    each = [run.call(diagnose, device=d, symptom=s) for d, s in run.data.anomalies.items()]
    return run.go("reported", output=await asyncio.gather(*each))


fleet.end("reported")

app = App(fleet, prices={"scripted-large": (15, 75), "scripted-small": (0.8, 4)})
SYMPTOMS = ["fan rattles and overheats", "battery drains overnight", "gps position jumps"]
INPUT = {"anomalies": {f"truck-{n}": symptom for n, symptom in enumerate(SYMPTOMS)}}


async def main() -> None:
    async with throwaway() as env, env.worker(app):
        for day, trucks in (("Cold", (1, 2, 3)), ("Warm", (4, 5, 6))):
            anomalies = {f"truck-{n}": each for n, each in zip(trucks, SYMPTOMS, strict=True)}
            run = await env.client.start("fleet", {"anomalies": anomalies}, by="pat", scope="depot")
            for found in (await run.result()).output:
                print(f"  {found['device']}: {found['cause']} (by the {found['by']})")
            cost = sum((each.cost or 0 for each in (await run.show()).spend), Decimal(0))
            print(f"{day} memory: ${cost}\n")


if __name__ == "__main__":
    asyncio.run(main())
