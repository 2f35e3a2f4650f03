""" "Too young", "slow down" and "not until the next session" all mean later."""

from itertools import pairwise

import pytest

from arknode import Policy
from arknode.adapters.transport import Reply, Request
from arknode.devnet.operator.schedule import SessionSchedule
from arknode.messages.errors import FeeTooHigh
from arknode.protocol.fees import FeePrograms
from tests.actors.round.scenes import REGISTER, amounts, assert_settled, calls, expire, prepare
from tests.books import DAY, assert_audited, outside_address, paid_onchain

HOUR = 3_600
TO = outside_address()


@pytest.fixture(params=[True, False], ids=["details", "stripped"])
def gap(request, world):
    """The operator takes a coin once its batch is a day old."""
    most = world.operator.settings.batch_expiry - DAY
    world.operator.configure(max_expiry_gap=most, error_details=request.param)


def live_through(world, seconds, step=600):
    for _ in range(int(seconds // step)):
        world.advance(step - 20)
        world.run(20)


def slow_down(world, node, seconds, path="/v1/", wait=10.0):
    """Returns the times of the requests that were turned away."""
    until, refused = world.now + seconds, []

    def intercept(request):
        if isinstance(request, Request) and request.path.startswith(path) and world.now < until:
            refused.append(world.now)
            return Reply(429, b"error code: 1015", wait)
        return None

    node.process.intercept = intercept
    return refused


def old_and_young(world, node):
    (old,) = node.grant(300_000)
    world.advance(2 * DAY)
    return old, *node.grant(20_000)


def test_leave_goes_on_with_old_coins_and_says_when_the_young_follow(world, alice, gap):
    old, young = old_and_young(world, alice)
    first = alice.leave(TO, all=True, key="out").result()
    (later,) = alice.pending()
    assert (first.inputs, first.outcome, later.inputs) == ((old,), "partial", (young,))
    assert first.skipped[young].code == "too_young"
    assert later.id in first.skipped[young].message and "next try, at 20" in later.waiting_for
    assert (alice.balance().pending, calls(alice, REGISTER)) == (20_000, 2)
    alice.process.restart()
    assert_audited(alice)
    world.advance(1.01 * DAY)
    alice.operation(later.id).result()
    assert paid_onchain(world, TO) == 320_000
    assert alice.leave(TO, all=True, key="out").id == first.id
    assert_settled(alice, 0)


def test_one_cap_covers_what_goes_now_and_what_follows(world, alice, gap):
    world.operator.configure(fees=FeePrograms(onchain_output="200.0"))
    old_and_young(world, alice)
    alice.refresh(all=True).result()
    world.advance(0.01 * DAY)
    alice.cancel(alice.pending()[0].id)
    with pytest.raises(FeeTooHigh, match="400 sat"):
        alice.leave(TO, all=True, max_fee=399)


def test_refresh_that_waits_leaves_its_coin_spendable(world, alice, bob, gap):
    alice.grant(50_000)
    operation = alice.refresh(all=True)
    assert operation.wait().problem.code == "too_young"
    assert_audited(alice)
    alice.send(bob.address(), 1_000).result()
    world.advance(1.01 * DAY)
    assert operation.status == "cancelled"
    assert_settled(alice, 49_000)


def test_waiting_leave_can_be_cancelled(world, alice, gap):
    alice.grant(50_000)
    operation = alice.leave(TO, all=True)
    operation.wait()
    alice.cancel(operation)
    world.advance(1.01 * DAY)
    world.run(60)
    assert paid_onchain(world, TO) == 0
    assert_settled(alice, 50_000)


@pytest.mark.parametrize("amount", [10_000, None])
def test_payment_in_a_round_waits_and_takes_no_coin_that_came_later(world, alice, bob, gap, amount):
    alice.grant(50_000)
    operation = alice.send(bob.address(), amount, all=not amount, in_round=True)
    assert operation.wait().problem.code == "too_young"
    assert alice.balance().spendable == (50_000 if amount else 0)
    alice.grant(7_000)
    world.advance(1.01 * DAY)
    operation.result()
    bob.sync()
    assert amounts(bob) == [amount or 50_000]
    assert_settled(alice, 57_000 - (amount or 50_000))


@pytest.mark.parametrize("refresh_first", [False, True])
def test_operations_that_wait_for_one_coin_take_turns(world, alice, gap, refresh_first):
    alice.grant(500_000)
    world.chain.auto_mine = False
    calls = [lambda: alice.send(alice.address(), 1_000, in_round=True)] * 2
    calls.insert(0 if refresh_first else 2, lambda: alice.refresh(all=True))
    for call in calls:
        call().wait()
    for _ in range(3):
        world.advance(DAY + 600)
        world.run(300)
        world.chain.mine()
        alice.sync()
    assert [each.status for each in alice.history(kind="send")] == ["successful"] * 2
    assert alice.history(status="failed") == []
    assert_settled(alice, 500_000)


@pytest.mark.rule("V13")
def test_deep_young_coin_is_refreshed_once_old_enough_and_never_exits(world, bob, gap):
    alice = world.wallet("alice", policy=Policy(busy_payments=0))  # So that its change stays whole.
    alice.grant(5_000_000)
    alice.deposit(400_000, onchain=True)
    to = bob.address()
    bob.process.kill()
    for _ in range(95):
        alice.send(to, 1_000).result()
        world.run(2)
    assert calls(alice, REGISTER) == 1
    live_through(world, 1.05 * DAY, HOUR)
    assert [coin.depth for coin in alice.vtxos()] == [1]
    assert alice.exits(ended=True) == alice.history(status="failed") == []


@pytest.mark.rule("V8", "V13")
@pytest.mark.parametrize("leaving", [False, True])
@pytest.mark.parametrize("excuse", ["gap", "limit", "session"])
def test_no_later_outlasts_the_deadline(world, alice, excuse, leaving):
    alice.grant(500_000)
    alice.deposit(50_000, onchain=True)
    expiry = alice.vtxos()[0].expires_at
    expire(world, alice, 6.2)
    if excuse == "gap":
        world.operator.configure(max_expiry_gap=1)
    elif excuse == "limit":
        slow_down(world, alice, 9 * DAY, wait=500.0)
    else:
        world.operator.configure(schedule=SessionSchedule(30 * DAY, 600, int(expiry + DAY)))
    if leaving:
        alice.leave(TO, all=True)
    while not alice.exits():
        assert world.now < expiry - 4 * HOUR
        world.clock.advance(450)
        world.run(150)
    assert world.now > expiry - 6.1 * HOUR


@pytest.mark.parametrize("path", ["/v1/", "/v1/batch/registerIntent"])
@pytest.mark.parametrize("flow", ["board", "refresh", "leave"])
def test_slow_down_is_obeyed_and_is_no_failed_try(world, alice, flow, path):
    start = prepare(alice, flow)
    refused = slow_down(world, alice, 95, path)
    operation = start()
    world.run(50)
    assert operation.movement.waiting_for == ""
    world.run(20)
    assert "next try" in operation.movement.waiting_for
    operation.result()
    assert len(refused) > 5
    assert all(later - earlier >= 9.99 for earlier, later in pairwise(refused))


def test_payment_and_sync_wait_out_a_slow_down(world, alice, bob):
    alice.grant(50_000)
    refused = slow_down(world, alice, 25)
    operation = alice.send(bob.address(), 1_000)
    assert alice.sync().problems == ()
    operation.result()
    assert len(refused) == 3


def test_listing_that_needs_more_requests_than_the_limit_allows_still_ends(world, bob, monkeypatch):
    monkeypatch.setattr("arknode.actors.oor.receiving.SCRIPTS_PER_STEP", 1)
    for _ in range(30):
        bob.receive()
    world.settle()
    world.devnet.configure(operator_limit=10)
    assert bob.sync(full=True).problems == ()


@pytest.mark.rule("V13")
@pytest.mark.parametrize(("minutes_left", "trouble"), [(300, 3_600), (25, 60)])
def test_passing_trouble_starts_no_exit(world, alice, minutes_left, trouble):
    alice.grant(500_000)
    alice.deposit(50_000, onchain=True)
    alice.process.kill()
    world.advance(alice.vtxos()[0].expires_at - 60 * minutes_left - world.now)
    world.operator.stop()
    alice.process.start()
    world.run(trouble)
    world.operator.start()
    world.run(700)
    assert alice.exits(ended=True) == []
    assert alice.history(kind="refresh")[0].status == "successful"


@pytest.mark.parametrize("flow", ["board", "refresh", "leave"])
def test_operation_waits_for_the_next_session(world, alice, flow):
    start, opens = prepare(alice, flow), int(world.now + 2 * HOUR)
    world.operator.configure(schedule=SessionSchedule(4 * HOUR, 300, opens))
    alice.sync()
    operation = start()
    assert operation.wait().problem.code == "between_sessions"
    assert alice.operator_terms().next_session == opens
    assert_audited(alice)
    assert opens <= operation.result(3 * HOUR).updated_at < opens + 300


@pytest.mark.rule("V4", "V13")
def test_coin_is_refreshed_in_the_last_session_before_it_would_be_critical(world, alice):
    alice.grant(500_000)
    alice.deposit(50_000, onchain=True)
    expiry = alice.vtxos()[0].expires_at
    last = expiry - 50 * HOUR
    world.operator.configure(schedule=SessionSchedule(2 * DAY, 300, last - 4 * DAY))
    alice.sync()
    for opens in (last - 4 * DAY, last - 2 * DAY, last):
        assert alice.history(kind="refresh") == []
        world.advance(opens - 30 - world.now)
        world.run(300)
    assert [movement.status for movement in alice.history(kind="refresh")] == ["successful"]
