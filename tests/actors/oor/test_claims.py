"""A payment that is too deep or too wide to verify is swapped in a round for one that is not."""

import pytest

from arknode import Policy
from arknode.protocol.fees import FeePrograms
from arknode.sim.transport import Fault
from tests.actors.round.scenes import REGISTER, amounts
from tests.books import DAY, SPREAD, assert_at_rest, assert_audited, crash_at_every_commit
from tests.probes import events, losing

pytestmark = pytest.mark.rule("O9")
NARROW = Policy(max_checkpoints=2)


def pay_widely(alice, address, inputs=3):
    return alice.send(address, all=True, vtxos=alice.grant(*[10_000] * inputs)).result()


def assert_credited(node, *expected):
    assert amounts(node) == sorted(expected)
    assert [event.amount for event in events(node, "received")] == list(expected)
    assert node.sync().problems == ()
    assert_at_rest(node)
    assert_audited(node)


def test_it_is_announced_once_verified_with_its_label_and_less_the_fee(world, alice):
    world.operator.configure(fees=FeePrograms("amount * 0.002"))
    bob = world.wallet("bob", policy=NARROW)
    world.chain.auto_mine = False
    pay_widely(alice, bob.receive("order-17"))
    world.run(30)
    (claim,) = bob.pending()
    assert (claim.kind, bob.balance().total, events(bob, "received")) == ("receive", 0, [])
    assert_audited(bob)
    world.chain.mine()
    world.run(60)
    assert_credited(bob, 29_940)
    assert (bob.history()[0].label, bob.history()[0].fee) == ("order-17", 60)
    assert len(world.operator.records.forfeits) == 1


def test_it_waits_until_the_operator_takes_it(world, alice):
    world.operator.configure(max_expiry_gap=world.operator.settings.batch_expiry - DAY)
    bob = world.wallet("bob", policy=NARROW)
    pay_widely(alice, bob.address())
    world.run(30)
    assert [claim.problem.code for claim in bob.pending()] == ["too_young"]
    world.advance(1.01 * DAY)
    world.run(60)
    assert_credited(bob, 30_000)


def test_a_claim_that_fails_is_tried_again(world, alice):
    bob = world.wallet("bob", policy=NARROW)
    bob.process.intercept = losing(REGISTER, Fault.LOSE)
    pay_widely(alice, bob.address())
    world.run(60)
    assert [claim.status for claim in bob.history()] == ["failed"]
    bob.process.intercept = None
    world.run(3_700)
    assert_credited(bob, 30_000)
    assert len(bob.history()) == 1


def test_a_restart_at_any_commit_credits_it_once(world, alice):
    world.operator.configure(ban_threshold=0)
    bob, paid = world.wallet("bob", policy=Policy(max_checkpoints=1), batch_size=1), []
    to = bob.address()

    def scene():
        bob.process.kill()
        paid.append(-pay_widely(alice, to, inputs=2).amount)
        bob.process.start()
        return bob

    def flow(node):
        assert world.run_until(lambda: node.balance().spendable == sum(paid), 4_000)

    def check(node, _):
        assert_credited(node, *paid)

    assert crash_at_every_commit(scene, flow, check, SPREAD) > 20
