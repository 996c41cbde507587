"""After every commit of a run, verify it against seals of earlier commits.

Any test can be run so, to find a false alarm: `pytest -p tests.audit.watch tests/machines`.
"""

import threading
from collections import defaultdict
from contextlib import contextmanager

import pytest

from stateward.ledger.audit import passes
from stateward.ledger.chain import reading
from stateward.ledger.store import Ledger


@contextmanager
def watching():
    """Gives the alarms."""
    transact, lock, alarms = Ledger.transact, threading.Lock(), []
    chains, seals = {}, defaultdict(list)

    def look(name, tx):
        for run in reading.runs(tx.connection):
            if chains.get(key := (name, run.id)) != (now := (run.chain, run.updated_at)):
                chains[key], kept = now, seals[key]
                for then in [*kept[len(kept) // 2 :][:1], *kept[-1:]] or [None]:
                    (found,) = passes.verify(tx, [run], {run.id: then}.get, None)
                    alarms.extend([(run.id, found.problem)] if found.problem else [])
                kept.append(passes.seal(tx, [run])[0].sealed)

    def watched(ledger, work, *, write, run=None):
        result = transact(ledger, work, write=write, run=run)
        if write:
            with lock:
                transact(ledger, lambda tx: look(ledger.name, tx), write=False)
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Ledger, "transact", watched)
        yield alarms


@pytest.fixture(autouse=True)
def no_false_alarm():
    with watching() as alarms:
        yield
    assert not alarms
