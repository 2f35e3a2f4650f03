"""Runs that lose nothing, and that the simulator's own judge must not fail."""

import random
from dataclasses import replace
from functools import partial

import pytest

from arknode.protocol.fees import FeePrograms
from arknode.sim.chain_plays import bump_to
from arknode.sim.ending import follow_chain, heal
from arknode.sim.faults import FAULTS
from arknode.sim.plays import fresh_address, pay_stranger, place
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


@pytest.mark.parametrize(("named", "broken"), [(3_000, None), (2_999, "fees"), (None, "fees")])
def test_the_operator_may_get_the_fee_that_a_user_allowed_and_no_more(monkeypatch, named, broken):
    def dear_payment(run, user, rng):
        run.world.operator.configure(fees=FeePrograms(onchain_output="3000.0"))
        user.node.sync()
        pay_stranger(run, user, user.node.pay, 1_000, max_fee=3_000).result()
        run.orders[-1] = replace(run.orders[-1], max_fee=named)
        run.world.operator.configure(fees=FeePrograms())

    monkeypatch.setitem(FAULTS, "dear_payment", dear_payment)
    violation = play(story("mine sync dear_payment")).violation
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


@pytest.mark.parametrize(("named", "broken"), [(2, None), (1, "paid_once")])
def test_whole_coins_may_leave_one_by_one_but_only_those_named(monkeypatch, named, broken):
    def leave_apart(run, user, rng):
        first, second = (coin.outpoint for coin in user.node.vtxos())

        def in_two_batches(address, vtxos, key):
            user.node.leave(address, [second]).result()
            return user.node.leave(address, [first], key=key)

        pay_stranger(run, user, in_two_batches, vtxos=[first, second][:named])

    monkeypatch.setitem(FAULTS, "leave_apart", leave_apart)
    violation = play(story("mine sync leave_apart")).violation
    assert (violation and violation.invariant) == broken


def test_fees_fall_again_after_two_rises_that_overlap(monkeypatch):
    rates = []

    def rise_twice(run, user, rng):
        FAULTS["stuck_spend"](run, user, random.Random(1))  # For 200 s.
        FAULTS["fee_spike"](run, user, random.Random(0))  # For 20 hours.
        rates.append(run.world.chain.fee_rate)
        heal(run)
        rates.append(run.world.chain.fee_rate)

    monkeypatch.setitem(FAULTS, "rise_twice", rise_twice)
    assert play(story("mine sync rise_twice")).violation is None
    assert rates == [30, 1]
