"""What the two commands take, charge and refuse."""

import msgpack
import pytest

from arknode import FeeTooHigh, FundsLocked, InsufficientFunds, KeyConflict, Refused, Unreachable
from arknode.actors.policy import Policy
from arknode.messages.codec import decode, encode
from arknode.messages.offboard import Checkpoint, Preparing
from arknode.protocol.address import onchain_address
from arknode.protocol.fees import FeePrograms
from arknode.protocol.network import Network
from arknode.protocol.offboard import FeeSchedule
from arknode.protocol.tx import Tx
from arknode.sim.transport import Fault
from tests.actors.offboard.scenes import (
    BYTES_FEE,
    TO,
    Wire,
    assert_paid_once,
    checkpoint,
    fee_on,
    reach,
    states,
)
from tests.books import DAY, assert_at_rest, outside_address, paid_onchain

MAINNET = onchain_address(b"\x00\x14" + bytes(20), Network.parse("bitcoin"))


@pytest.mark.rule("F1", "F3", "F9", "F10")
def test_offboard_pays_whole_coins_less_the_fee(world, alice):
    *named, _ = alice.grant(60_000, 40_000, 7_000)
    operation = alice.offboard(TO, named, label="rent")
    assert_paid_once(alice, operation, 99_166, left=7_000)
    movement = operation.movement
    assert (movement.kind, movement.amount, movement.fee) == ("offboard", -100_000, 834)
    assert (sorted(movement.inputs), movement.outputs, movement.change) == (sorted(named), (), 0)
    assert [(paid.address, paid.amount) for paid in movement.payments] == [(TO, 99_166)]
    assert Tx.parse(movement.raw_tx) == world.chain.transaction(movement.txid).tx
    assert (movement.label, movement.note) == ("rent", "")
    assert checkpoint(alice, operation) is None


@pytest.mark.rule("F1", "F10")
@pytest.mark.parametrize(
    ("held", "change"), [(20_948, [10_474]), (20_949, [5_237, 5_238]), (10_474, [])]
)
def test_send_onchain_pays_exactly_and_halves_large_change(world, alice, held, change):
    (coin,) = alice.grant(held)
    operation = alice.send_onchain(TO, 10_000)
    assert_paid_once(alice, operation, 10_000, left=sum(change))
    assert states(alice) == [(amount, "live") for amount in change]
    movement = operation.movement
    assert (movement.kind, movement.amount, movement.fee) == ("send_onchain", -10_474, 474)
    assert (movement.inputs, movement.change) == ((coin,), sum(change))
    split = [world.operator.records.vtxos[outpoint] for outpoint in movement.outputs]
    assert [vtxo.amount for vtxo in split] == ([10_474, *change] if change else [])
    assert all(vtxo.script != split[0].script for vtxo in split[1:])


@pytest.mark.rule("F1")
def test_checkpoint_without_the_later_fields_still_reads(alice):
    alice.grant(50_000)
    state = reach(alice, alice.offboard(TO, all=True), Preparing)
    bare = msgpack.packb(msgpack.unpackb(encode(state))[:6])
    assert decode(bare, Checkpoint) == state


def test_split_respects_the_operators_largest_vtxo(world, alice):
    alice.grant(20_000, 20_000, 20_000)
    world.operator.configure(vtxo_max_amount=20_000)
    operation = alice.send_onchain(f"bitcoin:{TO}?amount=0.00045")
    assert_paid_once(alice, operation, 45_000, left=15_000 - fee_on(45_000))
    assert len(operation.outputs) == 4


@pytest.mark.rule("F3")
def test_fee_follows_the_rate_and_each_coins_time_left(world):
    alice = world.wallet("alice", policy=Policy(automatic=False))
    alice.grant(30_000)
    world.advance(6 * DAY)  # 143 blocks are left, at 1,000 ppm.
    alice.grant(100_000)
    world.chain.fee_rate = 2.5
    assert alice.offboard(TO, all=True, dry_run=True).fee == 200 + 585 + 30 + 400
    operation = alice.send_onchain(TO, 40_001, vtxos=[coin.outpoint for coin in alice.vtxos()])
    assert operation.fee == 200 + 585 + 30 + 41
    assert_paid_once(alice, operation, 40_001, left=130_000 - 40_001 - 856)


@pytest.mark.rule("F1", "F3")
def test_fee_is_never_quoted_again(world, alice):
    alice.grant(50_000)
    wire = Wire(alice).set(prepare=Fault.LOSE)
    operation = alice.offboard(TO, all=True)
    operation.wait()
    world.chain.fee_rate = 9
    alice.sync()
    wire.heal()
    assert_paid_once(alice, operation, 50_000 - fee_on(50_000))
    assert {body["feeRate"] for body in wire.bodies("prepare")} == {"1.0"}


