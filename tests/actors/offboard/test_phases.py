"""Every rejection, error and lost reply on the way from locked coins to a broadcast."""

from dataclasses import replace
from itertools import pairwise

import pytest

from arknode import OperationFailed, Refused
from arknode.adapters.transport import Reply
from arknode.devnet.operator.errors import Code, Status
from arknode.messages.offboard import Failed, Preparing, Registering, Signing
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
from tests.actors.offboard.scenes import (
    TO,
    Wire,
    assert_locked,
    assert_paid_once,
    checkpoint,
    deny,
    fee_on,
    reach,
    refusal,
    rewrite,
    states,
)
from tests.actors.offboard.test_confirming import double_spend
from tests.books import assert_at_rest

PAYOUT = 50_000 - fee_on(50_000)
CHANGE = 40_000 - fee_on(10_000)
UNSPENT = [
    Code.OFFBOARD_ADDRESS_BLOCKED,
    Code.OFFBOARD_FEE_RATE_STALE,
    Code.OFFBOARD_AMOUNT_MISMATCH,
]
INCONCLUSIVE = [Code.OFFBOARD_INPUT_NOT_SPENDABLE, Code.OFFBOARD_INPUT_COUNT, Status.NOT_FOUND]


@pytest.fixture
def wire(alice):
    alice.grant(30_000, 20_000)
    return Wire(alice)


def assert_failed_whole(node, operation, code):
    with pytest.raises(OperationFailed) as caught:
        operation.result()
    assert caught.value.code == code
    assert (operation.movement.amount, operation.fee) == (0, 0)
    assert node.balance().spendable == 50_000
    assert_at_rest(node)


@pytest.mark.rule("F1", "F10", "FF16")
def test_start_locks_the_inputs_and_opens_one_movement(alice, wire):
    operation = alice.offboard(TO, all=True)
    assert {vtxo.holder for vtxo in alice.vtxos()} == {operation.id}
    assert_locked(alice, 50_000)
    assert [(m.id, m.amount) for m in alice.pending()] == [(operation.id, -50_000)]


@pytest.mark.rule("F4", "F10")
def test_rejected_split_fails_the_payment(alice, wire):
    wire.set(submit=refusal(Code.VTXO_BANNED))
    operation = alice.send_onchain(TO, 10_000)
    assert_failed_whole(alice, operation, "vtxo_banned")
    assert (operation.outputs, checkpoint(alice, operation)) == ((), None)


@pytest.mark.rule("F4")
def test_change_stays_locked_until_the_operator_lists_the_split(world, alice, wire):
    world.operator.faults.indexer_lag = 20
    operation = alice.send_onchain(TO, 35_000)
    assert operation.wait().problem.code == "not_registered"
    assert_locked(alice, 50_000)
    assert wire.times("prepare") == []
    wire.set(prepare=Fault.LOSE)
    world.run(40)
    assert alice.balance().spendable == 15_000 - fee_on(35_000)
    wire.heal()
    assert_paid_once(alice, operation, 35_000, left=15_000 - fee_on(35_000))


@pytest.mark.rule("F4")
def test_rejected_registration_parks_and_advises_an_exit(world, alice, wire):
    operation = alice.send_onchain(TO, 35_000)
    reach(alice, operation, Registering)
    wire.set(vtxos=refusal(Code.VTXO_NOT_FOUND))
    world.run(100)
    assert "exit" in operation.wait().problem.message
    assert_locked(alice, 50_000)
    wire.heal()
    assert_paid_once(alice, operation, 35_000, left=15_000 - fee_on(35_000))


