"""Making a signed batch real: its VTXOs are recorded and its commitment goes out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from arknode.devnet.errors import DevnetError
from arknode.devnet.operator.assets import record_assets
from arknode.devnet.operator.context import Context
from arknode.devnet.operator.feeds import News
from arknode.devnet.operator.fraud import give_up
from arknode.devnet.operator.plan import Plan, plan
from arknode.devnet.operator.records import Batch, Node, Vtxo
from arknode.devnet.operator.signing import TreeSigning
from arknode.protocol import schnorr
from arknode.protocol.assets import (
    AssetGroup,
    AssetInput,
    AssetOutput,
    Assets,
    is_extension,
    packet_output,
)
from arknode.protocol.delay import Delay
from arknode.protocol.tree import TreeLeaf, TreeNode, sweep_root
from arknode.protocol.tx import Tx, TxOut


def keep(context: Context, batch: Batch, signed: Plan, commitment: Tx) -> Batch:
    """Store a signed batch's transactions, whether or not it is published now."""
    records = context.records
    for node in (*signed.tree, *signed.connector_nodes):
        tx = node.psbt.tx
        records.nodes.put(
            tx.txid, Node(tx.txid, tx.inputs[0].outpoint, node.children, commitment.txid)
        )
        records.txs.put(tx.txid, node.psbt.to_base64())
    batch = replace(
        batch,
        commitment=commitment,
        expiry=signed.lifetime.value,
        tree=_txids(signed.tree),
        connectors=_txids(signed.connector_nodes),
    )
    records.batches.put(batch.id, batch)
    return batch


def settle(context: Context, batch: Batch) -> list[Vtxo]:
    """Spend the inputs of a kept batch, create its VTXOs, and broadcast its commitment."""
    assert batch.commitment is not None
    records, txid, now = context.records, batch.commitment.txid, int(context.now())
    expires_at = now + batch.expiry  # arkd counts a block as a second.
    for intent in batch.intents:
        records.intents.put(intent.txid, intent)
    inputs = (outpoint for intent in batch.intents for outpoint in intent.vtxos)
    spent = give_up(context, {each: batch.forfeits.get(each, "") for each in inputs}, txid)
    new = []
    for leaf in (records.psbt(t).tx for t in batch.tree if not records.nodes[t].children):
        given = record_assets(context, leaf)
        for vout, out in enumerate(leaf.outputs[:-1]):
            if not is_extension(out.script):
                vtxo = Vtxo(leaf.outpoint(vout), out.script, out.amount, now, expires_at, (txid,))
                new.append(records.put_vtxo(vtxo, assets=given.get(vout, {})))
    outpoints = tuple(vtxo.outpoint for vtxo in new)
    records.batches.put(batch.id, replace(batch, vtxos=outpoints, expires_at=expires_at))
    records.commitments.put(txid, batch.id)
    context.wallet.publish(batch.commitment)
    context.feeds.announce(News("commitmentTx", txid, batch.commitment.hex(), new, spent))
    return new


def publish_withheld(context: Context, txid: str) -> list[Vtxo]:
    """Settle a batch that was announced as failed."""
    records = context.records
    if txid not in records.withheld:
        raise DevnetError(f"the operator holds no withheld commitment {txid}")
    batch = records.batches[records.withheld[txid]]
    assert batch.commitment is not None
    if context.chain.transaction(txid) is None:
        context.chain.test_accept(batch.commitment)
    records.withheld.discard(txid)
    for txin in batch.commitment.inputs:
        records.set_aside.discard(txin.outpoint)
    return settle(context, batch)


def grant(context: Context, outputs: Sequence[TxOut], per_leaf: int, assets: Assets) -> list[Vtxo]:
    """A batch without clients: the operator pays for it, and alone signs its tree."""
    keys, lifetime = context.keys, Delay.from_api(context.settings.batch_expiry)
    secret = keys.new_secret()
    cosigners = (schnorr.public_key(secret),)
    shares = (tuple(outputs[at : at + per_leaf]) for at in range(0, len(outputs), per_leaf))
    leaves = [TreeLeaf(_carrying(context, share, assets), cosigners) for share in shares]
    made = plan(context, leaves, lifetime)
    tree = TreeSigning(made.tree, sweep_root(keys.forfeit, lifetime), secret, context.rng).signed()
    now = int(context.now())
    batch = Batch(context.new_id(), (), now, now, lifetime.value)
    commitment = keys.sign_own(made.commitment).finalize()
    vtxos = settle(context, keep(context, batch, replace(made, tree=tree), commitment))
    order = {node.psbt.txid: node.leaf or 0 for node in tree}
    return sorted(vtxos, key=lambda vtxo: order[vtxo.outpoint.txid])


def _carrying(context: Context, coins: tuple[TxOut, ...], assets: Assets) -> tuple[TxOut, ...]:
    """The outputs of a leaf whose coins each get these assets, as if from somebody's intent."""
    if not assets:
        return coins
    source = (AssetInput(0, 0, context.rng.randbytes(32).hex()),)
    groups = [
        AssetGroup(name, source, tuple(AssetOutput(vout, amount) for vout in range(len(coins))))
        for name, amount in assets.items()
    ]
    return (*coins, packet_output(groups))


def _txids(nodes: Sequence[TreeNode]) -> tuple[str, ...]:
    return tuple(node.psbt.txid for node in nodes)
