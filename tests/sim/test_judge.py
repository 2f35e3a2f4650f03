"""Runs that lose nothing, and that the simulator's own judge must not fail."""

import pytest

from arknode.sim.schedule import Ending
from arknode.sim.simulate import play
from tests.sim.stories import story

pytestmark = pytest.mark.usefixtures("steady_steps")

FAIR = {
    "a spend priced in a fee spike is mined during the exit": (
        "mine sync spend_in_a_spike",
        Ending.SUDDEN_EXIT,
    ),
    "a return learns what it pays only during the exit": ("stuck_return", Ending.SUDDEN_EXIT),
    "the operator drops an offboard's forfeits, and says that its coins are unspent": (
        "stale_offboard refresh_all wait",
        Ending.SETTLE,
    ),
    "a reorg pins a path, which the mempool later drops": (
        "pay_self wait sync stop_mining publish_own_coins unmine exit wait",
        Ending.SETTLE,
    ),
    "the operator pays in a batch for coins that have exited": (
        "mine sync withhold refresh_all wait exit_and_be_paid_too",
        Ending.SETTLE,
    ),
    "a restored wallet takes an unpaid address again": (
        "unsent_order restore wait sync pay_self wait",
        Ending.SETTLE,
    ),
}


@pytest.mark.parametrize("name", FAIR)
def test_the_judge_raises_no_false_alarm(name):
    assert play(story(*FAIR[name])).violation is None
