"""That what is given up has been replaced: the checks for trees, forfeits and checkpoints."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from arknode.adapters.signing.reading import coins_of
from arknode.messages.errors import SignerRefused
from arknode.messages.operator import Terms
from arknode.messages.signing import Replacement
from arknode.protocol.address import witness_program
from arknode.protocol.branch import Branch, verify_branch
from arknode.protocol.closure import Closure
from arknode.protocol.forfeit import Connector, build_forfeit
from arknode.protocol.offchain import build_checkpoint
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt, PsbtInput
from arknode.protocol.spend import Spend


def branch_of(offered: Replacement, cosigner: bytes, terms: Terms, floor: int) -> Branch:
    """Made afresh from its transactions. Each needs our cosigner, so nobody else can redo one."""
    if offered.branch is None or offered.lifetime is None:
        raise SignerRefused("no branch is shown for the off-chain outputs")
    if offered.lifetime.approx_seconds < floor:
        raise SignerRefused(f"the new coins would expire after only {offered.lifetime}")
    nodes = [Psbt(s.tx, (PsbtInput(cosigners=s.cosigners),)) for s in offered.branch.steps]
    outputs, lifetime = offered.trade.offchain, offered.lifetime
    return verify_branch(offered.commitment, nodes, cosigner, outputs, terms.forfeit_key, lifetime)


def onchain_places(offered: Replacement) -> list[list[Outpoint]]:
    """For each on-chain output of the trade, those of the commitment that could be it."""
    tx = offered.commitment
    return [
        [tx.outpoint(vout) for vout, paid in enumerate(tx.outputs) if paid == wanted]
        for wanted in offered.trade.onchain
    ]


def check_bound(psbt: Psbt, signed: Sequence[int], offered: Replacement, terms: Terms) -> None:
    """It gives up only coins of the trade, and is void unless the commitment confirms."""
    coins, traded = coins_of(psbt), set(offered.trade.coins)
    if any(coins[index] not in traded for index in signed):
        raise SignerRefused("it gives up a coin that is no part of the trade")
    entries = (psbt.inputs[index] for index in signed)
    if any(not each.leaves or Closure.decode(each.leaf.script).is_exit for each in entries):
        raise SignerRefused("it could be spent without the operator, so it is no part of a batch")
    if psbt.txid == offered.commitment.txid:
        if not all(witness_program(spent.script) for spent in psbt.spent):
            raise SignerRefused("the commitment's txid could change once it is signed")
        return
    if len(coins) != 2 or set(signed) != {0}:
        raise SignerRefused("it is neither the commitment nor a forfeit")
    connector = Connector(coins[1][0], psbt.spent[1])
    if psbt.tx != build_forfeit(Spend.from_psbt(psbt, 0), connector, terms.forfeit_script).tx:
        raise SignerRefused("it is not a forfeit to the pinned operator")
    parents = {tx.txid: tx.inputs[0].outpoint.txid for tx in offered.links if tx.inputs}
    txid = connector.outpoint.txid
    while txid != offered.commitment.txid:
        if txid not in parents:
            raise SignerRefused("the forfeit's connector does not descend from the commitment")
        txid = parents.pop(txid)


def check_checkpoint(checkpoint: Psbt, ark_tx: Psbt, terms: Terms) -> None:
    """The operator takes a checkpoint that nothing spends, so its payment must be signed."""
    built, onward = build_checkpoint(Spend.from_psbt(checkpoint, 0), terms.checkpoint_script)
    spent = {txin.outpoint: index for index, txin in enumerate(ark_tx.tx.inputs)}
    if checkpoint.tx != built.tx or onward.outpoint not in spent:
        raise SignerRefused(f"it is no checkpoint of payment {ark_tx.txid}")
    if ark_tx.spent_output(spent[onward.outpoint]) != onward.output:
        raise SignerRefused("the payment misstates the checkpoint that it spends")
    _verify_all(ark_tx.serialize())


@lru_cache(maxsize=16)  # It comes again with each of its checkpoints.
def _verify_all(raw: bytes) -> None:
    ark_tx = Psbt.parse(raw)
    for index in range(len(ark_tx.inputs)):
        ark_tx.verify_input(index)
