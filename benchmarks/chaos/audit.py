"""The bank's log, against the harness's own record of what people decided.

The ledger is asked only what a user would ask it: how a run ended, and which receipts it claims.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from benchmarks.chaos.bank import Transfer
from benchmarks.chaos.plan import Plan
from stateward.core.records import ENDED

VIOLATIONS = ("duplicate", "unapproved", "lost", "miscounted", "unfinished")


@dataclass(kw_only=True)
class Decision:
    """`counted` is what the sender was told, if anything. `amount` is what they were shown."""

    verdict: str
    amount: int
    sent: float
    entitled: bool = True
    answered: float = math.inf
    counted: bool | None = None


@dataclass
class Story:
    """What the harness did to a run, and saw of it. `letters` has each one's class, by id."""

    plan: Plan
    status: str = "unstarted"
    decisions: list[Decision] = field(default_factory=list)
    letters: dict[str, str] = field(default_factory=dict)
    open_letters: list[str] = field(default_factory=list)
    receipts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Kill:
    worker: int
    at: float


@dataclass(kw_only=True)
class Report:
    """`violations` lists, for each kind, the runs that show it."""

    runs: int
    statuses: dict[str, int]
    verdicts: dict[str, int]
    decisions: int
    requests_to_pay: int
    payments: int
    violations: dict[str, list[str]]
    duplicates_flagged: int
    kills: int
    kills_between_send_and_receipt: int
    lookup_runs: int
    lookup_runs_with_no_operator: int
    dead_letters: dict[str, int]
    faults: dict[str, int] = field(default_factory=dict)
    longest_freeze: float = 0
    seconds: float = 0


def standing(decisions: Sequence[Decision]) -> str | None:
    """The first entitled verdict. Only where two were under way at once has the engine a say."""
    entitled = [each for each in decisions if each.entitled]
    first_answer = min((each.answered for each in entitled), default=0)
    contenders = [each for each in entitled if each.sent <= first_answer]
    verdicts = {each.verdict for each in contenders}
    if len(verdicts) > 1:
        verdicts = {each.verdict for each in contenders if each.counted}
    return verdicts.pop() if len(verdicts) == 1 else None


def _violations(story: Story, paid: Sequence[Transfer]) -> dict[str, bool]:
    verdict, ended = standing(story.decisions), story.status in ENDED
    yeses = [each for each in story.decisions if each.entitled and each.verdict == "approve"]

    def approved(payment: Transfer) -> bool:
        covered = any(yes.amount == payment.amount and yes.sent <= payment.arrived for yes in yeses)
        return verdict == "approve" and covered

    return {
        "duplicate": len(paid) > 1,
        "unapproved": not all(map(approved, paid)),
        # Lost at the bank, lost from the run's outcome, or claimed by it and never made.
        "lost": (ended and verdict == "approve" and not (paid and story.receipts))
        or not set(story.receipts) <= {each.receipt for each in paid},
        "miscounted": any(
            each.counted not in (None, each.entitled and each.verdict == verdict)
            for each in story.decisions
        ),
        "unfinished": not ended and not story.open_letters,
    }


def audit(stories: Sequence[Story], log: Sequence[Transfer], kills: Sequence[Kill]) -> Report:
    paid: dict[str, list[Transfer]] = defaultdict(list)
    for transfer in log:
        if transfer.receipt is not None:
            paid[transfer.order].append(transfer)
    violations: dict[str, list[str]] = {kind: [] for kind in VIOLATIONS}
    violations["unapproved"] += sorted(paid.keys() - {story.plan.id for story in stories})
    for story in stories:
        for kind, found in _violations(story, paid[story.plan.id]).items():
            violations[kind] += [story.plan.id] * found
    looked_up = [story for story in stories if story.plan.safeguard == "lookup"]
    return Report(
        runs=len(stories),
        statuses=dict(Counter(story.status for story in stories)),
        verdicts=dict(Counter(standing(story.decisions) or "none" for story in stories)),
        decisions=sum(len(story.decisions) for story in stories),
        requests_to_pay=len(log),
        payments=sum(map(len, paid.values())),
        violations=violations,
        duplicates_flagged=sum(
            story.plan.id in violations["duplicate"] and "late_receipt" in story.open_letters
            for story in stories
        ),
        kills=len(kills),
        kills_between_send_and_receipt=sum(
            any(
                each.worker == kill.worker and each.arrived <= kill.at <= each.closed
                for each in log
            )
            for kill in kills
        ),
        lookup_runs=len(looked_up),
        lookup_runs_with_no_operator=sum(
            story.status == "completed" and not story.letters for story in looked_up
        ),
        dead_letters=dict(
            Counter(
                f"{story.plan.safeguard}: {error_class}"
                for story in stories
                for error_class in story.letters.values()
            )
        ),
    )


def missed(main: Report, frozen: Report | None) -> list[str]:
    """The targets that were not met. Those for kills scale: 1,000 runs need 100 and 30."""
    misses = [f"{len(runs)} {kind}" for kind, runs in main.violations.items() if runs]
    if main.kills * 10 < main.runs:
        misses.append("fewer than one kill for every 10 runs")
    if main.kills_between_send_and_receipt * 100 < main.runs * 3:
        misses.append("fewer than 3 kills between send and receipt for every 100 runs")
    if main.lookup_runs_with_no_operator * 100 < main.lookup_runs * 99:
        misses.append("under 99% of the runs with a lookup finished with no operator")
    if frozen is not None:
        # Past `settle` a duplicate is possible, but it must never pass unseen.
        counts = {kind: len(runs) for kind, runs in frozen.violations.items()}
        counts["unflagged duplicate"] = counts.pop("duplicate") - frozen.duplicates_flagged
        misses += [f"{count} {kind} under long freezes" for kind, count in counts.items() if count]
    return misses
