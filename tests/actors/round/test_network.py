import itertools

import pytest

from arknode.messages.round_state import Acked, Queued, TreeSigned
from arknode.sim.transport import Delivery, Fault
from tests.actors.round.scenes import (
    AMOUNT,
    REGISTER,
    assert_settled,
    batch_traffic,
    calls,
    failed_rounds,
    failure,
    phases,
    prepare,
    run_to,
    spoil,
    watch_total,
)
from tests.books import outside_address, paid_onchain
from tests.probes import warnings

FLOWS = ["board", "refresh", "leave"]


@pytest.mark.rule("R9", "R10", "FF10", "FF16")
@pytest.mark.parametrize("flow", FLOWS)
@pytest.mark.parametrize("fault", [Fault.LOSE, Fault.LOSE_REPLY, Fault.REPEAT, Fault.CUT])
def test_any_one_call_or_frame_can_go_wrong(world, alice, flow, fault):
    world.operator.configure(ban_threshold=1_000)
    totals, gone = watch_total(alice), AMOUNT if flow == "leave" else 0
    for victim in itertools.count(1):
        start, seen = prepare(alice, flow), []

        def intercept(subject, victim=victim, seen=seen):
            if batch_traffic(subject) and isinstance(subject, Delivery) == (fault is Fault.CUT):
                seen.append(subject)
                return fault if len(seen) == victim else None
            return None

        alice.process.intercept, before = intercept, alice.balance().total
        totals.clear()
        start().result()
        world.settle()
        assert_settled(alice, before - gone)
        assert totals <= {before, before - gone}
        assert paid_onchain(world, outside_address()) == gone * victim
        if len(seen) < victim:
            break
    assert victim > 4
    assert fault is Fault.CUT or not world.operator.records.convictions


@pytest.mark.rule("FF9")
def test_intent_is_registered_only_once_the_stream_is_open(world, alice):
    start = prepare(alice, "refresh")
    spoil(alice, "/v1/batch/events", Fault.DELAY, times=1_000)
    operation = start()
    world.run(0.5)
    assert calls(alice, REGISTER) == 0
    alice.process.intercept = None
    operation.result()
    assert failed_rounds(alice) == []


@pytest.mark.rule("FF9")
def test_batch_that_starts_before_the_registration_is_answered_is_joined(world, alice):
    def answer_late(proof, digest, register=alice.process.env.operator.register_intent):
        intent = register(proof, digest)
        world.devnet.tick()
        alice.process.listen()
        return intent

    alice.process.env.operator.register_intent = answer_late
    prepare(alice, "refresh")().result()
    assert (calls(alice, REGISTER), len(world.operator.records.batches)) == (1, 2)


@pytest.mark.rule("FF10")
@pytest.mark.parametrize("flow", ["board", "refresh"])
@pytest.mark.parametrize("cause", ["error", "crash"])
def test_orphaned_intent_is_resumed_or_replaced(world, alice, flow, cause):
    world.operator.configure(min_intents=2)
    world.operator.faults.error_after_register = cause == "error"
    operation = prepare(alice, flow)()
    while not world.operator.queued:
        alice.process.commit() or alice.process.listen() or alice.process.work()
    world.operator.faults.clear()
    if cause == "crash":
        alice.process.restart()
    operation.result()
    assert_settled(alice, AMOUNT)
    assert alice.balance().spendable == AMOUNT


@pytest.mark.rule("R7", "R9", "FF10")
def test_intent_that_no_batch_takes_times_out_and_frees_its_coins(world, alice):
    world.operator.faults.drop_intents = True
    operation = prepare(alice, "refresh")()
    world.run(59)
    assert (phases(alice), failed_rounds(alice)) == ([Queued], [])
    world.run(2)
    assert len(failed_rounds(alice)) == 1
    assert failure(operation).code == "round_timeout"
    assert_settled(alice, AMOUNT)


@pytest.mark.rule("R7")
def test_batch_that_falls_silent_is_given_two_minutes(world, alice):
    operation = prepare(alice, "refresh")()
    run_to(world, alice, TreeSigned)
    alice.process.intercept = lambda it: Fault.LOSE if isinstance(it, Delivery) else None
    world.run(119)
    assert phases(alice) == [TreeSigned]
    alice.process.intercept = None
    operation.result()
    assert [round.problem.code for round in failed_rounds(alice)] == ["round_timeout"]


@pytest.mark.rule("R7")
def test_events_of_other_batches_are_ignored(world, alice, bob):
    starts = [prepare(bob, "refresh"), prepare(alice, "refresh")]
    overheard = spoil(alice, "treeSigningStarted", None, times=9)
    first = starts[0]()
    run_to(world, bob, Acked)
    second = starts[1]()
    run_to(world, alice, Queued)
    assert first.result().txid != second.result().txid
    assert len(overheard) == 2
    assert failed_rounds(alice) == failed_rounds(bob) == []


@pytest.mark.rule("R9")
@pytest.mark.parametrize(("trouble", "seconds"), [("down", 1), ("mute", 5), ("hanging", 16)])
def test_unreachable_operator_fails_the_round_soon_and_clearly(world, alice, trouble, seconds):
    start = prepare(alice, "refresh")
    if trouble == "down":
        world.operator.stop()
    elif trouble == "mute":
        spoil(alice, REGISTER, Fault.LOSE, times=1_000)
    else:
        spoil(alice, "/v1/batch/events", Fault.DELAY, times=1_000_000)
    operation = start()
    world.run(seconds)
    assert operation.status == "failed"
    assert failure(operation).code == "operator_unreachable"
    assert_settled(alice, AMOUNT)


@pytest.mark.rule("R9")
@pytest.mark.parametrize("step", ["registration.Listen", "checks.check_tree"])
def test_round_that_keeps_crashing_frees_its_coins(world, alice, monkeypatch, step):
    world.expect_dead_letters("round/*")
    monkeypatch.setattr(f"arknode.actors.round.{step}", lambda *_: 1 / 0)
    assert failure(prepare(alice, "refresh")()).code == "actor_failed"
    assert "actor_failed" in warnings(alice)
    assert_settled(alice, AMOUNT)
