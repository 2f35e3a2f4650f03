"""Who gets into the mempool: Bitcoin Core 30's relay policy, with its reject strings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from arknode.devnet.chain import kinship, standard
from arknode.devnet.chain.errors import Rejected
from arknode.devnet.chain.kernel import first_bad_input
from arknode.devnet.chain.kinship import fee_of, vsize_of
from arknode.devnet.chain.ledger import Coin, Ledger, TxRecord
from arknode.protocol.onchain import fee_at
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import is_op_return
from arknode.protocol.tx import LOCKTIME_THRESHOLD, SEQUENCE_FINAL, TRUC_VERSION, Tx

MAX_PACKAGE = 25
MISSING_INPUTS = "bad-txns-inputs-missingorspent"
_BLOCK_ROOM = 1_000_000 - 2_000  # In vbytes, less what the header and the coinbase may take.
_SEQUENCE_DISABLED = 1 << 31
_SEQUENCE_IS_TIME = 1 << 22


@dataclass(frozen=True, slots=True)
class Accepted:
    record: TxRecord
    replaced: tuple[str, ...] = ()
    judged_with: tuple[TxRecord, ...] = ()  # Whose fees counted; empty if it was already in.


@dataclass(frozen=True, slots=True)
class PackageResult:
    """Core's `package_msg`, and each txid's outcome. A parent may get in though its child fails."""

    message: str
    results: Mapping[str, Accepted | Rejected]

    @property
    def ok(self) -> bool:
        return self.message == "success"


class Mempool:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def check(self, tx: Tx) -> Accepted:
        return self._judge([tx])[0]

    def accept(self, tx: Tx) -> Accepted:
        return self._enter(self._judge([tx]))[0]

    def readmit(self, tx: Tx) -> None:
        """Take back a transaction whose scripts passed before, if the chain still allows it."""
        if self._ledger.conflicts(tx):
            raise Rejected("txn-mempool-conflict")
        self._ledger.admit(self._place(tx, {}))

    def accept_package(self, txs: Sequence[Tx]) -> PackageResult:
        """Try each alone, as Core does, then together those that only lacked fees or a parent."""
        _check_package_shape(txs)
        results: dict[str, Accepted | Rejected] = {}
        again: list[Tx] = []
        hopeless = False
        for tx in txs:
            try:
                known = self._ledger.pool.get(tx.txid)
                results[tx.txid] = Accepted(known) if known else self.accept(tx)
            except Rejected as refusal:
                results[tx.txid] = refusal
                again.append(tx)
                hopeless |= not _a_package_may_help(tx, refusal)
        if hopeless or len(again) == 1:
            return PackageResult("transaction failed", results)
        if again:
            try:
                results |= {each.record.tx.txid: each for each in self._enter(self._judge(again))}
            except Rejected as refusal:
                return PackageResult(_package_message(refusal), results | {again[-1].txid: refusal})
        return PackageResult("success", results)

    def minable(self, fee_rate: float) -> list[Tx]:
        """The next block: each transaction that pays for itself and the ancestors it needs."""
        chosen: dict[str, Tx] = {}
        room, before = _BLOCK_ROOM, -1
        while len(chosen) > before:  # A parent that one child paid for is free to the others.
            before = len(chosen)
            for txid in self._ledger.pool:
                family = [r for r in self._ledger.with_ancestors([txid]) if r.tx.txid not in chosen]
                size = vsize_of(family)
                if size <= room and fee_of(family) >= fee_at(fee_rate, size):
                    chosen |= {record.tx.txid: record.tx for record in family}
                    room -= size
        return list(chosen.values())

    def _enter(self, group: list[Accepted]) -> list[Accepted]:
        self._ledger.evict(group[-1].replaced)
        for each in group:
            self._ledger.admit(each.record)
        return group

    def _judge(self, txs: Sequence[Tx]) -> list[Accepted]:
        """Judge transactions that stand or fall together. Changes nothing."""
        placed: dict[str, TxRecord] = {}
        for tx in txs:
            standard.check_shape(tx)
            placed[tx.txid] = self._place(tx, placed)
            standard.check_spends(placed[tx.txid])
        group = tuple(placed.values())
        fee, least = fee_of(group), standard.relay_fee(vsize_of(group))
        if fee < least:
            raise Rejected("min relay fee not met", f"{fee} < {least}")
        replaced = kinship.check(self._ledger, group)
        for record in group:
            spent = [(out.amount, out.script) for out in record.prevouts]
            if (bad := first_bad_input(record.tx.serialize(), spent)) is not None:
                where = f"input {bad} of {record.tx.txid}"
                raise Rejected("mempool-script-verify-flag-failed", where)
        return [Accepted(record, replaced, group) for record in group]

    def _place(self, tx: Tx, pending: Mapping[str, TxRecord]) -> TxRecord:
        """Find what `tx` spends, and check that the next block could hold it."""
        tip = self._ledger.tip
        limit = tip.height + 1 if tx.locktime < LOCKTIME_THRESHOLD else tip.median_time
        if tx.locktime >= limit and any(txin.sequence != SEQUENCE_FINAL for txin in tx.inputs):
            raise Rejected("non-final")
        self._check_unknown(tx)
        coins = [self._coin(txin.outpoint, pending) for txin in tx.inputs]
        sequences = (txin.sequence for txin in tx.inputs)
        if tx.version >= 2 and not all(map(self._has_waited, coins, sequences)):
            raise Rejected("non-BIP68-final")
        if not all(coin.is_mature(tip.height + 1) for coin in coins):
            raise Rejected("bad-txns-premature-spend-of-coinbase")
        record = TxRecord(tx, tuple(coin.output for coin in coins))
        if record.fee < 0:
            raise Rejected("bad-txns-in-belowout", f"outputs exceed inputs by {-record.fee} sats")
        return record

    def _check_unknown(self, tx: Tx) -> None:
        if (known := self._ledger.records.get(tx.txid)) is None:
            return
        if known.block is None and known.tx.wtxid == tx.wtxid:
            raise Rejected("txn-already-in-mempool")
        if known.block is None:
            raise Rejected("txn-same-nonwitness-data-in-mempool")
        # Core has no transaction index: it knows a mined one only by an output still unspent.
        for vout, out in enumerate(tx.outputs):
            if not is_op_return(out.script) and not self._is_gone(tx.outpoint(vout)):
                raise Rejected("txn-already-known")

    def _is_gone(self, outpoint: Outpoint) -> bool:
        spend = self._ledger.spends.get(outpoint)
        return spend is not None and spend.txid not in self._ledger.pool

    def _coin(self, outpoint: Outpoint, pending: Mapping[str, TxRecord]) -> Coin:
        coin = self._ledger.coin(outpoint)
        if (parent := pending.get(outpoint.txid)) and outpoint.vout < len(parent.tx.outputs):
            coin = Coin(outpoint, parent.tx.outputs[outpoint.vout], None)
        if coin is None or is_op_return(coin.output.script) or self._is_gone(outpoint):
            raise Rejected(MISSING_INPUTS)
        return coin

    def _has_waited(self, coin: Coin, sequence: int) -> bool:
        """BIP68. An unconfirmed coin counts as if the next block held it."""
        if sequence & _SEQUENCE_DISABLED:
            return True
        tip, delay = self._ledger.tip, sequence & 0xFFFF
        before = self._ledger.blocks[coin.block.height - 1] if coin.block else tip
        if sequence & _SEQUENCE_IS_TIME:
            return tip.median_time - before.median_time >= delay * 512
        return tip.height - before.height >= delay


def _check_package_shape(txs: Sequence[Tx]) -> None:
    if not 1 <= len(txs) <= MAX_PACKAGE:
        raise Rejected("package-too-many-transactions" if txs else "package-empty")
    *parents, child = txs
    txids = {tx.txid for tx in txs}
    if len(txids) < len(txs):
        raise Rejected("package-contains-duplicates")
    spent = {txin.outpoint.txid for txin in child.inputs}
    for parent in parents:
        if parent.txid not in spent or any(i.outpoint.txid in txids for i in parent.inputs):
            raise Rejected("package-not-child-with-parents")
    points = [point for tx in txs for point in {txin.outpoint for txin in tx.inputs}]
    if len(set(points)) < len(points):
        raise Rejected("conflict-in-package")


def _a_package_may_help(tx: Tx, refusal: Rejected) -> bool:
    if refusal.reason == "min relay fee not met":
        return tx.version == TRUC_VERSION
    return refusal.reason == MISSING_INPUTS or refusal.reason.startswith("insufficient fee")


def _package_message(refusal: Rejected) -> str:
    if refusal.reason == "missing-ephemeral-spends":
        return "unspent-dust"
    if refusal.reason.startswith(("TRUC-violation", "package RBF failed")):
        return str(refusal)
    return "transaction failed"