@pytest.mark.rule("F2", "FF5", "FF8")
def test_bad_requests_are_refused_before_anything_is_locked(world, alice, bob):
    coin, small = alice.grant(10_000, 700)
    world.operator.configure(utxo_max_amount=9_800)
    wire = Wire(alice)
    many = [f"{'ab' * 32}:{vout}" for vout in range(101)]
    for call, code, words in (
        (lambda: alice.offboard(TO), "invalid_input", "name the VTXOs"),
        (lambda: alice.offboard(TO, [coin], all=True), "invalid_input", "name the VTXOs"),
        (lambda: alice.offboard(TO, []), "invalid_input", "empty"),
        (lambda: alice.offboard(TO, [coin, coin]), "duplicate_input", "twice"),
        (lambda: alice.offboard(TO, many), "too_many_inputs", "100"),
        (lambda: alice.offboard(TO, [coin, many[0]]), "not_found", many[0]),
        (lambda: alice.offboard(MAINNET, all=True), "wrong_network", "regtest"),
        (lambda: alice.send_onchain(MAINNET, 1_000), "wrong_network", "regtest"),
        (lambda: alice.send_onchain(bob.address(), 1_000), None, "Ark"),
        (lambda: alice.offboard(TO, [small]), "amount_too_low", "263 sat (after a fee of 437)"),
        (lambda: alice.send_onchain(TO, 293), "amount_too_low", "294"),
        (lambda: alice.offboard(TO, all=True), "amount_too_high", "9800"),
        (lambda: alice.send_onchain(TO, 9_801), "amount_too_high", "9800"),
        (lambda: alice.send_onchain(TO, 9_700, vtxos=[coin]), "insufficient_funds", "fee of 473"),
        (lambda: alice.send_onchain(TO, 9_428, vtxos=[coin]), "change_too_small", "leave 100"),
        (lambda: alice.offboard(TO, [coin], max_fee=473), "fee_too_high", "474"),
        (lambda: alice.send_onchain(TO, 1_000, max_fee=0), "fee_too_high", "438"),
        (lambda: alice.send_onchain(TO), "invalid_amount", "amount"),
        (lambda: alice.send_onchain(f"bitcoin:{TO}?amount=1", 5), "invalid_amount", "URI"),
        (lambda: alice.offboard(f"bitcoin:{TO}?amount=1", all=True), "invalid_input", "URI"),
        (lambda: bob.offboard(TO, all=True), "insufficient_funds", "nothing"),
        (lambda: bob.send_onchain(TO, 1_000), "insufficient_funds", "1000"),
    ):
        with pytest.raises(Refused) as caught:
            call()
        assert caught.value.code == (code or caught.value.code)
        assert words in caught.value.message
    assert states(alice) == [(700, "live"), (10_000, "live")]
    assert {movement.kind for movement in alice.history()} == {"receive"}
    assert wire.times("prepare") == wire.times("submit") == []


@pytest.mark.rule("F2")
def test_a_hundred_coins_go_at_once_and_no_more(alice):
    coins = alice.grant(*[1_000] * 101)
    with pytest.raises(Refused, match="at most 100"):
        alice.offboard(TO, all=True)
    assert_paid_once(alice, alice.offboard(TO, coins[:100]), 100_000 - fee_on(100_000), left=1_000)


@pytest.mark.rule("FF8")
def test_tiny_change_is_explained_or_avoided_with_another_coin(alice):
    alice.grant(10_000)
    with pytest.raises(Refused, match=r"would leave 100.*send everything.*offboard --all"):
        alice.send_onchain(TO, 9_428)
    alice.grant(5_000)
    assert_paid_once(alice, alice.send_onchain(TO, 9_428), 9_428, left=5_100)


def test_default_cap_stops_a_greedy_operator_until_the_user_lifts_it(world, alice):
    alice.grant(50_000)
    world.operator.configure(offboard_fees=FeeSchedule(base=5_000))
    with pytest.raises(FeeTooHigh):
        alice.offboard(TO, all=True)
    assert_paid_once(alice, alice.offboard(TO, all=True, max_fee=5_434), 44_566)


def test_absurd_fee_rate_is_refused_however_large_the_amount(world, alice):
    alice.grant(100_000_000)
    world.chain.fee_rate = 501
    with pytest.raises(FeeTooHigh, match="501 sat/vB"):
        alice.offboard(TO, all=True)
    assert alice.offboard(TO, all=True, max_fee=600_000, dry_run=True).fee == 517_434


