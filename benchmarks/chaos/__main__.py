"""python -m benchmarks.chaos --runs 1000 --seed 1"""

from __future__ import annotations

import asyncio
import json
import logging
import sys
import tempfile
import uuid
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from temporalio.runtime import Runtime, TelemetryConfig
from typer import Option

from benchmarks.chaos import plan
from benchmarks.chaos.audit import Report, missed
from benchmarks.chaos.phase import Setup, run_phase
from examples.retail.fleet import unwind_on_signals
from stateward import Settings, StatewardError
from stateward.errors import InvalidInput

_LONG_FREEZE_LIMIT_SECONDS = 300


def main(
    runs: Annotated[int, Option(min=20, max=100_000)] = 1000,
    seed: int = 1,
    workers: Annotated[int, Option(min=2, max=64)] = 4,
    in_flight: Annotated[int, Option(min=1, max=1000, help="Runs under way at once.")] = 80,
    minutes: Annotated[float, Option(min=0.1, max=1440, help="The main phase's time limit.")] = 20,
    long_freezes: Annotated[bool, Option(help="Add a phase of freezes past settle.")] = True,
    use_database_url: Annotated[
        bool, Option("--use-database-url", help="Keep the ledger in STATEWARD_DATABASE_URL.")
    ] = False,
    keep: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="Leave the homes in this folder.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the report as JSON.")] = False,
) -> None:
    """Seeded runs under kills, freezes, outages and lost messages. Exits 1 on a missed target."""
    say, frozen = partial(typer.echo, err=True), None
    # A database may hold the runs of an earlier benchmark.
    prefix = f"chaos-{uuid.uuid4().hex[:6]}"
    logging.getLogger("stateward").setLevel(logging.ERROR)  # "no worker is polling" is expected
    # The SDK's core would report every call that meets a killed server, on standard output.
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=None)))
    unwind_on_signals()
    try:
        url = Settings.load().database_url if use_database_url else None
        if use_database_url and url is None:
            raise InvalidInput(
                "--use-database-url was given, but STATEWARD_DATABASE_URL is not set"
            )
        with tempfile.TemporaryDirectory(prefix="stateward-chaos-") as scratch:
            home = (keep or Path(scratch)) / prefix
            setup = Setup(
                home=home,
                database_url=url,
                workers=workers,
                in_flight=in_flight,
                seconds=minutes * 60,
            )
            say(f"{runs} runs with a scripted model, seed {seed}, {workers} workers")
            report = asyncio.run(run_phase(plan.plans(runs, seed, prefix), setup, say))
            if long_freezes:
                say(f"Freezes of {plan.LONG_FREEZE_SECONDS} s, past settle")
                plans = plan.long_freezes(prefix)
                setup = replace(
                    setup,
                    home=home.with_name(f"{prefix}-frozen"),
                    workers=len(plans) + 1,
                    in_flight=len(plans),
                    seconds=_LONG_FREEZE_LIMIT_SECONDS,
                )
                frozen = asyncio.run(run_phase(plans, setup, say))
    except* StatewardError as errors:
        sys.exit(str(errors.exceptions[0]))
    misses = missed(report, frozen)
    if as_json:
        phases = {"main": asdict(report), "long_freezes": frozen and asdict(frozen)}
        typer.echo(json.dumps({"seed": seed, **phases, "missed": misses}, indent=2))
    else:
        _show("Faults shorter than settle", report)
        if frozen:
            _show("Freezes longer than settle", frozen)
        typer.echo(f"MISSED: {'; '.join(misses)}" if misses else "Every target was met.")
    raise typer.Exit(1 if misses else 0)


def _show(title: str, report: Report) -> None:
    typer.echo(title)
    for name, value in asdict(report).items():
        rows = value if isinstance(value, dict) else {"": value}
        for part, figure in rows.items():
            if isinstance(figure, list):
                figure = "  ".join([str(len(figure)), *figure[:5]])
            label = f"{name}: {part}" if part else name
            typer.echo(f"  {label.replace('_', ' '):<44}{figure}")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app(prog_name="python -m benchmarks.chaos")
