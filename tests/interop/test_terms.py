"""An operator's limits, its changes of key, and its expiry."""

import time

import pytest

from arknode import Node, Policy
from tests.books import DAY, assert_at_rest
from tests.interop.flows import board, confirm, mine_until, wait_for_spendable
from tests.interop.stack.process import wait_until

pytestmark = pytest.mark.interop


def test_stays_within_the_weight_limit(network, wallet):
    alice, bob = wallet(network), wallet(network)
    board(network, alice, 1_000_000)
    alice.send([(bob.address(), 6_000)] * 140).result(30)
    wait_for_spendable(bob, 840_000)

    renewal = confirm(network, bob, bob.refresh(all=True))
    assert len(renewal.inputs) == len(bob.vtxos()) == 140
    assert len(bob.history(kind="refresh")) > 1

    bob.send(alice.address(), 64 * 6_000).result(60)
    wait_for_spendable(alice, 160_000 + 64 * 6_000)


@pytest.mark.rule("FF15")
def test_moves_coins_off_a_deprecated_signer(network, wallet):
    alice = wallet(network)
    board(network, alice, 100_000)
    old_address, (old,) = alice.address(), alice.vtxos()
    network.rotate_signer(int(time.time()) + DAY)

    def moved():
        return [(coin.amount, coin.state) for coin in alice.vtxos() if coin != old] == [
            (100_000, "live")
        ]

    mine_until(network, [alice], moved, "the coin to move to the new signer")
    assert alice.address() != old_address
    assert alice.audit().ok


def test_restores_coins_and_history_from_the_words(network, wallet):
    alice, bob = wallet(network), wallet(network)
    board(network, alice, 100_000)
    for _ in range(10):
        address = bob.receive()
    alice.send(address, 30_000).result(30)
    wait_for_spendable(bob, 30_000)
    bob.send(alice.address(), 4_000).result(30)
    words = bob.mnemonic()
    bob.close()

    restored = wallet(network, words)
    restored.restore(timeout=60)
    wait_for_spendable(restored, 26_000)
    assert sorted(movement.amount for movement in restored.history()) == [-4_000, 30_000]
    assert restored.audit().ok


@pytest.mark.rule("FF14")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("arkd_settings", [{"ARKD_VTXO_TREE_EXPIRY": 512}], ids=["512s"])
def test_a_running_wallet_renews_and_a_stopped_one_recovers(arkd, wallet):
    """arkd's shortest expiry must really pass, so this takes nine minutes."""
    brief = Policy(min_batch_lifetime=512)
    running, stopped = wallet(arkd, policy=brief), wallet(arkd, policy=brief)
    board(arkd, running, 100_000)
    board(arkd, stopped, 50_000)
    (first,), (left,) = running.vtxos(), stopped.vtxos()
    stopped.close()

    def expired():
        time.sleep(5)
        arkd.mine()
        return time.time() > left.expires_at + 15

    wait_until(expired, "the batch to expire", 700)
    assert running.history(kind="refresh", status="successful")[0].automatic
    assert running.vtxos()[0].expires_at > first.expires_at

    with Node.open(stopped.directory, policy=brief, automatic=False) as stopped:
        assert stopped.balance().recoverable == 50_000
        confirm(arkd, stopped, stopped.refresh())
        assert stopped.balance().spendable == 50_000
        assert_at_rest(stopped)
