"""What a delegate verifies, for every owner in a batch, before a signature leaves."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from arknode.actors.rules.batches import check_connectors
from arknode.messages.delegate_server import OwnersBranch, Renewal
from arknode.messages.errors import Cause
from arknode.messages.round import ForfeitsWanted, TreeProposed
from arknode.messages.round_state import Tree
from arknode.protocol.branch import Branch, verify_branch
from arknode.protocol.delay import Delay
from arknode.protocol.delegation import Request, complete_forfeit
from arknode.protocol.errors import VerificationError
from arknode.protocol.psbt import Psbt, PsbtInput
from arknode.protocol.script import p2tr
from arknode.protocol.tx import Tx, TxOut, total


@dataclass(frozen=True, slots=True)
class Cleared:
    """A batch that is safe to forfeit for."""

    commitment: Tx
    branches: dict[str, OwnersBranch]
    """Of each request that it renews."""
    forfeits: tuple[Psbt, ...]


def check_tree(
    members: Sequence[Renewal],
    proposal: TreeProposed,
    key: bytes,
    forfeit_key: bytes,
    lifetime: Delay,
) -> Tree:
    """Every node that names our key is signed, whoever it is for.

    An operator drops intents without a word, and a stranger can name our key. Leaving for either
    would get every owner convicted, and a signed tree gives nothing up.
    """
    commitment = Psbt.from_base64(proposal.commitment).tx
    nodes = [Psbt.from_base64(node) for node in proposal.nodes]
    branch = verify_branch(commitment, nodes, key, (), forfeit_key, lifetime)
    if not _assign_leaves(members, branch):
        message = "the tree pays none of our requests exactly what it asks"
        raise VerificationError(message, Cause.OUTPUT_MISSING)
    return Tree(commitment.txid, branch, lifetime)


def check_final(
    members: Sequence[Renewal], requests: Mapping[str, Request], tree: Tree, wanted: ForfeitsWanted
) -> Cleared:
    """It raises, and so nobody forfeits, if any owner is asked for a coin and gets no leaf."""
    commitment = Psbt.from_base64(wanted.commitment).tx
    if commitment.txid != tree.commitment:
        message = "the commitment to sign for is not the one whose tree we checked"
        raise VerificationError(message, "commitment_changed")
    nodes = _signed_nodes(tree, wanted.signatures)
    offered = [(Psbt.from_base64(node), topics) for node, topics in wanted.connectors]
    connectors = check_connectors((at for m in members for at in m.coins), commitment, offered)
    links = {node.txid: _bare(node) for node, _ in offered} if connectors else {}
    # Two requests can ask for the same outputs, and one that gives up a coin has the first claim.
    ranked = sorted(members, key=lambda member: connectors.keys().isdisjoint(member.coins))
    leaves, branches, forfeits = _assign_leaves(ranked, tree.branch), {}, []
    for member in members:
        asked = [coin for coin in member.coins if coin in connectors]
        if member.id not in leaves:
            if asked:
                message = f"the tree does not pay request {member.id} exactly what it asks"
                raise VerificationError(message, Cause.OUTPUT_MISSING)
            continue
        for coin in asked:
            if (partial := requests[member.id].forfeit_of(coin)) is None:
                message = f"the operator wants a forfeit of {coin}, which has expired"
                raise VerificationError(message, "forfeit_missing")
            forfeits.append(complete_forfeit(partial, connectors[coin]))
        branches[member.id] = OwnersBranch(
            tree.lifetime,
            _down_to(nodes, [leaves[member.id]]),
            _down_to(links, (connectors[coin].outpoint.txid for coin in asked)),
        )
    return Cleared(commitment, branches, tuple(forfeits))


def _assign_leaves(members: Iterable[Renewal], branch: Branch) -> dict[str, str]:
    """The txid of a leaf of its own, for each request that has one."""
    inner = {step.tx.inputs[0].outpoint.txid for step in branch.steps}
    free: dict[tuple[TxOut, ...], list[str]] = {}
    for step in branch.steps:
        if step.tx.txid not in inner:
            free.setdefault(step.tx.outputs[:-1], []).append(step.tx.txid)
    return {member.id: free[member.leaf].pop() for member in members if free.get(member.leaf)}


def _signed_nodes(tree: Tree, signatures: Mapping[str, bytes]) -> dict[str, Psbt]:
    """In the form in which an indexer serves them."""
    nodes = {}
    for step, signed in zip(tree.branch.steps, tree.branch.signed(signatures), strict=True):
        entry = PsbtInput(
            TxOut(total(step.tx.outputs), p2tr(step.key)),
            key_signature=signed.inputs[0].witness[0],
            cosigners=step.cosigners,
            expiry=tree.lifetime,
        )
        nodes[step.tx.txid] = Psbt(step.tx, (entry,))
    return nodes


def _bare(node: Psbt) -> Psbt:
    return Psbt(node.tx, (PsbtInput(),))


def _down_to(nodes: Mapping[str, Psbt], ends: Iterable[str]) -> tuple[Psbt, ...]:
    """The nodes from the commitment to these, parents first."""
    path: dict[str, Psbt] = {}
    for txid in ends:
        upward = []
        while txid in nodes:
            upward.append(nodes[txid])
            txid = nodes[txid].tx.inputs[0].outpoint.txid
        path |= {node.txid: node for node in reversed(upward)}
    return tuple(path.values())
