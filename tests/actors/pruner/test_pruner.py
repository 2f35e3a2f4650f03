from dataclasses import replace

import pytest

from arknode import Policy
from arknode.actors.pruner import actor
from arknode.messages.scanner import Halt
from arknode.storage.ancestry import ANCESTORS, COMMITMENTS, PRUNABLE, SPENDERS, exit_path
from arknode.storage.coins import ENDED_VTXOS
from arknode.storage.scanner import HALT
from arknode.storage.wallet import TIP
from tests.books import DAY, assert_at_rest, assert_audited

QUIET = Policy(automatic=False)


def stored(node, table=ANCESTORS):
    with node.process.store.read() as view:
        return set(table.keys(view))


def needed(node):
    with node.process.store.read() as view:
        return {txid for vtxo in node.vtxos() for txid in exit_path(view, vtxo.outpoint[:64])}


def wait(world, days, *nodes):
    world.advance(days * DAY)
    for node in nodes:
        node.sync()


def pay_back_and_forth(alice, bob, times):
    for payer, payee in [(alice, bob), (bob, alice)] * times:
        payer.send(payee.address(), all=True).result()
        payee.sync()


def test_spent_ancestry_stays_until_its_batch_expires_and_then_goes(world, alice, bob):
    alice.grant(50_000, 30_000, 20_000)
    pay_back_and_forth(alice, bob, 2)
    wait(world, 5, alice, bob)
    before, commitments = stored(bob), stored(bob, COMMITMENTS)
    alice.refresh(all=True).result()
    wait(world, 2, alice, bob)
    assert stored(bob) == before != set()
    assert stored(alice) > before

    wait(world, 1.5, alice, bob)

    assert stored(alice) == needed(alice) != set()
    assert stored(bob) == stored(bob, SPENDERS) == stored(bob, PRUNABLE) == set()
    assert stored(bob, COMMITMENTS) == commitments
    for node in (alice, bob):
        assert not node.sync(full=True).problems
        assert_at_rest(node)
        assert_audited(node)
    assert (alice.balance().total, bob.balance().total) == (100_000, 0)


def test_expired_coin_keeps_its_path_until_it_is_reclaimed(world, bob):
    alice = world.wallet("alice", policy=QUIET)
    _, spent = alice.grant(50_000, 30_000)
    alice.send(bob.address(), all=True, vtxos=[spent]).result()
    wait(world, 9, alice)
    assert stored(alice) == needed(alice)
    assert spent.txid not in stored(alice)
    assert_audited(alice)
    old = stored(alice)

    alice.refresh(all=True).result()
    wait(world, 2, alice)

    assert stored(alice) == needed(alice)
    assert stored(alice).isdisjoint(old)


def test_coin_that_a_reorg_could_give_back_keeps_its_path(world):
    alice = world.wallet("alice", policy=replace(QUIET, final_confirmations=100))
    (coin,) = alice.grant(50_000)
    alice.refresh(all=True).result()
    wait(world, 9, alice)
    assert coin in stored(alice, ENDED_VTXOS)
    assert coin.txid in stored(alice)

    world.chain.mine(100)
    alice.sync()
    wait(world, 2, alice)

    assert coin.txid not in stored(alice)


@pytest.mark.parametrize("doubt", ["a fast clock", "a halt"])
def test_nothing_goes_while_the_time_or_the_chain_is_in_doubt(world, bob, doubt):
    alice = world.wallet("alice", policy=QUIET)
    alice.grant(50_000)
    alice.send(bob.address(), all=True).result()
    before = stored(alice)
    if doubt == "a halt":
        with alice.process.store.write() as txn:
            HALT.put(txn, "", Halt(TIP.need(txn).header.block, ("00" * 32,)))
    else:
        alice.process.skew = 30 * DAY

    wait(world, 9 if doubt == "a halt" else 1, alice)

    assert stored(alice) == before


def test_pruning_goes_in_steps_and_survives_a_restart_after_each(world, bob, monkeypatch):
    monkeypatch.setattr(actor, "STEP", 2)
    alice = world.wallet("alice", policy=QUIET, batch_size=1)
    alice.grant(50_000)
    pay_back_and_forth(alice, bob, 2)
    alice.send(bob.address(), all=True).result()
    sizes = [len(stored(alice))]
    world.devnet.advance(9 * DAY)
    alice.process.restart()

    while alice.process.commit() or alice.process.work():
        if (size := len(stored(alice))) != sizes[-1]:
            sizes.append(size)
            assert_audited(alice)
            alice.process.restart()

    assert sizes[0] == 11
    assert sizes[-1] == 0
    assert len(sizes) > 5
