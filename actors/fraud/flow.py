"""What the fraud watch brings to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.fraud.actor import FraudWatch
from arknode.actors.fraud.effects import inspect, sift
from arknode.actors.runtime.turn import Turn
from arknode.messages.chain import Header
from arknode.messages.fraud import FRAUD, Inspect, Patrol, Sift
from arknode.messages.vtxo import Admit, ForfeitUndone, VtxoEvent
from arknode.protocol.outpoint import Outpoint
from arknode.storage import coins, fraud
from arknode.storage.txn import View


def _on_block(turn: Turn, header: Header) -> None:
    if fraud.is_watching(turn.txn):
        turn.tell(FRAUD, Patrol())


def _on_coin(turn: Turn, outpoint: Outpoint, event: VtxoEvent) -> None:
    """Only a note for the next block, so that a coin that is gone by then costs nothing more."""
    txn = turn.txn
    if coins.COINS.has(txn, outpoint):
        new = isinstance(event, Admit | ForfeitUndone)
        if new and coins.COINS.need(txn, outpoint).vtxo.preconfirmed:
            fraud.CHANGED.put(txn, outpoint)
    elif fraud.BELOW.has(txn, f"{outpoint.txid} {outpoint}"):
        fraud.CHANGED.put(txn, outpoint)
    else:
        fraud.CHANGED.delete(txn, outpoint)


def _keeps(view: View, txid: str) -> bool:
    return not fraud.GUARDED.is_empty(view, f"{txid}:") or fraud.WATCHED.has(view, txid)


def check_watch(view: View) -> Iterator[Finding]:
    yield from compare(view, fraud.TURNS, {key: txid for txid, key in fraud.TOPS.items(view)})
    for key, coin in coins.VTXOS.items(view):
        vtxo = coin.vtxo
        noted = fraud.CHANGED.has(view, key) or fraud.BELOW.has(view, f"{vtxo.outpoint.txid} {key}")
        if vtxo.preconfirmed and not vtxo.swept and not noted:
            yield Finding("unowned", f"vtxo {key}", "the fraud watch does not follow its ancestors")


FLOW = Flow(
    actors=lambda policy: [FraudWatch(policy)],
    handlers=lambda env: {
        Inspect: lambda effect, emit: inspect(env, effect),
        Sift: lambda effect, emit: sift(env, effect),
    },
    on_block=_on_block,
    on_coin=_on_coin,
    keeps=_keeps,
    checks=(check_watch,),
)