@pytest.mark.rule("F4")
@pytest.mark.parametrize("call", ["prepare", "finish"])
@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (Fault.LOSE, "operator_unreachable"),
        (Reply(200, b"{}"), "operator_unreachable"),
        (refusal(Code.INTERNAL_ERROR), "internal_error"),
        (refusal(Code.OFFBOARD_INPUTS_LOCKED), "offboard_inputs_locked"),
    ],
)
def test_error_that_is_no_rejection_parks_for_the_square_of_the_attempts(
    world, alice, wire, call, answer, code
):
    wire.set(**{call: answer})
    operation = alice.offboard(TO, all=True)
    assert operation.wait().problem.code == code
    world.run(15)
    assert [round(b - a) for a, b in pairwise(sorted(set(wire.times(call))))] == [1, 4, 9]
    assert_locked(alice, 50_000)
    wire.heal()
    assert_paid_once(alice, operation, PAYOUT)
    assert operation.movement.problem is None


@pytest.mark.rule("F4")
def test_stuck_offboard_holds_up_no_other(alice, wire):
    stuck_coin, other_coin = (vtxo.outpoint for vtxo in alice.vtxos())
    wire.set(prepare=lambda request: Fault.LOSE if stuck_coin.encode() in request.body else None)
    stuck = alice.offboard(TO, [stuck_coin])
    assert alice.offboard(TO, [other_coin]).result().status == "successful"
    assert stuck.status == "pending"
    assert alice.sync().pending == 1


def test_it_can_be_cancelled_until_a_forfeit_is_signed(world, alice, wire):
    wire.set(prepare=Fault.LOSE)
    for operation in (lambda: alice.offboard(TO, all=True), lambda: alice.send_onchain(TO, 9_000)):
        waiting = operation()
        waiting.wait()
        assert alice.cancel(waiting).status == "cancelled"
        assert (alice.balance().spendable, checkpoint(alice, waiting)) == (50_000, None)
        assert_at_rest(alice)
    wire.set(prepare=None, finish=Fault.LOSE)
    signed = alice.offboard(TO, all=True)
    signed.wait()
    with pytest.raises(Refused, match="too late"):
        alice.cancel(signed)


def test_reply_that_comes_after_a_cancel_signs_nothing(world, alice, wire):
    operation = alice.offboard(TO, all=True)
    alice.cancel(operation)
    world.run(60)
    assert (len(wire.times("prepare")), wire.times("finish")) == (1, [])
    assert_at_rest(alice)


def with_output(index, **changes):
    def change(answer):
        tx = Tx.from_hex(answer["offboardTx"])
        outputs = [replace(o, **changes) if i == index else o for i, o in enumerate(tx.outputs)]
        return {"offboardTx": replace(tx, outputs=tuple(outputs)).hex()}

    return change


@pytest.mark.rule("F5")
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ("short_output", "our address and amount"),
        (with_output(0, script=b"\x00\x14" + bytes(20)), "our address and amount"),
        (with_output(1, amount=330), "2 connectors"),
        (lambda answer: {"connectors": answer["connectors"][:1]}, "own connector"),
        ("unrelated_connector", "own connector"),
    ],
)
def test_no_forfeit_is_signed_for_a_wrong_transaction(world, alice, wire, spoil, words):
    if isinstance(spoil, str):
        setattr(world.operator.faults, spoil, True)
    else:
        wire.set(prepare=wire.editing(spoil))
    operation = alice.offboard(TO, all=True)
    world.run(10)
    assert words in operation.wait().problem.message
    assert wire.times("finish") == []
    assert {state for _, state in states(alice)} == {"pending_forfeit"}
    wire.heal()
    world.operator.faults.clear()
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F5")
@pytest.mark.parametrize("payer", ["alice", "bob"])
def test_earlier_payment_to_the_same_address_is_not_taken_for_this_one(world, alice, bob, payer):
    earlier = {"alice": alice, "bob": bob}[payer]
    earlier.grant(50_000)
    paid = Tx.parse(earlier.offboard(TO, all=True).result().raw_tx)
    alice.grant(50_000)
    wire = Wire(alice)
    wire.set(
        prepare=wire.editing(lambda _: {"offboardTx": paid.hex(), "connectors": [paid.outpoint(1)]})
    )
    if payer == "alice":  # Her own she remembers, even if the chain source does not.
        wire.set(lookup=Reply(404, b"Transaction not found"))
    assert "already" in alice.offboard(TO, all=True).wait().problem.message
    assert wire.times("finish") == []


