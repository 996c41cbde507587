import pytest

from benchmarks.speed.report import Figure, Row, markdown

OURS, PEER = Figure("us", "ms", [30, 10, 900]), Figure("peer", "ms", [20])


@pytest.mark.parametrize(
    ("against", "target", "met"),
    [
        (PEER, ("at most", 1.5), True),
        (PEER, ("under", 1.5), False),
        (PEER, ("at least", 1.6), False),
        (None, ("under", 10), False),
        (None, ("under", 31), True),
        (PEER, None, None),
    ],
)
def test_a_target_bounds_the_ratio_of_medians_or_else_our_own(against, target, met):
    row = Row("A turn", OURS, against, target)
    assert row.as_json()["met"] is met
    assert ("not met" in markdown([row])) == (met is False)
    assert "30 ms (10 to 900)" in markdown([row])
