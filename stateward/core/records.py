"""The records that are read from the ledger. `--json` and the HTTP API print these same models."""

from __future__ import annotations

from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field

Status = Literal[
    "queued", "running", "waiting", "paused", "held", "completed", "failed", "cancelled"
]
ENDED = ("completed", "failed", "cancelled")
UNFINISHED = tuple(each for each in get_args(Status) if each not in ENDED)
Phase = Literal[
    "queued", "sent", "pending", "stored", "confirmed",
    "refused", "unknown", "mismatch", "undone", "returned",
]  # fmt: skip
UNSETTLED = ("sent", "unknown", "pending", "stored", "mismatch")

# The six records that are kept apart, each with the outcomes it may have. Transitions, tool
# results and what people sent are journalled beside them.
RECORDS = {
    "provider": ("received", "timeout", "rejected"),
    "parse": ("valid", "malformed", "empty"),
    "evidence": ("complete", "missing", "stale"),
    "decision": ("pass", "fail", "needs_review"),
    "authorization": ("approved", "blocked", "rejected", "expired"),
    "effect": get_args(Phase),
    "freeze": ("met", "passed"),
    "transition": ("made", "refused", "retried"),
    "tool": ("started", "returned", "failed"),
    "request": ("opened", "closed"),
    "signal": ("counted", "refused"),
    "letter": ("opened", "closed"),
    "erasure": ("made",),
}


class Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class OfRun(Record):
    """A record of one run. `under` has the workflows of the runs above it, and is never sent."""

    under: tuple[str, ...] = Field(default=(), exclude=True, repr=False)


def fields_sent(record: BaseModel) -> dict[str, Any]:
    """A record's top-level fields, for JSON. Pydantic's own dump refuses lone surrogates."""
    fields = dict(record)
    if isinstance(record, OfRun):
        del fields["under"]
    return fields


class Entry(Record):
    """One line of the journal. `seq` counts within the run, and `place` is the step id."""

    id: int
    run: str
    seq: int
    at: datetime
    kind: str
    outcome: str
    owner: str
    state: str
    place: str
    summary: str
    error: str | None = None
    detail: dict[str, Any] = {}


class Vote(Record):
    by: str
    roles: list[str]
    verdict: Literal["approve", "reject", "answer"]
    at: datetime
    reason: str = ""
    value: Any = None
    on_behalf_of: str | None = None

    @property
    def who(self) -> str:
        """Who decided, such as "dana" or "lee on behalf of dana"."""
        return f"{self.by} on behalf of {self.on_behalf_of}" if self.on_behalf_of else self.by


class EarlierStage(Record):
    """A stage of a chain that has said yes. It is named for its role."""

    stage: str
    request: str
    votes: list[Vote]


class StandIn(Record):
    """A grant that lets one person decide for another who is away.

    From `starts` until `until`, `to` may decide with these roles of the absent person, `by`. None,
    for `tenants` or `workflows`, means all. `ended_by` ended it early.
    """

    id: str
    by: str
    to: str
    roles: list[str]
    starts: datetime
    until: datetime
    tenants: list[str] | None = None
    workflows: list[str] | None = None
    reason: str = ""
    ended_by: str | None = None


class Freeze(Record):
    """A stop on new writes.

    With no `effect` it covers all effects; with no `tenant`, all tenants.
    """

    id: str
    status: Literal["frozen", "thawed"]
    effect: str | None
    tenant: str | None
    frozen_at: datetime
    frozen_by: str
    reason: str
    thawed_at: datetime | None = None
    thawed_by: str | None = None
    thaw_reason: str | None = None


class LimitUse(Record):
    """How much of one pool of a limit is used.

    `subject` is the requester, or the argument's value, that the pool is for. `returns` comes back
    at `returns_at`. `held` is the part of `used` that does not come back until the outcome of its
    writes is known.
    """

    name: str
    per: str
    tenant: str | None
    subject: str | None
    of: str | None
    at_most: Decimal
    every: timedelta
    used: Decimal
    left: Decimal
    held: Decimal
    returns: Decimal | None
    returns_at: datetime | None


class Change(Record):
    field: str
    before: Any
    after: Any


class Request(OfRun):
    """A request that a person approve a write or answer a question.

    With `confirm`, only the first of its `requesters` decides it. In a chain, `earlier` has the
    stages that have said yes, and `next_stage` names the one after this. `editable` is None if any
    argument may be changed. `stand_ins` are those who may decide it for someone absent.
    """

    id: str
    run: str
    workflow: str
    tenant: str | None
    kind: Literal["approval", "question"]
    status: Literal["open", "approved", "rejected", "edited", "answered", "expired", "closed"]
    name: str
    description: str
    arguments: dict[str, Any] = {}
    evidence: Any = None
    changes: list[Change] = []
    form: dict[str, Any] = {}
    digest: str
    requesters: list[str]
    role: str | None
    quorum: int = 1
    votes: list[Vote] = []
    on_yes: str
    on_no: str
    on_timeout: str
    opened_at: datetime
    deadline: datetime
    remind_every: float | None = None
    escalate_to: str | None = None
    escalates_at: datetime | None = None
    queued: list[str] = []
    confirm: bool = False
    earlier: list[EarlierStage] = []
    next_stage: str | None = None
    editable: list[str] | None = None
    stand_ins: list[StandIn] = []