@pytest.mark.rule("F5")
def test_bad_stored_connector_count_is_an_error_and_no_crash(world, alice, wire):
    wire.set(finish=Fault.LOSE)
    operation = alice.offboard(TO, all=True)
    operation.wait()
    (attempt,) = checkpoint(alice, operation).attempts
    rewrite(alice, operation, attempts=(replace(attempt, connectors=attempt.connectors[:1]),))
    world.run(5)
    assert operation.movement.problem.code == "verification_failed"
    assert_locked(alice, 50_000)


@pytest.mark.rule("F5")
def test_each_try_signs_afresh_and_no_signature_is_stored(world, alice, wire):
    wire.set(finish=Fault.LOSE)
    operation = alice.offboard(TO, all=True)
    world.run(2)
    first, *_, last = (
        Psbt.from_base64(body["signedForfeitTxs"][0]) for body in wire.bodies("finish")
    )
    signatures = {psbt.inputs[0].leaf_signatures[0].signature for psbt in (first, last)}
    assert (first.txid, len(signatures)) == (last.txid, 2)
    stored = b"".join(path.read_bytes() for path in alice.process.directory.rglob("data.mdb"))
    assert checkpoint(alice, operation).attempt.raw in stored
    assert not any(signature in stored for signature in signatures)


@pytest.mark.rule("F5", "F6")
@pytest.mark.parametrize("fault", ["unsigned", "another txid"])
def test_bad_finish_reply_is_not_kept_and_the_real_transaction_is_adopted(
    world, alice, wire, fault
):
    def other(answer):
        return {
            "signedOffboardTx": replace(Tx.from_hex(answer["signedOffboardTx"]), version=1).hex()
        }

    world.operator.faults.unsigned_offboard = fault == "unsigned"
    wire.set(finish=None if fault == "unsigned" else wire.editing(other))
    operation = alice.offboard(TO, all=True)
    waiting = operation.wait()
    assert (waiting.problem.code, waiting.raw_tx) == ("verification_failed", b"")
    assert_paid_once(alice, operation, PAYOUT)
    assert Tx.parse(operation.movement.raw_tx) == world.chain.transaction(operation.txid).tx


@pytest.mark.rule("F4", "F12", "F15")
@pytest.mark.parametrize("fault", [Fault.LOSE, Fault.LOSE_REPLY, Fault.REPEAT])
@pytest.mark.parametrize("call", ["submit", "finalize", "vtxos", "prepare", "finish", "lookup"])
def test_any_one_call_may_be_lost_or_repeated(world, alice, wire, call, fault):
    wire.set(**{call: [fault]})
    operation = alice.send_onchain(TO, 10_000)
    assert_paid_once(alice, operation, 10_000, left=CHANGE)
    assert wire.rules[call] == []
    assert len(world.operator.records.offboards) == 1


@pytest.mark.rule("F6")
def test_rejected_finish_adopts_a_transaction_that_is_out(world, alice, wire):
    def carried_out(request):
        wire.editing(lambda answer: {})(request)
        return refusal(Code.OFFBOARD_UNKNOWN_SESSION)

    wire.set(finish=carried_out)
    began, operation = world.now, alice.offboard(TO, all=True)
    assert operation.result().raw_tx
    assert (world.now, len(wire.times("prepare"))) == (began, 1)
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F6")
def test_rejected_finish_starts_over_with_the_same_inputs_after_thirty_seconds(world, alice, wire):
    wire.set(finish=[refusal(Code.OFFBOARD_INVALID_FORFEITS)])
    operation = alice.offboard(TO, all=True)
    first = operation.wait().txid
    state = checkpoint(alice, operation)
    assert (type(state.phase), state.remembered) == (Preparing, (first,))
    assert_locked(alice, 50_000)
    assert_paid_once(alice, operation, PAYOUT)
    assert [round(b - a) for a, b in pairwise(wire.times("prepare"))] == [30]
    assert len({str(body["inputs"]) for body in wire.bodies("prepare")}) == 1
    assert operation.txid != first


