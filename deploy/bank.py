"""`python bank.py HOST PORT`: the demo's bank, where every worker can reach it."""

import sys

from stateward.demo.bank import Bank

with Bank(sys.argv[1], int(sys.argv[2])) as bank:
    bank.may_answer.set()
    bank.serve_forever()
