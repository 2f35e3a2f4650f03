"""A node that slept up to a coin's expiry or through it, and wakes to find the coin unswept."""

import pytest

from tests.actors.exit.scenes import FEE_COIN
from tests.actors.vtxo.test_deadline import (
    HOUR,
    QUIET,
    assert_all_on_chain,
    cut,
    finish_exits,
    live,
)
from tests.books import DAY, assert_at_rest
from tests.probes import warned

pytestmark = pytest.mark.rule("V13")


@pytest.fixture
def alice(world):
    node = world.wallet("alice", policy=QUIET)
    node.grant(50_000)
    return node


def sleep_through_expiry(world, node, operator_sweeps=False):
    node.process.kill()
    if not operator_sweeps:
        world.operator.stop()
    world.advance(8 * DAY)
    world.operator.stop()
    node.process.start()
    world.run(5)


def withheld_refresh(world, node):
    world.operator.faults.withhold_commitment = True
    node.refresh(all=True)
    assert world.run_until(lambda: world.operator.withheld)


def unanswered_payment(world, node):
    cut(node, "/tx/submit")
    node.send(node.receive(), 10_000)
    world.run(1)


@pytest.mark.parametrize("holder", [None, withheld_refresh, unanswered_payment])
def test_it_exits_unasked_once_the_operator_has_had_two_hours(world, alice, holder):
    alice.deposit(FEE_COIN, onchain=True)
    if holder:
        holder(world, alice)
    sleep_through_expiry(world, alice)
    live(world, world.now + 1.7 * HOUR)
    assert alice.history(kind="exit") == []
    live(world, world.now + HOUR)
    assert alice.balance().exiting == 50_000
    finish_exits(world, alice)
    assert_all_on_chain(world, alice, 50_000)


def test_a_short_outage_costs_no_exit(world, alice):
    alice.deposit(FEE_COIN, onchain=True)
    world.operator.configure(sweep=False)
    sleep_through_expiry(world, alice)
    live(world, world.now + HOUR)
    world.operator.start()
    live(world, world.now + 2 * HOUR)
    assert (alice.balance().spendable, alice.history(kind="exit")) == (50_000, [])


def test_a_swept_coin_spends_no_fee_and_waits_for_a_round(world, alice):
    alice.deposit(FEE_COIN, onchain=True)
    sleep_through_expiry(world, alice, operator_sweeps=True)
    live(world, world.now + 4 * HOUR)
    assert [exit.problem.code for exit in alice.history(kind="exit")] == ["swept"]
    world.operator.start()
    alice.refresh(all=True).result()
    assert (alice.balance().spendable, alice.balance().onchain) == (50_000, FEE_COIN)
    assert_at_rest(alice)


@pytest.mark.parametrize("holder", [None, withheld_refresh])
def test_it_asks_for_a_fee_coin_and_exits_within_a_day_of_getting_one(world, alice, holder):
    if holder:
        holder(world, alice)
    sleep_through_expiry(world, alice)
    live(world, world.now + 3 * HOUR)
    assert len(warned(alice, "exit_declined")) == 1
    assert "no_fee_coin" in [alert.code for alert in alice.health().alerts]
    alice.deposit(FEE_COIN, onchain=True)
    world.advance(DAY)
    live(world, world.now + 3 * HOUR)
    assert alice.balance().exiting == 50_000


def test_a_coin_too_deep_for_the_time_left_is_saved_by_the_top_of_its_path(world, alice):
    """The operator refuses every refresh, and is there to sweep."""
    alice.deposit(FEE_COIN, onchain=True)
    for _ in range(8):
        alice.send(alice.receive(), all=True).result()
    (coin,) = alice.vtxos()
    alice.process.kill()
    world.advance(coin.expires_at - world.now - 2 * HOUR)
    cut(alice, "registerIntent")
    alice.process.start()
    live(world, coin.expires_at - 1.5 * HOUR)
    assert alice.history(kind="exit") == []
    live(world, coin.expires_at + 3 * HOUR)
    finish_exits(world, alice)
    assert_all_on_chain(world, alice, 50_000)
