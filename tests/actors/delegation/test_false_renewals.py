"""An operator that tells of renewals which did not happen as it says."""

from dataclasses import replace

import pytest

from arknode.devnet.operator.faults import spoiled
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxIn
from arknode.sim.transport import Fault
from tests.actors.delegation.scenes import (
    assert_sound,
    delegated,
    due_at,
    hiding,
    renewals,
    renewed_while_off,
    until,
)
from tests.books import DAY
from tests.probes import losing


def blame_delegate(world, node):
    """The operator takes the next payment, and calls its coins renewed. Gives the truth."""
    records, lose = world.operator.records.vtxos, losing("/v1/tx/submit", Fault.LOSE_REPLY, 1)
    taken = {}

    def lie(subject):
        if lose.hits and not taken:
            taken.update((at, vtxo) for at, vtxo in records.items() if vtxo.spent)
            for at, vtxo in taken.items():
                records.put(at, replace(vtxo, ark_txid="", settled_by="ab" * 32))
        return lose(subject)

    node.process.intercept = lie
    return taken


@pytest.mark.rule("D7")
@pytest.mark.parametrize("finisher", ["itself", "a restored copy"])
def test_payment_is_not_made_again_on_the_word_that_its_coin_was_renewed(
    world, alice, bob, finisher
):
    delegate = delegated(world, alice, 50_000, 50_000)
    taken, words = blame_delegate(world, alice), alice.mnemonic()
    alice.send(bob.address(), 9_000)
    world.run(300)
    paid_meanwhile = bob.balance().total
    if finisher != "itself":
        alice.close()
    ((kept, truth),) = taken.items()
    world.operator.records.vtxos.put(kept, truth)
    if finisher != "itself":
        alice = world.wallet("heir", mnemonic=words, delegates=[delegate.key.hex()])
        alice.restore()
    alice.sync(full=True)
    world.run(180)
    assert (bob.balance().total, paid_meanwhile) == (9_000, 0)
    assert [each.status for each in alice.history(kind="send")] == ["successful"]
    assert_sound(alice, 91_000)


@pytest.mark.rule("D7")
def test_payment_is_not_made_again_while_any_coin_of_its_first_try_is_left(world, alice, bob):
    delegate = delegated(world, alice, 50_000)
    world.advance(2 * DAY)
    alice.grant(50_000)
    until(world, due_at(alice) - 5)
    assert world.run_until(lambda: delegate.requests("queued"), 120)
    payment = alice.send(bob.address(), 70_000)
    world.run(300)
    assert (payment.status, payment.movement.problem.code) == ("failed", "vtxo_already_spent")
    assert len(renewals(alice)) == 1 and bob.balance().total == 0
    assert_sound(alice, 99_500)


@pytest.mark.rule("D9", "D11")
@pytest.mark.parametrize("flaw", ["connector", "signature"])
def test_forfeit_that_proves_nothing_retires_no_coin(world, alice, flaw):
    delegate = delegated(world, alice, 100_000)
    (old,) = alice.vtxos()
    renewed_while_off(world, alice)
    delegate.kill()
    alice.process.restart()
    operator, txid = alice.process.env.operator, world.operator.records.vtxos[old.outpoint].spent_by
    real = operator.virtual_txs

    def bend(forfeit):
        if flaw == "connector":  # The owner's signature still holds.
            inputs = forfeit.tx.inputs[0], TxIn(Outpoint.of(old.outpoint.txid, 1))
            return replace(forfeit, tx=replace(forfeit.tx, inputs=inputs))
        entry = forfeit.inputs[0]
        bad = (replace(s, signature=spoiled(s.signature) + b"\x81") for s in entry.leaf_signatures)
        return forfeit.with_inputs({0: replace(entry, leaf_signatures=tuple(bad))})

    operator.virtual_txs = lambda *asked: {
        id: bend(psbt) if id == txid else psbt for id, psbt in real(*asked).items()
    }
    world.run(300)
    (coin,) = alice.vtxos()
    assert coin.outpoint == old.outpoint and "no proof" in coin.dispute and not renewals(alice)


@pytest.mark.rule("D9")
def test_one_leaf_answers_only_one_of_several_requests_for_the_same_outputs(world, alice):
    delegate = delegated(world, alice, 10_000, fee=0)
    for _ in range(4):
        alice.grant(10_000)
        alice.delegation.flush()
    due, old = due_at(alice), {coin.outpoint for coin in alice.vtxos()}
    script = alice.script()
    alice.process.kill()
    until(world, due + 600)
    world.run(120)
    made = [v for v in world.operator.records.vtxos.values() if not v.spent and v.script == script]
    assert len(made) == 5 and len({each.commitment for each in delegate.requests("renewed")}) == 1
    delegate.kill()
    alice.process.restart()
    hiding(alice, lambda row: None if row.outpoint == made[0].outpoint else row)
    world.run(300)
    (left,) = (coin for coin in alice.vtxos() if coin.outpoint in old)
    assert "does not hold the replacement" in left.dispute
    assert len(renewals(alice)) == 4 and alice.balance().total == 50_000
