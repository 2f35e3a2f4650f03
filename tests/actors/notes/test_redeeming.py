"""Redeeming notes: once, less the fee, whatever fails, and with nothing told of the secret."""

import base64
import json
import logging
from dataclasses import replace

import pytest

from arknode import FeeTooHigh, InvalidInput, OperationFailed, Refused, Unreachable, WatchOnly
from arknode.adapters.transport import Reply
from arknode.protocol.fees import FeePrograms
from arknode.protocol.note import Note
from arknode.storage.notes import REDEMPTIONS
from tests.books import SPREAD, assert_at_rest, assert_audited, crash_at_every_commit, retried
from tests.node.server.serving import serving

AMOUNT, FEE = 21_000, 230
FEES = FeePrograms('inputType == "note" ? amount * 0.01 : 5000.0', "", "20.0")
REGISTER = "/v1/batch/registerIntent"


@pytest.fixture
def note(world):
    world.operator.configure(fees=FEES)
    return world.operator.note(AMOUNT)


def assert_credited(node, notes=1):
    node.sync()
    assert node.balance().spendable == notes * (AMOUNT - FEE)
    booked = [(it.kind, it.amount, it.fee) for it in node.history(status="successful")]
    assert booked == [("receive", AMOUNT - FEE, FEE)] * notes
    assert not held_notes(node)
    assert_at_rest(node)
    assert_audited(node)


def end(world, *operations):
    assert world.run_until(lambda: all(each.status != "pending" for each in operations))


def held_notes(node):
    with node.process.store.read() as view:
        return [row.note for row in REDEMPTIONS.values(view) if row.note]


def on_disk(node, text):
    files = (path for path in node.directory.rglob("*") if path.is_file())
    return any(Note.decode(text).preimage in path.read_bytes() for path in files)


def assert_silent(text, note):
    preimage = Note.decode(note).preimage
    in_base64 = (base64.b64encode(bytes(shift) + preimage)[4:-4].decode() for shift in range(3))
    for needle in (note[7:40], preimage.hex(), repr(preimage)[2:-1], *in_base64):
        assert needle not in text


def test_a_note_is_credited_once_less_the_fee(world, note, alice):
    preview = alice.redeem(note, dry_run=True).movement
    assert (preview.id, preview.amount, preview.fee) == ("", AMOUNT - FEE, FEE)
    assert not on_disk(alice, note)
    operation = alice.redeem(f"wallet://{note}\n", label="gift")
    assert alice.redeem(note).id == operation.id
    done = operation.result()
    assert (done.label, done.outputs) == ("gift", (alice.vtxos()[0].outpoint,))
    assert_credited(alice)
    assert [it.amount for it in alice.events() if it.kind == "received"] == [AMOUNT - FEE]
    statement = alice.books.statement()
    assert [(line.amount, line.fee) for line in statement.lines] == [(AMOUNT, FEE)]
    assert statement.lines[0].balance == AMOUNT - FEE
    world.operator.stop()
    assert alice.redeem(note).result().id == done.id


@pytest.mark.rule("D18")
def test_a_note_that_cannot_be_had_is_never_sent_or_stored(world, note, alice, bob):
    used = world.operator.note(AMOUNT)
    bob.redeem(used).result()
    paths = []
    alice.process.intercept = lambda request: paths.append(getattr(request, "path", ""))
    for text, code in (
        (used, "note_used"),
        (Note(b"\x07" * 32, AMOUNT).encode(), "note_unknown"),
        (replace(Note.decode(note), amount=AMOUNT + 1).encode(), "note_wrong_amount"),
    ):
        with pytest.raises(Refused) as caught:
            alice.redeem(text)
        assert caught.value.code == code
        assert not on_disk(alice, text)
    for bad in (note[:-3], note[7:], note + " " + note, None):
        with pytest.raises(InvalidInput, match="not a whole note"):
            alice.redeem(bad)
    assert paths
    assert REGISTER not in paths
    assert alice.history() == []


@pytest.mark.rule("DF6")
def test_a_note_worth_less_than_its_fee_is_refused_and_stays_valid(world, note, alice):
    small = world.operator.note(340)
    with pytest.raises(Refused, match="after a fee of 24") as caught:
        alice.redeem(small)
    assert caught.value.code == "amount_too_low"
    with pytest.raises(FeeTooHigh):
        alice.redeem(note, max_fee=FEE - 1)
    assert (alice.history(), on_disk(alice, small), on_disk(alice, note)) == ([], False, False)
    world.operator.configure(fees=FeePrograms())
    alice.sync()
    assert alice.redeem(small).result().amount == 340


@pytest.mark.rule("DF6")
def test_it_survives_a_restart_at_every_commit(world, note):
    node, minted = world.wallet("alice", batch_size=1), []

    def scene():
        minted.append(world.operator.note(AMOUNT))
        return node

    def flow(node):
        retried(lambda: node.redeem(minted[-1]))
        end(world, retried(lambda: node.redeem(minted[-1])))

    def check(node, _):
        assert_credited(node, len(minted))

    assert crash_at_every_commit(scene, flow, check, SPREAD) > 10


