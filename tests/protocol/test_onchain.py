import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode.protocol.address import dust_limit
from arknode.protocol.errors import ProtocolError
from arknode.protocol.onchain import InsufficientFunds, fee_at, send, send_all
from arknode.protocol.tx import ANCHOR, TxOut
from tests.protocol.spending import CHANGE, PAYEE, consensus_accepts, key_coins, refusal, signed


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(294, 55_000), st.floats(0.1, 20))
def test_size_is_exact_and_the_rate_is_met_without_waste(amount, rate):
    spend = send(key_coins(10_000, 30_000, 20_000), [TxOut(amount, PAYEE)], CHANGE, rate)
    tx = signed(spend)
    assert (tx.vsize, tx.txid, tx.outputs[0].amount) == (spend.vsize, spend.tx.txid, amount)
    if spend.change is None:
        assert fee_at(rate, tx.vsize) <= spend.fee < fee_at(rate, tx.vsize + 43) + 330
    else:
        assert spend.fee == fee_at(rate, tx.vsize)
        assert tx.outputs[spend.change].amount >= 330


def test_send_all_is_valid_under_consensus():
    spend = send_all(key_coins(5_000, 7_000), PAYEE, 2)
    assert spend.outputs == (TxOut(12_000 - 2 * 157, PAYEE),)
    assert consensus_accepts(signed(spend), spend.psbt.spent)


def test_change_under_dust_joins_the_fee():
    spend = send(key_coins(10_000), [TxOut(9_600, PAYEE)], CHANGE, 1)
    assert (spend.change, spend.fee) == (None, 400)


def test_one_deposit_of_the_shortfall_is_enough():
    outputs = [TxOut(9_000, PAYEE)]
    with pytest.raises(InsufficientFunds) as caught:
        send(key_coins(4_000), outputs, CHANGE, 3)
    assert send(key_coins(4_000, caught.value.shortfall), outputs, CHANGE, 3).fee == 3 * 157


def test_coin_worth_less_than_its_input_does_not_swell_the_shortfall():
    def shortfall(*amounts):
        with pytest.raises(InsufficientFunds) as caught:
            send(key_coins(*amounts), [TxOut(9_000, PAYEE)], CHANGE, 30)
        return caught.value.shortfall

    assert shortfall(4_000, 330, 330) == shortfall(4_000)


def test_dust_limits_are_those_of_core():
    p2pkh, p2sh = b"\x76\xa9\x14" + bytes(20) + b"\x88\xac", b"\xa9\x14" + bytes(20) + b"\x87"
    scripts = (p2pkh, p2sh, PAYEE, CHANGE, ANCHOR.script)
    assert [dust_limit(script) for script in scripts] == [546, 540, 294, 330, 240]


def test_bad_requests_are_refused():
    coins = key_coins(1_000)
    assert refusal(send, coins, [TxOut(293, PAYEE)], CHANGE, 1) == "dust"
    assert refusal(send_all, coins, PAYEE, 8) == refusal(send_all, coins, PAYEE, 80) == "dust"
    assert refusal(send_all, coins * 2, PAYEE, 1) == "duplicate_input"
    assert refusal(send_all, [], PAYEE, 1) == "no_coins"
    for rate in (-1, float("nan"), float("inf"), 25_000):
        assert refusal(send_all, coins, PAYEE, rate) == "invalid_fee_rate"


def test_rate_is_read_as_the_decimal_written():
    assert fee_at(1.1, 100) == 110


@pytest.mark.parametrize("signatures", [[], [bytes(64)]])
def test_missing_or_wrong_signature_gives_no_transaction(signatures):
    with pytest.raises(ProtocolError, match="signature"):
        send_all(key_coins(5_000), PAYEE, 1).finalize(signatures)
