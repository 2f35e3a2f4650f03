"""What many payments at once cost in requests and commits."""

from arknode.actors.runtime.turn import Batch
from arknode.messages.receiver import StreamNews
from tests.probes import requests


def test_coins_deep_in_one_tree_share_their_requests(world):
    bob = world.wallet("bob")
    before = requests(bob).copy()
    bob.grant(*[1_000] * 64)
    assert (bob.balance().spendable, bob.vtxos()[0].depth) == (64_000, 7)
    asked = [path for path in (requests(bob) - before).elements() if "/indexer/" in path]
    assert not [path for path in asked if path.endswith("/chain")]
    assert len(asked) < 16


def test_echo_of_our_own_payment_takes_no_turn(world, alice, bob, monkeypatch):
    alice.grant(100_000)
    to, run, heard = bob.address(), Batch.run, []
    world.settle()

    def noting(batch, actor, address, message, *rest):
        if isinstance(message, StreamNews):
            heard.extend(vtxo.amount for vtxo in message.event.vtxos)
        return run(batch, actor, address, message, *rest)

    monkeypatch.setattr(Batch, "run", noting)
    alice.send(to, 1_000).result()
    world.settle()
    assert heard == [1_000]
    assert (alice.balance().spendable, bob.balance().spendable) == (99_000, 1_000)
