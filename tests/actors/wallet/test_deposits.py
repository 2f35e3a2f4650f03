"""Outputs on our on-chain scripts as they come, move, vanish and are spent by others."""

import pytest

from arknode import OperationFailed, Policy
from tests.actors.scanner.scenes import mine, spend_elsewhere
from tests.books import assert_at_rest
from tests.probes import events
from tests.scenes import still_world  # noqa: F401


def entries(node):
    return [(movement.kind, movement.status) for movement in reversed(node.history())]


@pytest.mark.rule("W5")
def test_deposit_boards_at_one_confirmation(world, alice):
    alice.deposit(50_000)
    board = alice.board()
    assert board.wait().waiting_for == "the deposit to confirm"
    mine(world, alice)
    mine(world, alice)
    assert (board.status, alice.balance().spendable) == ("successful", 50_000)
    assert_at_rest(alice)


@pytest.mark.rule("FF19")
def test_reorged_deposit_is_pending_again_and_its_timelock_counts_from_the_new_block(world, alice):
    alice.deposit(50_000)
    mine(world, alice)
    (first,) = alice.onchain_coins()
    world.chain.reorg(1, remine=False)
    alice.sync()
    assert entries(alice) == [("deposit", "pending")]
    world.clock.advance(1_000)
    mine(world, alice)
    (second,) = alice.onchain_coins()
    assert second.expires_at > first.expires_at + 900
    assert [e.kind for e in alice.events()] == ["deposited", "reorged", "reconfirmed"]
    assert alice.balance().total == 50_000
    assert_at_rest(alice)


@pytest.mark.rule("FF19")
def test_dropped_deposit_leaves_the_balance_and_is_credited_once_if_it_returns(world, alice):
    txid = alice.deposit(50_000).txid
    mine(world, alice)
    tx = world.chain.transaction(txid).tx
    world.chain.reorg(1, [txid])
    alice.sync()
    assert (entries(alice), alice.balance().total) == ([("deposit", "failed")], 0)
    world.chain.broadcast(tx)
    mine(world, alice, 7)
    assert (entries(alice), alice.balance().total) == ([("deposit", "successful")], 50_000)
    assert len(events(alice, "deposited")) == 1
    assert_at_rest(alice)


@pytest.mark.rule("FF19")
def test_deposit_counts_only_at_the_depth_asked_for_in_whichever_block(world):
    alice = world.wallet("alice", policy=Policy(deposit_confirmations=3))
    alice.deposit(50_000)
    mine(world, alice, 2)
    assert entries(alice) == [("deposit", "pending")]
    mine(world, alice)
    assert entries(alice) == [("deposit", "successful")]
    world.chain.reorg(3, remine=False)
    mine(world, alice)
    assert entries(alice) == [("deposit", "pending")]


@pytest.mark.rule("FF19")
def test_boarding_that_waits_fails_if_its_deposit_is_dropped_and_spares_the_other(world, alice):
    gone = alice.deposit(50_000)
    board = alice.board()
    world.chain.evict(gone.txid)
    alice.sync()
    with pytest.raises(OperationFailed, match="no deposit"):
        board.result(0)

    gone, _ = alice.deposit(50_000), alice.deposit(20_000)
    board = alice.board()
    world.chain.evict(gone.txid)
    for _ in range(2):
        mine(world, alice)
    assert (board.status, alice.balance().total) == ("successful", 20_000)
    assert_at_rest(alice)


@pytest.mark.rule("FF19", "FF16")
def test_spend_by_another_wallet_holds_the_coin_and_is_undone_by_a_reorg(world, alice):
    outpoint = alice.deposit(50_000, onchain=True)
    mine(world, alice)
    txid = world.chain.broadcast(spend_elsewhere(world, alice, outpoint))
    alice.sync()
    assert (alice.balance().onchain, alice.balance().pending) == (0, 50_000)
    mine(world, alice)
    assert (entries(alice)[-1], alice.balance().total) == (("spent_elsewhere", "successful"), 0)
    assert_at_rest(alice)

    world.chain.reorg(1, [txid])
    alice.sync()
    assert entries(alice) == [("deposit", "successful"), ("spent_elsewhere", "failed")]
    assert alice.balance().onchain == 50_000
    assert_at_rest(alice)


def test_deposit_that_confirms_and_is_spent_between_two_looks_is_booked_whole(world, alice):
    outpoint = alice.deposit(50_000, onchain=True)
    world.chain.broadcast(spend_elsewhere(world, alice, outpoint))
    mine(world, alice, 8)
    assert entries(alice) == [("deposit", "successful"), ("spent_elsewhere", "successful")]
    assert_at_rest(alice)