def test_coins_of_another_operation_are_refused_whole_or_left_behind(alice, bob):
    busy, free = alice.grant(10_000, 20_000)
    prepared = alice.prepare(bob.address(), 10_000, vtxos=[busy])
    with pytest.raises(FundsLocked, match=prepared.id):
        alice.offboard(TO, [free, busy])
    with pytest.raises(FundsLocked):
        alice.send_onchain(TO, 25_000)
    with pytest.raises(InsufficientFunds):
        alice.send_onchain(TO, 35_000)
    movement = alice.offboard(TO, all=True).result()
    assert (movement.inputs, list(movement.skipped)) == ((free,), [busy])


def test_dry_run_changes_nothing(world, alice):
    alice.grant(50_000)
    wire = Wire(alice)
    whole = alice.offboard(TO, all=True, dry_run=True)
    exact = alice.send_onchain(TO, 1_000, dry_run=True)
    assert (whole.id, whole.fee, exact.id, exact.fee) == ("", 634, "", BYTES_FEE + 4)
    world.run(60)
    assert wire.times("prepare") == wire.times("submit") == []
    assert states(alice) == [(50_000, "live")]
    assert_at_rest(alice)


def test_new_request_needs_a_quote_but_a_repeat_does_not(world, alice):
    alice.grant(50_000)
    first = alice.send_onchain(TO, 10_000, key="k").result()
    world.operator.stop()
    assert alice.send_onchain(f" {TO.upper()} ", 10_000, key="k").id == first.id
    with pytest.raises(KeyConflict):
        alice.send_onchain(TO, 10_001, key="k")
    with pytest.raises(Unreachable):
        alice.send_onchain(TO, 10_000, key="other")
    assert_at_rest(alice)


def test_without_the_extension_both_go_through_a_round_and_say_so(world, alice):
    alice.grant(30_000, 20_000, 10_000)
    world.operator.configure(offboard=False, fees=FeePrograms(onchain_output="100.0"))
    wire = Wire(alice)
    assert "round" in alice.offboard(TO, all=True, dry_run=True).movement.note
    with pytest.raises(Refused, match="below"):
        alice.send_onchain(TO, 100)
    with pytest.raises(FeeTooHigh):
        alice.offboard(TO, all=True, max_fee=99)
    sent = alice.send_onchain(outside_address(2), 5_000).result()
    rest = alice.offboard(TO, all=True).result()
    assert (sent.kind, sent.amount, sent.fee) == ("send_onchain", -5_100, 100)
    assert (rest.kind, rest.amount, rest.fee) == ("offboard", -54_900, 100)
    assert sent.note == rest.note != ""
    assert [paid_onchain(world, to) for to in (outside_address(2), TO)] == [5_000, 54_800]
    assert len(rest.payments) == 1
    assert wire.times("prepare") == []
    assert_at_rest(alice)


@pytest.mark.parametrize("served", [True, False])
@pytest.mark.parametrize("whole", [True, False])
def test_key_pays_once_whichever_way_a_retry_finds_the_operator(world, alice, served, whole):
    def call():
        if whole:
            return alice.offboard(TO, all=True, key="k")
        return alice.send_onchain(TO, 10_000, key="k")

    alice.grant(50_000)
    world.operator.configure(offboard=served)
    first = call().result()
    assert bool(first.note) != served
    world.operator.configure(offboard=not served)
    alice.process.restart()
    alice.grant(50_000)
    assert call().result().id == first.id
    assert paid_onchain(world, TO) == first.payments[0].amount


@pytest.mark.parametrize("terms", ["{", '{"feeRate": "inf"}', "[]"])
def test_senseless_advertisement_counts_as_none(alice, terms):
    alice.grant(50_000)
    wire = Wire(alice)
    wire.set(info=wire.editing(lambda _: {"serviceStatus": {"/ext/offboard/v1": terms}}))
    assert "round" in alice.offboard(TO, all=True).result().note


@pytest.mark.rule("F2")
def test_dust_is_refused_on_the_round_route_before_anything_is_stored(world, alice):
    alice.grant(400)
    world.operator.configure(offboard=False, fees=FeePrograms(onchain_output="100.0"))
    alice.sync()
    before = alice.history()
    with pytest.raises(Refused, match="below the smallest output"):
        alice.offboard(TO, all=True, key="dust")
    assert alice.history() == before
    assert_at_rest(alice)


def test_attempts_thin_out_against_an_operator_that_denies_each(world, alice, monkeypatch):
    monkeypatch.setattr("arknode.actors.rules.pacing.PROMPT_ATTEMPTS", 1)
    alice.grant(50_000)
    world.operator.faults.withhold_offboard = True
    operation = alice.offboard(TO, all=True)
    world.run(100)
    assert len(checkpoint(alice, operation).attempts) == 1
    assert operation.movement.problem.code == "offboard_stalled"
