"""The three kinds of event stream, and the news of a transaction that two of them carry."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from arknode.devnet.operator.faults import Faults
from arknode.devnet.operator.fields import Json
from arknode.devnet.operator.records import Vtxo
from arknode.devnet.operator.serving import Serving, outpoint_json
from arknode.devnet.operator.streams import Hub
from arknode.protocol.outpoint import Outpoint


@dataclass(frozen=True, slots=True)
class News:
    kind: Literal["commitmentTx", "arkTx", "sweepTx"]
    txid: str
    tx: str
    new: Sequence[Vtxo] = ()
    spent: Sequence[Vtxo] = ()
    swept: Sequence[Outpoint] = ()
    checkpoints: Mapping[Outpoint, str] = field(default_factory=dict)


class Feeds:
    def __init__(self, now: Callable[[], float], serving: Serving, faults: Faults) -> None:
        self._serving = serving
        self.batches = Hub(now)
        self.txs = Hub(now)
        self.scripts = Hub(now, muted=lambda: faults.silent_subscriptions)
        self.hubs = (self.batches, self.txs, self.scripts)

    def announce(self, news: News) -> None:
        show = self._serving.vtxo
        if everybody := self.txs.listeners():
            body = self._transaction(news) | {
                "spendableVtxos": [show(vtxo) for vtxo in news.new],
                "spentVtxos": [show(vtxo) for vtxo in news.spent],
                "sweptVtxos": [outpoint_json(outpoint) for outpoint in news.swept],
            }
            self.txs.send(everybody, news.kind, body)
        # As in arkd, a sweep names no script, so no subscriber hears of it.
        for listener in self.scripts.listeners():
            new = [vtxo for vtxo in news.new if vtxo.script.hex() in listener.topics]
            spent = [vtxo for vtxo in news.spent if vtxo.script.hex() in listener.topics]
            if new or spent:
                body = self._transaction(news) | {
                    "scripts": list(dict.fromkeys(vtxo.script.hex() for vtxo in (*new, *spent))),
                    "newVtxos": [show(vtxo) for vtxo in new],
                    "spentVtxos": [show(vtxo) for vtxo in spent],
                    "sweptVtxos": [],
                }
                self.scripts.send([listener], "event", body)

    def _transaction(self, news: News) -> Json:
        checkpoints = {
            outpoint: {"txid": txid, "tx": tx}
            for outpoint, txid in news.checkpoints.items()
            if (tx := self._serving.tx(txid))
        }
        tx = self._serving.tx(news.txid) or news.tx
        return {"txid": news.txid, "tx": tx, "checkpointTxs": checkpoints}
