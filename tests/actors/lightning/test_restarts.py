"""Each ending, with a restart after every commit and with the reply to every call lost."""

import itertools
from functools import partial

import pytest

from arknode import NotRunning
from arknode.devnet.operator import Settings
from arknode.sim.transport import Fault, Request
from arknode.sim.world import World
from tests.actors.lightning.scenes import HOUR, assert_sound, lockups, stored, stuck, use
from tests.books import DAY

SATS, COST, GAIN = 1_000, 1_004, 997

# Each scene yields a test of whether its ending has begun, and then the balance that it ends with.


def pay(world, node):
    before, invoice = node.balance().total, world.lightning.invoice(SATS)
    yield lambda: True
    payment = retried(lambda: node.pay(invoice, key=invoice[-50:]))
    assert payment.result().preimage == world.lightning.payment(invoice).preimage
    assert len(lockups(world, node, node.lightning.swap(invoice))) == 1
    yield before - COST


def receive(world, node):
    before = node.balance().total
    yield lambda: True
    swap = retried(lambda: node.lightning.invoice(SATS, key=f"order at {before}"))
    world.lightning.pay(swap.invoice)
    assert node.lightning.wait(swap.id).status == "received"
    assert world.run_until(lambda: world.lightning.payment(swap.invoice).state == "settled")
    yield before + GAIN


def refund(world, node, expired=False):
    before, (payment, swap) = node.balance().total, stuck(world, node, before_fee(node))
    node.process.kill()
    world.clock.advance(swap.refund_at - world.now)
    world.chain.mine(6)
    node.process.restart()
    yield lambda: stored(node, swap).lockups[0].attempt
    assert world.run_until(lambda: payment.status == "failed", HOUR)
    assert payment.movement.problem.code == "swap_refunded"
    assert bool(lockups(world, node, swap)[0].settled_by) == expired
    yield before


def before_fee(node):
    """The invoice that takes its whole balance."""
    return node.balance().total * 997 // 1_000


ENDINGS = {
    "pay": (pay, 7 * DAY, "/v1/tx/finalize"),
    "receive": (receive, 7 * DAY, "/v1/tx/finalize"),
    "refund": (refund, 360 * DAY, "/v1/tx/finalize"),
    "recovery": (partial(refund, expired=True), 2 * DAY, "/v1/batch/tree/submitSignatures"),
}


@pytest.fixture(params=ENDINGS)
def ending(request, tmp_path):
    scene, lifetime, last_call = ENDINGS[request.param]
    with World(tmp_path, settings=Settings(batch_expiry=lifetime // 512 * 512)) as world:
        node = use(world, world.wallet("alice", batch_size=1))
        node.grant(100_000)
        yield node, partial(scene, world, node), last_call
        assert not world.unexpected_dead_letters()


def retried(call):
    while True:
        try:
            return call()
        except NotRunning:
            pass


def see_through(node, scene):
    total, process = next(scene), node.process
    process.crash_after(None)
    process.intercept = None
    assert process.world.run_until(lambda: not node.pending(), HOUR)
    assert node.balance().spendable == total


@pytest.mark.rule("LF1", "L7")
def test_it_ends_the_same_whatever_commit_the_node_dies_after(ending):
    node, play, _ = ending
    process = node.process
    for commits in itertools.count():
        scene = play()
        assert process.world.run_until(next(scene))
        restarts = process.restarts
        process.crash_after(commits, effects_run=True)
        see_through(node, scene)
        if process.restarts == restarts:
            break
    assert commits > 4
    assert_sound(node)


@pytest.mark.rule("LF1", "LF3")
def test_it_ends_the_same_whichever_reply_is_lost(ending):
    (node, play, last_call), lost = ending, []

    def lose_a_new_one(has_begun, runs, subject):
        if isinstance(subject, Request) and len(lost) == runs and has_begun():
            call = "/".join(part for part in subject.path.split("/") if len(part) < 20)
            if call not in lost and call.startswith(("/v1/", "/tx/")):
                lost.append(call)
                return Fault.LOSE_REPLY
        return None

    for runs in itertools.count():
        node.process.intercept = partial(lose_a_new_one, next(scene := play()), runs)
        see_through(node, scene)
        if len(lost) == runs:
            break
    assert last_call in lost
    assert_sound(node)
