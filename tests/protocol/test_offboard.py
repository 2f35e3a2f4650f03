from dataclasses import replace

import pytest

from arknode.protocol import offboard
from arknode.protocol.forfeit import build_forfeit
from arknode.protocol.offboard import Bracket, FeeSchedule, PricedInput
from arknode.protocol.tx import Tx, TxIn, TxOut, total
from tests.protocol.batches import coin
from tests.protocol.spending import (
    CHANGE,
    OPERATOR,
    OWNER,
    PAYEE,
    STRANGER,
    outpoint,
    refusal,
    sign,
)

PAYOUT = TxOut(40_000, PAYEE)
FIXED = 200 + 2 * (212 + len(PAYEE))


def fee(*inputs, amount=None):
    return FeeSchedule().fee([PricedInput(*given) for given in inputs], PAYEE, 2, amount)


def prepared(count):
    return Tx(2, (TxIn(outpoint(9)),), offboard.leading_outputs(PAYOUT, CHANGE, count))


@pytest.mark.rule("F3")
@pytest.mark.parametrize(
    ("blocks", "share"),
    [(-5, 0), (96, 0), (97, 1_000), (198, 1_000), (199, 4_000), (2_160, 4_000), (2_161, 8_000)],
)
def test_share_follows_the_blocks_to_expiry(blocks, share):
    assert fee((1_000_000, blocks)) == FIXED + share


@pytest.mark.rule("F3")
def test_share_is_charged_soonest_first_and_rounded_up_once():
    assert fee((100_000, 3_000), (100_000, 100), amount=150_000) == FIXED + 100 + 400
    assert fee((400, 100), (400, 100), (400, 100)) == FIXED + 2
    assert refusal(fee, (400, 100), amount=401) == "insufficient_funds"


def test_impossible_schedule_is_refused():
    for terms in ({"base": -1}, {"fixed_vbytes": -1}, {"brackets": (Bracket(0, 1_000_001),)}):
        assert refusal(FeeSchedule, **terms) == "invalid_fee_schedule"


@pytest.mark.rule("F1")
@pytest.mark.parametrize(
    ("change", "amount", "pieces"),
    [
        (0, 900, ()),
        (1_000, 900, (1_000,)),
        (1_001, 900, (500, 501)),
        (659, 300, (659,)),
        (9_000, 300, (4_500, 4_500)),
    ],
)
def test_large_change_is_halved_but_never_into_dust(change, amount, pieces):
    assert offboard.change_pieces(change, amount, 100) == pieces


@pytest.mark.rule("F2")
def test_inputs_are_few_distinct_and_in_one_order():
    assert offboard.sort_inputs([outpoint(10), outpoint(9)]) == (outpoint(9), outpoint(10))
    assert refusal(offboard.sort_inputs, [outpoint(1)] * 2) == "duplicate_input"
    for count in (0, 101):
        assert refusal(offboard.sort_inputs, map(outpoint, range(count))) == "input_count"


@pytest.mark.rule("F11")
def test_ownership_proof_serves_one_request_and_one_owner():
    inputs, script = [outpoint(0), outpoint(1)], coin().output.script
    together, alone = map(coin().tree.leaf, coin().tree.scripts)
    digest = offboard.ownership(PAYOUT, inputs).digest
    proof, operator = [sign(OWNER, digest)], [b"\x02" + OPERATOR]
    offboard.verify_ownership(digest, script, together, proof, operator)
    for faulty in [
        (offboard.ownership(PAYOUT, inputs[:1]).digest, script, together, proof),
        (offboard.ownership(TxOut(40_000, CHANGE), inputs).digest, script, together, proof),
        (digest, CHANGE, together, proof),
        (digest, script, alone, proof),
        (digest, script, together, []),
        (digest, script, together, [sign(STRANGER, digest)]),
    ]:
        assert refusal(offboard.verify_ownership, *faulty, operator) == "bad_signature"


@pytest.mark.rule("F13")
def test_each_forfeit_hangs_from_the_offboard_transaction():
    (only,) = offboard.connectors(prepared(1), 1)
    assert build_forfeit(coin(), only, PAYEE).tx.inputs[1].outpoint == prepared(1).outpoint(1)
    split = offboard.fan_out(prepared(3), 3)
    assert (split.inputs[0].outpoint, total(split.outputs)) == (prepared(3).outpoint(1), 990)
    connectors = offboard.connectors(prepared(3), 3)
    assert [c.outpoint for c in connectors] == [split.outpoint(vout) for vout in range(3)]


@pytest.mark.rule("F5")
def test_prepare_reply_must_pay_us_and_fund_our_connectors():
    tx = prepared(2)
    named = [connector.outpoint for connector in offboard.connectors(tx, 2)]
    offboard.check_prepared(tx, PAYOUT, 2, named)
    assert refusal(offboard.check_prepared, tx, PAYOUT, 2, named[::-1]) == "verification_failed"
    for changes in [
        {"outputs": (TxOut(39_999, PAYEE), tx.outputs[1])},
        {"outputs": (TxOut(40_000, CHANGE), tx.outputs[1])},
        {"outputs": (PAYOUT,)},
        {"outputs": (PAYOUT, TxOut(330, CHANGE))},
        {"outputs": (PAYOUT, TxOut(660, PAYEE))},
        {"inputs": ()},
        {"locktime": 10**6},
    ]:
        faulty = replace(tx, **changes)
        assert refusal(offboard.check_prepared, faulty, PAYOUT, 2) == "verification_failed"


@pytest.mark.rule("F5")
def test_finish_reply_must_be_the_prepared_transaction_signed():
    witness = [(bytes(64),)]
    offboard.check_finished(prepared(1).with_witnesses(witness), prepared(1).txid)
    for faulty in (prepared(1), prepared(2).with_witnesses(witness)):
        assert refusal(offboard.check_finished, faulty, prepared(1).txid) == "verification_failed"
