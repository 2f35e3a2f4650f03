"""Forfeits: a VTXO given to the operator, valid only if the batch that replaces it confirms."""

from collections.abc import Collection
from dataclasses import dataclass

from .errors import VerificationError
from .outpoint import Outpoint
from .psbt import Psbt, PsbtInput
from .schnorr import xonly
from .spend import Spend, collaborative_locktime, verify_leaf_spend
from .tx import ANCHOR, TRUC_VERSION, Tx, TxIn, TxOut


@dataclass(frozen=True, slots=True)
class Connector:
    """An output that exists only if one commitment transaction does."""

    outpoint: Outpoint
    output: TxOut


def build_forfeit(vtxo: Spend, connector: Connector, forfeit_script: bytes) -> Psbt:
    """The unsigned forfeit. The owner signs input 0 only."""
    tx = Tx(
        TRUC_VERSION,
        (vtxo.txin, TxIn(connector.outpoint)),
        (TxOut(vtxo.amount + connector.output.amount, forfeit_script), ANCHOR),
        collaborative_locktime([vtxo.closure]),
    )
    return Psbt(tx, (vtxo.psbt_input(), PsbtInput(connector.output)))


def verify_forfeit(
    forfeit: Psbt,
    vtxo_outpoint: Outpoint,
    vtxo_output: TxOut,
    connector: Connector,
    forfeit_script: bytes,
    signers: Collection[bytes],
    *,
    any_sighash: bool = False,
) -> int:
    """Check a client's forfeit as an operator does, and return the index of the VTXO input."""
    outpoints = [txin.outpoint for txin in forfeit.tx.inputs]
    if sorted(outpoints) != sorted([vtxo_outpoint, connector.outpoint]):
        message = f"the forfeit does not spend just {vtxo_outpoint} and its connector"
        raise VerificationError(message, "forfeit_wrong_inputs")
    index = outpoints.index(vtxo_outpoint)
    if (forfeit.spent[index], forfeit.spent[1 - index]) != (vtxo_output, connector.output):
        raise VerificationError("the forfeit misstates what it spends", "forfeit_wrong_inputs")
    skip, entry = frozenset(map(xonly, signers)), forfeit.inputs[index]
    closure = verify_leaf_spend(forfeit, index, skip, any_sighash=any_sighash)
    owners = set(closure.keys) - skip
    for key in (each.key for each in entry.leaf_signatures if each.key not in owners):
        forfeit.verify_signature(index, key, entry.leaf, any_sighash=any_sighash)
    inputs = (TxIn(vtxo_outpoint, closure.sequence), TxIn(connector.outpoint))
    outputs = (TxOut(vtxo_output.amount + connector.output.amount, forfeit_script), ANCHOR)
    locktime = collaborative_locktime([closure])
    if forfeit.tx != Tx(TRUC_VERSION, inputs[::-1] if index else inputs, outputs, locktime):
        message = f"the forfeit of {vtxo_outpoint} is not the transaction that the operator expects"
        raise VerificationError(message, "forfeit_mismatch")
    return index
