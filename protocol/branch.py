"""What a client checks of a batch before it signs: its commitment, its branch, its connectors.

Links are followed through the transactions' own inputs, so nothing that the operator says about
txids or children is believed.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from . import musig, schnorr
from .address import dust_limit, witness_program
from .delay import Delay
from .errors import VerificationError
from .forfeit import Connector
from .outpoint import Outpoint
from .psbt import Psbt
from .script import is_op_return, p2tr
from .sighash import Sighasher
from .spend import Spend
from .tree import sweep_root, tree_script
from .tx import ANCHOR, SEQUENCE_FINAL, TRUC_VERSION, Tx, TxOut, total

MAX_TRUC_VSIZE = 10_000
# Each level costs an exit a block and a fee. A balanced tree of a million leaves has 21.
MAX_TREE_DEPTH = 32
BATCH_OUTPUT, CONNECTOR_OUTPUT = 0, 1

_KEY_WITNESS_VSIZE = 17
_MAX_WITNESS_ITEM = 80


@dataclass(frozen=True, slots=True)
class Step:
    """One transaction of a branch, and what its cosigners sign."""

    tx: Tx
    cosigners: tuple[bytes, ...]
    key: bytes
    digest: bytes

    def sighash(self) -> bytes:
        """`digest`, from the transaction alone: it pays no fee, so its outputs tell its input."""
        return Sighasher(self.tx, [TxOut(total(self.tx.outputs), p2tr(self.key))]).digest(0)


@dataclass(frozen=True, slots=True)
class Branch:
    """The checked way from a commitment to our outputs, parents first."""

    steps: tuple[Step, ...]
    outpoints: tuple[Outpoint, ...]
    """Where each requested output is, in the order of the request."""
    merkle_root: bytes

    def group(self, step: Step) -> musig.KeyAgg:
        return musig.taproot_key_agg(step.cosigners, self.merkle_root)

    def signed(self, signatures: Mapping[str, bytes]) -> tuple[Tx, ...]:
        """The transactions ready to publish, given a valid final signature for each txid."""
        txs = []
        for step in self.steps:
            signature = signatures.get(step.tx.txid)
            if signature is None:
                message = f"the operator sent no signature for tree transaction {step.tx.txid}"
                raise VerificationError(message, "tree_signature_missing")
            if not schnorr.verify(step.key, step.digest, signature):
                message = f"the signature of tree transaction {step.tx.txid} is invalid"
                raise VerificationError(message, "tree_signature_invalid")
            txs.append(step.tx.with_witnesses([(signature,)]))
        return tuple(txs)


def check_commitment(
    commitment: Tx, deposits: Collection[Outpoint], onchain_outputs: Sequence[TxOut]
) -> None:
    """It must spend each of our deposits, and pay each of our on-chain outputs once."""
    spent = {txin.outpoint for txin in commitment.inputs}
    for deposit in deposits:
        if deposit not in spent:
            message = f"the commitment does not spend our deposit {deposit}"
            raise VerificationError(message, "deposit_missing")
    for output in Counter(onchain_outputs) - Counter(commitment.outputs):
        message = f"the commitment does not pay our {output.amount} sat on-chain output"
        raise VerificationError(message, "onchain_output_missing")


def deposit_psbt(commitment: Psbt, deposits: Sequence[Spend]) -> tuple[Psbt, tuple[int, ...]]:
    """The commitment made ready to sign, and the indexes of the only inputs to sign.

    Our inputs are written afresh, so the operator chooses neither their leaf nor their sighash.
    """
    check_commitment(commitment.tx, [deposit.outpoint for deposit in deposits], ())
    position = {txin.outpoint: index for index, txin in enumerate(commitment.tx.inputs)}
    ours = {position[deposit.outpoint]: deposit.psbt_input() for deposit in deposits}
    psbt = commitment.with_inputs(ours)
    # Our signature covers every spent script but no scriptSig. An input that has one changes the
    # txid once signed: the deposit would be spent, and the tree would hang from nothing.
    if not all(witness_program(output.script) for output in psbt.spent):
        message = "the commitment has an input that is not native segwit, so its txid can change"
        raise VerificationError(message, "malleable_commitment")
    return psbt, tuple(ours)


def is_relayable(tx: Tx) -> bool:
    """Whether nodes would relay its witnesses, and its outputs before the anchor.

    Trees are not held to this: arkd gives an intent with no off-chain output a leaf worth nothing.
    """
    return all(
        is_op_return(output.script)
        or (witness_program(output.script) and output.amount >= dust_limit(output.script))
        for output in tx.outputs[:-1]
    ) and all(len(item) <= _MAX_WITNESS_ITEM for txin in tx.inputs for item in txin.witness[:-2])


def check_offchain_shape(tx: Tx, spent: int) -> None:
    """Only a fee-free TRUC transaction with an anchor can be published with a fee child."""
    if tx.version != TRUC_VERSION or tx.outputs[-1:] != (ANCHOR,) or ANCHOR in tx.outputs[:-1]:
        message = f"transaction {tx.txid} is not of version 3 with one anchor, placed last"
        raise VerificationError(message, "unpublishable")
    if total(tx.outputs) != spent:
        message = f"transaction {tx.txid} pays out {total(tx.outputs)} sat of the {spent} it spends"
        raise VerificationError(message, "amount_mismatch")
    if tx.vsize + (0 if tx.has_witness else _KEY_WITNESS_VSIZE) > MAX_TRUC_VSIZE:
        raise VerificationError(f"transaction {tx.txid} is too large to relay", "unpublishable")


def check_tree_tx(tx: Tx, spent: TxOut) -> None:
    if len(tx.inputs) != 1 or tx.inputs[0].sequence != SEQUENCE_FINAL or tx.locktime:
        message = f"tree transaction {tx.txid} has a timelock, or more than one input"
        raise VerificationError(message, "unpublishable")
    check_offchain_shape(tx, spent.amount)


def check_tree_depth(depth: int) -> None:
    if depth > MAX_TREE_DEPTH:
        message = f"the tree is more than {MAX_TREE_DEPTH} transactions deep, too many to exit"
        raise VerificationError(message, "tree_too_deep")


def tree_step(node: Psbt, spent: TxOut, merkle_root: bytes) -> Step:
    """Check that only the node's cosigners, or the sweep, can spend the output above it."""
    check_tree_tx(node.tx, spent)
    cosigners = node.inputs[0].cosigners
    if not cosigners or tree_script(cosigners, merkle_root) != spent.script:
        raise VerificationError(
            f"the output that tree transaction {node.txid} spends is not locked to its cosigners "
            "and the announced expiry",
            "tree_key_mismatch",
        )
    return Step(node.tx, cosigners, spent.script[2:], Sighasher(node.tx, [spent]).digest(0))


