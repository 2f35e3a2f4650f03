"""Bugs that runs with mirrors, restores and no rescuing user have found."""

import re
from functools import partial

import pytest

from arknode import Node, Refused
from arknode.adapters.transport import Request
from arknode.sim.run import HOUR
from arknode.sim.transport import Fault
from tests.actors.exit.scenes import publish
from tests.books import DAY, assert_at_rest, outside_address


def test_two_operations_can_start_at_once_while_payments_wait_for_a_mirror(world, tmp_path):
    node = world.wallet("shop", mirror=tmp_path / "mirror", mirror_wait=True)
    first, second, third = node.grant(50_000, 50_000, 50_000)
    started = [
        node.refresh([first]),
        node.refresh([second]),
        node.leave(outside_address(), vtxos=[third]),
    ]
    assert [each.result().status for each in started] == ["successful"] * 3


def test_a_coin_on_chain_is_swept_although_the_operator_calls_it_spent(world, alice, bob):
    """A lost disk submitted a payment, and never signed its checkpoint."""
    alice.grant(50_000)
    alice.backup(world.directory / "copy")
    path = alice.export_exit()

    def lose_the_answer(seen):
        is_submit = isinstance(seen, Request) and seen.path == "/v1/tx/submit"
        return Fault.LOSE_REPLY if is_submit else None

    alice.process.intercept = lose_the_answer
    alice.send(bob.receive(), 20_000)
    assert world.run_until(lambda: bool(world.operator.records.unfinished))
    alice.process.kill()
    publish(world, path)
    world.settle()
    restored = world.wallet("copy")
    for _ in range(4):
        restored.sync()
        world.advance(DAY / 2)
    restored.sync()
    assert restored.balance().onchain == restored.balance().total > 49_000
    assert_at_rest(restored)


@pytest.mark.parametrize("waits", [True, False])
def test_a_restored_wallet_reaches_its_deposits_with_the_operator_gone(world, tmp_path, waits):
    lost = world.wallet("lost", mirror=tmp_path / "mirror", mirror_wait=waits)
    lost.deposit(50_000)
    world.run(1)
    lost.close()
    world.operator.stop()
    world.advance(91 * DAY)
    Node.restore_mirror(tmp_path / "mirror", world.directory / "new")
    node = world.wallet("new")
    assert node.sweep().result().status == "successful"
    pay = partial(node.spend_onchain, outside_address(), 20_000, key="order-7")
    if waits:
        assert pay().result().status == "successful"
    else:
        with pytest.raises(Refused, match="has caught up"):
            pay()


def test_health_offers_an_exit_for_an_expired_coin_that_nobody_has_swept(world, alice):
    (coin,) = alice.grant(50_000)
    alice.deposit(20_000, onchain=True)
    world.operator.stop()
    world.advance(8 * DAY)
    world.run(60)
    (alert,) = [each for each in alice.health().alerts if each.code == "expired"]
    alice.exit(re.findall(r"exit --vtxo ([^`]+)", alert.message))
    world.run(300)
    assert world.chain.confirmations(coin.txid)


def test_a_coin_whose_commitment_was_mined_late_exits_in_its_last_hours(world, alice):
    alice.deposit(20_000, onchain=True)
    (old,) = alice.grant(50_000)
    world.run(300)
    world.chain.auto_mine = False
    alice.refresh([old])
    world.run(120)
    world.clock.advance(14 * HOUR)
    world.chain.mine()
    world.chain.auto_mine = True
    deadline = world.now + world.operator.settings.batch_expiry
    world.run(300)
    (coin,) = alice.vtxos()
    assert coin.outpoint != old
    world.operator.stop()
    world.advance(deadline - world.now - 3 * HOUR)
    assert world.run_until(lambda: bool(world.chain.confirmations(coin.outpoint.txid)), 2 * HOUR)
