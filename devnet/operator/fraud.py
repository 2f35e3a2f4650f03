"""Forfeits, and the answer to a spent VTXO that appears on chain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from arknode.devnet.chain.chain import MAX_REORG
from arknode.devnet.operator.context import Context
from arknode.devnet.operator.limits import check_unlocked
from arknode.devnet.operator.records import Forfeit, Vtxo
from arknode.protocol.forfeit import Connector, verify_forfeit
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt, PsbtInput


def accept_forfeit(
    context: Context,
    psbt: Psbt,
    outpoint: Outpoint,
    connector: Connector,
    replacement: str,
    *,
    any_sighash: bool = False,
) -> str:
    """Verify and store a forfeit that is valid once the transaction `replacement` confirms.

    Returns its txid. Raises `ProtocolError` or `Refusal` unless the operator could publish it.
    """
    keys, output = context.keys, context.records.vtxos[outpoint].output
    index = verify_forfeit(
        psbt,
        outpoint,
        output,
        connector,
        keys.forfeit_script,
        keys.signers,
        any_sighash=any_sighash,
    )
    check_unlocked(context, psbt.tx.locktime)
    # Any other witness that the client supplied would displace the one just verified.
    entry = replace(psbt.inputs[index], key_signature=None, final_witness=None, sighash_type=None)
    text = psbt.with_inputs({index: entry, 1 - index: PsbtInput(connector.output)}).to_base64()
    context.records.forfeits.put(
        psbt.txid, Forfeit(outpoint, connector.outpoint, replacement, text, psbt.to_base64())
    )
    return psbt.txid


def give_up(
    context: Context, forfeits: Mapping[Outpoint, str], replacement: str, links: Sequence[Psbt] = ()
) -> list[Vtxo]:
    """Mark VTXOs as settled by `replacement`, each with its accepted forfeit's txid or "".

    `links` are unsigned transactions between `replacement` and the connectors, all of whose inputs
    pay `keys.connector_script`. Should a VTXO be unrolled, they and its forfeit are published.
    """
    records, spent = context.records, []
    for link in links:
        records.txs.put(link.txid, link.to_base64())
    for outpoint, txid in forfeits.items():
        if txid:
            forfeit = records.forfeits[txid]
            records.txs.put(txid, forfeit.received or forfeit.psbt)
        if not (vtxo := records.vtxos[outpoint]).spent:
            spent.append(records.put_vtxo(vtxo, spent=True, spent_by=txid, settled_by=replacement))
    return spent


def answer_frauds(context: Context) -> None:
    """Publish, for each, the next transaction on the way to its checkpoint or forfeit."""
    chain, records = context.chain, context.records
    for outpoint in list(records.frauds):
        vtxo, spend = records.vtxos[outpoint], chain.outspend(outpoint)
        # The owner never signed the checkpoint of an unfinished payment.
        if vtxo.ark_txid in records.unfinished:
            records.frauds.discard(outpoint)
        elif spend is not None and chain.confirmations(spend.txid):
            if chain.confirmations(spend.txid) > MAX_REORG:
                records.frauds.discard(outpoint)
        elif chain.confirmations(outpoint.txid):
            forfeit = records.forfeits.get(vtxo.spent_by)
            text = forfeit.psbt if forfeit else records.txs[vtxo.spent_by]
            _push_towards(context, Psbt.from_base64(text))


def _push_towards(context: Context, psbt: Psbt) -> None:
    """A version 3 package may have no unconfirmed parent, so this takes one step a block."""
    for txin in psbt.tx.inputs:
        if not context.chain.confirmations(parent := txin.outpoint.txid):
            if parent in context.records.txs:
                _push_towards(context, context.records.psbt(parent))
            return
    by_key = [index for index, entry in enumerate(psbt.inputs) if not entry.leaves]
    context.wallet.push(context.keys.sign_own(context.keys.cosign(psbt), by_key).finalize())
