"""Bugs that the simulator found in payments whose parts end differently."""

import pytest

from arknode.messages.errors import Refused
from tests.actors.round.scenes import failure
from tests.actors.wallet.test_postponing import old_and_young
from tests.actors.wallet.test_recovering import expired
from tests.actors.wallet.test_refusals import refuse
from tests.books import DAY, assert_at_rest, assert_audited, outside_address, paid_onchain

TO = outside_address()


def gap_is_known(world, node):
    world.operator.configure(max_expiry_gap=world.operator.settings.batch_expiry - DAY)
    old, young = old_and_young(world, node)
    probe = node.refresh([young])  # The operator tells of its gap only in a refusal.
    world.run(5)
    node.cancel(probe)
    return old, young


def told(node, key):
    """What a host that follows the events, or reads history, learns of a key."""
    events = [event.kind for event in node.events() if event.key == key]
    return events, [each.status for each in node.history() if each.key == key]


@pytest.mark.parametrize("method", ["leave", "offboard"])
@pytest.mark.parametrize("refused", [0, 1])
def test_whole_coins_of_which_some_paid_have_not_failed(world, alice, method, refused):
    world.operator.configure(offboard=False)
    alice.sync()
    coins = dict(zip(alice.grant(20_000, 50_000), (20_000, 50_000), strict=True))
    bad, good = list(coins)[refused], list(coins)[1 - refused]
    refuse(alice, bad)
    done = getattr(alice, method)(TO, vtxos=list(coins), key="out").result()
    assert (done.outcome, done.inputs, done.problem) == ("partial", (good,), None)
    assert {coin: why.code for coin, why in done.skipped.items()} == {bad: "something_new"}
    assert [paid.amount for paid in done.payments] == [paid_onchain(world, TO)] == [coins[good]]
    assert world.chain.confirmations(done.txid)
    assert told(alice, "out") == ([done.kind.success_event], ["successful"])
    assert alice.balance().spendable == coins[bad]
    assert_at_rest(alice)


def test_whole_coins_of_which_none_paid_fail_once(world, alice):
    alice.grant(20_000, 50_000)
    first, second = (coin.outpoint for coin in alice.vtxos())
    refuse(alice, first)
    refuse_first = alice.process.intercept
    refuse(alice, second)
    refuse_second = alice.process.intercept
    alice.process.intercept = lambda seen: refuse_first(seen) or refuse_second(seen)
    assert failure(alice.leave(TO, all=True, key="out")).code == "something_new"
    assert (told(alice, "out"), paid_onchain(world, TO)) == ((["failed"], ["failed"]), 0)
    assert_at_rest(alice)


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_leave_has_not_ended_while_its_young_coins_may_follow(world, alice, cancelled):
    old, young = gap_is_known(world, alice)
    refuse(alice, old)
    leave = alice.leave(TO, all=True, key="out")
    world.run(60)
    alice.process.restart()
    assert_audited(alice)
    assert (told(alice, "out"), alice.balance().spendable) == (([], ["pending"]), 300_000)
    if cancelled:
        alice.cancel(leave.id)
    world.advance(1.01 * DAY)
    world.run(60)
    done = alice.operation(key="out").movement
    if cancelled:
        assert (done.status, paid_onchain(world, TO)) == ("cancelled", 0)
    else:
        assert (done.status, done.inputs, list(done.skipped)) == ("successful", (young,), [old])
        assert paid_onchain(world, TO) == 20_000
    assert_at_rest(alice)


def test_a_leave_is_not_cancelled_once_a_part_may_pay(world, alice):
    bad, good = alice.grant(20_000, 50_000)
    refuse(alice, bad)
    world.chain.auto_mine = False
    leave = alice.leave(TO, vtxos=[bad, good])
    world.run(60)
    with pytest.raises(Refused, match="too late"):
        alice.cancel(leave)
    world.chain.mine(6)
    assert leave.result().inputs == (good,)


def test_a_refused_cancel_leaves_the_young_coins_to_follow(world, alice):
    old, young = gap_is_known(world, alice)
    leave = alice.leave(TO, all=True)
    assert leave.result().inputs == (old,)
    with pytest.raises(Refused, match="too late"):
        alice.cancel(leave)
    assert [each.inputs for each in alice.pending()] == [(young,)]


def test_a_leave_that_recovers_only_some_expired_coins_pays_with_those(world):
    alice, (bad, _) = expired(world, 20_000, 50_000)
    refuse(alice, bad)
    done = alice.leave(TO, all=True).result()
    assert (done.outcome, list(done.skipped)) == ("partial", [bad])
    assert paid_onchain(world, TO) == 50_000
