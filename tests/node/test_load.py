"""What a whole node does under a flood, and what it reads in a crowded wallet."""

import pytest

from arknode import InsufficientFunds, Refused
from arknode.actors.fraud import actor as fraud
from arknode.actors.rules import selection
from arknode.actors.runtime import delivery
from arknode.messages.coins import Purpose
from arknode.messages.errors import Overloaded
from arknode.messages.wallet import WALLET, NewAddress
from arknode.storage.coins import VTXOS
from arknode.storage.fraud import BELOW, CHANGED
from tests.books import assert_at_rest

SECONDS_A_COMMIT = 1


def test_round_is_signed_in_time_through_a_flood_that_would_outlast_it(world, monkeypatch):
    monkeypatch.setattr(delivery, "MAX_WRITES", 16)
    alice = world.wallet("alice")
    alice.grant(50_000, 30_000)
    dispatcher, refresh = alice.process.dispatcher, alice.refresh(all=True)
    dispatcher._max_mail = 600
    taken = []
    deadline = world.now + world.operator.settings.session_seconds

    while refresh.status == "pending":
        assert world.now < deadline
        with pytest.raises(Overloaded, match="try again later"):
            while True:
                taken.append(dispatcher.submit(WALLET, NewAddress(Purpose.ONCHAIN, True)))
        alice.process.commit()
        world.clock.advance(SECONDS_A_COMMIT)
        while alice.process.work() or alice.process.listen() or world.tick():
            pass

    assert refresh.status == "successful"
    assert [batch.failure for batch in world.operator.records.batches.values()] == ["", ""]
    monkeypatch.undo()
    assert dispatcher._mailboxes.backlog > 400, "the flood was still waiting"
    world.settle()
    assert len({future.get(timeout=0).lock.script for future in taken}) == len(taken)
    assert_at_rest(alice)


def test_crowded_wallet_pays_and_refuses_without_reading_every_coin(alice, bob, monkeypatch):
    monkeypatch.setattr(selection, "SHORTLIST", 4)
    alice.grant(*[1_000] * 200)
    (large,) = alice.grant(500_000)
    read, need = set(), VTXOS.need
    monkeypatch.setattr(VTXOS, "need", lambda view, key: read.add(key) or need(view, key))

    assert alice.send(bob.address(), 400_000, dry_run=True).movement.inputs == (large,)
    with pytest.raises(Refused, match="merge some"):
        alice.send(bob.address(), 690_000)
    with pytest.raises(InsufficientFunds, match="out of 700000 spendable"):
        alice.send(bob.address(), 700_001)

    assert 0 < len(read) < 150


def test_ancestors_of_many_arrivals_are_asked_for_together(alice):
    alice.grant(*[1_000] * 32)

    requests = alice.process.transports[0].requests
    assert alice.balance().spendable == 32_000
    assert 0 < sum(count for path, count in requests.items() if "virtualTx" in path) <= 6


def test_fraud_watch_takes_up_many_coins_over_several_turns(world, alice, monkeypatch):
    monkeypatch.setattr(fraud, "COINS_PER_TURN", 4)
    bob = world.wallet("bob", batch_size=1)
    alice.grant(50_000)
    alice.send([(bob.address(), 1_000)] * 10).result()
    world.settle()
    waiting = []

    def note():
        with bob.process.store.read() as view:
            waiting.append(CHANGED.count(view))

    bob.process.dispatcher.on_commit = note
    bob.sync()

    assert list(dict.fromkeys(waiting)) == [10, 6, 2, 0]
    with bob.process.store.read() as view:
        assert all(BELOW.has(view, f"{v.outpoint[:64]} {v.outpoint}") for v in bob.vtxos())
