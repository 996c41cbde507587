"""`worker` and `dev`: the commands that stay up."""

from __future__ import annotations

import asyncio
import gc
import os
import sys
from contextlib import AsyncExitStack, suppress
from typing import Annotated
from urllib.parse import urljoin

import typer

from stateward import Agent, App, Settings, StatewardError
from stateward.cli import layout
from stateward.cli.loading import explain, load_app
from stateward.cli.options import option
from stateward.cli.shared import complain, on_stop, reporting, run, say
from stateward.errors import InvalidInput
from stateward.models.endpoints import check_credentials
from stateward.server.connection import connect_temporal, is_configured
from stateward.workers.logs import configure_logs

# Young collections are rare, since with many runs at once they would walk objects about to go.
# Full ones must not be, since only they free the runs that leave the cache.
_GC_THRESHOLDS = (10_000, 2, 2)
_APP = "Your app. MODULE is found from the current folder."


def register(app: typer.Typer) -> None:
    app.command()(dev)
    app.command()(worker)


def dev(
    target: Annotated[str | None, typer.Argument(metavar="[MODULE:app]", help=_APP)] = None,
    port: Annotated[
        int | None,
        option("--port", "N", "The console's port. By default, a free one.", min=0, max=65535),
    ] = None,
) -> None:
    """Run the embedded Temporal server, the console and a worker."""
    run(_dev(*_prepare(target), port))


def worker(
    target: Annotated[str, typer.Argument(metavar="MODULE:app", help=_APP)],
    processes: Annotated[
        int | None,
        option("--processes", "N", "Run N workers, and restart any that ends.", min=1, max=256),
    ] = None,
) -> None:
    """Run a worker until Ctrl-C or SIGTERM."""
    app, settings = _prepare(target)
    if processes is None:
        run(_work(app, settings))
    else:
        run(_supervise(target, processes, settings))


def _prepare(target: str | None) -> tuple[App | None, Settings]:
    with reporting():
        # The app comes first, since it may load variables from a file of its own.
        app = None if target is None else load_app(target)
        settings = Settings.load()
        _export_traces()
    configure_logs(settings)
    for problem in _unusable_models(app) if app else []:
        complain(f"{problem} A run that has no other model will be held.", "Warning")
    return app, settings


def _export_traces() -> None:
    if any(os.environ.get(f"OTEL_EXPORTER_OTLP_{each}ENDPOINT") for each in ("", "TRACES_")):
        try:
            from stateward.telemetry.traces import export_over_otlp

            export_over_otlp()
        except ImportError:
            complain("no traces are sent: that needs the `otel` extra of Stateward", "Warning")


def _unusable_models(app: App) -> list[str]:
    problems = []
    for member in app.members:
        for model in member.models if isinstance(member, Agent) else []:
            try:
                check_credentials(model)
            except InvalidInput as error:
                problems.append(str(error))
    return list(dict.fromkeys(problems))


async def _dev(app: App | None, settings: Settings, port: int | None) -> None:
    from stateward.console import serve_console
    from stateward.workers.embedded import embedded_server

    async with AsyncExitStack() as stack:
        ui = None
        if not is_configured():
            ui = (await stack.enter_async_context(embedded_server(settings))).ui_url
        address = (await connect_temporal(settings)).service_client.config.target_host
        link = await stack.enter_async_context(serve_console(settings, port=port))
        # Notices link to the console. They get its address, and never the sign-in token.
        if not os.environ.get("STATEWARD_CONSOLE_URL", "").strip():
            os.environ["STATEWARD_CONSOLE_URL"] = urljoin(link, "/").rstrip("/")
        home = str(settings.home)
        rows = [("Temporal", address), ("Temporal UI", ui), ("Console", link), ("Home", home)]
        layout.fields(rows, indent=0)
        await _work(app, settings)


async def _supervise(target: str, count: int, settings: Settings) -> None:
    from stateward.workers.embedded import embedded_server
    from stateward.workers.supervisor import Supervisor

    command = [sys.executable, "-m", "stateward", "worker", target]
    supervisor = Supervisor(command, count, settings)
    async with AsyncExitStack() as stack:
        if not is_configured():
            # Here, so that the server outlasts any one worker.
            await stack.enter_async_context(embedded_server(settings))
        with on_stop(supervisor.stop):
            await supervisor.run(lambda: say(f"Supervising {count} worker processes."))


async def _work(app: App | None, settings: Settings) -> None:
    """Serve until told to stop, then drain. A second Ctrl-C cancels the draining."""
    from stateward.workers.plugin import Plugin
    from stateward.workers.serve import serving
    from stateward.workers.supervisor import Supervised, follow_supervisor

    supervised = follow_supervisor(settings)
    ready = "Ready, with no worker. Start one with `stateward worker MODULE:app`."
    async with AsyncExitStack() as stack:
        if app is not None:
            try:
                plugin = (Supervised if supervised else Plugin)(app, settings=settings)
                await stack.enter_async_context(serving(plugin))
            except StatewardError:
                raise
            except Exception as error:
                raise StatewardError(f"the worker did not start: {explain(error)}") from None
            names = ", ".join(member.name for member in app.members)
            ready = f"Worker is polling the task queue {settings.task_queue} for: {names}"
            ready += f" (only the queues {settings.queues})" if settings.queues else ""
        gc.freeze()  # as in `main`, now that the worker and the app are loaded
        gc.set_threshold(*_GC_THRESHOLDS)
        stop = asyncio.Event()
        with on_stop(stop.set):
            say(ready)
            await stop.wait()
        if app is not None:
            with suppress(OSError):  # The terminal may be gone.
                say(f"Draining, for up to {settings.drain_seconds:g} s.")
