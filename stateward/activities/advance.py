"""Moving a run on: run its state's handler, then open the steps or make the transition it wants."""

from __future__ import annotations

import base64
import traceback
from dataclasses import dataclass, replace
from typing import Any

from stateward.activities import ending
from stateward.activities.job import AGAIN, HELD, PAUSED, Hold, log, reference
from stateward.activities.passes import Pass, Snapshot, run_handler, save_data
from stateward.activities.runtime import Runtime
from stateward.core import limits
from stateward.core.codec import Unfit
from stateward.core.failures import Failure, Retry
from stateward.core.records import ENDED
from stateward.core.replay import Diverged
from stateward.core.states import Blocked, State
from stateward.core.table import Table
from stateward.core.text import describe_error, line
from stateward.core.wire import Progress
from stateward.ledger import letters, runs, steps
from stateward.ledger.schema import FileRow, LetterRow, RunRow, StepRow
from stateward.ledger.tx import RunTx, Tx

_TRANSITIONS_PER_POLL = 20


@dataclass
class Advance:
    runtime: Runtime
    table: Table
    run: RunRow

    async def poll(self) -> Progress:
        for _ in range(_TRANSITIONS_PER_POLL):
            if (progress := await self._once()) is not AGAIN:
                break
        return replace(
            progress,
            ledger=self.runtime.ledger.id,
            state=self.run.state,
            visit=self.run.visit,
            history_events=self.runtime.settings.history_events,
        )

    async def _once(self) -> Progress:
        def read(tx: Tx) -> Snapshot:
            run = tx.one(RunRow, id=self.run.id)
            return Snapshot.take(tx, run, self.table.find(run.state))

        snapshot = await self.runtime.ledger.read(read)
        seen, result = snapshot.run, None
        state = self.table.find(seen.state)
        if state and state.handler and seen.status not in ENDED and not _interrupted(seen):
            try:
                result = await run_handler(self.runtime, self.table, state, snapshot)
            except Hold as hold:
                result = hold  # type: ignore[assignment]

        def commit(tx: RunTx) -> tuple[Progress, RunRow]:
            same = (tx.run.visit, tx.run.memo.get("round")) == (seen.visit, seen.memo.get("round"))
            return self._commit(tx, snapshot, result) if same else AGAIN, tx.run

        progress, self.run = await self.runtime.ledger.change(seen.id, commit)
        return progress

    def _commit(self, tx: RunTx, snapshot: Snapshot, result: Pass | Hold | None) -> Progress:
        run, state = tx.run, self.table.find(tx.run.state)
        if run.status in ENDED:
            return ending.outcome(tx)
        if state is not None and state.ending:
            return ending.wind_up(tx, self.table, state)
        if stopping := run.memo.get("stopping"):
            if stopping["undo"] is None:
                stopping["undo"] = self.table.states[stopping["to"]].undo
            return self._move(tx, stopping["to"], None, stopping["by"], stopping["reason"])
        if "paused" in run.memo:
            return self._waiting(tx, PAUSED)
        if run.status == "held" and tx.get(LetterRow, run=run.id, place="", status="open"):
            return self._waiting(tx, HELD)
        if run.visit == 0:
            return self._begin(tx, snapshot.checkpoint["input"])
        if state is None:
            problem = f"the deployed code has no state {run.state!r}; see Machine(renamed=)"
            return self._hold(tx, "unknown_state", problem)
        if review := run.memo.get("review"):
            if (target := self.table.find(review["to"])) is None:
                return self._hold(
                    tx, "unknown_state", f"there is no state {review['to']!r} to review in"
                )
            return self._move(tx, target.name, None, "stateward", review["reason"])
        if (left := run.memo.get("not_before", 0) - tx.now) > 0:
            return self._waiting(tx, Progress(seconds=left, note=f"retry the state {state.name}"))
        if result is None:
            return AGAIN
        if isinstance(result, Hold):
            return self._hold(tx, result.error_class, str(result))
        if result.error is not None:
            return self._failed(tx, state, result, result.error)
        for sha, body in result.visit.files.items():
            if not tx.get(FileRow, run=run.id, digest=sha):
                tx.add(FileRow(run=run.id, digest=sha, base64=base64.b64encode(body).decode()))
        if result.next is None:
            return self._open_steps(tx, snapshot, result)
        wanted, by = result.next, result.next.by or self.table.name
        return self._move(tx, wanted.state, result.checkpoint, by, str(wanted.reason), result)

    def _begin(self, tx: RunTx, input: Any) -> Progress:
        table, run = self.table, tx.run
        try:
            if table.agent and (input is None or (isinstance(input, str) and not input.strip())):
                raise Unfit("an agent needs a message")
            raw = {"text": input} if table.agent else {} if input is None else input
            data = save_data(table, table.codec.validate(raw))
        except ValueError as error:
            runs.close(
                tx, "failed", by="stateward", reason=f"invalid input for {table.name}: {error}"
            )
            return AGAIN
        return self._move(
            tx, table.initial, {"data": data, "version": table.version}, run.requester, "started"
        )

    def _open_steps(self, tx: RunTx, snapshot: Snapshot, result: Pass) -> Progress:
        places = {
            step.place for step in tx.all(StepRow, run=tx.run.id, visit=tx.run.visit, parent="")
        }
        wanted = {snapshot.place(each): each for each in result.visit.replay.wanted}
        unanswered = wanted.keys() - {
            step.place for step in snapshot.steps if step.status == "done"
        }
        if not unanswered:
            return self._hold(
                tx, "handler_error", "the handler waits for something that is not a step"
            )
        # Only other code can have opened a step that this pass does not come to.
        for step in snapshot.steps:
            if step.status != "done" and step.place not in wanted:
                problem = f"the handler no longer comes to the open step {step.place}"
                return self._hold(tx, "diverged", problem, culprit=step.place)
        rows = [
            steps.new(
                tx,
                place,
                each.kind,
                each.name,
                occurrence=each.occurrence,
                digest=each.digest,
                input=each.input,
                thread=each.input.get("thread", place) if each.kind == "ask" else None,
            )
            for place, each in wanted.items()
            if place not in places
        ]
        tx.add(*rows)
        self._journal(tx, result)
        progress = self._waiting(tx, Progress())
        return progress if unanswered & {step.place for step in progress.steps} else AGAIN

    def _waiting(self, tx: RunTx, progress: Progress) -> Progress:
        own = [s for s in steps.open_steps(tx, tx.run.id) if not s.parent or "withdrawn" in s.memo]
        own.sort(key=lambda step: step.created)
        return replace(progress, steps=[reference(self.table, step) for step in own])

    def _move(
        self, tx: RunTx, to: str, checkpoint: Any, by: str, reason: str, result: Pass | None = None
    ) -> Progress:
        run, source = tx.run, self.table.find(tx.run.state)
        if steps.withdraw(tx, reason if "stopping" in run.memo else f"the run left {run.state}"):
            note = f"settling a write before going to {to}"
            return self._waiting(tx, Progress(leaving=True, note=note))
        slept = result is not None and any(w.kind == "sleep" for w in result.visit.replay.wanted)
        attended = slept or "stopping" in run.memo or (source is not None and source.wait)
        run.memo["unattended"] = 0 if attended else run.memo.get("unattended", 0) + 1
        if run.memo["unattended"] > limits.UNATTENDED_TRANSITIONS:
            problem = f"{limits.UNATTENDED_TRANSITIONS} transitions with no wait between them"
            return self._hold(tx, "transition_limit", problem, intended=[to])
        if result is not None:
            self._journal(tx, result)
        runs.move(tx, to, checkpoint, by=by, reason=reason, code=self.runtime.version)
        log.info("transition", to=to, reason=line(reason))
        return AGAIN

    def _journal(self, tx: RunTx, result: Pass) -> None:
        """Each pass makes the same entries again, and perhaps more. Write only the new ones."""
        visit, written = [tx.run.visit, tx.run.memo.get("round")], tx.run.memo.get("journalled")
        count = written[1] if written and written[0] == visit else 0
        for kind, outcome, summary, detail in result.visit.entries[count:]:
            tx.log(kind, outcome, str(summary), **{"owner": self.table.name, **detail})
        if len(result.visit.entries) > count:
            tx.run.memo["journalled"] = [visit, len(result.visit.entries)]

    def _failed(self, tx: RunTx, state: State, result: Pass, error: Exception) -> Progress:
        self._journal(tx, result)
        if isinstance(error, Hold):
            return self._hold(tx, error.error_class, str(error))
        if isinstance(error, Diverged):
            return self._hold(tx, "diverged", str(error), culprit=error.place)
        if not isinstance(error, Failure):
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"in {state.name}, at {frame.name} line {frame.lineno}"
            return self._hold(tx, "handler_error", f"{describe_error(error)} ({where})")
        kind, culprit, more = error.kind, getattr(error, "place", None), {}
        if isinstance(error, Blocked):
            more = {"intended": [error.intended]}
            tx.log(
                "transition",
                "refused",
                kind,
                error=str(error),
                source=state.name,
                to=error.intended,
            )
        route, retries = state.on.get(kind), tx.run.memo.setdefault("retries", {})
        if isinstance(route, Retry) and retries.get(kind, 0) < route.times:
            retries[kind] = retries.get(kind, 0) + 1
            summary = f"{kind}: retry {retries[kind]} of {route.times}"
            tx.log(
                "transition", "retried", summary, error=str(error), source=state.name, to=state.name
            )
            steps.rewind(tx, culprit)
            tx.run.memo |= {"route": kind, "not_before": tx.now + route.after.total_seconds()}
            return AGAIN
        if kind in state.escalations:
            return self._move(tx, state.escalations[kind], None, "stateward", f"{kind}: {error}")
        return self._hold(tx, kind, str(error), culprit=culprit, **more)

    def _hold(self, tx: RunTx, error_class: str, error: str, **more: Any) -> Progress:
        log.warning("run held", error_class=error_class, error=line(error, 500))
        state = self.table.find(tx.run.state)
        letters.open_letter(
            tx, None, error_class, error, **{"intended": list(state.to) if state else [], **more}
        )
        return self._waiting(tx, HELD)


def _interrupted(run: RunRow) -> bool:
    return any(name in run.memo for name in ("stopping", "paused", "review"))
