"""What waits for a mirror and what never does; and losing the disk after every commit."""

import itertools

import pytest

from arknode import InsufficientFunds, Refused
from arknode.sim.process import SteppedProcess
from arknode.sim.world import World
from arknode.storage.mirror import LATE_SECONDS
from tests.books import (
    DAY,
    EVERY_COMMIT,
    assert_at_rest,
    assert_audited,
    outside_address,
    paid_onchain,
)
from tests.node.mirrors import alerts, assert_current, lose_disk, mirrored, unmount

COIN, FEE_COIN, PAID = 50_000, 20_000, 6_000
"""Without it, fewer flows are tried, and the long ones only where their stage changes."""

PAYMENTS = {
    "ark": lambda node, to: node.send(to, PAID, key="k"),
    "round": lambda node, to: node.send(to, PAID, key="k", in_round=True),
    "offboard": lambda node, to: node.send_onchain(outside_address(), PAID, key="k"),
    "onchain": lambda node, to: node.spend_onchain(outside_address(), PAID, key="k"),
}


def funded(world, **options):
    node = mirrored(world, mirror_wait=True, **options)
    node.grant(COIN)
    node.deposit(FEE_COIN, onchain=True)
    assert_current(world, node)
    return node


@pytest.fixture
def alice(world):
    return funded(world)


def paid(world, bob):
    bob.sync()
    return bob.balance().total + paid_onchain(world, outside_address())


@pytest.mark.parametrize("kind", PAYMENTS)
def test_a_payment_waits_for_a_mirror_that_hangs(world, alice, bob, kind):
    alice.process.mirror_hangs = True
    payment = PAYMENTS[kind](alice, bob.address())
    world.run(45)
    alice.process.restart()
    world.run(45)
    assert (payment.status, paid(world, bob)) == ("pending", 0)
    assert payment.movement.problem.code == "mirror_behind"
    assert alerts(alice)["mirror_behind"].level == "critical"
    assert_audited(alice)
    alice.process.mirror_hangs = False
    assert payment.result(600).problem is None
    assert paid(world, bob) == PAID
    assert_at_rest(alice)


def test_nothing_is_finalized_before_the_mirror_has_its_change(world, alice, bob):
    payment = PAYMENTS["ark"](alice, bob.address())
    while payment.movement.stage != "committed":
        step_ahead_of_the_mirror(world, alice.process)
    world.run(60)
    assert paid(world, bob) == 0
    alice.process.mirror_hangs = False
    payment.result(600)
    assert paid(world, bob) == PAID


