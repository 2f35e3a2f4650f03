"""What is stored and watched for each commitment that could complete a round, and for how long."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from arknode.actors.books import ledger, watches
from arknode.actors.books.ancestry import (
    drop_commitment,
)
from arknode.actors.books.holdings import keep_provenance
from arknode.actors.policy import Policy
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Stage
from arknode.messages.coins import Provenance
from arknode.messages.round import Attempt, Package, Round
from arknode.messages.scanner import Eventuality
from arknode.messages.vtxo import MANAGER
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx
from arknode.storage.ancestry import COMMITMENTS
from arknode.storage.coins import UNCONFIRMED, VTXOS
from arknode.storage.rounds import OPEN_ROUNDS
from arknode.storage.txn import View


def add(turn: Turn, round: Round, attempt: Attempt, path: Provenance, policy: Policy) -> Round:
    keep_provenance(turn, path, policy)
    watch(turn, attempt.txid)
    for package in round.packages:
        ledger.advance(turn, package.action, Stage.COMMITTED, attempt.txid)
    earlier = (other for other in round.attempts if other.txid != attempt.txid)
    return claim(turn, replace(round, attempts=(*earlier, attempt)), attempt.outpoints)


def claim(turn: Turn, round: Round, outputs: tuple[Outpoint, ...]) -> Round:
    """The inputs too, or the indexer's news of our own batch would read as a stranger's spend.

    The claim on an expired coin passes on from the round that had to give it up.
    """
    inputs = tuple(coin.outpoint for coin in round.forfeits)
    ledger.take_over(turn, inputs)
    ledger.claim(turn, outputs)
    outpoints = (*inputs, *outputs)
    return replace(round, claims=tuple(dict.fromkeys(round.claims + outpoints)))


def watch(turn: Turn, txid: str) -> None:
    """Filed afresh, so that the scanner repeats news that the round could not use at the time."""
    inputs = tuple(txin.outpoint for txin in Tx.parse(COMMITMENTS.need(turn.txn, txid).raw).inputs)
    watches.forget(turn.txn, txid, turn.address)
    watches.file(turn, Eventuality(txid, turn.address, inputs))


def shares(round: Round, attempt: Attempt) -> Iterator[tuple[Package, tuple[Outpoint, ...]]]:
    """Each package as that commitment pays it, and where."""
    start = 0
    for package in round.packages:
        end = start + len(package.outputs)
        yield replace(package, outputs=attempt.outputs[start:end]), attempt.outpoints[start:end]
        start = end


def drop(turn: Turn, txid: str) -> None:
    """Stop watching. One that confirmed is kept, for exits and to tell it if it is replayed."""
    txn = turn.txn
    watches.forget(turn.txn, txid, turn.address)
    known = COMMITMENTS.get(txn, txid)
    if known is None or known.block or _is_needed(txn, txid, turn.key):
        return
    watches.forget(turn.txn, txid, MANAGER)
    drop_commitment(txn, txid)


def _is_needed(view: View, txid: str, by_other_than: str) -> bool:
    return any(
        attempt.txid == txid and not attempt.dead
        for key, round in OPEN_ROUNDS.items(view)
        if key != by_other_than
        for attempt in round.attempts
    ) or any(txid in VTXOS.need(view, key).vtxo.commitments for key in UNCONFIRMED.keys(view))
