"""The bounds on what a payer or an indexer can make a wallet take in, at their real values."""

from dataclasses import replace

import pytest

from arknode import Policy
from arknode.actors.oor import inbox
from arknode.actors.wallet import paying
from arknode.messages.operator import IndexedVtxo
from arknode.messages.receiver import RECEIVER, Hints
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from arknode.storage.receiver import INCOMING
from tests.adapters.arkade.samples import psbt, txid
from tests.probes import warnings

pytestmark = pytest.mark.rule("O9")


def test_payment_wider_than_the_limit_waits_for_a_higher_one_if_nothing_is_automatic(
    world, alice, monkeypatch
):
    bob = world.wallet("bob", policy=Policy(max_checkpoints=64, automatic=False))
    monkeypatch.setattr(paying, "MAX_CHECKPOINTS", 65)  # As another wallet might pay.
    coins = alice.grant(*[1_000] * 129)
    for spent in (coins[:64], coins[64:]):
        alice.send(bob.address(), all=True, vtxos=spent).result()
    bob.sync()
    world.run(30)
    (problem,) = bob.sync().problems
    assert (bob.balance().total, warnings(bob)) == (64_000, ["ancestry_too_large"])
    assert "more than 64 inputs (max_checkpoints)" in problem.message
    bob.process.policy = Policy(max_checkpoints=65)
    bob.process.restart()
    assert (bob.sync().problems, bob.balance().total) == ((), 129_000)


def test_widest_payment_that_arkd_admits_is_credited_and_exits(world, alice, bob, monkeypatch):
    monkeypatch.setattr(paying, "MAX_CHECKPOINTS", 100)
    world.operator.grant([TxOut(10_000, alice.script())] * 90, per_leaf=90)
    alice.sync()
    txid = alice.send(bob.address(), all=True).result().txid
    bob.deposit(500_000, onchain=True)
    assert [(coin.amount, coin.finality) for coin in bob.vtxos()] == [(900_000, "preconfirmed")]
    world.operator.stop()
    bob.exit(all=True)
    assert world.run_until(lambda: world.chain.transaction(txid), 6 * 3_600)


def claim(node, number):
    return IndexedVtxo(Outpoint.of(txid(number), 0), 1_000, node.script(), 1, 0)


def test_indexer_that_lists_ancestors_without_end_is_not_followed(world, bob):
    operator, fetched = bob.process.env.operator, []

    def virtual_txs(txids, token=""):
        fetched.extend(txids)
        return {each: psbt(int(each, 16) % 2**64 + 1) for each in txids}

    operator.virtual_txs = virtual_txs
    operator.ancestors = lambda *_: ([txid(10**6 + n) for n in range(3_001)], "")
    bob.process.ask(RECEIVER, Hints((claim(bob, 1),)))
    world.settle()
    with bob.process.store.read() as view:
        (incoming,) = INCOMING.values(view)
    assert incoming.problem.code == "ancestry_too_large" and len(fetched) < 10


def test_claims_beyond_1024_wait_on_disk_and_each_gets_its_turn(world, bob, monkeypatch):
    batches, take, first = [], inbox.take_due, claim(bob, 0)

    def noting(turn):
        check = take(turn)
        batches.extend([check.vtxos] if check else [])
        return check

    monkeypatch.setattr(inbox, "take_due", noting)
    claims = tuple(replace(first, outpoint=Outpoint.of(txid(n), 0)) for n in range(1_100))
    bob.process.ask(RECEIVER, Hints(claims))
    assert len(batches) == 1, "only one batch is open at a time"
    world.settle()
    assert max(map(len, batches)) == 128
    assert {each for batch in batches for each in batch} == set(claims)
    assert bob.balance().total == 0
