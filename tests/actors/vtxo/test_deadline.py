"""Unattended nodes whose coin is held by other work as its expiry comes."""

from dataclasses import replace

import pytest

from arknode import Policy
from arknode.adapters.transport import Request
from arknode.protocol.outpoint import Outpoint
from arknode.sim.transport import Fault
from arknode.storage.ancestry import exit_path
from tests.actors.exit.scenes import FEE_COIN
from tests.books import DAY, assert_at_rest, assert_audited, outside_address, paid_onchain
from tests.probes import events, stored, warned

pytestmark = pytest.mark.rule("V8")

HOUR = 3_600
QUIET = Policy(chain_poll_seconds=300, indexer_poll_seconds=3_600)


@pytest.fixture
def alice(world):
    node = world.wallet("alice", policy=QUIET)
    node.deposit(FEE_COIN, onchain=True)
    return node


@pytest.fixture
def payee(world):
    bob = world.wallet("bob", policy=QUIET)
    address = bob.address()
    bob.close()
    return address


def cut(node, *paths):
    node.process.intercept = lambda seen: (
        Fault.LOSE if isinstance(seen, Request) and any(p in seen.path for p in paths) else None
    )


def live(world, until, done=lambda: False):
    """No call is made on the node, and no timer of its is ever late by a block."""
    while world.now < until and not done():
        world.advance(590)
        world.run(2)


def near_expiry(world, node):
    """Gives its expiry."""
    expiry = min(vtxo.expires_at for vtxo in node.vtxos())
    world.advance(expiry - world.now - 6 * HOUR - 300)
    world.run(2)
    return expiry


def reach_chain(world, node, txid):
    expiry = near_expiry(world, node)
    live(world, expiry - 2 * HOUR, lambda: world.chain.confirmations(txid))
    assert world.chain.confirmations(txid)


def finish_exits(world, node):
    live(world, world.now + HOUR)
    world.advance(DAY)
    for _ in range(4):
        world.chain.mine(3)
        world.advance(HOUR)
        world.run(5)
    assert node.exits() == []


def assert_all_on_chain(world, node, worth):
    """Less the fees that history shows."""
    fees = sum(movement.fee for movement in node.history(status="successful"))
    real = sum(world.chain.coin(Outpoint(c.outpoint)).output.amount for c in node.onchain_coins())
    assert node.balance().total == real == worth + FEE_COIN - fees
    assert_audited(node)


def short_offboard(world, node, payee):
    world.operator.faults.short_output = True
    operation = node.offboard(outside_address(), all=True)
    world.run(1)
    cut(node, "offboard")
    world.operator.faults.clear()
    return operation


UNSIGNED = {
    "prepared payment": lambda world, node, payee: node.prepare(payee, 10_000),
    "offboard": short_offboard,
    "channel funding": lambda world, node, payee: node.operation(
        node.open_channel(world.wallet("hub", policy=QUIET).channel_keys(), 10_000).funding
    ),
}


@pytest.mark.rule("O2")
@pytest.mark.parametrize("holder", UNSIGNED)
def test_work_that_signed_nothing_is_cancelled_and_its_coin_renewed(world, alice, payee, holder):
    (coin,) = alice.grant(50_000)
    operation = UNSIGNED[holder](world, alice, payee)
    expiry = near_expiry(world, alice)
    assert operation.status == "pending"
    live(world, expiry - 5 * HOUR)

    (cancelled,) = events(alice, "cancelled")
    assert (cancelled.operation, cancelled.code) == (operation.id, "coin_expiring")
    assert coin in cancelled.message
    (renewed,) = alice.vtxos()
    assert (renewed.amount, alice.history(kind="exit")) == (50_000, [])
    assert renewed.expires_at > expiry + DAY
    assert_at_rest(alice)


def test_payment_prepared_before_an_absence_gives_up_its_expired_coin(world, alice, payee):
    alice.grant(50_000)
    prepared = alice.prepare(payee, 10_000)
    alice.process.kill()
    world.advance(8 * DAY)
    alice.process.start()
    world.run(60)
    assert (prepared.status, alice.balance().spendable) == ("cancelled", 50_000)


def test_payment_that_the_operator_never_takes_fails_and_its_coin_is_renewed(world, alice, payee):
    alice.grant(50_000)
    cut(alice, "/tx/submit")
    payment = alice.send(payee, 10_000)
    world.run(5)
    expiry = alice.vtxos()[0].expires_at
    world.advance(expiry - world.now - 7 * HOUR)
    world.run(900)
    assert (payment.status, payment.movement.problem.code) == ("failed", "coin_expiring")
    assert alice.vtxos()[0].expires_at > expiry + DAY
    assert alice.history(kind="exit") == []


def withheld_leave(world, node, payee):
    world.operator.faults.withhold_commitment = True
    operation = node.leave(outside_address(), all=True)
    assert world.run_until(lambda: world.operator.withheld)
    return operation


