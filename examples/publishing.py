"""A post is researched, drafted, validated, approved by an editor, and published on schedule.

The approval is for one exact text. An edit made after it sends the post back for review.

    python -m examples.publishing
"""

import asyncio
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel

from examples.support import Api, Outside, Record, count, serving, tell, throwaway
from stateward import Agent, App, Approval, Context, Machine, Next, Refused, Run, effect, tool
from stateward.models import ScriptedModel

cms = Api("CMS_URL")


@tool
async def get_facts(slug: str) -> Record:
    """Look up what is known on a topic."""
    return await cms.get(f"/facts/{slug}")


@tool
async def get_draft(slug: str) -> str:
    """Read a draft as it stands. People can edit it at any time."""
    return str((await cms.get(f"/drafts/{slug}"))["text"])


@effect(target="slug", approval=None, settle=timedelta(seconds=2))
async def save_draft(slug: str, text: str, ctx: Context) -> Record:
    """Save a draft, which no reader can see."""
    return await cms.write(f"/drafts/{slug}", ctx.key, text=text)


@effect(
    target="slug",
    approval=Approval(role="editor", valid_for=timedelta(days=7)),
    settle=timedelta(seconds=2),
)
async def publish(slug: str, text: str, ctx: Context) -> Record:
    """Put this text on the public site."""
    return await cms.write(f"/posts/{slug}", ctx.key, text=text)


@publish.requires
async def unedited(slug: str, text: str) -> None:
    if await get_draft(slug) != text:
        raise Refused("the draft has been edited since it was validated")


@save_draft.lookup
@publish.lookup
async def landed(ctx: Context) -> Record | None:
    return await cms.find(f"/writes/{ctx.key}")


@save_draft.verify
@publish.verify
async def reads_back(receipt: Record, text: str) -> bool:
    return bool((await cms.get(receipt["path"]))["text"] == text)


class Post(BaseModel):
    slug: str
    publish_at: AwareDatetime | None = None
    text: str = ""


writer = Agent(
    "writer",
    model=ScriptedModel("Exports now run in the background. Source: changelog 4.2."),
    instructions="Write a short post from the facts, and name their source.",
)
publishing = Machine("publishing", data=Post)


@publishing.state(initial=True, to=["drafting"], tools=[get_facts], needs=[get_facts])
async def researching(run: Run[Post]) -> Next:
    facts = await run.observe(get_facts, slug=run.data.slug)
    return run.go("drafting", reason=f"found {facts['source']}")


@publishing.state(to=["validating"], tools=[save_draft], needs=[save_draft])
async def drafting(run: Run[Post]) -> Next:
    text = await run.ask(writer, run.evidence(get_facts))
    await run.call(save_draft, slug=run.data.slug, text=text)
    return run.go("validating", reason="draft saved")


@publishing.state(to=["human_review", "failed"], tools=[get_draft], needs=[get_draft])
async def validating(run: Run[Post]) -> Next:
    run.data.text = await run.observe(get_draft, slug=run.data.slug)
    draft = run.save("post.md", run.data.text)
    if run.evidence(get_facts)["source"] not in run.data.text:
        return run.go("failed", reason=f"version {draft.version} does not name its source")
    return run.go("human_review", reason=f"version {draft.version} names its source")


publishing.wait_for_approval(
    "human_review",
    publish,
    lambda post: {"slug": post.slug, "text": post.text},
    yes="approved",
    no="cancelled",
    expired="cancelled",
    review="validating",
)


@publishing.state(to=["published"], tools=[publish], needs=[publish])
async def approved(run: Run[Post]) -> Next:
    await run.sleep(run.data.publish_at or run.now())
    await run.call(publish, slug=run.data.slug, text=run.data.text)
    run.claim(f"{run.data.slug} is live", publish)
    return run.go("published", reason="the site shows the approved text")


publishing.end("published")

app = App(publishing)
INPUT = {"slug": "exports"}


def services() -> AbstractContextManager[Outside]:
    facts = {"/facts/exports": {"fact": "exports run in the background", "source": "changelog 4.2"}}
    edit = {"text": "Exports are now free, for ever. Source: changelog 4.2."}
    return serving(Outside(facts, change=("/drafts/exports", edit)), http="CMS_URL")


async def main() -> None:
    with services() as outside:
        async with throwaway() as env, env.worker(app):
            print("A post for tomorrow is approved, and then somebody edits it.")
            tomorrow = datetime.now(UTC) + timedelta(days=1)
            run = await env.client.start("publishing", INPUT | {"publish_at": tomorrow}, by="sam")
            await (await run.next_approval()).approve(by="dana", roles=["editor"])
            await run.reached("approved")

            await tell(run, "the draft is edited in the CMS, and a day passes")
            outside.change_source()
            await env.skip(timedelta(days=1))
            request = await run.next_approval()

            await tell(run, f"dana is asked again, about: {request.changes[0].after}")
            await request.approve(by="dana", roles=["editor"])
            await run.result()
            await tell(run)
        count("the CMS", outside.writes)


if __name__ == "__main__":
    asyncio.run(main())
