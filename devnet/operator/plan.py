"""The transactions of one batch: its commitment, its VTXO tree and its connectors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.records import Intent
from arknode.protocol.branch import BATCH_OUTPUT, CONNECTOR_OUTPUT
from arknode.protocol.delay import Delay
from arknode.protocol.forfeit import Connector
from arknode.protocol.onchain import Coin
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tree import TreeLeaf, TreeNode, connector_tree, vtxo_tree
from arknode.protocol.tx import SEQUENCE_FINAL, TxOut


@dataclass(frozen=True, slots=True)
class Plan:
    """The commitment's first `deposits` inputs are the clients'. Nodes come parents first."""

    commitment: Psbt
    deposits: int
    lifetime: Delay
    tree: Sequence[TreeNode]
    connector_nodes: Sequence[TreeNode]
    connectors: Mapping[Outpoint, Connector]  # For each VTXO that needs a forfeit.

    @property
    def own_inputs(self) -> range:
        return range(self.deposits, len(self.commitment.inputs))

    @property
    def own_coins(self) -> list[Outpoint]:
        return [txin.outpoint for txin in self.commitment.tx.inputs[self.deposits :]]


def plan_batch(context: Context, intents: Sequence[Intent], key: bytes, lifetime: Delay) -> Plan:
    """The plan that serves these intents. `key` is the operator's cosigner key."""
    faults, now = context.faults, context.now()

    def paid(outputs: Sequence[TxOut]) -> tuple[TxOut, ...]:
        return tuple(TxOut(each.amount - faults.short_output, each.script) for each in outputs)

    def leaf(intent: Intent) -> TreeLeaf:
        extension = None if faults.drop_asset_packet else intent.leaf_extension
        outputs = (*paid(intent.offchain_outputs), *filter(None, [extension]))
        return TreeLeaf(outputs, (*intent.cosigners, key))

    has_tree = any(intent.offchain_outputs for intent in intents)
    leaves = [
        leaf(intent)
        for intent in intents
        if intent.offchain_outputs or (has_tree and context.settings.empty_leaves)
    ]
    onchain = paid([output for intent in intents for output in intent.onchain_outputs])
    deposits = [
        Coin(deposit.outpoint, deposit.output, deposit.leaf, SEQUENCE_FINAL)
        for intent in intents
        for deposit in intent.deposits
    ]
    vtxos = (context.records.vtxos[outpoint] for intent in intents for outpoint in intent.vtxos)
    forfeited = [each.outpoint for each in vtxos if not (each.unrolled or each.is_recoverable(now))]
    if faults.omit_onchain_outputs:
        onchain = tuple(replace(each, script=context.keys.forfeit_script) for each in onchain)
    if faults.omit_deposits:
        deposits = []
    return plan(context, leaves, lifetime, onchain, deposits, forfeited, honest=False)


def plan(
    context: Context,
    leaves: Sequence[TreeLeaf],
    lifetime: Delay,
    onchain: Sequence[TxOut] = (),
    deposits: Sequence[Coin] = (),
    forfeited: Sequence[Outpoint] = (),
    *,
    honest: bool = True,
) -> Plan:
    keys, faults = context.keys, context.faults
    tree = vtxo_tree(leaves, keys.forfeit, lifetime) if leaves else None
    outputs = [tree.output, *onchain] if tree else [*onchain]
    if tree and faults.wrong_batch_script and not honest:
        outputs[BATCH_OUTPUT] = replace(tree.output, script=keys.forfeit_script)
    connector = TxOut(context.settings.dust, keys.connector_script)
    fan = connector_tree(len(forfeited), connector, keys.connector) if forfeited else None
    if fan:
        outputs.insert(CONNECTOR_OUTPUT, fan.output)
    # As in arkd, the leaves only size the fee: each client must add its own before it signs.
    draft = context.wallet.fund(outputs, deposits)
    commitment = Psbt.of(draft.tx, [coin.output for coin in draft.coins])

    def root(vout: int, foreign: bool) -> Outpoint:
        lie = foreign and not honest
        return Outpoint.of(context.rng.randbytes(32).hex() if lie else commitment.txid, vout)

    nodes = tree.nodes(root(BATCH_OUTPUT, faults.foreign_tree)) if tree else []
    fan_nodes = fan.nodes(root(CONNECTOR_OUTPUT, faults.unrelated_connector)) if fan else []
    connectors = {
        forfeited[node.leaf]: Connector(node.psbt.tx.outpoint(0), connector)
        for node in fan_nodes
        if node.leaf is not None
    }
    return Plan(commitment, len(deposits), lifetime, nodes, fan_nodes, connectors)
