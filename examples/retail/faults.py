"""The faults of `--chaos`. The seed ties each to a write or a turn, and not to the clock."""

from __future__ import annotations

import itertools
import random
import threading
from collections import Counter
from collections.abc import Mapping

from examples.retail.fleet import Fleet
from examples.retail.scripts import Script
from examples.retail.shop import Call, Execution, Shops
from examples.retail.shop_server import DropConnection

KILL_AFTER_COMMIT = "kills between commit and response"
KILL_BEFORE_COMMIT = "kills between send and commit"
KILL_IN_TURN = "kills during a model turn"
LOST_RESPONSE = "lost responses"
LOST_REQUEST = "lost requests"
ALL = (KILL_AFTER_COMMIT, KILL_BEFORE_COMMIT, KILL_IN_TURN, LOST_RESPONSE, LOST_REQUEST)

# Dealt in this order to the shuffled writes, so that even a short replay meets the first few.
_DECK = (
    *(KILL_AFTER_COMMIT, LOST_RESPONSE, LOST_REQUEST, KILL_BEFORE_COMMIT),
    *(KILL_AFTER_COMMIT, LOST_RESPONSE, LOST_RESPONSE, LOST_RESPONSE),
    *[None] * 8,
)
_TURNS_PER_KILL = 80


class Faults:
    """Hooks for the shop and the model. `made` counts the faults that really happened."""

    def __init__(
        self, scripts: Mapping[str, Script], seed: int, fleet: Fleet, shops: Shops
    ) -> None:
        self._random, self._fleet, self._shops = random.Random(seed), fleet, shops
        writes = [(run, n) for run, each in scripts.items() for n in range(len(each.writes))]
        self._random.shuffle(writes)
        self._writes = dict(zip(writes, itertools.cycle(_DECK)))
        turns = [
            (run, number)
            for run, script in scripts.items()
            for number, line in enumerate(script.lines, start=1)
            if line.role == "assistant"
        ]
        self._turns = set(self._random.sample(turns, len(turns) // _TURNS_PER_KILL))
        self._lock = threading.Lock()
        self.made: Counter[str] = Counter()

    def before_commit(self, call: Call) -> None:
        self._strike(call, len(self._shops.writes(call.shop)), KILL_BEFORE_COMMIT, LOST_REQUEST)

    def after_commit(self, done: Execution) -> None:
        self._strike(done, len(self._shops.writes(done.shop)) - 1, KILL_AFTER_COMMIT, LOST_RESPONSE)

    def on_turn(self, run: str, number: int) -> None:
        with self._lock:
            if (run, number) in self._turns:
                self._turns.remove((run, number))
                if pids := self._fleet.pids:
                    self.made[KILL_IN_TURN] += self._fleet.kill(self._random.choice(pids))

    def _strike(self, call: Call, number: int, kill: str, loss: str) -> None:
        with self._lock:
            fault = self._writes.get((call.shop, number))
            if fault not in (kill, loss):
                return
            del self._writes[call.shop, number]
            # If its sender is dead already, only the message is lost.
            self.made[kill if fault == kill and self._fleet.kill(call.caller) else loss] += 1
        raise DropConnection
