"""Exits beside the scanner, payouts, other spenders of their fee coins and a deep reorg."""

import pytest

from arknode.actors.books import watches
from arknode.protocol.outpoint import Outpoint
from tests.actors.exit.scenes import FEE_COIN, cheat, finish, mine, mine_until, publish, strand
from tests.actors.onchain.scenes import rival_spend
from tests.books import DAY, outside_address, paid_onchain


@pytest.mark.rule("E4", "X6")
def test_only_the_scanner_makes_a_sweep_final(world, alice, monkeypatch):
    strand(world, alice, 100_000)
    exit = alice.exit(all=True)
    exit.wait()
    mine_until(world, alice, "waiting_for_delay")
    with monkeypatch.context() as patch:
        patch.setattr(watches, "resolution", lambda finding: None)
        world.advance(DAY + 600)
        alice.sync()
        world.chain.mine(9)
        alice.sync()
        assert exit.status == "pending"
    world.chain.mine()
    alice.sync()
    assert exit.status == "successful"


@pytest.mark.rule("FF19")
def test_ancestor_lost_in_a_deep_reorg_is_published_again(world, alice):
    (coin,) = strand(world, alice, 100_000)
    exit = alice.exit(all=True)
    exit.wait()
    before = world.chain.height
    mine_until(world, alice, "waiting_for_delay")
    world.chain.mine(8)
    alice.sync()
    world.chain.reorg(world.chain.height - before, [coin.txid])
    alice.sync()
    finish(world, alice)
    assert exit.status == "successful"


def test_fee_coin_that_another_wallet_spends_is_replaced(world, alice):
    strand(world, alice, 100_000)
    (first,) = alice.onchain_coins()
    exit = alice.exit(all=True)
    exit.wait()
    world.chain.mine_block([rival_spend(alice, Outpoint(first.outpoint), FEE_COIN)])
    alice.deposit(FEE_COIN // 2, onchain=True)
    mine(world, alice)
    finish(world, alice)
    assert exit.status == "successful"


@pytest.mark.rule("X8")
def test_payout_leaves_a_waiting_exit_its_fee_coin(world, alice, bob):
    state, _ = cheat(world, alice, bob)
    strand(world, bob)
    publish(world, state)
    bob.sync()
    payout = bob.queue_payment(outside_address(), 10_000)
    mine(world, bob)
    assert "needs the on-chain coins" in payout.movement.problem.message
    bob.exit(all=True)
    finish(world, bob)
    assert paid_onchain(world, outside_address()) == 10_000


@pytest.mark.rule("X7")
def test_fraud_is_answered_with_the_fee_coin_of_an_unsigned_spend(world, alice, bob):
    state, _ = cheat(world, alice, bob)
    strand(world, bob)
    staged = bob.spend_onchain(outside_address(), 10_000, external_signer=True)
    staged.wait()
    publish(world, state)
    bob.sync()
    assert staged.wait().problem.code == "needed_for_exit"
    assert bob.balance().exiting == 100_000


@pytest.mark.rule("X5", "FF16")
def test_prepared_payment_does_not_keep_a_coin_that_another_wallet_has_swept(world, alice):
    (coin,) = alice.grant(50_000)
    twin = world.wallet("twin", mnemonic=alice.mnemonic())
    twin.sync()
    prepared = alice.prepare(alice.address(), 1_000)
    publish(world, alice.export_exit())
    strand(world, alice, fee_coins=[])
    alice.exit([coin]).wait()
    alice.process.kill()
    twin.exit([coin], to=outside_address())
    finish(world, twin)
    alice.process.start()
    alice.sync()
    alice.abort(prepared)
    assert alice.balance().total == 0
    finish(world, alice, delay=0)


@pytest.mark.rule("X7", "FF22")
def test_fraud_is_answered_once_fees_fall_within_reach_of_the_fee_coin(world, alice, bob):
    state, _ = cheat(world, alice, bob)
    strand(world, bob, fee_coins=[3_000])
    world.chain.fee_rate = 30
    publish(world, state)
    bob.sync()
    assert bob.balance().exiting == 0
    world.chain.fee_rate = 1
    world.advance(3_700)
    bob.sync()
    assert bob.balance().exiting == 100_000
