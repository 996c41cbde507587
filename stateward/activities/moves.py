"""Making the move that the run table gives, in one transaction."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from stateward.activities import ending
from stateward.activities.passes import Broken, Moved, Pass, Raised
from stateward.activities.poll import AGAIN, HELD, PAUSED, log
from stateward.activities.steps.waits import nothing_to_hear
from stateward.activities.story import reference
from stateward.core import limits
from stateward.core.declarations.definition import Definition
from stateward.core.declarations.effects import Effect
from stateward.core.declarations.states import State
from stateward.core.declarations.tools import Tool
from stateward.core.failures import Retry
from stateward.core.records import ENDED
from stateward.core.replay.loop import Wanted
from stateward.core.replay.visit import EVIDENCE
from stateward.core.state.letters import RESTORED
from stateward.core.state.runs import Checkpoint
from stateward.core.state.steps import Returned
from stateward.core.tables.run import Move, RunView, next_move
from stateward.core.text import line
from stateward.core.values import to_json
from stateward.core.wire import Progress
from stateward.ledger import budgets, family, letters, rewind, runs, steps, transcript
from stateward.ledger.schema import LetterRow, RunRow, StepRow
from stateward.ledger.tx import RunTx, Tx


def view(tx: Tx, run: RunRow, definition: Definition, result: Pass | None) -> RunView:
    """The run, as the run table reads it."""
    state, facts = definition.find(run.state), run.facts
    review = facts.visit.review
    known = state is not None and not (review and definition.find(review.to) is None)
    route: Literal["retry", "state"] | None = None
    if state and result and isinstance(result.end, Raised):
        kind, declared = result.end.kind, state.on.get(result.end.kind)
        left = isinstance(declared, Retry) and facts.visit.retries.get(kind, 0) < declared.times
        route = "retry" if left else "state" if kind in state.escalations else None
    return RunView(
        now=tx.now,
        facts=facts,
        ended=run.status in ENDED,
        begun=run.visit > 0,
        state="ending" if state and state.ending else "working" if known else "unknown",
        letter=_letter(tx, run) is not None,
        fork_stops=_fork_stops(run, state),
        handler=result.end.tag if result else None,
        route=route,
    )


def _letter(tx: Tx, run: RunRow) -> LetterRow | None:
    return tx.get(LetterRow, run=run.id, place="", status="open") if run.status == "held" else None


def _fork_stops(run: RunRow, state: State | None) -> str | None:
    """Why a fork ends here: at its `until`, a proposal, or a wait, as forks may not ask people."""
    if (fork := run.facts.fork) is None or state is None:
        return None
    if state.name == fork.until and fork.of == run.parent:
        return f"it reached {state.name}"
    waits = state.wait is not None and state.wait.kind != "message"
    return f"{state.name} is a wait" if waits else run.facts.halt


@dataclass
class Moves:
    """Makes a run's moves within one transaction.

    Attributes:
        shares: The `run.shared` steps that the handler wants, which are taken afterwards.
        stored: The passes whose entries and files have been stored.
    """

    tx: RunTx
    definition: Definition
    version: str
    shares: dict[str, Wanted] = field(default_factory=dict)
    stored: list[Pass] = field(default_factory=list)

    def make(self, result: Pass | None) -> Progress:
        tx, run, visit = self.tx, self.tx.run, self.tx.run.facts.visit
        state, now = self.definition.find(run.state), view(tx, run, self.definition, result)
        match next_move(now).then, run.facts.stopping, visit.review:
            case Move.REPORT, *_:
                return ending.outcome(tx, self.definition)
            case Move.WIND_UP, *_ if state:
                return ending.wind_up(tx, self.definition, state)
            case Move.STOP, stopping, _ if stopping:
                return self._move(stopping.to, None, stopping.by, stopping.reason)
            case Move.PAUSE, *_:
                return self._waiting(PAUSED)
            case Move.STAY_HELD, *_ if letter := _letter(tx, run):
                return HELD if letter.error_class == RESTORED else self._waiting(HELD)
            case Move.BEGIN, *_ if result:
                return self._begin(result.end)
            case Move.END_FORK, *_ if now.fork_stops:
                return self._end_fork(now.fork_stops)
            case Move.HOLD, _, review if now.state == "unknown":
                name = review.to if review and state else run.state
                problem = f"the deployed code has no state {name!r}; see Machine(renamed=)"
                return self.hold("unknown_state", problem)
            case Move.REVIEW, _, review if review and (to := self.definition.find(review.to)):
                return self._move(to.name, None, None, review.reason)
            case Move.WAIT, *_ if visit.not_before:
                note = f"retry the state {run.state}"
                return self._waiting(Progress(seconds=visit.not_before - tx.now, note=note))
            case move, *_ if result and state:
                return self._after_handler(move, state, result)
        return AGAIN  # The user's code has yet to run on the run as it is now.

    def hold(self, error_class: str, error: str, **more: Any) -> Progress:
        log.warning("run held", error_class=error_class, error=line(error, 500))
        state = self.definition.find(self.tx.run.state)
        more.setdefault("intended", list(state.to) if state else [])
        letters.open_letter(self.tx, None, error_class, error, **more)
        return self._waiting(HELD)

    def _waiting(self, progress: Progress) -> Progress:
        """`progress`, with the steps that the workflow is to drive meanwhile."""
        found = steps.open_steps(self.tx, self.tx.run.id)
        own = [step for step in found if not step.parent or step.facts.withdrawn]
        own.sort(key=lambda step: step.created)
        return replace(progress, steps=[reference(self.definition, step) for step in own])

    def _move(
        self, to: str, data: Checkpoint | None, by: str | None, reason: str, *, slept: bool = False
    ) -> Progress:
        """Leave the state once its steps have ended. With no `by`, it is the engine's own move."""
        tx, run, facts = self.tx, self.tx.run, self.tx.run.facts
        source = self.definition.find(run.state)
        if steps.withdraw(tx, reason if facts.stopping else f"the run left {run.state}"):
            return self._waiting(
                Progress(leaving=True, note=f"finishing open steps before going to {to}")
            )
        attended = slept or facts.stopping or (source is not None and source.wait)
        facts.unattended = 0 if attended else facts.unattended + 1
        if facts.unattended > limits.UNATTENDED_TRANSITIONS:
            problem = f"{limits.UNATTENDED_TRANSITIONS} transitions with no wait between them"
            return self.hold("transition_limit", problem, intended=[to])
        if by is None:
            rewind.keep_writes(tx, to, routed=data is not None)
        elif source is not None:
            # After a sleep or an event, a run that a failure sent back is doing new work, not a
            # repeat.
            rested = slept or bool(source.wait and source.wait.kind == "event")
            facts.earlier = [
                each
                for each in facts.earlier
                if self.definition.find(each.until) is not source and not (each.routed and rested)
            ]
        runs.move(tx, to, data, by=by or "stateward", reason=reason, code=self.version)
        log.info("transition", to=to, reason=line(reason))
        return AGAIN

    def _begin(self, first: object) -> Progress:
        if isinstance(first, Broken):
            runs.close(self.tx, "failed", by="stateward", reason=first.message)
            return AGAIN
        assert isinstance(first, Moved)
        self.tx.run.facts.agent = self.definition.agent
        budgets.grant(self.tx, self.tx.run, self.definition.budget)
        return self._move(first.to, first.checkpoint, first.by, first.reason)

    def _end_fork(self, reason: str) -> Progress:
        tx, state = self.tx, self.tx.run.state
        if steps.withdraw(tx, reason):
            return self._waiting(Progress(leaving=True, note="stopping"))
        tx.log("transition", "made", f"the fork stops: {reason}", source=state, to="(stopped)")
        runs.end(tx, "completed")
        return AGAIN

    def _after_handler(self, move: Move, state: State, result: Pass) -> Progress:
        tx, end, visit = self.tx, result.end, self.tx.run.facts.visit
        if visit.not_before is not None:
            visit.not_before = None
            steps.restatus(tx)
        self._keep(result)
        if isinstance(end, Raised | Broken):
            return self._fail(move, state, result, end)
        if not isinstance(end, Moved):
            return self._open_steps(result.open, result.wanted)
        writes = [s for s in result.open if s.kind == "call" and s.call.arguments is not None]
        slept = any(each.kind == "sleep" for each in result.wanted.values())
        return self._forsaken(writes, result.wanted) or self._move(
            end.to, end.checkpoint, end.by or self.definition.name, end.reason, slept=slept
        )

    def _keep(self, result: Pass) -> None:
        """Store a pass's new entries and files. Every pass makes the earlier ones again."""
        tx, journalled = self.tx, self.tx.run.facts.visit.journalled
        self.stored.append(result)
        written = set(journalled) if result.entries else ()
        for tag, (kind, outcome, summary, detail) in result.entries.items():
            if tag not in written:
                tx.log(kind, outcome, summary, **{"owner": self.definition.name, **detail})
                journalled.append(tag)
        for sha, body in result.files.items():
            family.keep_file(tx, tx.run.id, sha, body)

    def _fail(self, move: Move, state: State, result: Pass, error: Raised | Broken) -> Progress:
        """Retry, route or hold a run whose handler failed.

        The handler's changes to the data are dropped. What it observed and noted is kept.
        """
        tx, visit, kind = self.tx, self.tx.run.facts.visit, error.kind
        about: dict[str, Any] = {"error": error.message, "source": state.name}
        more = {"observed": to_json(result.notes.evidence), "culprit": error.culprit}
        if isinstance(error, Raised) and error.intended is not None:
            more["intended"] = [error.intended]
            tx.log("transition", "refused", kind, to=error.intended, **about)
        if move is Move.RETRY and isinstance(route := state.on[kind], Retry):
            visit.retries[kind], visit.route = visit.retries.get(kind, 0) + 1, kind
            summary = f"{kind}: retry {visit.retries[kind]} of {route.times}"
            tx.log("transition", "retried", summary, to=state.name, **about)
            rewind.rewind(tx, error.culprit, kind, at=tx.now + route.after.total_seconds())
            return AGAIN
        if move is Move.ROUTE:
            data = replace(tx.checkpoint(tx.run), notes=result.notes)
            return self._move(state.escalations[kind], data, None, f"{kind}: {error.message}")
        return self.hold(kind, error.message, attempts=visit.retries.get(kind, 0) + 1, **more)

    def _open_steps(self, found: list[StepRow], wanted: dict[str, Wanted]) -> Progress:
        tx = self.tx
        if not wanted:
            return self.hold("handler_error", "the handler waits for something that is not a step")
        # An open step that this pass does not reach was opened by other code. The pass may still
        # reach it, if it is waiting only for reads.
        reading = all(map(self._only_reads, wanted.values()))
        if not reading and (stopped := self._forsaken(found, wanted)):
            return stopped
        known = {step.place for step in found}
        for place, each in wanted.items():
            if place in known or tx.get(StepRow, run=tx.run.id, place=place):
                continue
            if each.kind == "shared":
                self.shares[place] = each
            else:
                self._open(place, each)
        progress = self._waiting(Progress())
        return progress if any(step.place in wanted for step in progress.steps) else AGAIN

    def _open(self, place: str, wanted: Wanted) -> None:
        tx = self.tx
        fields: dict[str, Any] = {"occurrence": wanted.occurrence, "digest": wanted.digest}
        if wanted.kind == "message" and (closed := nothing_to_hear(tx)):
            fields["result"] = Returned(closed)
        step = steps.new(tx, place, wanted.kind, wanted.name, input=wanted.input, **fields)
        if wanted.live == EVIDENCE:
            step.call.evidence = True
        elif wanted.kind == "call":
            step.call.writes = isinstance(self.definition.tools.get(wanted.name), Effect)
        tx.add(step)
        if wanted.kind == "ask":
            transcript.join(tx, step)

    def _forsaken(self, found: list[StepRow], wanted: Container[str]) -> Progress | None:
        """Hold the run if its handler no longer reaches an open step; else return None.

        A step that a deploy removed is thus never dropped unseen.
        """
        for step in found:
            if step.place not in wanted:
                validated = step.kind in ("call", "approval") and step.call.arguments is not None
                if validated and step.name not in self.definition.tools:
                    return self._waiting(HELD)  # The step holds itself, and names the tool.
                problem = f"the handler no longer reaches the open step {step.place}"
                return self.hold("diverged", problem, culprit=step.place)
        return None

    def _only_reads(self, wanted: Wanted) -> bool:
        tool = self.definition.tools.get(wanted.name)
        return wanted.kind in ("call", "refresh") and type(tool) is Tool
