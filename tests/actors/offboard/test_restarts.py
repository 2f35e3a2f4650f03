"""Steps that run twice, and processes that die."""

import itertools

import pytest

from arknode.actors.policy import Policy
from arknode.devnet.operator.errors import Code
from arknode.messages.offboard import (
    Broadcasting,
    Confirming,
    Preparing,
    Registering,
    Settled,
    Signing,
    Splitting,
    Wake,
    offboard_address,
)
from arknode.sim.world import World
from tests.actors.offboard.scenes import (
    TO,
    Wire,
    assert_paid_once,
    checkpoint,
    fee_on,
    reach,
    refusal,
)
from tests.books import (
    assert_at_rest,
    crash_at_every_commit,
    outside_address,
    paid_onchain,
    retried,
)

STEPS = [Registering, Preparing, Signing, Broadcasting, Confirming]
CALLS = dict(zip(STEPS, ("vtxos", "prepare", "finish", "lookup"), strict=False))


@pytest.mark.rule("F4")
@pytest.mark.parametrize(("phase", "following"), list(itertools.pairwise(STEPS)))
def test_each_step_run_twice_gives_the_same_checkpoint(tmp_path, phase, following):
    def after(runs):
        with World(tmp_path / str(runs), auto_mine=False) as world:
            node = world.wallet("alice", batch_size=1)
            node.grant(30_000, 20_000)
            operation = node.send_onchain(TO, 35_000)
            reach(node, operation, phase)
            step, wire = node.process.effects.pop(), Wire(node)
            for _ in range(runs):
                step()
            assert len(wire.times(CALLS[phase])) >= runs
            while node.process.commit():
                pass
            state = checkpoint(node, operation)
            assert_paid_once(node, operation, 35_000, left=15_000 - fee_on(35_000))
            return state

    once = after(1)
    assert type(once.phase) is following
    assert after(2) == once


@pytest.mark.rule("F4", "F9")
@pytest.mark.parametrize("phase", [Splitting, *STEPS, Settled])
def test_step_woken_twice_over_changes_nothing(tmp_path, phase):
    with World(tmp_path, auto_mine=False) as world:
        node = world.wallet("alice", batch_size=1)
        node.grant(50_000)
        operation = node.send_onchain(TO, 10_000)
        state = reach(node, operation, phase)
        for _ in range(2):
            node.process.ask(offboard_address(operation.id), Wake())
        assert checkpoint(node, operation) == state
        assert_paid_once(node, operation, 10_000, left=40_000 - fee_on(10_000))
        assert len(world.operator.records.offboards) == 1


@pytest.mark.rule("F4", "F9", "F10")
@pytest.mark.parametrize("flow", ["offboard", "send_onchain", "second attempt"])
def test_restart_after_every_commit_pays_once(world, flow):
    node = world.wallet("alice", batch_size=1, policy=Policy(indexer_poll_seconds=600))
    numbers = itertools.count(100)

    def scene():
        node.grant(30_000, 20_000)
        if flow == "second attempt":
            Wire(node).set(finish=[refusal(Code.OFFBOARD_UNKNOWN_SESSION)])
        return node

    def pay(node):
        to, total = outside_address(next(numbers)), node.balance().total
        if flow == "send_onchain":
            return to, total, retried(lambda: node.send_onchain(to, 35_000, key=to)).result()
        return to, total, retried(lambda: node.offboard(to, all=True, key=to)).result()

    def check(node, result):
        to, total, movement = result
        node.sync()
        paid = 35_000 if flow == "send_onchain" else 50_000 - fee_on(50_000)
        assert paid_onchain(world, to) == paid
        assert node.balance().spendable == total - paid - movement.fee
        assert not node.history(kind="spent_elsewhere")
        assert_at_rest(node)

    assert crash_at_every_commit(scene, pay, check) > 10


@pytest.mark.rule("FF16", "F9")
@pytest.mark.parametrize("whole", [True, False])
def test_each_sat_is_in_one_bucket_at_every_commit(world, whole):
    node = world.wallet("alice", batch_size=1)
    node.grant(30_000, 20_000)
    operation = node.offboard(TO, all=True) if whole else node.send_onchain(TO, 35_000)
    left, seen = 0 if whole else 15_000 - fee_on(35_000), []

    def observe():
        balance = node.balance()
        assert balance.total == sum(m.amount for m in node.history(status="successful"))
        assert not node.audit().unowned
        seen.append((balance.spendable, balance.pending))
        return False

    world.run_until(observe, 100)
    expected = [(0, 50_000), (left, 50_000 - left), (left, 0)]
    assert [key for key, _ in itertools.groupby(seen)] == list(dict.fromkeys(expected))
    assert operation.status == "successful"
