"""Leaving with coins that expired while the node was off."""

import pytest

from arknode import FeeTooHigh, OperationFailed, Policy
from arknode.protocol.fees import FeePrograms
from arknode.protocol.outpoint import Outpoint
from tests.books import (
    DAY,
    assert_at_rest,
    assert_audited,
    outside_address,
    paid_onchain,
)

pytestmark = pytest.mark.rule("W3", "V14")


def expired(world, *amounts):
    node = world.wallet("alice", policy=Policy(automatic=False))
    coins = node.grant(*amounts)
    world.advance(8 * DAY)
    return node, coins


def test_operator_that_omits_the_payout_does_not_get_the_coin(world):
    alice, _ = expired(world, 80_000)
    world.operator.faults.omit_onchain_outputs = True
    with pytest.raises(OperationFailed, match="on-chain output"):
        alice.leave(outside_address(), all=True).result()
    alice.sync()
    assert alice.balance().spendable == 80_000
    assert_at_rest(alice)


def test_each_replacement_goes_where_its_coin_was_sent_and_one_cap_covers_both_batches(world):
    alice, (small, _, _) = expired(world, 2_000, 3_000, 80_000)
    world.operator.configure(fees=FeePrograms("100.0"))
    alice.sync()

    def leave(**more):
        return alice.leave(
            outside_address(), all=True, overrides={small: outside_address(2)}, **more
        )

    with pytest.raises(FeeTooHigh):
        leave(max_fee=599)
    assert alice.pending() == []
    assert leave(key="once", max_fee=600).result().fee == 600
    assert leave(key="once").status == "successful"
    assert [paid_onchain(world, outside_address(n)) for n in (1, 2)] == [82_600, 1_800]
    assert_at_rest(alice)


def test_leave_fails_with_its_recovery_and_keeps_the_coin(world):
    alice, _ = expired(world, 80_000)
    world.operator.faults.short_output = True
    with pytest.raises(OperationFailed):
        alice.leave(outside_address(), all=True).result()
    assert (alice.balance().recoverable, paid_onchain(world, outside_address())) == (80_000, 0)
    assert_at_rest(alice)


def test_leave_that_waits_for_its_recovery_outlives_a_restart(world):
    alice, coins = expired(world, 80_000)
    leave = alice.leave(outside_address(), all=True)
    assert_audited(alice)
    alice.process.restart()
    left = leave.result()
    assert list(left.inputs) == coins
    assert all(world.chain.coin(Outpoint(output)) for output in left.outputs)
    assert paid_onchain(world, outside_address()) == 80_000
    assert_at_rest(alice)