@pytest.mark.rule("DF6")
def test_a_batch_that_ends_while_the_node_is_dead_is_found_and_booked(world, note, alice):
    paths = []
    alice.process.intercept = lambda request: paths.append(getattr(request, "path", ""))
    id = alice.redeem(note).id
    assert world.run_until(lambda: "/v1/batch/tree/submitSignatures" in paths)
    alice.process.kill()
    world.advance(600)
    assert world.operator.records.vtxos[Note.decode(note).outpoint].spent
    alice.process.restart()
    assert alice.redeem(note).result().id == id
    assert_credited(alice)


@pytest.mark.rule("DF6")
def test_a_batch_that_the_indexer_hides_for_long_ends_as_the_one_redemption(world, note, alice):
    paths = []
    alice.process.intercept = lambda request: paths.append(getattr(request, "path", ""))
    id = alice.redeem(note).id
    world.operator.faults.indexer_lag = 900
    assert world.run_until(lambda: "/v1/batch/tree/submitSignatures" in paths)
    alice.process.restart()
    world.run(2_400)
    assert [(it.id, it.status) for it in alice.history()] == [(id, "successful")]
    assert [it.kind for it in alice.events() if it.kind in ("received", "failed")] == ["received"]
    assert_credited(alice)


@pytest.mark.rule("D18")
@pytest.mark.parametrize("fault", ["short_output", "foreign_tree"])
def test_a_tree_that_does_not_pay_is_not_signed(world, note, alice, fault):
    setattr(world.operator.faults, fault, 1)
    operation = alice.redeem(note)
    end(world, operation)
    assert (operation.movement.status, alice.balance().total, held_notes(alice)) == (
        "failed",
        0,
        [],
    )
    setattr(world.operator.faults, fault, 0)
    world.advance(400)
    alice.redeem(note).result()
    assert_credited(alice)


def test_of_two_wallets_that_race_for_a_note_one_has_it(world, note, alice, bob):
    operations = [alice.redeem(note), bob.redeem(note)]
    end(world, *operations)
    assert sorted(each.movement.status for each in operations) == ["failed", "successful"]
    assert sorted(node.balance().total for node in (alice, bob)) == [0, AMOUNT - FEE]
    for node in (alice, bob):
        assert_at_rest(node)
        assert not held_notes(node)


def test_a_fee_that_has_risen_is_paid(world, note, alice):
    world.operator.configure(fees=FeePrograms())
    alice.sync()
    world.operator.configure(fees=FEES)
    alice.redeem(note).result()
    assert_credited(alice)


def test_with_the_operator_away_nothing_is_stored(world, note, alice):
    world.operator.stop()
    with pytest.raises(Unreachable):
        alice.redeem(note)
    assert not on_disk(alice, note)


@pytest.mark.rule("D18")
def test_the_secret_is_in_no_log_error_dump_trace_or_event(world, note, alice, caplog):
    def quote(request):
        if getattr(request, "path", "") != REGISTER:
            return None
        proof = json.loads(request.body)["intent"]["proof"]
        return Reply(400, json.dumps({"code": 3, "message": f"bad proof {proof[-200:]}"}).encode())

    def shown():
        traces = [alice.trace(it.id).as_json() for it in alice.history()]
        said = alice.dump().as_json(), traces, list(alice.events()), alice.history()
        return repr((said, alice.health(), alice.audit(), held_notes(alice), caplog.text))

    caplog.set_level(logging.DEBUG)
    alice.process.intercept = quote
    with pytest.raises(OperationFailed, match="bad proof") as caught:
        alice.redeem(note).result()
    assert_silent(repr(caught.value) + shown(), note)
    alice.process.intercept = None
    operation = alice.redeem(note)
    assert held_notes(alice)
    while operation.status == "pending":
        assert_silent(shown(), note)
        if not world.step():
            world.run(1)
    assert_silent(shown(), note)
    for pay in (alice.pay, alice.send, alice.send_onchain):
        with pytest.raises(InvalidInput, match="redeem") as caught:
            pay(note, 1_000)
        assert_silent(repr(caught.value), note)


def test_a_watch_only_wallet_redeems_through_its_signer(world, note):
    cold = world.signer("cold", max_payment=10_000, max_per_day=25_000)
    with pytest.raises(WatchOnly):
        world.wallet("watching", watch=cold.descriptor).redeem(note)
    hot = world.wallet("hot", watch=cold.descriptor, signer=cold.connect())
    hot.redeem(note).result()
    assert_credited(hot)


def test_a_signer_that_objects_to_the_fee_fails_no_batch(world, note):
    cold = world.signer("cold", max_payment=10_000, fees_per_day=FEE - 1)
    hot = world.wallet("hot", watch=cold.descriptor, signer=cold.connect())
    operation = hot.redeem(note)
    world.advance(120)
    assert operation.movement.waiting_for == "approval at the signer"
    assert not world.operator.records.batches
    (waiting,) = cold.held()
    cold.decide(waiting.id)
    end(world, operation)
    assert_credited(hot)


def test_a_token_that_may_only_receive_redeems_over_http(world, note, alice):
    with serving(alice) as served:
        assert served.http("read").post("/v1/redeem", json={"note": note}).status_code == 403
        refused = served.http("admin").post("/v1/redeem", json={"note": [note]})
        assert refused.status_code == 400
        assert_silent(refused.text, note)
        assert served.client("receive", "shop").redeem(note).result().token == "shop"
    assert_credited(alice)
