"""An exit that races the delegate's renewal of its coin, and loses to the forfeit."""

import pytest

from arknode import Unreachable
from tests.actors.delegation.scenes import (
    assert_sound,
    delegated,
    due_at,
    kinds,
    last_event,
    renewals,
    until,
)
from tests.books import assert_audited


def exits_while_unconfirmed(world, node):
    delegate = delegated(world, node, 100_000)
    (old,) = node.vtxos()
    node.deposit(50_000, onchain=True)
    until(world, due_at(node) - 5)
    world.chain.auto_mine = False
    assert world.run_until(lambda: delegate.requests("renewed"), 120)
    world.run(30)
    node.exit([old.outpoint])
    world.run(30)
    return old.outpoint


def cut_off(node):
    """From the operator's indexer, while the chain source still answers."""

    def refuse(*_):
        raise Unreachable("the indexer is down")

    node.process.env.operator.vtxos_at = refuse
    return lambda: delattr(node.process.env.operator, "vtxos_at")


def mine(world, *counts):
    for count in counts:
        world.chain.mine(count)
        world.run(90)


@pytest.mark.rule("D9", "D10")
@pytest.mark.parametrize("first", ["indexer", "chain"])
def test_it_is_one_renewal_and_no_receipt_whoever_tells_first(world, alice, first):
    old = exits_while_unconfirmed(world, alice)
    seen, mend = last_event(alice), cut_off(alice) if first == "chain" else lambda: None
    mine(world, 1, 1, 1, 10)
    assert world.chain.confirmations(world.chain.outspend(old).txid) > 6
    mend()
    world.run(300)
    assert not {"received", "spent_elsewhere"} & set(kinds(alice, seen))
    (renewal,), (fees,) = renewals(alice), alice.history(kind="spend_onchain")
    assert (renewal.amount, renewal.fee, renewal.inputs) == (-500, 500, (old,))
    assert [each.status for each in alice.history(kind="exit")] == ["failed"]
    assert_sound(alice, 149_500 - fees.fee)


@pytest.mark.rule("D11")
def test_forfeit_that_nobody_explains_for_a_day_takes_its_coin_out_of_the_balance(world, alice):
    old = exits_while_unconfirmed(world, alice)
    cut_off(alice)
    mine(world, 1, 1, 1, 10, 140)
    assert [coin.outpoint for coin in alice.vtxos()] == [old]
    mine(world, 4)
    assert not alice.vtxos()
    assert [each.amount for each in alice.history(kind="spent_elsewhere")] == [-100_000]
    assert_audited(alice)
