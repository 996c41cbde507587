"""Replay tau-bench's recorded retail conversations through the gateway and the engine."""

from __future__ import annotations

import asyncio
import logging
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from examples.retail import faults, scripts
from examples.retail.audit import Findings
from examples.retail.fleet import unwind_on_signals
from examples.retail.replay import replay
from examples.retail.shop_data import DataError, load_db, load_policy
from examples.retail.shop_server import ShopServer
from stateward import StatewardError

_MOST_PROBLEMS = 30


def main(
    data_dir: Annotated[Path, typer.Argument(help="Has db.json, policy.md, trajectories.jsonl.")],
    tasks: Annotated[Path | None, typer.Option(help="Replay this file's actions instead.")] = None,
    chaos: Annotated[bool, typer.Option("--chaos", help="Kill workers, lose messages.")] = False,
    seed: Annotated[int, typer.Option(help="Picks where --chaos strikes.")] = 1,
    limit: Annotated[int | None, typer.Option(min=1, help="Replay only the first N.")] = None,
) -> None:
    """Replay recorded retail conversations through the gateway and the engine.

    Exits 0 only if every result and final record matches, and each write ran exactly once.
    """
    try:
        db, policy = load_db(data_dir), load_policy(data_dir)
        recordings = (
            scripts.tasks(tasks)
            if tasks
            else scripts.conversations(data_dir / "trajectories.jsonl")
        )[:limit]
    except DataError as error:
        typer.echo(error, err=True)
        raise typer.Exit(2) from None
    noun, began, done = "tasks" if tasks else "conversations", time.monotonic(), 0

    def progress(script: scripts.Script) -> None:
        nonlocal done
        done += 1
        seconds = time.monotonic() - began
        typer.echo(f"[{done}/{len(recordings)}] {seconds:4.0f} s  {script.id!r}", err=True)

    under = f", under chaos with seed {seed}" if chaos else ""
    typer.echo(f"Replaying {len(recordings)} {noun} with a scripted model{under}", err=True)
    logging.getLogger("stateward").setLevel(logging.ERROR)  # "no worker yet" is expected here
    unwind_on_signals()
    try:
        with ShopServer(db) as shop:
            chaos_seed = seed if chaos else None
            found = asyncio.run(
                replay(recordings, policy, shop, chaos_seed=chaos_seed, on_done=progress)
            )
    except* StatewardError as errors:
        sys.exit(str(errors.exceptions[0]))
    _report(found, noun, chaos)
    raise typer.Exit(1 if found.problems else 0)


def _report(found: Findings, noun: str, chaos: bool) -> None:
    count = found.counts
    rows: dict[str, object] = {
        f"{noun} that match": f"{count['matched']} of {count['replayed']}",
        "tool results that match": f"{count['results matched']} of {count['results recorded']}",
        "injected 503s, not compared": count["results skipped"],
        "final records that match": f"{count['records matched']} of {count['records recorded']}",
        "writes in the recording": count["writes recorded"],
        "writes approved": count["approvals"],
        "writes executed at the shop": count["writes executed"],
        "of those, refused by the shop": count["writes refused"],
    }
    if chaos:
        rows |= {fault: count[fault] for fault in faults.ALL}
    for name, value in rows.items():
        typer.echo(f"{name:<36}{value}")
    for problem in found.problems[:_MOST_PROBLEMS]:
        typer.echo(problem)
    typer.echo(f"FAILED: {len(found.problems)} problem(s)" if found.problems else "OK")


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app(prog_name="python -m examples.retail")
