"""The best chain and the mempool, indexed together. It records, and judges nothing."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from arknode.devnet.chain.blocks import GENESIS, Block, is_coinbase
from arknode.protocol.encoding import sha256
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, TxOut, total

COINBASE_MATURITY = 100


@dataclass(frozen=True)
class TxRecord:
    """A transaction as it stood when looked up."""

    tx: Tx
    prevouts: tuple[TxOut, ...]  # What each input spends; empty for a coinbase.
    block: Block | None = None
    position: int = 0  # In its block, or in order of arrival in the mempool.

    @cached_property
    def fee(self) -> int:
        return total(self.prevouts) - total(self.tx.outputs) if self.prevouts else 0

    @cached_property
    def vsize(self) -> int:
        return self.tx.vsize

    @cached_property
    def order(self) -> tuple[bool, int, int]:
        """Sorts parents before their children, and the mempool last."""
        return self.block is None, self.block.height if self.block else 0, self.position


@dataclass(frozen=True, slots=True)
class Coin:
    outpoint: Outpoint
    output: TxOut
    block: Block | None  # None while unconfirmed.
    coinbase: bool = False

    def is_mature(self, height: int) -> bool:
        """Whether a block at `height` may spend it."""
        if self.block is None or not self.coinbase:
            return True
        return height - self.block.height >= COINBASE_MATURITY


@dataclass(frozen=True, slots=True)
class Spend:
    txid: str
    vin: int


class Ledger:
    def __init__(self) -> None:
        self.blocks = [GENESIS]
        self.by_hash = {GENESIS.hash: GENESIS}
        self.records: dict[str, TxRecord] = {}
        self.pool: dict[str, TxRecord] = {}  # The unconfirmed records, parents first.
        self.spends: dict[Outpoint, Spend] = {}
        self.scripts: dict[bytes, bytes] = {}  # By SHA-256.
        self._history: dict[bytes, set[str]] = {}
        self._unspent: dict[bytes, set[Outpoint]] = {}
        self._arrivals = itertools.count()

    @property
    def tip(self) -> Block:
        return self.blocks[-1]

    def coin(self, outpoint: Outpoint) -> Coin | None:
        record = self.records.get(outpoint.txid)
        if record is None or not 0 <= outpoint.vout < len(record.tx.outputs):
            return None
        return Coin(outpoint, record.tx.outputs[outpoint.vout], record.block, not record.prevouts)

    def utxos(self, script: bytes) -> list[Coin]:
        return list(self.oldest_first(script))

    def oldest_first(self, script: bytes) -> Iterator[Coin]:
        points = sorted(
            self._unspent.get(script, ()), key=lambda at: (self.records[at.txid].order, at.vout)
        )
        return filter(None, map(self.coin, points))

    def history(self, script: bytes) -> list[TxRecord]:
        records = (self.records[txid] for txid in self._history.get(script, ()))
        return sorted(records, key=lambda record: record.order)

    def parents(self, tx: Tx) -> list[str]:
        """The mempool transactions that `tx` spends."""
        txids = dict.fromkeys(txin.outpoint.txid for txin in tx.inputs)
        return [txid for txid in txids if txid in self.pool]

    def children(self, txid: str) -> list[str]:
        spends = (self.spends.get(point) for point, _ in _created(self.records[txid].tx))
        return list(dict.fromkeys(spend.txid for spend in spends if spend))

    def conflicts(self, tx: Tx) -> list[str]:
        """The other transactions that spend an input of `tx`."""
        spends = (self.spends.get(txin.outpoint) for txin in tx.inputs)
        return list(dict.fromkeys(s.txid for s in spends if s and s.txid != tx.txid))

    def with_ancestors(self, txids: Iterable[str]) -> list[TxRecord]:
        return self._family(txids, lambda txid: self.parents(self.pool[txid].tx))

    def with_descendants(self, txids: Iterable[str]) -> list[TxRecord]:
        return self._family(txids, self.children)

    def _family(self, txids: Iterable[str], kin: Callable[[str], list[str]]) -> list[TxRecord]:
        found: dict[str, TxRecord] = {}
        waiting = list(txids)
        while waiting:
            if (txid := waiting.pop()) not in found:
                found[txid] = self.pool[txid]
                waiting += kin(txid)
        return sorted(found.values(), key=lambda record: record.position)

    def admit(self, record: TxRecord) -> None:
        self._add(replace(record, position=next(self._arrivals)))

    def evict(self, txids: Iterable[str]) -> list[str]:
        doomed = self.with_descendants(txids)
        for record in reversed(doomed):
            self._remove(record)
        return [record.tx.txid for record in doomed]

    def connect(self, block: Block) -> None:
        for position, tx in enumerate(block.txs):
            if waiting := self.pool.pop(tx.txid, None):
                self.records[tx.txid] = TxRecord(tx, waiting.prevouts, block, position)
            elif is_coinbase(tx):
                self._add(TxRecord(tx, (), block, position))
            else:
                self.evict(self.conflicts(tx))
                points = (txin.outpoint for txin in tx.inputs)
                prevouts = tuple(self.records[at.txid].tx.outputs[at.vout] for at in points)
                self._add(TxRecord(tx, prevouts, block, position))
        self.blocks.append(block)
        self.by_hash[block.hash] = block

    def rewind(self, height: int) -> None:
        """Forget the mempool and the transactions of every block above `height`."""
        self.evict(self.pool)
        while self.tip.height > height:
            for tx in reversed(self.blocks.pop().txs):
                self._remove(self.records[tx.txid])

    def _add(self, record: TxRecord) -> None:
        tx = record.tx
        self.records[tx.txid] = record
        if record.block is None:
            self.pool[tx.txid] = record
        for vin, (txin, spent) in enumerate(zip(tx.inputs, record.prevouts, strict=False)):
            self.spends[txin.outpoint] = Spend(tx.txid, vin)
            self._unspent[spent.script].remove(txin.outpoint)
            self._history[spent.script].add(tx.txid)
        for point, out in _created(tx):
            self.scripts[sha256(out.script)] = out.script
            self._unspent.setdefault(out.script, set()).add(point)
            self._history.setdefault(out.script, set()).add(tx.txid)

    def _remove(self, record: TxRecord) -> None:
        tx = record.tx
        del self.records[tx.txid]
        self.pool.pop(tx.txid, None)
        for point, out in _created(tx):
            self._unspent[out.script].remove(point)
            self._history[out.script].discard(tx.txid)
        for txin, spent in zip(tx.inputs, record.prevouts, strict=False):
            del self.spends[txin.outpoint]
            self._unspent[spent.script].add(txin.outpoint)
            self._history[spent.script].discard(tx.txid)


def _created(tx: Tx) -> Iterator[tuple[Outpoint, TxOut]]:
    return ((tx.outpoint(vout), out) for vout, out in enumerate(tx.outputs))
