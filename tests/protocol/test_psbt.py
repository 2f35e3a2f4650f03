"""Transactions and PSBTs on the wire."""

from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Field, Psbt
from arknode.protocol.spend import verify_leaf_spend
from arknode.protocol.tx import MAX_MONEY, Tx, TxIn, TxOut
from tests.protocol.batches import (
    LIFETIME,
    OTHERS,
    OUR_OUTPUT,
    THEIR_OUTPUT,
    coin,
    signed_by_all,
    transfer,
    with_input,
    with_tx,
)
from tests.protocol.spending import consensus_accepts, outpoint, refusal

UNSIGNED = transfer([coin(0), coin(1)]).ark_tx
SIGNED = signed_by_all(UNSIGNED)
FULL = with_input(
    SIGNED,
    key_signature=bytes(64),
    sighash_type=1,
    final_witness=(b"", b"x" * 300),
    cosigners=tuple(OTHERS[2::-1]),
    expiry=LIFETIME,
    condition=(b"secret",),
    unknown=(Field(b"\xfcvendor", b"kept"),),
)


@pytest.mark.rule("FF26")
def test_sequence_and_version_zero_survive():
    psbt = Psbt.of(Tx(0, (TxIn(outpoint(0), 0),), (OUR_OUTPUT,)), [OUR_OUTPUT])
    read = Psbt.from_base64(psbt.to_base64())
    assert (read.tx.version, read.tx.inputs[0].sequence, read.txid) == (0, 0, psbt.txid)


@pytest.mark.rule("FF26")
def test_fields_survive_on_their_own_input_only():
    read = Psbt.parse(FULL.serialize())
    assert read == FULL
    assert read.inputs[1] == SIGNED.inputs[1]
    assert transfer([coin(0), coin(1)]).ark_tx.inputs[0].unknown == ()


@pytest.mark.rule("FF26")
@pytest.mark.parametrize("kind", [0x00, 0x01, 0x02, 0x03, 0x81, 0x82, 0x83])
def test_every_sighash_type_satisfies_core(kind):
    psbt = signed_by_all(with_input(UNSIGNED, 1, sighash_type=kind))
    assert len(psbt.witness(1)[0]) == (65 if kind else 64)
    assert consensus_accepts(psbt.finalize(), psbt.spent)


def test_sighash_follows_a_changed_amount_or_output():
    before = UNSIGNED.sighash(0)
    assert with_input(UNSIGNED, 1, witness_utxo=THEIR_OUTPUT).sighash(0) != before
    assert with_tx(UNSIGNED, outputs=(THEIR_OUTPUT,)).sighash(0) != before


def test_unsigned_input_is_not_finalized():
    assert refusal(UNSIGNED.finalize) == "missing_signature"


@pytest.mark.parametrize(
    "value", [FULL, SIGNED.finalize(), UNSIGNED.tx], ids=["psbt", "signed", "bare"]
)
def test_cut_or_padded_bytes_are_refused(value):
    data, parse = value.serialize(), type(value).parse
    assert parse(data) == value
    assert {refusal(parse, data[:length]) for length in range(len(data))} == {"malformed"}
    assert refusal(parse, data + b"\x00") == "malformed"


def test_second_spelling_of_a_transaction_or_field_is_refused():
    data = UNSIGNED.tx.serialize()
    assert refusal(Tx.parse, data[:4] + b"\xfd\x02\x00" + data[5:]) == "malformed"
    assert refusal(Tx.parse, data[:4] + b"\xff" * 9 + data[5:]) == "malformed"
    repeated = with_input(UNSIGNED, unknown=(Field(b"\x01", THEIR_OUTPUT.serialize()),))
    assert refusal(Psbt.parse, repeated.serialize()) == "malformed"
    assert refusal(Psbt.from_base64, "not base64!") == "malformed"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, len(FULL.serialize()) - 1), st.integers(0, 255))
def test_damaged_psbt_raises_only_our_errors(position, byte):
    data = bytearray(FULL.serialize())
    data[position] = byte
    with suppress(ProtocolError):
        psbt = Psbt.parse(bytes(data))
        verify_leaf_spend(psbt, 1)
        assert psbt.tx == FULL.tx


def test_witness_counts_in_size_but_not_in_the_txid():
    tx = SIGNED.finalize()
    assert Tx.parse(tx.serialize()).txid == UNSIGNED.txid != tx.wtxid
    assert tx.weight == 4 * UNSIGNED.tx.vsize + 2 + 2 * (1 + 65 + 65 + 69 + 66)
    assert replace(tx, locktime=1).txid != tx.txid


def test_outpoints_and_amounts_have_one_valid_form():
    assert Outpoint("AB" * 32 + ":7") == outpoint(7)
    for text in ("ab" * 32, "ab" * 32 + ":07", "ab" * 32 + ":4294967296", "ab" * 31 + ":0"):
        assert refusal(Outpoint, text) == "invalid_outpoint"
    assert {refusal(TxOut, amount, b"") for amount in (-1, MAX_MONEY + 1)} == {"invalid_amount"}