class Write(Record):
    """One write and how far it got. `run` made it, which may be an earlier run.

    Its `receipt` is valid only while its `phase` is "confirmed". `accepted` is the value of its
    `Pending`, and `failure` why the service later said that it failed, or returned it. `approvers`
    said yes to it, in order, the last of them to `request`. It is `reused` if an earlier run made
    it, and not this run or one of its sub-runs.
    """

    effect: str
    key: str
    run: str
    place: str
    target: str | None
    phase: Phase
    arguments: dict[str, Any]
    evidence: Any = None
    receipt: Any = None
    attempts: int
    undoes: str | None = None
    late_receipts: list[Any] = []
    accepted: Any = None
    failure: str | None = None
    approvers: list[str] = []
    request: str | None = None
    reused: bool = False


class DeadLetter(OfRun):
    """Why a run is held. `actions` maps each repair that is open to what it would do.

    While it is open, `writes` has the other writes of its run, as in the run's `effects`.
    `manual` is the path of the runbook's section on its `error_class`.
    """

    id: str
    run: str
    workflow: str
    tenant: str | None
    status: Literal["open", "retry", "resolve", "abandon", "closed"]
    state: str
    place: str
    step: str
    error_class: str
    error: str
    known: str
    unknown: str | None = None
    intended: list[str] = []
    evidence: dict[str, Any] = {}
    attempts: int = 0
    key: str | None = None
    retry_resends: bool = False
    actions: dict[str, str]
    opened_at: datetime
    next_eligible_at: datetime
    closed_by: str | None = None
    writes: list[Write] = []
    manual: str = ""


class Call(Record):
    """One call of a tool or an effect, with its result.

    For a write, `phase` is the current one, so "undone" or "returned" voids the `result`.
    """

    place: str
    tool: str
    arguments: Any
    done: bool
    result: Any = None
    error: str | None = None
    phase: Phase | None = None


class Refusal(Record):
    """A call that did not run. `cause` is "rejected", "expired", "refused" and so on."""

    tool: str
    cause: str
    reason: str
    arguments: Any


class Claim(Record):
    """Something a run says it did, beside the receipts that back it (perhaps none)."""

    text: str
    receipts: list[Write]


class Proposal(Record):
    """A write that a fork would have made."""

    effect: str
    arguments: Any


class Outcome(Record):
    """How a run ended. `output` is what it says, and `receipts` are its confirmed writes.

    `reversed` has its writes that were since undone, or returned by the service.
    """

    run: str
    status: Status
    state: str
    output: Any = None
    error: str | None = None
    receipts: list[Write] = []
    unsettled: list[Write] = []
    reversed: list[Write] = []
    refusals: list[Refusal] = []
    claims: list[Claim] = []
    proposals: list[Proposal] = []
    warnings: list[str] = []


class RunSummary(OfRun):
    id: str
    workflow: str
    status: Status
    state: str
    requester: str
    tenant: str | None
    parent: str | None
    created_at: datetime
    updated_at: datetime
    ended_at: datetime | None
    erased_at: datetime | None = None


class Evidence(Record):
    source: str
    arguments: dict[str, Any]
    value: Any
    digest: str
    at: datetime
    max_age: float | None


class Artifact(Record):
    name: str
    version: int
    digest: str
    size: int


class Waiting(Record):
    """What a step is waiting for, and until when.

    For an event, `leads_to` has the states for "event" and "timeout". A request says itself where
    each answer leads.
    """

    step: str
    note: str
    until: datetime | None
    leads_to: dict[str, str] = {}


class Spend(Record):
    """One model's tokens and US dollars, sub-runs included.

    `cost` is None if any call's price is unknown.
    """

    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: Decimal | None


class ToolSpend(Record):
    """One tool's calls and US dollars. `cost` is None unless the tool declares one."""

    tool: str
    calls: int
    cost: Decimal | None


class Event(Record):
    """One item of a run's stream. Resume after a break with `after=event.seq`.

    "text" is more of the model's text at `place`; "superseded" takes back all text so far at that
    place, because its attempt failed; "entry" is a line of the journal.
    """

    seq: int
    kind: Literal["text", "superseded", "entry"]
    place: str
    text: str = ""
    entry: Entry | None = None


class StopOrder(Record):
    """An accepted cancel or abandon. The run ends once none of its writes is unsettled."""

    how: Literal["cancelled", "abandoned"]
    by: str
    reason: str
    undo: bool


class Called(Record):
    """A call of an effect from outside a run: who made it, within what, and its current result.

    `within` is None where the ledger has only its digest. `status`, `cause` and `text` are those
    of its `CallResult`.
    """

    requesters: list[str]
    within: str | None
    target: str | None
    arguments: Any
    status: Literal["done", "refused", "waiting", "held"]
    cause: str | None
    text: str


class Report(RunSummary, Outcome):
    """A run's last checkpoint, with all that a person needs to take it over.

    `cost` is the US dollars spent on models and tools, sub-runs included, where prices are known.
    `status` is one word, so `paused_by` and `stopping` say what else holds until the run ends.
    """

    assignment: Any
    data: Any
    version: int
    path: list[str]
    waiting: list[Waiting]
    evidence: list[Evidence]
    decisions: list[Entry]
    open_questions: list[str]
    artifacts: list[Artifact]
    approvals: list[Request]
    effects: list[Write]
    dead_letters: list[DeadLetter]
    spend: list[Spend]
    tool_spend: list[ToolSpend]
    cost: Decimal = Decimal(0)
    children: list[RunSummary]
    problem: str | None = None
    paused_by: str | None = None
    stopping: StopOrder | None = None
    call: Called | None = None


class Said(Record):
    """One message of a transcript."""

    role: Literal["user", "assistant", "tool"]
    place: str
    text: str
    name: str | None = None
    calls: list[dict[str, Any]] = []


class Delivery(Record):
    """What became of a signal: it counted, or it is queued because no worker is up."""

    id: str
    status: Literal["counted", "queued"]
    detail: str
