"""Following the chain: which virtual transactions were published, and what that calls for."""

from __future__ import annotations

from arknode.devnet.chain import Block
from arknode.devnet.chain.chain import MAX_REORG
from arknode.devnet.operator.context import Context, Service
from arknode.devnet.operator.fraud import answer_frauds
from arknode.devnet.operator.sweeper import Sweeper
from arknode.protocol.branch import BATCH_OUTPUT
from arknode.protocol.tx import Tx


class Watcher(Service):
    """It keeps the last block it read, so blocks mined during a stop are read afterwards."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sweeper = Sweeper(context)
        self._settings = context.settings
        if "tip" not in context.records.meta:
            self._remember_tip()

    def next_deadline(self) -> float | None:
        context = self.context
        current = context.records.meta["tip"][1] == context.chain.tip.hash
        return None if current and self._settings is context.settings else context.now()

    def tick(self) -> None:
        if self.next_deadline() is None:
            return
        context, chain = self.context, self.context.chain
        settings = self._settings = context.settings  # A change may have switched work back on.
        height, block_hash = context.records.meta["tip"]
        if (last := chain.block_at(height)) is None or last.hash != block_hash:
            height = max(0, min(height, chain.height) - MAX_REORG)  # Reading twice is harmless.
            self._sweeper.reschedule()
        for block in filter(None, map(chain.block_at, range(height + 1, chain.height + 1))):
            self._read(block)
        self._remember_tip()
        context.wallet.rebroadcast(enabled=settings.rebroadcast)
        if settings.react_to_fraud:
            answer_frauds(context)
        if settings.sweep:
            self._sweeper.sweep()

    def _remember_tip(self) -> None:
        tip = self.context.chain.tip
        self.context.records.meta.put("tip", (tip.height, tip.hash))

    def _read(self, block: Block) -> None:
        records = self.context.records
        for tx in block.txs[1:]:
            if batch_id := records.commitments.get(tx.txid) or records.withheld.get(tx.txid):
                for root in records.batches[batch_id].tree[:1]:
                    self._sweeper.watch(tx.outpoint(BATCH_OUTPUT), root)
            elif tx.txid in records.txs:
                self._read_virtual(tx)

    def _read_virtual(self, tx: Tx) -> None:
        records = self.context.records
        if (node := records.nodes.get(tx.txid)) is not None:
            for vout, child in node.children.items():
                if records.psbt(child).inputs[0].expiry is not None:  # Connectors never expire.
                    self._sweeper.watch(tx.outpoint(vout), child)
        spent = records.vtxos.get(tx.inputs[0].outpoint)
        if spent is not None and spent.ark_txid and spent.spent_by == tx.txid:
            self._sweeper.watch(tx.outpoint(0), spent.ark_txid)
        for vout in range(len(tx.outputs)):
            if (vtxo := records.vtxos.get(tx.outpoint(vout))) and not vtxo.unrolled:
                records.put_vtxo(vtxo, unrolled=True)
