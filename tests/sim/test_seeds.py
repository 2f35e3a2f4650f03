"""Whole runs, on a fixed set of seeds."""

import pytest

from arknode.sim.simulate import draw, play


@pytest.mark.parametrize("seed", range(8))
def test_no_sat_is_lost(seed):
    outcome = play(draw(seed))
    assert outcome.violation is None, f"arknode simulate --seed {seed} --like devnet"
    assert outcome.tally.operations.total() >= 20


@pytest.mark.parametrize("seed", range(4))
def test_no_sat_is_lost_under_mainnets_conditions(seed):
    outcome = play(draw(seed, like="mainnet"))
    assert outcome.violation is None, f"arknode simulate --seed {seed} --like mainnet"
    assert outcome.tally.operations.total() >= 20
