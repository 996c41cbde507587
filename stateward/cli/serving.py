"""`worker` and `dev`: the commands that stay up."""

from __future__ import annotations

import asyncio
from typing import Annotated

import typer

from stateward import Agent, App, InvalidInput, Settings, serve
from stateward.cli.shared import complain, load_app, on_stop, run, say
from stateward.models import check_credentials
from stateward.workers.logs import configure_logs

_APP = "Your app. MODULE is found from the current folder."


def register(app: typer.Typer) -> None:
    app.command()(worker)


def worker(target: Annotated[str, typer.Argument(metavar="MODULE:app", help=_APP)]) -> None:
    """Run a worker until Ctrl-C or SIGTERM."""
    run(_work(target))


async def _work(target: str) -> None:
    settings = Settings.load()
    configure_logs(settings)
    app = load_app(target)
    _check_models(app)
    async with serve(app, settings=settings):
        await _until_stopped(_polling(app, settings))


def _check_models(app: App) -> None:
    problems = {}
    for member in app.members:
        for model in member.models if isinstance(member, Agent) else []:
            try:
                check_credentials(model)
            except InvalidInput as error:
                problems[str(error)] = None
    for problem in problems:
        complain(f"{problem} A run that has no other model will be held.", "Warning")


def _polling(app: App, settings: Settings) -> str:
    names = ", ".join(member.name for member in app.members)
    return f"Worker is polling the task queue {settings.task_queue} for: {names}"


async def _until_stopped(ready: str) -> None:
    stop = asyncio.Event()
    with on_stop(stop.set):
        say(ready)
        await stop.wait()
