"""The operator takes the forfeits, and then refuses with a code that calls the coins unspent."""

import pytest

from arknode.actors.offboard.steps import MAX_PAUSE_SECONDS
from arknode.messages.offboard import Voiding
from arknode.protocol.fees import FeePrograms
from tests.actors.offboard.scenes import (
    TO,
    Wire,
    assert_locked,
    checkpoint,
    deny,
    reach,
    refusal,
)
from tests.actors.offboard.test_phases import PAYOUT, UNSPENT, assert_failed_whole
from tests.books import assert_at_rest, paid_onchain


@pytest.fixture
def denied(world, alice):
    alice.grant(30_000, 20_000)
    operation = deny(alice)
    world.operator.configure(blocked_scripts=(operation.movement.payments[0].script,))
    return operation


def old_coins(node, operation):
    return {vtxo.outpoint for vtxo in node.vtxos()} & set(operation.movement.inputs)


def assert_paid_by_its_coins(world, node, operation):
    world.run(200)
    movement = operation.movement
    assert (movement.status, movement.amount, movement.fee) == ("successful", -50_000, 634)
    assert (node.balance().total, paid_onchain(world, TO)) == (0, PAYOUT)
    assert "spent_elsewhere" not in {each.kind for each in node.history()}
    assert_at_rest(node)


@pytest.mark.rule("F7", "F10")
@pytest.mark.parametrize("code", UNSPENT)
def test_it_fails_only_once_a_refresh_has_replaced_its_coins(alice, denied, code):
    Wire(alice).set(prepare=refusal(code))
    assert_failed_whole(alice, denied, code.name.lower())
    assert not old_coins(alice, denied)
    assert {vtxo.finality for vtxo in alice.vtxos()} == {"settled"}
    assert checkpoint(alice, denied).remembered == (denied.txid,)


@pytest.mark.rule("F7", "F9", "F10")
@pytest.mark.parametrize("restart", [False, True])
def test_a_payment_made_after_the_failure_costs_the_wallet_nothing(world, alice, denied, restart):
    assert_failed_whole(alice, denied, "offboard_address_blocked")
    if restart:
        alice.process.restart()
    world.operator.offboards.publish_withheld(denied.txid)
    world.run(200)
    assert (denied.status, denied.movement.amount) == ("successful", 0)
    assert (alice.balance().spendable, paid_onchain(world, TO)) == (50_000, PAYOUT)
    assert_at_rest(alice)


@pytest.mark.rule("F7", "F9", "F10")
def test_a_payment_made_before_the_refresh_is_adopted(world, alice, denied):
    world.operator.configure(min_intents=99, gather_seconds=3_600)
    assert world.run_until(lambda: len(alice.pending()) == 2)
    assert "refresh" in denied.wait().waiting_for
    assert_locked(alice, 50_000)
    world.operator.offboards.publish_withheld(denied.txid)
    world.operator.configure(min_intents=1, gather_seconds=1)
    assert_paid_by_its_coins(world, alice, denied)


@pytest.mark.parametrize("then", ["paid", "refreshed"])
def test_coins_that_cannot_be_refreshed_stay_locked(world, alice, denied, then):
    fees = world.operator.settings.fees
    world.operator.configure(fees=FeePrograms("amount * 0.9"))
    world.run(600)
    assert denied.status == "pending"
    assert "could not be refreshed" in denied.movement.problem.message
    assert {vtxo.holder for vtxo in alice.vtxos()} == {denied.id}
    assert_locked(alice, 50_000)
    if then == "paid":
        world.operator.offboards.publish_withheld(denied.txid)
        assert_paid_by_its_coins(world, alice, denied)
    else:
        world.operator.configure(fees=fees)
        world.advance(MAX_PAUSE_SECONDS)
        alice.sync()
        assert_failed_whole(alice, denied, "offboard_address_blocked")


def test_it_waits_for_the_last_of_its_coins(world, alice, denied):
    fees = world.operator.settings.fees
    world.operator.configure(fees=FeePrograms("amount < 25000.0 ? amount * 0.9 : 0.0"))
    alice.sync()
    world.run(600)
    assert (denied.status, len(old_coins(alice, denied))) == ("pending", 1)
    assert alice.balance().spendable == 30_000
    world.operator.configure(fees=fees)
    alice.sync()
    assert_failed_whole(alice, denied, "offboard_input_not_spendable")


@pytest.mark.parametrize("commits", range(4))
def test_a_restart_frees_no_coin(world, alice, denied, commits):
    world.run(29)
    world.clock.advance(1)
    reach(alice, denied, Voiding)
    for _ in range(commits):
        alice.process.commit()
    alice.process.restart()
    assert_locked(alice, 50_000)
    assert_failed_whole(alice, denied, "offboard_address_blocked")
    assert not old_coins(alice, denied)
