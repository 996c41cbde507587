"""`python bank.py HOST PORT`: the demo's bank, where every worker can reach it."""

import sys

from stateward.demo.bank import Bank


class SharedBank(Bank):
    def server_bind(self) -> None:
        self.server_address = (sys.argv[1], int(sys.argv[2]))
        super().server_bind()


with SharedBank() as bank:
    bank.may_answer.set()
    bank.serve_forever()
