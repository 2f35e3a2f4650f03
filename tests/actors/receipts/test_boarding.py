"""Boarding unasked, and boarding an amount."""

import pytest

from arknode import FeeTooHigh, InsufficientFunds, InvalidInput, KeyConflict, Policy, Refused
from tests.books import assert_at_rest, assert_audited


def test_policy_boards_deposits_old_and_new_and_warns_once_of_one_too_small(world, bob):
    bob.deposit(50_000)
    bob.close()
    bob = world.wallet("bob", policy=Policy(auto_board=True))
    bob.deposit(30_000), bob.deposit(20_000, onchain=True)
    world.operator.configure(utxo_min_amount=1_000)
    bob.sync()
    bob.deposit(900)
    world.run(1_500)
    balance = bob.balance()
    assert (balance.spendable, balance.boarding, balance.onchain) == (80_000, 900, 20_000)
    assert [event.code for event in bob.events() if event.kind == "warning"] == ["amount_too_low"]
    assert_at_rest(bob)


def test_amount_boards_from_the_onchain_wallet_once_across_a_restart(world, bob):
    bob.deposit(100_000, onchain=True)
    bob.deposit(7_000)
    quoted = bob.board(amount=40_000, fee_rate=2, dry_run=True).movement.fee
    world.chain.auto_mine = False
    started = bob.board(amount=40_000, fee_rate=2, key="k")
    assert started.wait().status == "pending"
    assert_audited(bob)
    bob.close(wait=False)
    bob = world.wallet("bob")
    world.chain.auto_mine = True
    world.chain.mine(1)
    done = bob.board(amount="40000", key="k").result()
    balance = bob.balance()
    assert (done.id, done.kind, done.fee) == (started.id, "board", quoted)
    assert (balance.spendable, balance.boarding, balance.onchain) == (
        40_000,
        7_000,
        60_000 - quoted,
    )
    assert bob.board(amount=40_000, key="k").id == started.id
    with pytest.raises(KeyConflict):
        bob.board(amount=41_000, key="k")
    assert_at_rest(bob)


def test_amount_that_could_not_board_is_refused_before_anything_is_paid(world, bob):
    deposit = bob.deposit(100_000, onchain=True)
    world.operator.configure(utxo_min_amount=1_000)
    bob.sync()
    for error, text, arguments in (
        (InsufficientFunds, "only boards whole", {"amount": 100_000}),
        (Refused, "under the minimum", {"amount": 999}),
        (FeeTooHigh, "over the cap", {"amount": 5_000, "max_fee": 10}),
        (InvalidInput, "not both", {"amount": 5_000, "deposits": [deposit]}),
        (InvalidInput, "goes with an amount", {"fee_rate": 2}),
    ):
        with pytest.raises(error, match=text):
            bob.board(**arguments)
    assert (len(bob.history()), bob.balance().onchain) == (1, 100_000)
