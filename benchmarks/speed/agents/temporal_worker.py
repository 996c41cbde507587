"""The worker of both Temporal peers: the SDK's defaults, with imports passed through."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Sequence
from typing import Any

from temporalio.client import Client
from temporalio.worker import Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from benchmarks.speed import script


async def serve(
    workflow: type, activities: Sequence[Any] = (), plugins: Sequence[Any] = ()
) -> None:
    client = await Client.connect(os.environ["TEMPORAL_ADDRESS"], plugins=plugins)
    # Otherwise the sandbox would import the agent again for every run.
    restrictions = SandboxRestrictions.default.with_passthrough_modules("benchmarks")
    async with Worker(
        client,
        task_queue=os.environ[script.QUEUE],
        workflows=[workflow],
        activities=activities,
        workflow_runner=SandboxedWorkflowRunner(restrictions=restrictions),
    ):
        print("ready", flush=True)
        await asyncio.Event().wait()