@pytest.mark.parametrize("kind", ["ark", "round"])
def test_a_waiting_payment_keeps_no_coin_from_its_refresh(world, alice, bob, kind):
    (old,) = alice.vtxos()
    mount = unmount(world)
    payment = PAYMENTS[kind](alice, bob.address())
    assert payment.wait(30).waiting_for == "the mirror"
    world.advance(old.expires_at - world.now - DAY // 2)
    assert world.run_until(lambda: alice.history(kind="refresh", status="successful"))
    assert (payment.status, paid(world, bob)) == ("pending", 0)
    mount()
    payment.result(600)
    assert paid(world, bob) == PAID


def test_with_the_mirror_away_a_payment_waits_or_is_refused_and_an_exit_goes(world, alice, bob):
    unmount(world)
    alice.receive()
    world.settle()
    with pytest.raises(InsufficientFunds):
        alice.send(bob.address(), 2 * COIN)
    for call in (PAYMENTS["offboard"], lambda node, to: node.prepare(to, PAID)):
        with pytest.raises(Refused, match="mount its disk") as refusal:
            call(alice, bob.address())
        assert refusal.value.code == "mirror_behind"
    assert alice.cancel(PAYMENTS["ark"](alice, bob.address())).status == "cancelled"
    assert exit_everything(world, alice) == COIN + FEE_COIN


def test_a_batch_goes_on_when_the_mirror_hangs_in_the_middle_of_it(tmp_path):
    def seconds(hangs):
        with World(tmp_path / str(hangs)) as world:
            world.operator.configure(session_seconds=60)
            alice, bob = funded(world), world.wallet("bob")
            payment, began = PAYMENTS["round"](alice, bob.address()), world.now
            assert world.run_until(lambda: payment.movement.stage == "submitted")
            alice.process.mirror_hangs = hangs
            assert payment.result(LATE_SECONDS).problem is None
            return world.now - began

    assert 4 < seconds(hangs=True) - seconds(hangs=False) <= 5


@pytest.mark.parametrize("kind", ["ark", "onchain"])
def test_a_start_under_a_fast_clock_holds_up_no_later_payment(world, alice, bob, kind):
    alice.process.skew = DAY / 4
    alice.process.restart()
    world.run(1)
    alice.process.skew = 0.0
    PAYMENTS[kind](alice, bob.address()).result(600)
    assert paid(world, bob) == PAID


def test_a_clock_set_back_lets_no_bump_past_a_mirror_that_hangs(world, alice, bob):
    alice.process.mirror_hangs = True
    for skew in (LATE_SECONDS / 2, 0.0):
        alice.process.skew = skew
        alice.process.restart()
        world.settle()
    payment = PAYMENTS["onchain"](alice, bob.address())
    world.run(45)
    alice.bump(payment.id, fee_rate=20)
    world.run(45)
    assert paid(world, bob) == 0
    alice.process.mirror_hangs = False
    payment.result(600)
    assert paid(world, bob) == PAID


def exit_everything(world, node):
    """Gives what it has on chain at the end, with the fees added back."""
    if node.vtxos():
        node.exit(all=True)
    for _ in range(4):
        world.run(45)
        world.advance(DAY // 2)
        world.run(45)
        if node.vtxos() and not node.exits():  # Change, of a payment that its payee published.
            node.exit(all=True)
        if not node.vtxos():
            break
    assert node.vtxos() == []
    exits = node.history(kind="exit", status="successful")
    return node.balance().onchain + sum(each.fee for each in exits)


def step_ahead_of_the_mirror(world, process):
    """One commit at most, of which the mirror hears only at the next call."""
    process.mirror_hangs = False
    while process.work_on_mirror():
        pass
    process.mirror_hangs = True
    if not world.step():
        world.clock.advance(max(0.001, world.next_deadline() - world.now))


def each_commit(tmp_path, start, every=EVERY_COMMIT, mirror_runs=False):
    """Worlds in which the disk is about to be lost, each one commit later than the last.

    The effects of that commit have gone out, and unless `mirror_runs` the mirror has not seen it.
    Without `every`, only the commits that move the operation to another stage count.
    """
    for count in itertools.count():
        with World(tmp_path / str(count)) as world:
            alice, bob = funded(world), world.wallet("bob")
            process, stage = alice.process, start(world, alice, bob)
            for _ in range(count):
                commits, before = process.commits, stage()
                while stage() == before and not (every and process.commits > commits):
                    step_ahead_of_the_mirror(world, process)
            process.mirror_hangs = not mirror_runs
            while SteppedProcess.work(process) or process.work_on_mirror():
                pass
            is_last = stage() == "successful"
            yield world, alice, bob
            if is_last:
                assert count > 0
                return


def stage_of(operation):
    return lambda: operation.movement.stage if operation.status == "pending" else operation.status


def paying(kind):
    return lambda world, alice, bob: stage_of(PAYMENTS[kind](alice, bob.address()))


def refreshing(world, alice, bob):
    return stage_of(alice.refresh(all=True))


def abandon(world, alice):
    """The operator finishes whatever it can without her, and then goes for good."""
    alice.process.kill()
    world.run(30)
    world.operator.stop()
    return lose_disk(world, alice)


@pytest.mark.parametrize("kind", ["ark", "round"] if EVERY_COMMIT else ["ark"])
def test_every_coin_exits_after_any_commit_of_a_payment(tmp_path, kind):
    outcomes = set()
    for world, alice, bob in each_commit(tmp_path, paying(kind), EVERY_COMMIT or kind == "ark"):
        alice.process.kill()
        world.run(30)
        if taken := paid(world, bob):  # He publishes it, so her old coin is of no use to her.
            bob.deposit(FEE_COIN, onchain=True)
            bob.exit(all=True)
            world.run(120)
        again = abandon(world, alice)
        assert exit_everything(world, again) == COIN + FEE_COIN - taken
        assert not taken or again.operation(key="k").movement.payments
        outcomes.add(taken)
    assert outcomes == {0, PAID}


def test_every_coin_exits_after_any_commit_of_a_refresh(tmp_path):
    for world, alice, _ in each_commit(tmp_path, refreshing):
        (refresh,) = alice.history(kind="refresh")
        again = abandon(world, alice)
        # An operator that is gone would not contest a forfeited coin, so ask which one exits.
        is_forfeited = bool(refresh.txid and world.chain.transaction(refresh.txid))
        world.run(45)
        (coin,) = again.vtxos()
        assert (coin.outpoint not in refresh.inputs) == is_forfeited
        assert exit_everything(world, again) == COIN + FEE_COIN


def test_every_coin_exits_after_any_commit_of_a_receipt(tmp_path):
    def receiving(world, alice, bob):
        bob.grant(COIN)
        bob.send(alice.receive("order"), PAID)
        return lambda: "successful" if alice.balance().spendable > COIN else "pending"

    for world, alice, _ in each_commit(tmp_path, receiving, every=True, mirror_runs=True):
        total = alice.balance().total
        again = abandon(world, alice)
        assert exit_everything(world, again) == total
    assert total == COIN + FEE_COIN + PAID


@pytest.mark.parametrize("kind", PAYMENTS if EVERY_COMMIT else ["ark"])
def test_no_key_pays_twice_after_any_commit(tmp_path, kind):
    for world, alice, bob in each_commit(tmp_path, paying(kind)):
        again = lose_disk(world, alice)
        world.run(30)
        again.sync()
        repeat = PAYMENTS[kind](again, bob.address())
        world.run(60)
        if repeat.status == "successful":
            assert paid(world, bob) == PAID
        else:
            assert paid(world, bob) <= PAID and repeat.movement.problem
    assert repeat.status == "successful"


def test_time_spent_stopped_is_not_held_against_the_mirror(world, alice, bob):
    alice.receive()
    alice.process.kill()
    world.run(10 * LATE_SECONDS)
    alice.process.start()
    assert PAYMENTS["offboard"](alice, bob.address()).result().status == "successful"


def test_pay_waits_as_send_does_and_a_fee_can_still_be_raised(world, alice, bob):
    world.chain.auto_mine = False
    stuck = PAYMENTS["onchain"](alice, "")
    txid = stuck.wait().txid
    world.run(5)
    mount = unmount(world)
    alice.receive()
    world.settle()
    assert alice.bump(stuck, fee_rate=20).wait().txid != txid
    assert world.chain.transaction(stuck.txid)
    payment = alice.pay(bob.address(), PAID)
    world.run(30)
    assert bob.balance().total == 0
    mount()
    payment.result(600)
    bob.sync()
    assert bob.balance().total == PAID


def test_a_bump_does_not_let_a_waiting_payment_out(world, alice, bob):
    alice.process.mirror_hangs = True
    payment = PAYMENTS["onchain"](alice, "")
    txid = payment.wait().txid
    alice.bump(payment, fee_rate=20)
    world.run(60)
    assert payment.txid != txid and paid(world, bob) == 0
