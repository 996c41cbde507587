"""A change to a real git repository, delegated from the investigation to the hand-off.

A sub-agent investigates in a read-only state. Two forks each draft a fix. A maintainer approves
one artifact, by its digest, and that is what is committed.

    python -m examples.change
"""

import asyncio
import hashlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

from pydantic import BaseModel

from examples.support import count, tell, throwaway
from stateward import Agent, App, Approval, Context, Machine, Next, Refused, Run, effect, tool
from stateward.models import ModelRequest, ScriptedModel, ToolCall

FILE = "prices.py"
BROKEN = "def total(prices):\n    return sum(prices[1:])\n"
FIXES = {
    "smallest": "def total(prices):\n    return sum(prices)\n",
    "wordiest": "def total(prices):\n    return sum(price for price in prices)\n",
}


def git(*arguments: str) -> str:
    who = [
        "-c",
        "user.name=Stateward",
        "-c",
        "user.email=agent@example.com",
        "-c",
        "commit.gpgsign=false",
    ]
    command = ["git", "-C", os.environ["CHANGE_REPO"], *who, *arguments]
    # Inside a git hook, GIT_DIR would point every command at another repository.
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.run(command, check=True, capture_output=True, text=True, env=env).stdout


@tool
def read_source() -> str:
    """Read the file as it is committed."""
    return git("show", f"HEAD:{FILE}")


@tool
def run_tests() -> bool:
    """Whether the repository's tests pass."""
    command = [sys.executable, "-Bc", "from prices import total; assert total([1, 2]) == 3"]
    return (
        subprocess.run(command, cwd=os.environ["CHANGE_REPO"], capture_output=True).returncode == 0
    )


@effect(target="path", approval=Approval(role="maintainer"), settle=timedelta(seconds=2))
async def commit(path: str, digest: str, ctx: Context) -> str:
    """Commit an artifact as the file's new content."""
    Path(os.environ["CHANGE_REPO"], FILE).write_bytes(await ctx.artifact(digest))
    git("commit", "-m", f"Fix the total\n\nKey: {ctx.key}", "--", FILE)
    return git("rev-parse", "HEAD").strip()


@commit.requires
async def before_and_after(path: str, digest: str, ctx: Context) -> dict[str, str]:
    if path != FILE:
        raise Refused(f"only {FILE} may be changed")
    return {"before": read_source(), "after": (await ctx.artifact(digest)).decode()}


@commit.lookup
def committed(ctx: Context) -> str | None:
    return git("log", "--format=%H", f"--grep=Key: {ctx.key}").strip() or None


@commit.verify
def has_that_content(digest: str, receipt: str) -> bool:
    return hashlib.sha256(git("show", f"{receipt}:{FILE}").encode()).hexdigest() == digest


def draft(request: ModelRequest) -> str:
    return next(fix for style, fix in FIXES.items() if style in request.messages[-1].text)


investigator = Agent(
    "investigator",
    model=ScriptedModel(
        [ToolCall("read_source"), ToolCall("run_tests")], "total skips the first price"
    ),
    tools=[read_source, run_tests],
)
investigate = investigator.as_tool("Find the cause of a fault, changing nothing.")
author = Agent("author", model=ScriptedModel(draft), instructions="Reply with the whole new file.")


class Change(BaseModel):
    issue: str
    cause: str = ""
    style: str = ""
    digest: str = ""


change = Machine("change", data=Change)


@change.state(initial=True, to=["choosing"], tools=[investigate])
async def investigating(run: Run[Change]) -> Next:
    run.data.cause = await run.call(investigate, task=run.data.issue)
    return run.go("choosing", reason=run.data.cause)


@change.state(to=["drafting", "review"])
async def choosing(run: Run[Change]) -> Next:
    drafts = await asyncio.gather(*(run.fork("drafting", data={"style": each}) for each in FIXES))
    await run.adopt(min(drafts, key=lambda fork: fork.artifacts[-1].size))
    return run.go("review", reason=f"of {len(drafts)} drafts, the {run.data.style} is the shortest")


@change.state(to=["review"], sees=["cause", "style"])
async def drafting(run: Run[Change]) -> Next:
    run.data.digest = run.save(FILE, await run.ask(author, "Fix it.")).digest
    return run.go("review", reason="drafted")


change.wait_for_approval(
    "review",
    commit,
    lambda data: {"path": FILE, "digest": data.digest},
    yes="applying",
    no="cancelled",
    expired="cancelled",
)


@change.state(to=["validating"], tools=[commit], needs=[commit])
async def applying(run: Run[Change]) -> Next:
    sha = await run.call(commit, path=FILE, digest=run.data.digest)
    run.claim(f"Fixed: {run.data.cause}", commit)
    return run.go("validating", reason=f"committed as {sha[:10]}")


@change.state(to=["handed_off", "failed"], tools=[run_tests], needs=[run_tests])
async def validating(run: Run[Change]) -> Next:
    passed = await run.observe(run_tests)
    return run.go("handed_off" if passed else "failed", reason=f"the tests pass: {passed}")


change.end("handed_off")

app = App(change)
INPUT = {"issue": "Totals are too low."}


class Repository:
    @property
    def writes(self) -> list[str]:
        return git("log", "--format=%h %s", "--grep=^Key: ").splitlines()

    def change_source(self) -> None:
        Path(os.environ["CHANGE_REPO"], FILE).write_text(f"# In cents.\n{BROKEN}")
        git("commit", "-m", "Name the unit", "--", FILE)

    def reset(self) -> None:
        git("reset", "--hard", "broken")


@contextmanager
def services() -> Iterator[Repository]:
    with tempfile.TemporaryDirectory() as repo, patch.dict(os.environ, {"CHANGE_REPO": repo}):
        git("init")
        Path(repo, FILE).write_text(BROKEN)
        git("add", FILE)
        git("commit", "-m", "Add prices")
        git("branch", "broken")
        yield Repository()


async def main() -> None:
    with services() as repository:
        async with throwaway() as env, env.worker(app):
            run = await env.client.start("change", INPUT, by="sam")
            request = await run.next_approval()
            await tell(run, f"dana approves {request.evidence['after']!r}")
            await request.approve(by="dana", roles=["maintainer"])
            outcome = await run.result()
            await tell(run)
            for claim in outcome.claims:
                print(f"Hand-off: {claim.text}; receipt {claim.receipts[0].receipt[:10]}")
        count("the repository", repository.writes)


if __name__ == "__main__":
    asyncio.run(main())
