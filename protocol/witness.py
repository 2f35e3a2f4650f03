"""Checking a finished off-chain transaction from its witnesses alone."""

from collections.abc import Sequence

from .errors import VerificationError
from .psbt import LeafSignature, Psbt, PsbtInput
from .spend import verify_leaf_spend
from .taproot import Leaf
from .tx import Tx, TxIn, TxOut


def verify_witnesses(tx: Tx, spent: Sequence[TxOut], *, any_sighash: bool = False) -> None:
    """Each input is a taproot key spend, or a spend of one of Ark's closures, and no more.

    `any_sighash` is for what may have been taken from the chain. A cosigner can get a signature
    mined that covers only part of the transaction, and the transaction counts all the same.
    """
    inputs = tuple(_witnessed(txin, output) for txin, output in zip(tx.inputs, spent, strict=True))
    psbt = Psbt(tx.with_witnesses([()] * len(inputs)), inputs)
    for index, entry in enumerate(inputs):
        if entry.leaves:
            verify_leaf_spend(psbt, index, any_sighash=any_sighash)
        else:
            psbt.verify_input(index, any_sighash=any_sighash)
    if psbt.finalize() != tx:
        raise VerificationError(f"{tx.txid} has more in a witness than it needs", "bad_ancestor")


def _witnessed(txin: TxIn, spent: TxOut) -> PsbtInput:
    if len(txin.witness) < 2:
        return PsbtInput(spent, key_signature=next(iter(txin.witness), None))
    *stack, script, control_block = txin.witness
    leaf = Leaf(script, control_block)
    pairs = zip(reversed(leaf.keys), stack, strict=False)
    signatures = tuple(LeafSignature(key, leaf.hash, signature) for key, signature in pairs)
    return PsbtInput(spent, (leaf,), signatures, condition=tuple(stack[len(leaf.keys) :]))