@pytest.mark.rule("F6", "F7")
@pytest.mark.parametrize("phase", [Signing, Preparing])
def test_rejection_decides_nothing_while_the_chain_cannot_be_asked(world, alice, wire, phase):
    if phase is Preparing:
        operation = deny(alice)
    else:
        operation = alice.offboard(TO, all=True)
        reach(alice, operation, phase)
    stale = refusal(Code.OFFBOARD_FEE_RATE_STALE)
    wire.set(prepare=stale, finish=stale, lookup=Fault.LOSE)
    world.run(100)
    assert type(checkpoint(alice, operation).phase) is phase
    assert operation.movement.problem.code == "chain_unreachable"
    assert_locked(alice, 50_000)


@pytest.mark.rule("F7", "F10")
@pytest.mark.parametrize("code", UNSPENT + INCONCLUSIVE)
def test_rejected_prepare_fails_when_nothing_was_signed(alice, wire, code):
    wire.set(prepare=refusal(code))
    operation = alice.send_onchain(TO, 10_000)
    expected = code.name.lower() if isinstance(code, Code) else "operator_refused"
    assert_failed_whole(alice, operation, expected)
    assert checkpoint(alice, operation) is None


@pytest.mark.rule("F7")
@pytest.mark.parametrize("code", INCONCLUSIVE)
def test_any_other_rejection_keeps_the_locks_and_looks_again(world, alice, wire, code):
    operation = deny(alice)
    wire.set(prepare=refusal(code, "OFFBOARD_FEE_RATE_STALE (1007): blocked address"))
    world.run(125)
    assert [round(b - a) for a, b in pairwise(wire.times("prepare"))] == [30] * 4
    alice.process.restart()
    assert alice.sync().pending == 1
    assert_locked(alice, 50_000)
    assert "exit" in operation.movement.problem.message
    world.operator.offboards.publish_withheld(operation.txid)
    assert_paid_once(alice, operation, PAYOUT)


@pytest.mark.rule("F7")
def test_visible_transaction_outweighs_a_rejection_that_would_fail_it(world, alice, wire):
    operation = deny(alice)

    def published(request):
        world.operator.offboards.publish_withheld(operation.txid)
        return refusal(Code.OFFBOARD_FEE_RATE_STALE)

    wire.set(prepare=published)
    assert_paid_once(alice, operation, PAYOUT)
    assert "failed" not in {event.kind for event in alice.events()}


@pytest.mark.rule("F7")
def test_earlier_attempt_is_adopted_while_a_later_one_is_in_hand(world, alice, wire):
    operation = deny(alice)
    first = operation.txid
    wire.set(finish=Fault.LOSE)
    world.run(35)
    assert operation.txid != first
    world.operator.offboards.publish_withheld(first)
    assert_paid_once(alice, operation, PAYOUT)
    assert (operation.txid, checkpoint(alice, operation)) == (first, None)


@pytest.mark.rule("F7")
def test_failed_offboard_is_watched_until_its_transaction_cannot_confirm(world, alice, wire):
    operation = deny(alice)
    wire.set(prepare=refusal(Code.OFFBOARD_FEE_RATE_STALE))
    assert_failed_whole(alice, operation, "offboard_fee_rate_stale")
    world.run(600)
    assert type(checkpoint(alice, operation).phase) is Failed
    double_spend(world, world.operator.records.offboards[operation.txid].tx)
    world.chain.mine(6)
    world.run(61)
    assert (checkpoint(alice, operation), operation.status) == (None, "failed")
    assert_at_rest(alice)
