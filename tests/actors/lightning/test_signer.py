"""A validating signer holds a swap to its limits, and lets its coins come home unattended."""

from dataclasses import replace

import pytest

from arknode.actors.effects import spending
from arknode.messages.errors import SignerWait
from arknode.messages.round import Output
from arknode.messages.transfer import LeafInput, Plan
from arknode.protocol.vhtlc import Path
from tests.actors.lightning.scenes import (
    ARRIVES,
    ASKED,
    FUNDS,
    HOUR,
    assert_refunded,
    assert_sound,
    lockups,
    pass_refund_time,
    stored,
    stuck,
    use,
)


@pytest.fixture
def cold(world):
    return world.signer("cold", max_payment=10_000, max_per_day=10_000)


@pytest.fixture
def hot(world, cold):
    node = world.wallet("hot", watch=cold.descriptor, signer=cold.connect())
    node.grant(FUNDS)
    return use(world, node)


def test_a_lockup_counts_with_its_fee_and_a_claim_is_free(world, cold, hot):
    swap = hot.lightning.invoice(ASKED)
    world.lightning.pay(swap.invoice)
    assert hot.lightning.wait(swap.id).status == "received"
    payment = hot.pay(world.lightning.invoice(10_000))
    world.run(5)
    (held,) = cold.held()
    assert [paid.amount for paid in held.payments] == [10_031]
    cold.decide(held.id)
    assert payment.result().preimage
    unapproved = hot.pay(invoice := world.lightning.invoice(20_000))
    assert world.run_until(lambda: unapproved.status == "failed", HOUR)
    assert lockups(world, hot, hot.lightning.swap(invoice)) == []
    assert_sound(hot, FUNDS + ARRIVES - 10_031)


def test_a_refund_is_signed_unattended_only_to_the_wallet(world, cold, hot, bob):
    payment, swap = stuck(world, hot, 9_000)
    it, env = stored(hot, swap), hot.process.env
    keys, leaves = ((it.own.owner, it.own.key),), it.deal.leaves
    coin = LeafInput(it.lockups[0].outpoint, 9_028, leaves, leaves[Path.REFUND], keys)
    home = Plan((), (Output(9_028, hot.script()),), env.operator.terms().checkpoint_script, (coin,))
    spending.for_submit(env, home)
    with pytest.raises(SignerWait, match="max_per_day"):
        spending.for_submit(env, replace(home, outputs=(Output(9_028, bob.script()),)))
    pass_refund_time(world, swap)
    assert_refunded(hot, payment)
