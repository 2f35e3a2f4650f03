"""Leaving with expired coins beside coins that are too young for a batch."""

import pytest

from tests.actors.wallet.test_recovering import expired
from tests.actors.wallet.test_refusals import refuse
from tests.books import DAY, assert_at_rest, assert_audited, outside_address, paid_onchain

TO = outside_address()


def expired_and_young(world, gap_is_known=True):
    alice, (old,) = expired(world, 80_000)
    world.operator.configure(max_expiry_gap=world.operator.settings.batch_expiry - DAY)
    (young,) = alice.grant(20_000)
    if gap_is_known:
        probe = alice.refresh([young])  # The operator tells of its gap only in a refusal.
        world.run(5)
        alice.cancel(probe)
    return alice, old, young


def wait_out_the_gap(world):
    world.advance(1.01 * DAY)
    world.run(60)


@pytest.mark.parametrize("gap_is_known", [False, True])
def test_young_coins_leave_with_the_recovered_ones(world, gap_is_known):
    alice, _, young = expired_and_young(world, gap_is_known)
    alice.leave(TO, all=True, key="out")
    world.run(60)
    alice.process.restart()
    assert_audited(alice)
    wait_out_the_gap(world)
    done = alice.operation(key="out").movement
    assert (paid_onchain(world, TO), alice.vtxos()) == (100_000, [])
    assert (done.status, done.skipped, young in done.inputs) == ("successful", {}, True)
    assert_at_rest(alice)


def test_young_coins_leave_though_the_recovery_is_refused(world):
    alice, old, young = expired_and_young(world)
    refuse(alice, old)
    alice.leave(TO, all=True, key="out")
    world.run(60)
    wait_out_the_gap(world)
    done = alice.operation(key="out").movement
    assert (done.outcome, done.inputs, list(done.skipped)) == ("partial", (young,), [old])
    assert paid_onchain(world, TO) == 20_000
    assert_at_rest(alice)


def test_a_cancel_frees_the_young_coins_too(world):
    alice, _, _ = expired_and_young(world)
    leave = alice.leave(TO, all=True)
    world.run(60)
    alice.cancel(leave)
    wait_out_the_gap(world)
    assert (paid_onchain(world, TO), alice.balance().spendable) == (0, 100_000)
    assert_at_rest(alice)
