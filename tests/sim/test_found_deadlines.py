"""A coin kept its batch's expiry after a published ancestor had started a shorter delay."""

from dataclasses import replace

import pytest

from arknode.actors.fraud import forest
from arknode.api.health import Level
from arknode.protocol.tx import Tx
from arknode.sim.run import HOUR
from arknode.storage.coins import VTXOS
from arknode.storage.expiry import is_cut_short
from arknode.storage.fraud import TOPS, WATCHED
from tests.actors.delegation.scenes import delegated
from tests.actors.exit.scenes import cheat, mine, pay, publish
from tests.books import assert_audited


def expose(world, payer, payee, last):
    """A stranger publishes its path as far as that role. Gives when the next step is too late."""
    cheat(world, payer, payee)
    path = payee.export_exit([max(payee.vtxos(), key=lambda coin: coin.amount).outpoint])
    count = max(n for n, each in enumerate(path, 1) if each.role == last)
    world.operator.stop()
    world.chain.auto_mine = False
    publish(world, path[:count])
    payee.sync()
    return path[count:], deadline_after(world, path[count - 1])


def deadline_after(world, step):
    settings = world.operator.settings
    delay = settings.checkpoint_delay if step.role == "checkpoint" else settings.exit_delay
    return world.chain.transaction(step.txid).block.time + delay


def alarms(node):
    return {alert.code for alert in node.health().alerts if alert.level is Level.CRITICAL}


@pytest.mark.parametrize("last", ["tree", "checkpoint"])
def test_a_coin_that_cannot_exit_is_critical_before_the_delay_ends(world, alice, bob, last):
    _, deadline = expose(world, alice, bob, last)
    (coin,) = bob.vtxos()
    assert coin.expires_at == deadline and bob.health().off_until < deadline
    world.advance(deadline - world.now - 5 * HOUR)
    mine(world, bob)
    assert "near_expiry" in alarms(bob)
    assert_audited(bob)


def test_a_refresh_saves_it_in_time(world, alice, bob):
    _, deadline = expose(world, alice, bob, "checkpoint")
    world.operator.start()
    world.chain.auto_mine = True
    world.advance(deadline - world.now - 20 * HOUR)
    assert world.run_until(lambda: bob.history(kind="refresh", status="successful"), 4 * HOUR)
    (coin,) = bob.vtxos()
    assert coin.amount == 100_000 and coin.expires_at > deadline + 100 * HOUR


def test_the_date_follows_the_path_on_chain_through_a_reorg(world, alice, bob):
    (payment,), deadline = expose(world, alice, bob, "checkpoint")
    world.chain.mine_block([Tx.from_hex(payment.hex)])
    bob.sync()
    assert bob.vtxos()[0].expires_at > deadline + 100 * HOUR
    world.chain.reorg(1, remine=False)
    world.chain.evict(payment.txid)
    mine(world, bob, blocks=2)
    assert bob.vtxos()[0].expires_at == deadline


def test_change_inherits_the_date(world, alice, bob):
    _, deadline = expose(world, alice, bob, "checkpoint")
    world.operator.start()
    pay(bob, carol := world.wallet("carol"), 30_000)
    mine(world, bob, carol)
    assert [coin.expires_at for coin in (*bob.vtxos(), *carol.vtxos())] == [deadline] * 2


def test_a_delegate_that_would_come_too_late_is_not_counted_on(world, alice, bob):
    delegated(world, bob, 50_000)
    _, deadline = expose(world, alice, bob, "tree")
    world.run(60)
    assert bob.health().off_until < deadline


def test_past_that_date_it_is_expired_but_its_batch_is_not(world, alice, bob):
    _, deadline = expose(world, alice, bob, "tree")
    (coin,) = bob.vtxos()
    world.advance(deadline - world.now + 2 * HOUR)
    mine(world, bob)
    with bob.process.store.read() as view:
        vtxo = VTXOS.need(view, coin.outpoint).vtxo
        assert is_cut_short(view, vtxo, world.now)
        assert not is_cut_short(view, vtxo, world.now + vtxo.lifetime)
    assert "expired" in alarms(bob)


def test_a_store_that_kept_no_blocks_asks_for_them(world, alice, bob, monkeypatch):
    place = forest.place

    def place_without_block(txn, txid, block):
        place(txn, txid, block)
        WATCHED.put(txn, txid, replace(WATCHED.need(txn, txid), block=None))

    with monkeypatch.context() as patch:
        patch.setattr(forest, "place", place_without_block)
        (payment,), deadline = expose(world, alice, bob, "checkpoint")
        mine(world, bob, blocks=8)
    with bob.process.store.read() as view:
        assert list(TOPS.keys(view)) == [payment.txid]
    assert bob.vtxos()[0].expires_at > deadline
    bob.process.restart()
    mine(world, bob)
    assert bob.vtxos()[0].expires_at == deadline
