"""The events of one batch, each addressed to the topics that it concerns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.faults import spoiled
from arknode.devnet.operator.fields import Json
from arknode.devnet.operator.plan import Plan
from arknode.devnet.operator.records import Intent
from arknode.devnet.operator.signing import TreeSigning
from arknode.protocol.branch import BATCH_OUTPUT, CONNECTOR_OUTPUT
from arknode.protocol.delay import Delay
from arknode.protocol.encoding import sha256
from arknode.protocol.tree import TreeNode


class Announcer:
    def __init__(self, context: Context, batch_id: str) -> None:
        self._hub, self._faults, self._id = context.feeds.batches, context.faults, batch_id

    def started(self, intents: Sequence[Intent], lifetime: Delay) -> None:
        hashes = [sha256(intent.id.encode()).hex() for intent in intents]
        self._send("batchStarted", {"intentIdHashes": hashes, "batchExpiry": str(lifetime.value)})

    def tree(self, plan: Plan, cosigners: Iterable[bytes]) -> None:
        for node in plan.tree:
            self._node(node, BATCH_OUTPUT, _cosigners(node))
        body = {
            "cosignersPubkeys": [key.hex() for key in cosigners],
            "unsignedCommitmentTx": plan.commitment.to_base64(),
        }
        self._send("treeSigningStarted", body)

    def nonces(self, signing: TreeSigning, aggregates: Mapping[str, bytes]) -> None:
        for txid in aggregates:
            nonces = signing.node_nonces(txid)
            topic = [key.hex() for key in nonces]
            by_xonly = {key[1:].hex(): nonce.hex() for key, nonce in nonces.items()}
            self._send("treeNonces", {"topic": topic, "txid": txid, "nonces": by_xonly}, topic)
        body = {"treeNonces": {txid: nonce.hex() for txid, nonce in aggregates.items()}}
        self._send("treeNoncesAggregated", body)

    def finalization(self, plan: Plan) -> None:
        for node in plan.tree[self._faults.missing_tree_signature :]:
            signature, topic = node.psbt.witness(0)[0], _cosigners(node)
            if self._faults.bad_tree_signature:
                signature = spoiled(signature)
            body = {"topic": topic, "batchIndex": BATCH_OUTPUT, "txid": node.psbt.txid}
            self._send("treeSignature", body | {"signature": signature.hex()}, topic)
        served: dict[str, list[str]] = {
            connector.outpoint.txid: [vtxo] for vtxo, connector in plan.connectors.items()
        }
        for node in reversed(plan.connector_nodes):
            below = [vtxo for child in node.children.values() for vtxo in served[child]]
            served.setdefault(node.psbt.txid, below)
        for node in plan.connector_nodes:
            self._node(node, CONNECTOR_OUTPUT, served[node.psbt.txid])
        self._send("batchFinalization", {"commitmentTx": plan.commitment.to_base64()})

    def finalized(self, txid: str) -> None:
        self._send("batchFinalized", {"commitmentTxid": txid})

    def failed(self, intents: Sequence[Intent], reason: str) -> None:
        inputs = [outpoint for intent in intents for outpoint in intent.inputs]
        self._send("batchFailed", {"reason": reason}, inputs)

    def _node(self, node: TreeNode, batch_index: int, topic: Sequence[str]) -> None:
        body = {
            "topic": topic,
            "batchIndex": batch_index,
            "txid": "",  # arkd never fills it in.
            "tx": node.psbt.to_base64(),
            "children": {str(vout): txid for vout, txid in node.children.items()},
        }
        self._send("treeTx", body, topic)

    def _send(self, name: str, body: Json, topics: Sequence[str] = ()) -> None:
        self._hub.publish(name, {"id": self._id, **body}, topics)


def _cosigners(node: TreeNode) -> list[str]:
    return [key.hex() for key in node.psbt.inputs[0].cosigners]