def verify_branch(
    commitment: Tx,
    nodes: Sequence[Psbt],
    cosigner: bytes,
    outputs: Sequence[TxOut],
    forfeit_key: bytes,
    lifetime: Delay,
) -> Branch:
    """Check the nodes that name our `cosigner`, and find each of our `outputs` in their leaves."""
    ours = [node for node in nodes if node.inputs and cosigner in node.inputs[0].cosigners]
    merkle_root = sweep_root(forfeit_key, lifetime)
    linked = _link(commitment, BATCH_OUTPUT, ours, "foreign_tree")
    if not linked:
        raise VerificationError("the tree holds no transaction for our key", "foreign_tree")
    steps = tuple(tree_step(node, spent, merkle_root) for node, spent in linked)
    inner = {step.tx.inputs[0].outpoint for step in steps}
    free: dict[TxOut, list[Outpoint]] = {}
    for step in reversed(steps):
        for vout, output in enumerate(step.tx.outputs):
            if step.tx.outpoint(vout) not in inner:
                free.setdefault(output, []).append(step.tx.outpoint(vout))
    outpoints = []
    for output in outputs:
        if not free.get(output):
            message = f"the tree lacks our output of {output.amount} sat to {output.script.hex()}"
            raise VerificationError(message, "output_missing")
        outpoints.append(free[output].pop(0))
    return Branch(steps, tuple(outpoints), merkle_root)


def verify_connectors(
    commitment: Tx, nodes: Sequence[Psbt], assigned: Mapping[Outpoint, str]
) -> dict[Outpoint, Connector]:
    """The connector of each VTXO, given the txid of the leaf that the operator assigns to it."""
    linked = _link(commitment, CONNECTOR_OUTPUT, nodes, "foreign_connector")
    for node, spent in linked:
        check_tree_tx(node.tx, spent)
    txs = {node.txid: node.tx for node, _ in linked}
    if len(set(assigned.values())) != len(assigned) or not txs.keys() >= set(assigned.values()):
        message = "the operator did not give each of our VTXOs a connector of its own"
        raise VerificationError(message, "foreign_connector")
    return {
        vtxo: Connector(txs[txid].outpoint(0), txs[txid].outputs[0])
        for vtxo, txid in assigned.items()
    }


def _link(commitment: Tx, vout: int, nodes: Sequence[Psbt], code: str) -> list[tuple[Psbt, TxOut]]:
    """Each node with the output that it spends, parents first. All must hang from that output."""
    distinct = {node.txid: node for node in nodes}
    spenders = {node.tx.inputs[0].outpoint: node for node in distinct.values() if node.tx.inputs}
    linked: list[tuple[Psbt, TxOut]] = []
    reached = [(commitment, vout, 1)] if vout < len(commitment.outputs) else []
    for parent, index, depth in reached:
        if node := spenders.get(parent.outpoint(index)):
            check_tree_depth(depth)
            linked.append((node, parent.outputs[index]))
            reached += ((node.tx, below, depth + 1) for below in range(len(node.tx.outputs)))
    if len(linked) != len(distinct):
        what = "tree" if vout == BATCH_OUTPUT else "connector"
        message = f"a {what} transaction does not descend from output {vout} of the commitment"
        raise VerificationError(message, code)
    return linked
