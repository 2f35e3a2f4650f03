"""Queued payouts, and deposits that are sent back."""

import pytest

from arknode import (
    FundsLocked,
    InsufficientFunds,
    KeyConflict,
    NotFound,
    OperationFailed,
    Policy,
    Refused,
)
from arknode.messages.rotation import FORWARDER, BlockChecked
from arknode.messages.scanner import Notable
from arknode.messages.wallet import WALLET
from arknode.storage.rotation import PAYOUTS
from arknode.storage.wallet import EVENTUALITIES
from tests.actors.scanner.scenes import mine
from tests.books import (
    DAY,
    assert_at_rest,
    crash_at_every_commit,
    outside_address,
    paid_onchain,
    retried,
)
from tests.probes import spy

SHOP = outside_address(7)


def funded(world, sats=100_000, **options):
    node = world.wallet("alice", **options)
    node.deposit(sats, onchain=True)
    mine(world, node, 6)
    return node


@pytest.mark.rule("E3")
def test_queued_payouts_share_one_transaction_and_each_has_its_entry(world):
    alice = funded(world)
    payouts = [alice.queue_payment(outside_address(n), 1_000 * n, key=f"k{n}") for n in (1, 2, 3)]
    cancelled = alice.cancel(alice.queue_payment(SHOP, 9_000))
    assert alice.queue_payment(outside_address(1), 1_000, key="k1").id == payouts[0].id
    with pytest.raises(KeyConflict):
        alice.queue_payment(outside_address(1), 1_001, key="k1")
    assert world.chain.mempool() == []
    world.run(31)
    (sent,) = world.chain.mempool()
    mine(world, alice)
    assert [(m.amount, m.txid) for m in (payout.result(0) for payout in payouts)] == [
        (-1_000 * n, sent.tx.txid) for n in (1, 2, 3)
    ]
    assert [paid_onchain(world, outside_address(n)) for n in (1, 2, 3, 7)] == [1000, 2000, 3000, 0]
    assert (cancelled.status, alice.balance().total) == ("cancelled", 94_000 - sent.fee)
    assert_at_rest(alice)


@pytest.mark.rule("E3")
def test_payouts_are_drained_with_their_eventuality_before_a_notable_block(world):
    alice, unread, at_step = funded(world), [], []
    spy(
        alice,
        WALLET,
        lambda _, message: isinstance(message, Notable) and not unread.append(message),
    )
    alice.deposit(5_000)
    alice.queue_payment(SHOP, 1_000)
    mine(world, alice, 6)
    del alice.process.dispatcher.actors[WALLET].receive
    late = alice.queue_payment(SHOP, 2_000)

    def at(turn, message):
        if message == BlockChecked(unread[0].height):
            at_step.append((PAYOUTS.is_empty(turn.txn), list(EVENTUALITIES.keys(turn.txn))))

    spy(alice, FORWARDER, at)
    alice.process.ask(WALLET, unread[0])
    world.settle()
    ((drained, filed),) = at_step
    assert drained and f"{late.txid} onchain" in filed


def test_payout_that_cannot_be_paid_is_refused_or_waits_with_the_reason(world):
    alice = funded(world, 10_000)
    with pytest.raises(Refused, match="dust"):
        alice.queue_payment(SHOP, 100)
    with pytest.raises(Refused, match="how much"):
        alice.queue_payment(SHOP)
    with pytest.raises(Refused, match="asks for 1000 sat"):
        alice.queue_payment(f"bitcoin:{SHOP}?amount=0.00001", 2_000)
    first, second = alice.queue_payment(SHOP, 5_000), alice.queue_payment(SHOP, 4_990)
    with pytest.raises(InsufficientFunds, match="4990 is queued"):
        alice.queue_payment(SHOP, 1_000)
    alice.sync()
    mine(world, alice)
    assert (first.status, second.movement.problem.code) == ("successful", "insufficient_funds")
    alice.deposit(10_000, onchain=True)
    mine(world, alice)
    mine(world, alice)
    assert paid_onchain(world, SHOP) == 9_990
    assert_at_rest(alice)


def test_node_that_is_not_automatic_pays_only_at_sync(world):
    alice = funded(world, policy=Policy(automatic=False))
    alice.queue_payment(SHOP, 1_000)
    alice.process.restart()
    world.run(100)
    assert world.chain.mempool() == []
    alice.sync()
    assert len(world.chain.mempool()) == 1


@pytest.mark.rule("E3", "G2")
def test_payout_is_made_once_across_a_crash_at_any_commit(world):
    alice, paid = funded(world, 1_000_000, batch_size=1), []

    def flow(node):
        paid.append(retried(lambda: node.queue_payment(SHOP, 1_000, key=f"k{len(paid)}")))
        assert world.run_until(world.chain.mempool, 120)

    def check(node, _):
        mine(world, node, 6)
        assert paid_onchain(world, SHOP) == 1_000 * len(paid)
        assert_at_rest(node)

    assert crash_at_every_commit(lambda: alice, flow, check) >= 8


def test_onchain_deposit_is_returned_once_it_confirms(world, alice):
    deposit = alice.deposit(50_000, onchain=True)
    back = alice.return_deposit(deposit, SHOP, key="refund")
    assert back.wait().waiting_for == "the deposit to confirm"
    with pytest.raises(FundsLocked):
        alice.return_deposit(deposit, SHOP)
    mine(world, alice)
    mine(world, alice)
    done = back.result(0)
    assert (done.kind, done.amount, done.origin) == ("return", -50_000, alice.history()[-1].id)
    assert paid_onchain(world, SHOP) == 50_000 - done.fee
    assert alice.return_deposit(deposit, SHOP, key="refund").id == back.id
    with pytest.raises(NotFound):
        alice.return_deposit(deposit, SHOP)
    assert_at_rest(alice)


def test_boarding_deposit_is_returned_through_rounds_without_waiting_for_its_timelock(world, alice):
    world.chain.auto_mine = True
    (kept,) = alice.grant(20_000)
    back = alice.return_deposit(alice.deposit(50_000), SHOP)
    assert back.wait(20).status == "successful"
    assert paid_onchain(world, SHOP) == 50_000
    assert [vtxo.outpoint for vtxo in alice.vtxos()] == [kept]
    assert_at_rest(alice)


def test_deposit_that_the_operator_refuses_is_returned_after_its_timelock(world, alice):
    world.operator.configure(utxo_max_amount=10_000)
    deposit = alice.deposit(50_000)
    mine(world, alice)
    alice.cancel(alice.return_deposit(deposit, SHOP))
    assert alice.balance().boarding == 50_000
    back = alice.return_deposit(deposit, SHOP)
    assert "timelock" in back.wait().waiting_for
    world.advance(91 * DAY)
    alice.sync()
    mine(world, alice)
    assert paid_onchain(world, SHOP) == 50_000 - back.result(0).fee
    assert_at_rest(alice)


def test_return_fails_if_its_deposit_is_dropped(world, alice):
    deposit = alice.deposit(50_000)
    back = alice.return_deposit(deposit, SHOP)
    back.wait()
    world.chain.evict(deposit.txid)
    alice.sync()
    with pytest.raises(OperationFailed, match="no deposit"):
        back.result(0)
    assert_at_rest(alice)
