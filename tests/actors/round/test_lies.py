import json
import re
from dataclasses import replace

import pytest

from arknode.actors.policy import Policy
from arknode.actors.wallet import recovering, settling
from arknode.adapters.sse import Frame
from arknode.devnet.operator import session
from arknode.messages.coins import ExitTrigger
from arknode.messages.round_state import Queued
from arknode.messages.vtxo import ForceExit
from arknode.protocol.psbt import Psbt
from arknode.sim.transport import Delivery, Fault
from arknode.storage.ancestry import ANCESTORS
from arknode.storage.coins import VTXOS
from tests.actors.round.scenes import (
    AMOUNT,
    FORFEITS,
    amounts,
    assert_settled,
    batch_traffic,
    calls,
    expire,
    failed_rounds,
    failure,
    prepare,
    relay,
    run_to,
)
from tests.books import outside_address, paid_onchain
from tests.probes import rows, warnings

pytestmark = pytest.mark.rule("R8")
TREE_LIES = {
    "unsafe_expiry": "unsafe_expiry",
    "misstated_expiry": "tree_key_mismatch",
    "foreign_tree": "foreign_tree",
    "wrong_batch_script": "tree_key_mismatch",
    "short_output": "output_missing",
    "missing_tree_signature": "tree_signature_missing",
    "bad_tree_signature": "tree_signature_invalid",
}
LIES = [
    *((flow, *lie) for flow in ("board", "refresh") for lie in TREE_LIES.items()),
    ("board", "omit_deposits", "deposit_missing"),
    ("refresh", "unrelated_connector", "foreign_connector"),
    ("leave", "unrelated_connector", "foreign_connector"),
    ("leave", "omit_onchain_outputs", "onchain_output_missing"),
    ("leave", "short_output", "onchain_output_missing"),
]


@pytest.mark.rule("R9", "G11", "FF11")
@pytest.mark.parametrize(("flow", "lie", "code"), LIES)
def test_lying_operator_gets_no_signature(world, alice, flow, lie, code):
    start = prepare(alice, flow)
    balance, ancestors = alice.balance(), rows(alice, ANCESTORS)
    setattr(world.operator.faults, lie, True)
    error = failure(start())
    assert error.code == code
    assert [round.problem.message for round in failed_rounds(alice)] == [error.message]
    assert calls(alice, FORFEITS) == 0
    assert (alice.balance(), rows(alice, ANCESTORS)) == (balance, ancestors)
    assert_settled(alice, AMOUNT)

    world.operator.faults.clear()
    start().result()


def replay_last_batch(node, old_coin, new_coin, events):
    """Answer the node's next acknowledgement with the commitment and connectors of `events`."""

    def intercept(subject):
        name = batch_traffic(subject)
        if name not in ("treeTx", "batchFinalization"):
            return None
        body = json.loads(events[name].replace(old_coin.encode(), new_coin.encode()))
        body[name]["id"] = json.loads(subject.frame.data)[name]["id"]
        return Frame(json.dumps(body).encode())

    node.process.intercept = intercept


@pytest.mark.parametrize("first_payer", ["alice", "bob"])
@pytest.mark.parametrize("connector", [True, False])
def test_commitment_that_paid_the_same_address_before_is_refused(
    world, alice, first_payer, connector
):
    payer, events = alice if first_payer == "alice" else world.wallet("bob"), {}

    def record(subject):
        if isinstance(subject, Delivery):
            events[batch_traffic(subject)] = subject.frame.data

    payer.process.intercept = record
    (old_coin,) = prepare(payer, "leave")().result().inputs
    start, sent = prepare(alice, "leave"), calls(alice, FORFEITS)
    replay_last_batch(alice, old_coin, alice.vtxos()[0].outpoint if connector else old_coin, events)
    assert failure(start()).code == "commitment_replayed"
    assert calls(alice, FORFEITS) == sent
    assert_settled(alice, AMOUNT)


@pytest.mark.rule("R10")
def test_indexer_cannot_settle_a_leave_with_an_old_commitment(world, alice, bob):
    old = prepare(bob, "leave")().result().txid
    start = prepare(alice, "leave")
    world.operator.faults.withhold_commitment = True
    operation = start()
    assert world.run_until(lambda: world.operator.withheld)
    coin, vtxos = alice.vtxos()[0].outpoint, world.operator.records.vtxos
    vtxos.put(coin, replace(vtxos[coin], spent=True, settled_by=old))
    world.run(100)
    assert (operation.status, amounts(alice)) == ("pending", [AMOUNT])


