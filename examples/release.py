"""A package release that tags a real git repository. Running it twice is an honest no-op.

The second run writes nothing, asks nobody, claims nothing, and says why.

    python -m examples.release
"""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

from pydantic import BaseModel, Field

from examples.support import count, tell, throwaway
from stateward import Agent, App, Approval, Context, Machine, Next, Refused, Run, effect, tool
from stateward.models import ScriptedModel


def git(*arguments: str, stdin: str = "") -> str:
    command = ["git", "-C", os.environ["RELEASE_REPOSITORY"], *arguments]
    # Inside a git hook, GIT_DIR would point every command at another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.check_output(command, input=stdin, encoding="utf-8", env=env).strip()


class Head(BaseModel):
    commit: str
    log: list[str]
    tags: list[str]


@tool
def get_head() -> Head:
    """Look at the repository as it stands."""
    log = git("log", "--format=%s", "-20").splitlines()
    return Head(commit=git("rev-parse", "HEAD"), log=log, tags=git("tag").split())


@effect(target="tag", approval=Approval(role="maintainer"), settle=timedelta(seconds=2))
def create_tag(tag: str, commit: str, notes: str, ctx: Context) -> str:
    """Tag a commit as a release."""
    message = f"{notes}\n\nReference: {ctx.key}"
    git("tag", "--annotate", "--cleanup=whitespace", "--file=-", "--", tag, commit, stdin=message)
    return git("rev-parse", f"refs/tags/{tag}")


@create_tag.requires
def releasable(tag: str, commit: str) -> list[str]:
    head = get_head()
    if tag in head.tags or head.commit != commit:
        raise Refused("the repository has moved on since this release was planned")
    return head.log


@create_tag.lookup
def landed(tag: str, ctx: Context) -> str | None:
    ours = ctx.key in git("for-each-ref", "--format=%(contents)", f"refs/tags/{tag}")
    return git("rev-parse", f"refs/tags/{tag}") if ours else None


@create_tag.verify
def points_at_commit(tag: str, commit: str) -> bool:
    return git("rev-parse", f"refs/tags/{tag}^{{commit}}") == commit


class Release(BaseModel):
    tag: str = Field(pattern=r"^v\d+\.\d+\.\d+$")
    commit: str = ""
    notes: str = ""


writer = Agent(
    "writer",
    model=ScriptedModel("Exports now run in the background."),
    instructions="Write release notes from a commit log.",
)
release = Machine("release", data=Release)


@release.state(initial=True, to=["review", "already_released"], tools=[get_head], needs=[get_head])
async def planning(run: Run[Release]) -> Next:
    head = await run.observe(get_head)
    if run.data.tag in head.tags:
        said = f"{run.data.tag} already exists, so nothing was done"
        return run.go("already_released", reason=said, output=said)
    run.data.commit, run.data.notes = head.commit, await run.ask(writer, head.log)
    return run.go("review", reason=f"{run.data.tag} is to be {head.commit[:7]}")


release.wait_for_approval(
    "review",
    create_tag,
    Release.model_dump,
    yes="tagging",
    no="cancelled",
    expired="cancelled",
    review="planning",  # A new commit, or a rival's tag, makes it plan again.
)


@release.state(to=["released"], tools=[create_tag], needs=[create_tag])
async def tagging(run: Run[Release]) -> Next:
    await run.call(create_tag, **run.data.model_dump())
    said = f"released {run.data.tag}"
    run.claim(said, create_tag)
    return run.go("released", reason=said, output=said)


release.end("released")
release.end("already_released")

app = App(release)
INPUT = {"tag": "v1.4.0"}


class Repository:
    @property
    def writes(self) -> list[str]:
        """Every tag object in git's store, even one whose name has since been moved or deleted."""
        objects = git(
            "cat-file", "--batch-all-objects", "--batch-check=%(objecttype) %(objectname)"
        )
        return [each for each in objects.splitlines() if each.startswith("tag ")]

    def change_source(self, message: str = "Fix a crash on empty exports") -> None:
        git("commit", "--allow-empty", "--message", message)

    def reset(self) -> None:
        git("tag", "--delete", *git("tag").split())
        git("prune")


@contextmanager
def services() -> Iterator[Repository]:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, RELEASE_REPOSITORY=folder):
        git("init", "--initial-branch=main")
        git("config", "user.name", "Release bot")
        git("config", "user.email", "releases@example.com")
        git("config", "commit.gpgSign", "false")
        git("config", "tag.gpgSign", "false")
        repository = Repository()
        repository.change_source("Run exports in the background")
        yield repository


async def main() -> None:
    with services() as repository:
        async with throwaway() as env, env.worker(app):
            print("The first run tags the release.")
            run = await env.client.start("release", INPUT, by="sam")
            await (await run.next_approval()).approve(by="dana", roles=["maintainer"])
            outcome = await run.result()
            await tell(run, f"{outcome.output} (receipts: {len(outcome.receipts)})")

            print("\nThe second run finds it there.")
            run = await env.client.start("release", INPUT, by="sam")
            outcome = await run.result()
            await tell(run, f"{outcome.output} (receipts: {len(outcome.receipts)})")
        count("the repository", repository.writes)


if __name__ == "__main__":
    asyncio.run(main())
