"""What the fraud watch brings to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding, compare
from arknode.actors.flow import Flow
from arknode.actors.fraud.actor import FraudWatch
from arknode.actors.fraud.effects import inspect, sift
from arknode.messages.fraud import Inspect, Sift
from arknode.storage import coins, fraud
from arknode.storage.txn import View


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
    keeps=_keeps,
    checks=(check_watch,),
)
