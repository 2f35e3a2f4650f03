"""Runs that lose nothing, and that the simulator's own judge must not fail."""

from functools import partial

import pytest

from arknode.sim.chain_plays import bump_to
from arknode.sim.ending import follow_chain
from arknode.sim.faults import FAULTS
from arknode.sim.plays import fresh_address, place
from arknode.sim.schedule import Ending
from arknode.sim.simulate import play
from arknode.sim.transport import Fault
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


@pytest.mark.parametrize(("named", "broken"), [(12, None), (11, "fees")])
def test_an_exit_may_pay_the_rate_that_its_user_named_and_no_more(monkeypatch, named, broken):
    def bumped_exit(run, user, rng):
        run.world.chain.auto_mine = False
        movement = user.node.exit([user.node.vtxos()[0].outpoint]).movement
        bump_to(user, movement, named)
        if broken:
            user.node.bump(movement.id, fee_rate=12)

    monkeypatch.setitem(FAULTS, "bumped_exit", bumped_exit)
    violation = play(story("mine sync bumped_exit", Ending.SUDDEN_EXIT)).violation
    assert (violation and violation.invariant) == broken


def publish_unfinalized(run, user, rng):
    world, process = run.world, user.node.process
    tap, first = process.intercept, user.node.vtxos()[0].outpoint
    process.intercept = lambda seen: tap(seen) or (Fault.LOSE if "/finalize" in seen.path else None)
    address, script = fresh_address(run, user)
    payment = place(run, user, partial(user.node.send, address, all=True), {script: None})
    assert payment.wait().stage == "committed"
    world.chain.auto_mine = True
    user.node.exit([first])
    follow_chain(run)
    assert world.run_until(lambda: payment.status == "successful")
    assert payment.movement.txid in world.operator.records.unfinished
    process.intercept = tap


def test_a_payment_that_was_never_finalized_counts_once_it_is_mined(monkeypatch):
    monkeypatch.setitem(FAULTS, "publish_unfinalized", publish_unfinalized)
    assert play(story("mine sync publish_unfinalized")).violation is None