@pytest.mark.rule("V14", "FF14")
def test_expired_coin_leaves_promptly_although_its_batch_outruns_our_checks(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    start = prepare(alice, "leave")
    expire(world, alice)
    alice.sync()
    operation = start()
    world.run(5)
    assert (operation.status, paid_onchain(world, outside_address())) == ("successful", AMOUNT)
    assert_settled(alice, 0)


@pytest.mark.rule("V14", "R10")
def test_leave_of_an_expired_coin_never_fails_once_the_operator_has_shown_a_commitment(
    world, monkeypatch
):
    """It needs no signature of ours, so the operator can publish it after calling it failed."""
    monkeypatch.setattr(recovering, "leave", settling.leave)  # As for a coin too small to recover.
    alice = world.wallet("alice", policy=Policy(automatic=False))
    start = prepare(alice, "leave")
    expire(world, alice)
    alice.sync()
    world.operator.faults.withhold_commitment = True

    def lose_our_check(subject):
        return Fault.LOSE if re.search("/tx/[0-9a-f]{64}", getattr(subject, "path", "")) else None

    alice.process.intercept = lose_our_check
    operation = start()
    world.run(1_800)
    assert operation.status == "pending"
    alice.process.intercept = None
    world.operator.publish_withheld(world.operator.withheld[-1].txid)
    world.run(1_800)
    assert (operation.status, paid_onchain(world, outside_address())) == ("successful", AMOUNT)


@pytest.mark.parametrize("flow", ["refresh", "leave"])
def test_one_output_cannot_answer_two_rounds(world, alice, monkeypatch, flow):
    def stingy(context, intents, *rest, plan=session.plan_batch):
        first, *others = intents
        cosigners = tuple(key for intent in intents for key in intent.cosigners)
        unpaid = [replace(each, offchain_outputs=(), onchain_outputs=()) for each in others]
        return plan(context, [replace(first, cosigners=cosigners), *unpaid], *rest)

    monkeypatch.setattr(session, "plan_batch", stingy)
    world.operator.configure(min_intents=2)
    starts = [prepare(alice, flow), prepare(alice, flow)]
    first = starts[0]()
    run_to(world, alice, Queued)
    operations = [first, starts[1]()]
    world.run(200)
    (refused,) = (each for each in operations if each.status == "failed")
    assert failure(refused).code in ("output_claimed", "onchain_output_missing")
    assert_settled(alice, 2 * AMOUNT - paid_onchain(world, outside_address()))


def test_operator_that_only_ever_starts_batches_cannot_hold_the_coins(world, alice):
    def intercept(subject):
        return Fault.LOSE if batch_traffic(subject) in ("/v1/batch/ack", "batchFailed") else None

    start = prepare(alice, "refresh")
    alice.process.intercept = intercept
    assert "finishes none" in failure(start()).message
    assert_settled(alice, AMOUNT)


def test_coin_taken_without_a_forfeit_can_still_exit_after_a_reorg(world, alice):
    (coin,) = alice.grant(AMOUNT)
    world.chain.auto_mine = False
    world.operator.configure(rebroadcast=False)
    world.operator.records.vtxos.put(coin, replace(world.operator.records.vtxos[coin], swept=True))
    operation = alice.refresh([coin])
    operation.wait()
    world.chain.mine()
    txid = operation.result().txid
    assert calls(alice, FORFEITS) == 0

    world.chain.reorg(1, [txid])
    alice.sync()
    assert [vtxo.outpoint for vtxo in alice.vtxos()] == [coin]
    assert not rows(alice, VTXOS)[coin].vtxo.swept
    assert relay(alice, coin, ForceExit(ExitTrigger.MANUAL)).accepted == (coin,)


@pytest.mark.parametrize("empty_leaves", [False, True])
def test_branch_that_nodes_would_not_relay_is_reported(world, alice, bob, empty_leaves):
    world.operator.configure(min_intents=2, empty_leaves=empty_leaves)
    starts = [prepare(alice, "refresh"), prepare(bob, "leave")]
    ours, theirs = (start() for start in starts)
    assert ours.result().txid == theirs.result().txid
    assert ("unrelayable_branch" in warnings(alice)) == empty_leaves
    assert ("refresh them" in ours.movement.note) == empty_leaves
    assert (amounts(alice), warnings(bob)) == ([AMOUNT], [])


def test_commitment_cannot_change_after_the_tree_is_signed(world, alice):
    def intercept(subject):
        if batch_traffic(subject) != "batchFinalization":
            return None
        body = json.loads(subject.frame.data)["batchFinalization"]
        psbt = Psbt.from_base64(body["commitmentTx"])
        body["commitmentTx"] = replace(psbt, tx=replace(psbt.tx, locktime=1)).to_base64()
        return Frame(json.dumps({"batchFinalization": body}).encode())

    alice.process.intercept = intercept
    assert failure(prepare(alice, "board")()).code == "commitment_changed"
    assert calls(alice, FORFEITS) == 0
