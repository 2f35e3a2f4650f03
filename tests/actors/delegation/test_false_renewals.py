"""An operator that blames the delegate for a payment that it has in fact taken."""

from dataclasses import replace

import pytest

from arknode.sim.transport import Fault
from tests.actors.delegation.scenes import HOUR, delegated
from tests.books import assert_audited
from tests.probes import losing


@pytest.mark.rule("D7")
def test_payment_that_was_made_again_from_other_coins_is_never_finished_too(world, alice, bob):
    delegated(world, alice, 50_000, 50_000)
    records, lose = world.operator.records.vtxos, losing("/v1/tx/submit", Fault.LOSE_REPLY, 1)
    taken = {}

    def lie(subject):
        if lose.hits and not taken:
            taken.update((at, vtxo) for at, vtxo in records.items() if vtxo.spent)
            for at, vtxo in taken.items():
                records.put(at, replace(vtxo, ark_txid="", settled_by="ab" * 32))
        return lose(subject)

    alice.process.intercept = lie
    assert alice.send(bob.address(), 9_000).wait().status == "successful"
    ((kept, truth),) = taken.items()
    records.put(kept, truth)
    alice.sync(full=True)
    world.run(HOUR)
    assert bob.balance().total == 9_000
    assert len(alice.history(kind="send")) == 1
    assert alice.balance().total == 91_000
    assert [coin.outpoint for coin in alice.vtxos() if coin.dispute] == [kept]
    assert_audited(alice)
