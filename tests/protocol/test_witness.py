"""Witnesses that a miner would take, and which of them we take."""

from dataclasses import replace

import pytest

from arknode.protocol import schnorr
from arknode.protocol.closure import Closure
from arknode.protocol.onchain import Coin
from arknode.protocol.psbt import Psbt, PsbtInput
from arknode.protocol.script import p2tr
from arknode.protocol.sighash import SIGHASH_ALL, SIGHASH_ANYONECANPAY, SIGHASH_NONE
from arknode.protocol.spend import Spend
from arknode.protocol.taproot import LEAF_VERSION, Leaf, TapTree, leaf_hash
from arknode.protocol.tx import Tx, TxIn, TxOut
from arknode.protocol.witness import verify_witnesses
from tests.protocol.batches import OUR_OUTPUT, coin
from tests.protocol.spending import (
    OPERATOR,
    OWNER,
    STRANGER,
    consensus_accepts,
    outpoint,
    refusal,
    sign,
)

BY_LEAF = coin().psbt_input()
BY_KEY = PsbtInput(Coin.by_key(outpoint(0), 50_000, OWNER).output)


def finished(entry):
    psbt = Psbt(Tx(3, (TxIn(outpoint(0)),), (OUR_OUTPUT,)), (entry,))
    keys = [OWNER, OPERATOR, entry.witness_utxo.script[2:]]
    tx = psbt.signed(keys, sign).finalize()
    assert consensus_accepts(tx, psbt.spent)
    return tx, psbt.spent


@pytest.mark.parametrize("entry", [BY_LEAF, BY_KEY], ids=["leaf", "key"])
@pytest.mark.parametrize("kind", [SIGHASH_NONE, SIGHASH_ALL | SIGHASH_ANYONECANPAY])
def test_a_signature_of_part_of_the_transaction_is_refused_unless_allowed(entry, kind):
    verify_witnesses(*finished(entry))
    tx, spent = finished(replace(entry, sighash_type=kind))
    assert refusal(verify_witnesses, tx, spent) == "bad_sighash_type"
    verify_witnesses(tx, spent, any_sighash=True)
    assert (
        refusal(verify_witnesses, replace(tx, locktime=1), spent, any_sighash=True)
        == "bad_signature"
    )


def test_a_leaf_under_a_key_that_somebody_holds_is_refused():
    script = Closure((OWNER, OPERATOR)).script
    key, parity = schnorr.tweak_public(STRANGER, leaf_hash(script))
    leaf = Leaf(script, bytes([LEAF_VERSION | parity]) + STRANGER)
    tx, spent = finished(PsbtInput(TxOut(50_000, p2tr(key)), (leaf,)))
    assert refusal(verify_witnesses, tx, spent, any_sighash=True) == "bad_control_block"


def test_two_different_signatures_by_one_key_are_refused():
    tree = TapTree((Closure((OWNER, OWNER)).script,))
    entry = Spend(outpoint(0), 50_000, tree, tree.scripts[0]).psbt_input()
    (tx, spent), (other, _) = finished(entry), finished(replace(entry, sighash_type=SIGHASH_ALL))
    mixed = tx.with_witnesses([(other.inputs[0].witness[0], *tx.inputs[0].witness[1:])])
    assert consensus_accepts(mixed, spent)
    assert refusal(verify_witnesses, mixed, spent) == "bad_ancestor"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        (lambda witness: (), "missing_signature"),
        (lambda witness: witness[1:], "missing_signature"),
        (lambda witness: witness[2:], "missing_signature"),
        (lambda witness: (witness[1], witness[0], *witness[2:]), "bad_signature"),
        (lambda witness: (*witness[:2], b"\x01", *witness[2:]), "condition_not_met"),
    ],
)
def test_a_witness_with_too_little_or_too_much_is_refused(change, code):
    tx, spent = finished(BY_LEAF)
    assert (
        refusal(verify_witnesses, tx.with_witnesses([change(tx.inputs[0].witness)]), spent) == code
    )
