"""Taking back the tree and checkpoint outputs whose delay has run out."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import replace

from arknode.devnet.operator.context import Context
from arknode.devnet.operator.feeds import News
from arknode.protocol import musig, schnorr
from arknode.protocol.delay import Delay
from arknode.protocol.offchain import checkpoint_delay
from arknode.protocol.onchain import Coin
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.taproot import LEAF_VERSION, Leaf, leaf_hash
from arknode.protocol.tx import TxOut
from arknode.protocol.vtxo_script import sweep_script

MAX_INPUTS = 200


class Sweeper:
    def __init__(self, context: Context) -> None:
        self._context = context
        # A heap of (when, output) for the delays in seconds, and one for those in blocks.
        self._due: dict[bool, list[tuple[int, Outpoint]]] = {}
        self.reschedule()

    def watch(self, outpoint: Outpoint, spender: str) -> None:
        """Sweep this confirmed output unless the virtual transaction `spender` gets there first."""
        self._context.records.sweepable.put(outpoint, spender)
        self._schedule(outpoint)

    def reschedule(self) -> None:
        """Count every delay afresh, as a reorg may have moved its start."""
        self._due = {True: [], False: []}
        for outpoint in self._context.records.sweepable:
            self._schedule(outpoint)

    def _schedule(self, outpoint: Outpoint) -> None:
        coin = self._context.chain.coin(outpoint)
        if coin is not None and coin.block is not None:
            delay = Delay.from_sequence(self._coin(outpoint).sequence)
            start = coin.block.time if delay.in_seconds else coin.block.height
            heapq.heappush(self._due[delay.in_seconds], (start + delay.value, outpoint))

    def sweep(self) -> None:
        chain, sweepable = self._context.chain, self._context.records.sweepable
        due: dict[Outpoint, None] = {}
        for in_seconds, heap in self._due.items():
            while heap and heap[0][0] <= (chain.median_time if in_seconds else chain.height):
                due[heapq.heappop(heap)[1]] = None
        unspent = []
        for outpoint in filter(sweepable.__contains__, due):
            if (spend := chain.outspend(outpoint)) is None:
                unspent.append(outpoint)
            elif chain.confirmations(spend.txid):
                sweepable.discard(outpoint)
            else:
                self._schedule(outpoint)
        for start in range(0, len(unspent), MAX_INPUTS):
            self._take(unspent[start : start + MAX_INPUTS])

    def _take(self, outpoints: Sequence[Outpoint]) -> None:
        context, records = self._context, self._context.records
        coins = [self._coin(outpoint) for outpoint in outpoints]
        amount = max(sum(coin.amount for coin in coins), context.settings.dust)
        draft = context.wallet.fund([TxOut(amount, context.keys.forfeit_script)], coins)
        tx, swept = context.wallet.sign(draft), []
        for outpoint in outpoints:
            spender = records.sweepable[outpoint]
            records.sweepable.discard(outpoint)
            swept += self._mark_swept(spender)
            node = records.nodes.get(spender)
            batch = node and records.batch_of(node.commitment_txid)
            if batch and tx.txid not in batch.sweeps:
                records.batches.put(batch.id, replace(batch, sweeps=(*batch.sweeps, tx.txid)))
        context.wallet.publish(tx)
        context.feeds.announce(News("sweepTx", tx.txid, tx.hex(), swept=swept))

    def _mark_swept(self, spender: str) -> list[Outpoint]:
        """Mark every VTXO that could have gone on chain only through this transaction."""
        records, txids, swept = self._context.records, [spender], []
        while txids:
            txid = txids.pop()
            if (node := records.nodes.get(txid)) is None:
                outpoints = records.offchain_txs[txid].vtxos
            elif node.children:
                txids += node.children.values()
                continue
            else:
                tx = records.psbt(txid).tx
                outpoints = tuple(map(tx.outpoint, range(len(tx.outputs))))
            for vtxo in filter(None, map(records.vtxos.get, outpoints)):
                if not vtxo.swept:
                    swept.append(records.put_vtxo(vtxo, swept=True).outpoint)
                    txids += [vtxo.ark_txid] if vtxo.ark_txid else []
        return swept

    def _coin(self, outpoint: Outpoint) -> Coin:
        """The output with its sweep leaf, read from the input that would otherwise spend it."""
        records, key = self._context.records, self._context.keys.forfeit
        spender = records.psbt(records.sweepable[outpoint])
        index = [txin.outpoint for txin in spender.tx.inputs].index(outpoint)
        entry, output = spender.inputs[index], spender.spent_output(index)
        if entry.taptree is not None:
            script = entry.taptree.scripts[0]
            return Coin(
                outpoint, output, entry.taptree.leaf(script), checkpoint_delay(script, key).sequence
            )
        assert entry.expiry is not None
        script, internal = sweep_script(key, entry.expiry), musig.output_key(entry.cosigners, None)
        parity = schnorr.tweak_public(internal, leaf_hash(script))[1]
        leaf = Leaf(script, bytes([LEAF_VERSION | parity]) + internal)
        return Coin(outpoint, output, leaf, entry.expiry.sequence)