def withheld_offboard(world, node, payee):
    world.operator.faults.withhold_offboard = True
    operation = node.offboard(outside_address(), all=True)
    world.run(1)
    assert node.vtxos()[0].state == "forfeiting"
    return operation


@pytest.mark.rule("R10")
@pytest.mark.parametrize(
    "begin",
    [withheld_leave, withheld_offboard, lambda world, node, payee: node.send(payee, 10_000)],
    ids=["round", "offboard", "payment"],
)
def test_coin_exits_from_under_work_that_has_signed(world, alice, payee, begin):
    (coin,) = alice.grant(50_000)
    operation = begin(world, alice, payee)
    world.operator.stop()
    reach_chain(world, alice, coin.txid)
    finish_exits(world, alice)
    assert operation.status == "failed"
    assert_all_on_chain(world, alice, 50_000)
    assert_at_rest(alice)


@pytest.mark.rule("R10")
def test_late_commitment_and_its_forfeit_win_over_the_exit(world, alice, payee):
    (coin,) = alice.grant(50_000)
    leave = withheld_leave(world, alice, payee)
    world.operator.stop()
    reach_chain(world, alice, coin.txid)
    world.operator.start()
    world.operator.publish_withheld(world.operator.withheld[0].txid)
    finish_exits(world, alice)
    assert world.chain.outspend(coin).txid in world.operator.records.forfeits
    assert (leave.status, paid_onchain(world, outside_address())) == ("successful", 50_000)
    assert_all_on_chain(world, alice, 0)
    assert_at_rest(alice)


def unfinalized(world, node, payee, amount):
    """The operator may hold its checkpoints, and says nothing. Gives its whole signed path too."""
    cut(node, "/finalize")
    payment = node.send(payee, amount)
    world.run(5)
    world.operator.stop()
    assert payment.movement.stage == "committed"
    path = stored(node, lambda view: exit_path(view, payment.txid))
    return payment, [step.tx for step in path.values()]


def assert_paid_on_chain(world, node, payment, change):
    finish_exits(world, node)
    assert world.chain.confirmations(payment.txid)
    assert (payment.status, len(events(node, "sent"))) == ("successful", 1)
    assert_all_on_chain(world, node, change)
    assert_at_rest(node)


@pytest.mark.parametrize("exiting", [True, False], ids=["during our exit", "long before expiry"])
def test_published_checkpoint_is_answered_and_the_change_exits(world, alice, payee, exiting):
    (coin,) = alice.grant(50_000)
    payment, (*path, _) = unfinalized(world, alice, payee, 10_000)
    if exiting:
        reach_chain(world, alice, coin.txid)
    for tx in path:
        if not world.chain.confirmations(tx.txid):
            world.chain.mine_block([tx])
    assert_paid_on_chain(world, alice, payment, 40_000)


def test_signed_payment_of_several_coins_is_finished_on_chain(world, alice, payee):
    """Were the first coin swept alone, the operator could take the second by its checkpoint."""
    alice.grant(30_000)
    world.advance(2 * DAY)
    alice.grant(40_000)
    payment, _ = unfinalized(world, alice, payee, 45_000)
    reach_chain(world, alice, payment.txid)
    assert_paid_on_chain(world, alice, payment, 25_000)


def test_exit_by_hand_of_one_coin_of_a_signed_payment_finishes_the_payment(world, payee):
    alice = world.wallet("alice", policy=replace(QUIET, automatic_exit=False))
    alice.deposit(FEE_COIN, onchain=True)
    first, _ = alice.grant(30_000, 40_000)
    payment, _ = unfinalized(world, alice, payee, 45_000)
    alice.exit([first])
    live(world, world.now + 3 * HOUR, lambda: world.chain.confirmations(payment.txid))
    live(world, world.now + HOUR, lambda: payment.status == "successful")
    alice.exit([payment.movement.outputs[1]])
    assert_paid_on_chain(world, alice, payment, 25_000)


def test_one_payment_after_another_does_not_keep_the_change_from_its_exit(world, alice, payee):
    alice.grant(500_000)
    cut(alice, "/batch/")
    expiry = near_expiry(world, alice)
    while not alice.exits() and world.now < expiry - 2 * HOUR:
        if alice.balance().spendable:
            alice.send(payee, 1_000)
        world.run(20)
        live(world, world.now + 1_000, alice.exits)
    assert len(events(alice, "sent")) > 1
    assert alice.exits()


@pytest.mark.rule("V13")
def test_exit_that_lacked_a_fee_coin_starts_once_one_arrives(world):
    alice = world.wallet("alice", policy=QUIET)
    (coin,) = alice.grant(50_000)
    withheld_leave(world, alice, None)
    world.operator.stop()
    expiry = near_expiry(world, alice)
    live(world, expiry - 2 * HOUR)
    assert (len(warned(alice, "exit_declined")), len(alice.history(kind="exit"))) == (1, 1)
    world.chain.fund(alice.script(onchain=True), FEE_COIN)
    live(world, expiry - HOUR)
    assert world.chain.confirmations(coin.txid)
