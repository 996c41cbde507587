"""Two writes that belong together: change a contact's address in the CRM, then confirm by email.

A worker is killed between the two, and neither is lost or repeated. When the email cannot be sent,
the CRM change is taken back.

    python -m examples.crm
"""

import asyncio
import os
import smtplib
from contextlib import AbstractContextManager
from datetime import timedelta
from email.message import EmailMessage

from pydantic import BaseModel

from examples.support import Api, Outside, Record, count, serving, tell, throwaway, worker_process
from stateward import Agent, App, Approval, Context, Machine, Next, Refused, Run, TryAgain, effect
from stateward.models import ScriptedModel

crm = Api("CRM_URL")


@effect(target="contact", approval=Approval(role="support"), settle=timedelta(seconds=2))
async def set_address(contact: str, address: str, ctx: Context) -> Record:
    """Change a contact's postal address."""
    return await crm.write(f"/contacts/{contact}", ctx.key, address=address)


@set_address.requires
async def on_file(contact: str) -> Record:
    return await crm.get(f"/contacts/{contact}")


@set_address.lookup
@set_address.undo_lookup
async def landed(ctx: Context) -> Record | None:
    """The undo has a key of its own, so one lookup serves both."""
    return await crm.find(f"/writes/{ctx.key}")


@set_address.verify
async def shows_address(contact: str, address: str) -> bool:
    return bool((await on_file(contact))["address"] == address)


@set_address.undo
async def restore_address(receipt: Record, ctx: Context) -> Record:
    return await crm.write(receipt["path"], ctx.key, address=receipt["before"]["address"])


@effect(target="to", approval=None, settle=timedelta(seconds=2))
def send_email(to: str, text: str, ctx: Context) -> str:
    """Confirm a change of address."""
    message = EmailMessage()
    message["From"], message["To"] = "support@example.com", to
    message["Subject"], message["Message-ID"] = "Your new address", f"<{ctx.key}@example.com>"
    message.set_content(text)
    try:
        with smtplib.SMTP(os.environ["SMTP_ADDRESS"], local_hostname="localhost") as smtp:
            smtp.send_message(message)
    except ConnectionRefusedError as error:
        raise TryAgain("the mail server is down") from error
    except (smtplib.SMTPRecipientsRefused, smtplib.SMTPDataError) as error:
        raise Refused(f"{to} bounced: {error}") from error
    return ctx.key


@send_email.lookup
async def in_mail_log(ctx: Context) -> str | None:
    """SMTP cannot say what it has delivered. A provider's log can, by Message-ID."""
    return ctx.key if await crm.find(f"/writes/{ctx.key}") else None


class Move(BaseModel):
    contact: str
    address: str
    email: str = ""


writer = Agent(
    "writer",
    model=ScriptedModel("Thank you. We have changed the address that we hold for you."),
    instructions="Write short, plain emails to customers.",
)
change = Machine("change_address", data=Move)

change.wait_for_approval(
    "review",
    set_address,
    lambda move: {"contact": move.contact, "address": move.address},
    yes="updating",
    no="cancelled",
    expired="cancelled",
    initial=True,
)


@change.state(to=["confirming"], tools=[set_address], needs=[set_address])
async def updating(run: Run[Move]) -> Next:
    receipt = await run.call(set_address, contact=run.data.contact, address=run.data.address)
    run.data.email = receipt["after"]["email"]
    return run.go("confirming", reason="the CRM shows the new address")


@change.state(
    to=["done"],
    tools=[send_email],
    needs=[send_email],
    sees=["address"],
    on={"refused": "undone", "tool_unavailable": "undone"},
)
async def confirming(run: Run[Move]) -> Next:
    text = await run.ask(writer, "Confirm this change of address.")
    await run.call(send_email, to=run.data.email, text=text)
    return run.go("done", reason="the customer was told")


change.end("done")
change.end("undone", status="failed", undo=True)

app = App(change)
INPUT = {"contact": "ada", "address": "12 Harbour Street"}


def services() -> AbstractContextManager[Outside]:
    contacts = {
        "/contacts/ada": {"email": "ada@example.com", "address": "3 Mill Lane"},
        "/contacts/bo": {"email": "bo@gone.invalid", "address": "9 Elm Road"},
    }
    outside = Outside(contacts, change=("/contacts/ada", {"address": "7 Station Road"}))
    return serving(outside, http="CRM_URL", smtp="SMTP_ADDRESS")


async def main() -> None:
    with services() as outside:
        async with throwaway() as env:
            print("The worker is killed after the CRM commits, and before it hears so.")
            async with worker_process(env, "examples.crm:app") as worker:
                outside.after_write = worker.kill
                run = await env.client.start("change_address", INPUT, id="move-ada", by="sam")
                await (await run.next_approval()).approve(by="dana", roles=["support"])
                code = await worker.wait()
                outside.after_write = lambda: None
            await tell(run, f"worker {worker.pid} died of signal {-code}; another takes over")

            async with env.worker(app):
                await run.result()
                await tell(run)
                count("the CRM and the mail server", outside.writes)

                print("\nThe email bounces, so the CRM change is undone.")
                outside.reset()
                move = INPUT | {"contact": "bo"}
                run = await env.client.start("change_address", move, id="move-bo", by="sam")
                await (await run.next_approval()).approve(by="dana", roles=["support"])
                outcome = await run.ended()
                await tell(run, f"the run has ended as {outcome.status}")
                count("the CRM and the mail server", outside.writes)


if __name__ == "__main__":
    asyncio.run(main())
