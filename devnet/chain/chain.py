"""The chain as the operator, Esplora and tests use it."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import lru_cache
from pathlib import Path

from arknode.devnet.chain import faucet
from arknode.devnet.chain.blocks import GENESIS, Block, build_block
from arknode.devnet.chain.errors import BlockRefused, ChainError, Rejected
from arknode.devnet.chain.kernel import Kernel
from arknode.devnet.chain.ledger import Coin, Ledger, Spend, TxRecord
from arknode.devnet.chain.listeners import Listeners, Reorg
from arknode.devnet.chain.mempool import Accepted, Mempool, PackageResult
from arknode.devnet.chain.standard import MIN_RELAY_FEE_RATE
from arknode.devnet.chain.store import Store
from arknode.devnet.clock import Clock
from arknode.protocol.delay import DAY
from arknode.protocol.onchain import MAX_FEE_RATE
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx

BURIED = 6
MAX_REORG = 100


class Chain(Listeners):
    """A regtest chain, its mempool and its indexes. Use it from one thread at a time.

    A new chain starts at height 110, with a funded faucet. With a directory, each change is on
    disk before its call returns. Txids and block hashes are hex, in the usual display order.

    With `auto_mine`, `tick` mines until every transaction that pays `fee_rate` is 6 blocks deep.
    With `block_seconds`, it mines a block for each such span since the tip, dated when it was due.
    Broadcasting never mines or calls a listener, so it is safe in the middle of other work.
    """

    def __init__(
        self,
        clock: Clock,
        rng: random.Random,
        directory: Path | None = None,
        *,
        auto_mine: bool = True,
    ) -> None:
        super().__init__()
        self.clock = clock
        self.auto_mine = auto_mine
        self.block_seconds: float = 0
        self.max_backlog = 31 * 144
        """Of more overdue blocks only the latest are mined, as each costs more than the last."""
        self._rng = rng
        with ExitStack() as stack:
            self._store = Store(directory)
            stack.callback(self._store.close)
            self._kernel = Kernel(directory and directory / "kernel")
            stack.callback(self._kernel.close)
            self._open()
            self._resources = stack.pop_all()

    def close(self) -> None:
        """Free the kernel and its files. Closing twice is harmless."""
        self._resources.close()

    # Blocks

    @property
    def tip(self) -> Block:
        return self._ledger.tip

    @property
    def height(self) -> int:
        return self.tip.height

    @property
    def median_time(self) -> int:
        """The median time of the last 11 blocks, against which time locks are judged."""
        return self.tip.median_time

    def block_at(self, height: int) -> Block | None:
        return self._ledger.blocks[height] if 0 <= height <= self.height else None

    def block(self, block_hash: str) -> Block | None:
        """The block with this hash, even one that a reorg replaced since the chain was opened."""
        return self._ledger.by_hash.get(block_hash)

    # Transactions, confirmed or in the mempool

    def transaction(self, txid: str) -> TxRecord | None:
        """The transaction with its fee and its `block`, which is None while it is unconfirmed."""
        return self._ledger.records.get(txid)

    def confirmations(self, txid: str) -> int:
        """How deep it is: 0 in the mempool, and 0 if unknown."""
        record = self.transaction(txid)
        return self.height - record.block.height + 1 if record and record.block else 0

    def coin(self, outpoint: Outpoint) -> Coin | None:
        """The output, spent or not."""
        return self._ledger.coin(outpoint)

    def outspend(self, outpoint: Outpoint) -> Spend | None:
        """The input that spends this output, in a block or in the mempool."""
        return self._ledger.spends.get(outpoint)

    def utxos(self, script: bytes) -> list[Coin]:
        """The script's outputs that nothing spends, oldest first and unconfirmed last."""
        return self._ledger.utxos(script)

    def history(self, script: bytes) -> list[TxRecord]:
        """Transactions that pay or spend the script, oldest first and unconfirmed last."""
        return self._ledger.history(script)

    def script_with_hash(self, digest: bytes) -> bytes | None:
        """The script with this SHA-256, if any transaction ever paid it."""
        return self._ledger.scripts.get(digest)

    def mempool(self) -> list[TxRecord]:
        """Unconfirmed transactions, parents first."""
        return list(self._ledger.pool.values())

    # Sending

    @property
    def fee_rate(self) -> float:
        """Sats a vbyte that a transaction, with its unconfirmed ancestors, pays to be mined."""
        return self._fee_rate

    @fee_rate.setter
    def fee_rate(self, rate: float) -> None:
        if not MIN_RELAY_FEE_RATE <= rate <= MAX_FEE_RATE:
            raise ChainError(f"the fee rate must be {MIN_RELAY_FEE_RATE} to {MAX_FEE_RATE} sat/vB")
        self._fee_rate = float(rate)
        self._save()

    def fund(self, script: bytes, sats: int) -> Outpoint:
        """Broadcast a payment from the faucet, which holds 550 BTC at first and 5,500 in all."""
        tx = faucet.payment(self._ledger, script, sats, self._fee_rate)
        return Outpoint.of(self.broadcast(tx), 0)

    def test_accept(self, tx: Tx) -> Accepted:
        """What `broadcast` would do, without doing it. Raises `Rejected`."""
        return self._mempool.check(tx)

    def broadcast(self, tx: Tx) -> str:
        """Put the transaction in the mempool and return its txid, or raise `Rejected`.

        As in Bitcoin Core, sending it again succeeds until it confirms, and is refused after.
        """
        if tx.txid not in self._ledger.pool:
            self._mempool.accept(tx)
            self._save()
        return tx.txid

    def submit_package(self, txs: Sequence[Tx]) -> PackageResult:
        """Offer parents and, last, the child that pays for them. Check `ok` on the result.

        Raises `Rejected` only if the list does not have that shape.
        """
        result = self._mempool.accept_package(txs)
        self._save()
        return result

    def evict(self, txid: str) -> list[str]:
        """Forget an unconfirmed transaction and its descendants, and return their txids."""
        if txid not in self._ledger.pool:
            raise ChainError(f"transaction {txid} is not in the mempool")
        evicted = self._ledger.evict([txid])
        self._save()
        return evicted

    # Mining

    def mine(self, blocks: int = 1) -> list[Block]:
        """Mine that many blocks, with whatever in the mempool pays `fee_rate`."""
        if blocks < 0:
            raise ChainError(f"cannot mine {blocks} blocks")
        try:
            return [self._extend(self._mempool.minable(self._fee_rate)) for _ in range(blocks)]
        finally:
            self._save()

    def mine_block(self, txs: Sequence[Tx]) -> Block:
        """Mine exactly these, as a miner may: only consensus applies. Raises `BlockRefused`."""
        block = self._extend(txs)
        self._save()
        return block

    def catch_up(self) -> list[Block]:
        """Mine the few blocks that bring the median time up to the clock, after it jumped."""
        target, mined = int(self.clock.now()), []
        while self.median_time < target:
            mined += self.mine()
        return mined

    def reorg(self, depth: int, drop: Collection[str] = (), *, remine: bool = True) -> Reorg:
        """Replace the last `depth` blocks by `depth + 1` others.

        The txids in `drop` vanish, with all that spends them. The other transactions of the old
        blocks are mined again, or without `remine` go back to the mempool.
        """
        if not 1 <= depth <= MAX_REORG:
            raise ChainError(f"a reorg replaces 1 to {MAX_REORG} blocks, not {depth}")
        ledger, fork = self._ledger, self.height - depth
        blocks, pool = ledger.blocks[1:], [record.tx for record in self.mempool()]
        removed = tuple(blocks[fork:])
        mined = [tx for block in removed for tx in block.txs[1:]]
        if strangers := sorted(set(drop) - {tx.txid for tx in mined + pool}):
            raise ChainError(f"cannot drop {strangers[0]}: not in those blocks or the mempool")
        kept = [tx for tx in mined if tx.txid not in drop]
        ledger.rewind(fork)
        # Naming the old tip keeps the branch distinct even if the random numbers repeat.
        salt = bytes.fromhex(removed[-1].hash)[-8:]
        for _ in range(depth + 1):
            self._readmit(kept if remine else ())
            ledger.connect(self._build(self._mempool.minable(0), self.clock.now(), salt))
        branch = ledger.blocks[fork + 1 :]
        try:
            self._kernel.connect([block.raw for block in branch], self.tip.hash)
        except BlockRefused:
            self._index(blocks, pool)
            raise
        self._readmit(tx for tx in kept + pool if tx.txid not in drop)
        gone = tuple(tx.txid for tx in mined + pool if tx.txid not in ledger.records)
        event = Reorg(fork, removed, gone)
        self._save()
        self._announce(branch, event)
        return event

    def tick(self) -> None:
        """Do the mining that `block_seconds` and `auto_mine` call for."""
        due, now = self.next_deadline(), self.clock.now()
        if due is not None and due <= now:
            try:
                while (due := self._next_timed_block()) is not None and due <= now:
                    time = max(due, now - (self.max_backlog - 1) * self.block_seconds)
                    self._extend(self._mempool.minable(self._fee_rate), time)
                while self._wants_block():
                    self._extend(self._mempool.minable(self._fee_rate))
            finally:
                self._save()

    def next_deadline(self) -> float | None:
        """When `tick` next has mining to do; None if only a transaction can give it some."""
        return self.clock.now() if self._wants_block() else self._next_timed_block()

    # Internals

    def _next_timed_block(self) -> float | None:
        return self.tip.time + self.block_seconds if self.block_seconds else None

    def _wants_block(self) -> bool:
        return self.auto_mine and (
            any(len(block.txs) > 1 for block in self._ledger.blocks[1 - BURIED :])
            or bool(self._mempool.minable(self._fee_rate))
        )

    def _build(self, txs: Sequence[Tx], time: float, salt: bytes = b"") -> Block:
        reward = faucet.reward(self.height + 1)
        return build_block(self.tip, txs, int(time), reward, self._rng.randbytes(8) + salt)

    def _extend(self, txs: Sequence[Tx], time: float | None = None) -> Block:
        block = self._build(txs, self.clock.now() if time is None else time)
        self._kernel.connect([block.raw], block.hash)
        self._ledger.connect(block)
        if txs:  # Listeners act on it. Empty blocks share one sync, when the call ends.
            self._save()
        self._announce([block])
        return block

    def _readmit(self, txs: Iterable[Tx]) -> None:
        for tx in txs:
            if tx.txid not in self._ledger.records:
                with suppress(Rejected):
                    self._mempool.readmit(tx)

    def _index(self, blocks: Sequence[Block], pool: Sequence[Tx]) -> None:
        self._ledger = Ledger()
        self._mempool = Mempool(self._ledger)
        for block in blocks:
            self._ledger.connect(block)
        self._readmit(pool)

    def _open(self) -> None:
        saved, now = self._store.load(), self.clock.now()
        self._fee_rate = saved.fee_rate
        self._index(saved.blocks, saved.pool)
        if saved.blocks and self.tip.time > now + DAY:
            raise ChainError("this chain is ahead of the clock: reopen it with the clock it had")
        if not saved.blocks:
            tags = tuple(self._rng.randbytes(8) for _ in range(faucet.PREMINE))
            self._index(_premine(int(now), tags), ())
        self._kernel.connect([block.raw for block in self._ledger.blocks[1:]], self.tip.hash)
        self._save()

    def _save(self) -> None:
        self._store.save(self._ledger.blocks, self._ledger.pool.values(), self._fee_rate)


@lru_cache(maxsize=4)  # A test suite starts thousands of chains from one seed.
def _premine(now: int, tags: tuple[bytes, ...]) -> tuple[Block, ...]:
    blocks = [GENESIS]
    for height, tag in enumerate(tags):
        # Dated so that the median time starts at the clock, and not ahead of it.
        time = now - max(0, faucet.PREMINE - BURIED - height)
        blocks.append(build_block(blocks[-1], (), time, faucet.reward(height + 1), tag))
    return tuple(blocks[1:])
