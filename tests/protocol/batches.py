"""A batch and payments made with real keys, for tests to tamper with."""

from dataclasses import dataclass, replace
from functools import cache

from arknode.protocol import musig, schnorr
from arknode.protocol.branch import tree_step, verify_branch
from arknode.protocol.delay import Delay
from arknode.protocol.offchain import build_transfer
from arknode.protocol.psbt import Psbt
from arknode.protocol.spend import Spend
from arknode.protocol.tree import TreeLeaf, connector_tree, sweep_root
from arknode.protocol.tree import vtxo_tree as grow
from arknode.protocol.tx import Tx, TxIn, TxOut
from arknode.protocol.vtxo_script import sweep_script
from tests.protocol.spending import (
    CHANGE,
    HUB,
    OPERATOR,
    OWNER,
    STRANGER,
    outpoint,
    sign,
    vtxo_tree,
)

LIFETIME = Delay.seconds(604_672)
FORFEIT_KEY = schnorr.xonly_key(b"\x0f" * 32)
SWEEP_ROOT = sweep_root(FORFEIT_KEY, LIFETIME)
CHECKPOINT_DELAY = Delay.blocks(72)
CHECKPOINT_SCRIPT = sweep_script(FORFEIT_KEY, CHECKPOINT_DELAY)
SECRETS = {schnorr.public_key(s): s for s in (bytes([n, 7]) * 16 for n in range(1, 66))}
OPERATOR_COSIGNER, OURS, *OTHERS = SECRETS
OUR_OUTPUT = TxOut(50_000, vtxo_tree().output_script)
THEIR_OUTPUT = TxOut(20_000, vtxo_tree(owner=HUB).output_script)
CONNECTOR = TxOut(330, CHANGE)


@dataclass(frozen=True)
class Batch:
    commitment: Tx
    nodes: list[Psbt]
    connectors: list[Psbt]

    def branch(self, outputs=(OUR_OUTPUT,), nodes=None, lifetime=LIFETIME):
        nodes = self.nodes if nodes is None else nodes
        return verify_branch(self.commitment, nodes, OURS, outputs, FORFEIT_KEY, lifetime)

    @property
    def path(self):
        return [node for node in self.nodes if OURS in node.inputs[0].cosigners]


@cache
def batch(users=4, outputs=(OUR_OUTPUT,), funding=0):
    """A round in which the first user is us."""
    leaves = [TreeLeaf(outputs, (OURS, OPERATOR_COSIGNER))]
    leaves += [TreeLeaf((THEIR_OUTPUT,), (key, OPERATOR_COSIGNER)) for key in OTHERS[: users - 1]]
    tree, links = grow(leaves, FORFEIT_KEY, LIFETIME), connector_tree(2, CONNECTOR, OTHERS[0])
    commitment = Tx(2, (TxIn(outpoint(funding)),), (tree.output, links.output))
    return Batch(
        commitment,
        [node.psbt for node in tree.nodes(commitment.outpoint(0))],
        [node.psbt for node in links.nodes(commitment.outpoint(1))],
    )


def cosign(step):
    """The final signature of a tree transaction, by all its cosigners."""
    group = musig.taproot_key_agg(step.cosigners, SWEEP_ROOT)
    nonces = {key: musig.Nonce.generate(SECRETS[key], group, step.digest) for key in step.cosigners}
    aggregate = musig.aggregate_nonces([nonce.public for nonce in nonces.values()])
    session = musig.Session(group, aggregate, step.digest)
    return session.combine([session.sign(SECRETS[key], nonce) for key, nonce in nonces.items()])


def cosigned(node):
    signature = cosign(tree_step(node, node.spent_output(0), SWEEP_ROOT))
    return with_input(node, key_signature=signature)


def chain_of(commitment, count):
    """Tree transactions that each pass the whole batch output on to the next."""
    root, nodes, parent = batch().nodes[0], [], commitment
    outputs = (commitment.outputs[0], root.tx.outputs[-1])
    for _ in range(count):
        nodes.append(with_tx(root, inputs=(TxIn(parent.outpoint(0)),), outputs=outputs))
        parent = nodes[-1].tx
    return nodes


def with_tx(psbt, **changes):
    tx = replace(psbt.tx, **changes)
    return Psbt(tx, (psbt.inputs * len(tx.inputs))[: len(tx.inputs)])


def with_input(psbt, index=0, **changes):
    return psbt.with_inputs({index: replace(psbt.inputs[index], **changes)})


def coin(vout=0, amount=50_000):
    return Spend.collaborative(outpoint(vout), amount, vtxo_tree())


def transfer(spends, outputs=None, checkpoint_script=CHECKPOINT_SCRIPT):
    whole = [replace(OUR_OUTPUT, amount=sum(spend.amount for spend in spends))]
    return build_transfer(spends, outputs or whole, checkpoint_script)


def signed_by_all(psbt):
    return psbt.signed([OWNER, HUB, OPERATOR, STRANGER], sign)
