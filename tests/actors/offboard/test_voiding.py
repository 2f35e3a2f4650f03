"""The operator takes the forfeits, and then refuses with a code that calls the coins unspent."""

import pytest

from arknode.actors.offboard.steps import MAX_PAUSE_SECONDS
from arknode.messages.offboard import Preparing, Voiding
from arknode.protocol.fees import FeePrograms
from arknode.storage.wallet import EVENTUALITIES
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


def refreshed_in_one_block(world, node, operation):
    """Returns the commitment that has taken its coins."""
    world.chain.auto_mine = False
    world.run(100)
    (txid,) = (each.txid for each in node.pending() if each.kind == "refresh")
    mine(world, 1)
    assert not old_coins(node, operation)
    return world.chain.transaction(txid).tx


def mine(world, blocks):
    world.chain.mine(blocks)
    world.run(100)


def assert_fails_at_the_sixth_block(world, node, operation):
    mine(world, 4)
    node.sync()
    assert operation.status == "pending" and "final" in operation.movement.waiting_for
    node.process.restart()
    mine(world, 1)
    assert (operation.status, node.balance().spendable) == ("failed", 50_000)
    assert_at_rest(node)


def test_it_fails_only_once_the_refresh_is_final(world, alice, denied):
    refreshed_in_one_block(world, alice, denied)
    assert_fails_at_the_sixth_block(world, alice, denied)


def test_so_does_one_whose_coins_could_not_be_refreshed_until_they_expired(world, alice, denied):
    fees = world.operator.settings.fees
    world.operator.configure(fees=FeePrograms("amount * 0.9"))
    world.run(600)
    world.devnet.advance(alice.vtxos()[0].expires_at - world.now + 2 * MAX_PAUSE_SECONDS)
    alice.sync()
    world.run(100)
    world.operator.configure(fees=fees)
    alice.sync()
    alice.refresh(list(denied.movement.inputs))
    refreshed_in_one_block(world, alice, denied)
    assert isinstance(checkpoint(alice, denied).phase, Preparing)
    assert_fails_at_the_sixth_block(world, alice, denied)


@pytest.mark.parametrize("then", ["paid", "mined again"])
def test_a_reorg_of_the_refresh_finds_it_pending(world, alice, denied, then):
    commitment = refreshed_in_one_block(world, alice, denied)
    world.chain.reorg(1, [commitment.txid])
    world.operator.stop()
    mine(world, 6)
    assert (denied.status, len(old_coins(alice, denied))) == ("pending", 2)
    with alice.process.store.read() as view:
        assert not EVENTUALITIES.has(view, f"{commitment.txid} offboard/{denied.id}")
    if then == "paid":
        world.chain.mine_block([world.operator.records.offboards[denied.txid].tx])
        mine(world, 6)
        assert (denied.status, denied.movement.amount) == ("successful", -50_000)
        assert (alice.balance().total, paid_onchain(world, TO)) == (0, PAYOUT)
    else:
        world.chain.mine_block([commitment])
        assert_fails_at_the_sixth_block(world, alice, denied)
