"""Everything that a round verifies before a signature leaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from arknode.actors.round.steps import Facts
from arknode.actors.rules.batches import check_connectors
from arknode.actors.scripts import spend_of
from arknode.messages.errors import Cause
from arknode.messages.operator import Terms
from arknode.messages.round import ForfeitsWanted, Output, TreeProposed, trade_of
from arknode.messages.round_state import Acked, Round, Tree
from arknode.messages.signing import Replacement
from arknode.protocol.ancestry import Ancestor, link_branch
from arknode.protocol.assets import output_assets
from arknode.protocol.branch import (
    check_commitment,
    deposit_psbt,
    verify_branch,
)
from arknode.protocol.errors import VerificationError
from arknode.protocol.forfeit import Connector
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import Tx


@dataclass(frozen=True, slots=True)
class Cleared:
    """A batch that is safe to sign for."""

    commitment: Psbt
    """With our leaf on each of our deposits."""
    outpoints: tuple[Outpoint, ...]
    ancestors: dict[str, Ancestor]
    connectors: dict[Outpoint, Connector]
    links: tuple[Tx, ...] = ()
    """From the commitment to those."""


def check_tree(round: Round, acked: Acked, proposal: TreeProposed, terms: Terms) -> Tree:
    commitment = Psbt.from_base64(proposal.commitment).tx
    _check_commitment(round, commitment)
    nodes = [Psbt.from_base64(node) for node in proposal.nodes]
    outputs = [output for output in round.outputs if not output.onchain]
    txouts = [output.txout for output in outputs]
    branch = verify_branch(
        commitment, nodes, acked.cosigner, txouts, terms.forfeit_key, acked.lifetime
    )
    leaves = {step.tx.txid: step.tx for step in branch.steps}
    for output, at in zip(outputs, branch.outpoints, strict=True):
        if output_assets(leaves[at.txid], at.vout) != dict(output.assets):
            message = f"the tree does not give our output {at} exactly the assets that it replaces"
            raise VerificationError(message, "assets_missing")
    return Tree(commitment.txid, branch, acked.lifetime)


def check_final(round: Round, tree: Tree | None, wanted: ForfeitsWanted, facts: Facts) -> Cleared:
    commitment = Psbt.from_base64(wanted.commitment)
    tx, ancestors = commitment.tx, dict[str, Ancestor]()
    _check_commitment(round, tx)
    if facts.is_mined(tx.txid):  # Its outputs have paid for something else already.
        raise VerificationError(f"commitment {tx.txid} is an old one", Cause.COMMITMENT_REPLAYED)
    if round.cosigns:
        if not tree or tx.txid != tree.commitment:
            message = "the commitment to sign for is not the one whose tree we checked"
            raise VerificationError(message, "commitment_changed")
        ancestors = link_branch(tree.branch.signed(wanted.signatures), tree.lifetime)
    offchain = tree.branch.outpoints if tree else ()
    outpoints = locate(round.outputs, tx, offchain, facts.is_claimed)
    prepared = _with_deposits(round, commitment)
    nodes = [(Psbt.from_base64(node), topics) for node, topics in wanted.connectors]
    coins = (coin.outpoint for coin in round.forfeits + round.unverified)
    connectors = check_connectors(coins, tx, nodes)
    links = tuple(node.tx for node, _ in nodes) if connectors else ()
    return Cleared(prepared, outpoints, ancestors, connectors, links)


def replacement(round: Round, key: str, commitment: Tx, tree: Tree | None) -> Replacement:
    """For the signer, which checks it all again."""
    trade = trade_of(round.inputs, round.outputs, key)
    return Replacement(trade, commitment, *((tree.branch, tree.lifetime) if tree else (None, None)))


def locate(
    outputs: Sequence[Output],
    commitment: Tx,
    offchain: Sequence[Outpoint],
    is_claimed: Callable[[Outpoint], bool],
) -> tuple[Outpoint, ...]:
    """Where each output is. One that answers another of our rounds cannot answer this one too."""
    leaves, found = iter(offchain), list[Outpoint]()
    for output in outputs:
        if not output.onchain:
            found.append(next(leaves))
            continue
        for vout, paid in enumerate(commitment.outputs):
            at = commitment.outpoint(vout)
            if paid == output.txout and at not in found and not is_claimed(at):
                found.append(at)
                break
        else:
            message = f"the commitment does not pay our {output.amount} sat on-chain output"
            raise VerificationError(message, Cause.ONCHAIN_OUTPUT_MISSING)
    return tuple(found)


def _check_commitment(round: Round, commitment: Tx) -> None:
    onchain = [output.txout for output in round.outputs if output.onchain]
    check_commitment(commitment, [deposit.outpoint for deposit in round.deposits], onchain)


def _with_deposits(round: Round, commitment: Psbt) -> Psbt:
    if not round.deposits:
        return commitment
    return deposit_psbt(commitment, [spend_of(deposit) for deposit in round.deposits])[0]
