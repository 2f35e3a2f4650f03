"""Intent proofs: a transaction that shows who owns some coins, and can never be mined.

Build one with `build_proof`, then sign every input with `Psbt.sign_requests` or `Psbt.signed`.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace

from .condition import check_condition
from .encoding import tagged_hash
from .errors import SignatureError, VerificationError
from .intent_message import IntentKind, IntentMessage
from .note import is_note_script
from .outpoint import Outpoint
from .psbt import Field, Psbt, PsbtInput
from .schnorr import xonly
from .script import push
from .sighash import SIGHASH_ALL
from .spend import Spend, check_distinct, verify_leaf_spend
from .tx import SEQUENCE_FINAL, Tx, TxIn, TxOut, total

__all__ = [
    "IntentKind",
    "IntentMessage",
    "assemble_proof",
    "build_proof",
    "message_hash",
    "proof_fee",
    "proof_message",
    "proof_outputs",
    "proof_spends",
    "to_spend",
    "verify_proof",
]

_NO_OUTPUTS = (TxOut(0, b"\x6a"),)
_NULL_OUTPOINT = Outpoint.of("00" * 32, 0xFFFFFFFF)
_MESSAGE_FIELD = b"\x09"


def message_hash(message: str) -> bytes:
    return tagged_hash("ark-intent-proof-message", message.encode())


def to_spend(message: str, script: bytes) -> Tx:
    """The imaginary transaction that ties a proof to its message."""
    txin = TxIn(_NULL_OUTPOINT, 0, script_sig=b"\x00" + push(message_hash(message)))
    return Tx(0, (txin,), (TxOut(0, script),))


def build_proof(message: str, spends: Sequence[Spend], outputs: Sequence[TxOut] = ()) -> Psbt:
    """The unsigned proof of an encoded message. What the outputs leave over is the fee."""
    inputs = []
    for spend in spends:
        delay = spend.closure.delay
        txin = TxIn(spend.outpoint, SEQUENCE_FINAL if delay is None else delay.sequence)
        inputs.append((txin, spend.psbt_input(SIGHASH_ALL)))
    return assemble_proof(message, inputs, outputs)


def assemble_proof(
    message: str, inputs: Sequence[tuple[TxIn, PsbtInput]], outputs: Sequence[TxOut]
) -> Psbt:
    """Put the message's input, a worthless copy of the first, before the given ones."""
    check_distinct([txin.outpoint for txin, _ in inputs])
    txins, entries = zip(*inputs, strict=True)
    coins = Psbt(Tx(2, txins, tuple(outputs) or _NO_OUTPUTS), entries)
    parent = to_spend(message, coins.spent[0].script)
    tx = replace(coins.tx, inputs=(TxIn(parent.outpoint(0), txins[0].sequence), *txins))
    first = replace(entries[0], witness_utxo=parent.outputs[0], taptree=None)
    return Psbt(tx, (first, *entries), unknown=(Field(_MESSAGE_FIELD, message.encode()),))


def verify_proof(proof: Psbt, message: str, signers: Collection[bytes] = ()) -> None:
    """Check a proof as an operator does; its own `signers` keys need not have signed.

    The caller must still compare each claimed coin with the real one, and check the script's
    acceptance and the message's times.
    """
    if len(proof.inputs) < 2:
        raise VerificationError("the proof spends no coin", "proof_without_inputs")
    if not proof.tx.outputs:
        raise VerificationError("the proof has no output", "proof_without_outputs")
    check_distinct([txin.outpoint for txin in proof.tx.inputs])
    parent, first = to_spend(message, proof.spent[1].script), proof.tx.inputs[0].outpoint
    if first.txid != parent.txid:
        raise VerificationError("the proof was made for another message", "proof_wrong_message")
    if first.vout != 0:
        raise VerificationError("the proof misses its message's output", "proof_wrong_index")
    # Clients differ in what they repeat on the message's input; it mirrors the first coin.
    mirror = replace(
        proof.inputs[0], witness_utxo=parent.outputs[0], condition=proof.inputs[1].condition
    )
    proof, skip = proof.with_inputs({0: mirror}), frozenset(map(xonly, signers))
    for index in range(0 if mirror.leaves else 1, len(proof.inputs)):
        if is_note_script(proof.inputs[index].leaf.script):
            _verify_note(proof, index)
        else:
            verify_leaf_spend(proof, index, skip)


def proof_spends(proof: Psbt) -> tuple[Spend, ...]:
    """The coins that a proof claims, each with its revealed tap tree."""
    return tuple(Spend.from_psbt(proof, index) for index in range(1, len(proof.inputs)))


def proof_message(psbt: Psbt) -> str | None:
    """The message that it carries, if it says that it is a proof."""
    found = (field.value for field in psbt.unknown if field.key == _MESSAGE_FIELD)
    return next((value.decode(errors="replace") for value in found), None)


def proof_outputs(proof: Psbt) -> tuple[TxOut, ...]:
    return () if proof.tx.outputs == _NO_OUTPUTS else proof.tx.outputs


def proof_fee(proof: Psbt) -> int:
    fee = total(proof.spent[1:]) - total(proof.tx.outputs)
    if fee < 0:
        raise VerificationError(f"the outputs exceed the inputs by {-fee} sats", "unbalanced")
    return fee


def _verify_note(proof: Psbt, index: int) -> None:
    entry = proof.inputs[index]
    if not entry.leaf.opens(proof.spent_output(index).script):
        raise SignatureError(f"input {index} is not the note it claims", "bad_control_block")
    check_condition(entry.leaf.script, entry.condition or ())
