"""Everything that a Temporal worker needs in order to serve an app."""

from __future__ import annotations

import asyncio
import hashlib
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
)
from dataclasses import replace
from pathlib import Path
from typing import Any

from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from stateward.activities.entry import activities
from stateward.activities.runtime import Runtime
from stateward.core.agent import Agent
from stateward.core.app import App
from stateward.core.errors import DeclarationError
from stateward.core.messages import Usage
from stateward.core.values import canonical
from stateward.ledger.store import Ledger
from stateward.models import cost
from stateward.settings import Settings
from stateward.signals.keys import public_keys
from stateward.workers.notify import NotifySettings, keep_notifying
from stateward.workers.pulse import pulse
from stateward.workers.reconciler import keep_reconciling
from stateward.workflows.runner import definition


class Plugin(SimplePlugin):
    """Adds an app to your own Temporal worker: `Worker(client, ..., plugins=[Plugin(app)])`."""

    # Off in subclasses that serve tests and drills, which must not page real people.
    _notifies = True

    def __init__(self, app: App, *, settings: Settings | None = None) -> None:
        if not isinstance(app, App):
            raise DeclarationError(f"expected an App, not {app!r}; wrap it: App(agent)")
        self._app, self._settings = app, settings or Settings.load()
        self._notify = NotifySettings.load() if self._notifies else NotifySettings.model_construct()
        self._runtime: Runtime
        self._ready = asyncio.Event()
        super().__init__(
            "stateward",
            workflows=[definition(name) for name in app._tables],
            workflow_runner=_passing_us_through,
            activities=activities(lambda: self._runtime),
        )

    def _make_runtime(self) -> Runtime:
        """Tests and drills override this. It runs in a thread."""
        ledger = Ledger(self._settings, patience=None)
        return Runtime(self._app, self._settings, ledger, code_version(self._app))

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(self._running(worker))
            except BaseException:
                # `shutdown` waits for the worker's run, so one that cannot start needs it too.
                await asyncio.gather(worker.shutdown(), next(worker), return_exceptions=True)
                raise
            self._ready.set()
            await next(worker)

    @asynccontextmanager
    async def _running(self, worker: Worker) -> AsyncIterator[None]:
        public_keys(self._settings)
        async with AsyncExitStack() as stack:
            runtime = self._runtime = await asyncio.to_thread(self._make_runtime)
            stack.push_async_callback(_close_ledger, runtime)
            stack.push_async_callback(runtime.gateway.aclose)
            for model in _hosted_models(self._app)[:1]:
                # The price list takes half a second to load; not while a transaction waits for it.
                await asyncio.to_thread(cost, model, Usage(1, 1))
            await stack.enter_async_context(runtime.resources)
            runtime.deps = await _open_deps(self._app, stack)
            await stack.enter_async_context(pulse(runtime, worker.task_queue))
            sweep = asyncio.create_task(
                keep_reconciling(worker.client, runtime.ledger, worker.task_queue)
            )
            stack.callback(sweep.cancel)
            notifier = asyncio.create_task(
                keep_notifying(runtime.ledger, worker.task_queue, self._notify)
            )
            stack.push_async_callback(asyncio.wait, [notifier])
            stack.callback(notifier.cancel)
            yield


def _passing_us_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """So that the user's own sandboxed workflows can import `call_effect`."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    return replace(runner, restrictions=runner.restrictions.with_passthrough_modules("stateward"))


async def _close_ledger(runtime: Runtime) -> None:
    """It stays open for an attempt that outlasts the worker, whose receipt is still wanted."""
    if not runtime.attempts:
        await asyncio.to_thread(runtime.ledger.close)


def _hosted_models(app: App) -> list[str]:
    agents = [member for member in app.members if isinstance(member, Agent)]
    return [model for agent in agents for model in agent.models if isinstance(model, str)]


async def _open_deps(app: App, stack: AsyncExitStack) -> Any:
    made = app.deps() if app.deps else None
    if inspect.iscoroutine(made):
        made = await made
    if isinstance(made, AbstractAsyncContextManager):
        return await stack.enter_async_context(made)
    return stack.enter_context(made) if isinstance(made, AbstractContextManager) else made


def code_version(app: App) -> str:
    """A digest of the declarations, and of the files that hold their functions."""
    if app.version is not None:
        return app.version
    tables = app._tables.values()
    functions: list[Any] = [tool.body for table in tables for tool in table.tools.values()]
    functions += [
        state.handler for table in tables if not table.agent for state in table.states.values()
    ]
    files = {
        function.__code__.co_filename for function in functions if hasattr(function, "__code__")
    }
    agents = [member.instructions for member in app.members if isinstance(member, Agent)]
    sha = hashlib.sha256(canonical([[table.describe() for table in tables], agents]).encode())
    for source in sorted(Path(file).read_bytes() for file in files if Path(file).is_file()):
        sha.update(source)
    return sha.hexdigest()[:12]
