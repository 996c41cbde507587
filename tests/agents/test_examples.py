import re
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


def output_of(example):
    command, root = [sys.executable, "-m", f"examples.{example}"], Path(__file__).parents[2]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_warm_memory_routes_the_fleet_to_the_cheaper_model():
    said = output_of("fleet")
    cold, warm = map(Decimal, re.findall(r"memory: \$([\d.]+)", said))
    assert re.findall(r"by the (\w+)", said) == ["expert"] * 3 + ["clerk"] * 3
    assert 0 < warm < cold


def test_one_of_two_drafts_is_approved_committed_and_handed_off():
    said = output_of("change")
    assert "of 2 drafts, the smallest" in said
    assert "the tests pass: True" in said
    assert "Hand-off: Fixed: total skips the first price; receipt" in said
    assert "Writes counted at the repository: 1" in said


def test_a_sandboxed_workflow_of_the_users_own_gains_an_approved_effect():
    said = output_of("adopt")
    assert "acme: closed, and $120 paid back" in said
    assert re.search("bolt: closed, with nothing paid: .*too large", said)
    assert "Writes counted at the billing service: 1" in said
