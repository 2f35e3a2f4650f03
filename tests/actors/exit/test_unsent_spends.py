"""An urgent exit takes back the coins of a signed spend that nobody has sent."""

import pytest

from arknode import Refused
from arknode.protocol.tx import Tx
from arknode.sim.run import HOUR
from tests.actors.exit.scenes import finish, mine, strand
from tests.actors.exit.test_fee_coins import PAYEE
from tests.books import assert_at_rest, assert_audited, paid_onchain


def unsent(world, node, **how):
    """It holds the only fee coin. Returns the operation, and the transaction that its payee has."""
    strand(world, node, 100_000)
    payment = node.spend_onchain(PAYEE, 1_000, broadcast="never", **how)
    return payment, Tx.parse(payment.wait().raw_tx)


def near_deadline(world, node):
    world.advance(node.vtxos()[0].expires_at - world.now - 6 * HOUR)


def cancelling(world, node):
    payment, held = unsent(world, node)
    near_deadline(world, node)
    assert world.run_until(lambda: world.chain.mempool(), 3 * HOUR)
    world.run(1)
    return payment, held


def assert_exits_in_time(world, node):
    (coin,) = node.vtxos()
    for _ in range(4):
        mine(world, node)
        assert_audited(node)
        world.run(600)
    assert world.chain.confirmations(coin.outpoint[:64]) and world.now < coin.expires_at
    finish(world, node)
    assert node.balance().onchain > 147_000
    assert_at_rest(node)


def test_the_payment_fails_only_once_the_rival_is_final(world, alice):
    payment, _ = cancelling(world, alice)
    rival = payment.txid
    assert "needed_for_exit" in {event.code for event in alice.events()}
    with pytest.raises(Refused, match="may hold"):
        alice.reject(payment.id)
    mine(world, alice)
    assert payment.status == "pending" and "for an exit" in payment.movement.waiting_for
    assert_exits_in_time(world, alice)
    assert (payment.status, payment.movement.problem.code) == ("failed", "needed_for_exit")
    (fee,) = (each for each in alice.history() if each.txid == rival)
    assert -fee.amount == fee.fee == world.chain.transaction(rival).fee
    assert not paid_onchain(world, PAYEE)


@pytest.mark.parametrize("when", ["mempool", "reorg"])
def test_the_payee_s_copy_may_win_and_its_change_then_pays(world, alice, when):
    payment, held = cancelling(world, alice)
    rival = payment.txid
    if when == "reorg":
        mine(world, alice)
        world.chain.reorg(1, [rival], remine=False)
    world.chain.mine_block([held])
    mine(world, alice, blocks=6)
    assert (payment.status, payment.txid) == ("successful", held.txid)
    assert_exits_in_time(world, alice)
    assert payment.movement.amount == -1_000 - payment.fee
    assert paid_onchain(world, PAYEE) == 1_000


def test_a_rival_that_is_evicted_is_sent_again_and_can_be_raised(world, alice):
    payment, _ = cancelling(world, alice)
    world.chain.evict(rival := payment.txid)
    alice.process.restart()
    world.run(90)
    assert world.chain.transaction(rival)
    alice.bump(payment, fee_rate=3)
    assert_exits_in_time(world, alice)
    assert world.chain.confirmations(rival) and not paid_onchain(world, PAYEE)


def test_it_survives_a_restart_after_each_commit(world):
    node = world.wallet("alice", batch_size=1)
    payment, held = unsent(world, node)
    near_deadline(world, node)
    assert world.run_until(lambda: payment.txid != held.txid, 3 * HOUR)
    for commits in range(8):
        node.process.restart()
        for _ in range(commits):
            node.process.commit()
        assert_audited(node)
    world.run(60)
    assert_exits_in_time(world, node)
    assert payment.status == "failed"


@pytest.mark.parametrize("why", ["use_reserve", "built on", "asked for"])
def test_a_spend_that_keeps_its_coins(world, alice, why):
    payment, held = unsent(world, alice, use_reserve=why == "use_reserve")
    if why == "built on":
        alice.spend_onchain(PAYEE, 2_000, broadcast="never").wait()
    if why == "asked for":
        with pytest.raises(Refused):
            alice.exit(all=True)
    else:
        near_deadline(world, alice)
        assert world.run_until(
            lambda: "exit_declined" in {e.code for e in alice.events()}, 3 * HOUR
        )
    world.run(60)
    assert (payment.txid, world.chain.mempool()) == (held.txid, [])
