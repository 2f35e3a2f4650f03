"""A whole balance is paid out even if one payment cannot carry it."""

import pytest

from arknode import FeeTooHigh, OperationFailed, Policy, Refused
from arknode.actors.rules import inheritance
from arknode.protocol.fees import FeePrograms
from tests.books import assert_at_rest, assert_audited

COINS = (900_000, 80_000, 700, 600, 500, 400)
TOTAL = sum(COINS)
NARROW = Policy(max_inputs=4)


@pytest.fixture
def alice(world):
    node = world.wallet("alice", policy=NARROW)
    node.grant(*COINS)
    return node


@pytest.mark.parametrize("how", [{"all": True}, {"amount": TOTAL}])
def test_small_coins_are_merged_first_and_a_later_receipt_stays(alice, bob, how):
    payment = alice.send(bob.address(), key="sweep", **how)
    assert_audited(alice)
    alice.grant(7_000)

    assert payment.result().amount == -TOTAL
    assert alice.send(bob.address(), key="sweep", **how).id == payment.id
    bob.sync()
    assert (alice.balance().total, bob.balance().total) == (7_000, TOTAL)
    assert_at_rest(alice)


def test_the_fee_is_on_the_small_coins_alone_and_is_previewed_and_capped(world, alice, bob):
    world.operator.configure(fees=FeePrograms("amount * 0.01"))
    alice.sync()
    with pytest.raises(FeeTooHigh):
        alice.send(bob.address(), all=True, max_fee=21)
    for amount in (TOTAL, TOTAL - 500):
        with pytest.raises(Refused, match="merge some"):
            alice.send(bob.address(), amount)
    preview = alice.send(bob.address(), all=True, dry_run=True).movement
    assert alice.pending() == []

    paid = alice.send(bob.address(), all=True, max_fee=22).result()

    assert (paid.amount, paid.fee) == (preview.amount, preview.fee) == (-TOTAL, 22)
    books = alice.books.statement()
    assert (books.sent, books.fees, books.closing) == (TOTAL - 22, 22, 0)


def test_too_much_ancestry_is_shed_too(world, bob, monkeypatch):
    node = world.wallet("carol")
    for coin in node.grant(50_000, 9_000, 8_000):
        for _ in range(2):
            coin = node.send(bob.address(), 1_000, vtxos=[coin]).result().outputs[1]
    monkeypatch.setattr(inheritance, "MAX_ANCESTORS", 16)
    assert node.send(bob.address(), all=True).result().amount == -61_000
    assert len(node.history(kind="refresh")) == 1


def test_nothing_is_paid_if_the_merge_fails(world, alice, bob):
    world.operator.faults.short_output = True
    with pytest.raises(OperationFailed):
        alice.send(bob.address(), all=True).result()
    assert alice.balance().spendable == TOTAL
    assert_at_rest(alice)


def test_it_outlives_a_restart_while_it_waits(alice, bob):
    payment = alice.send(bob.address(), all=True)
    alice.process.restart()
    assert payment.result().amount == -TOTAL
    assert_at_rest(alice)
