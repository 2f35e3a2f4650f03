"""The chain on disk: blocks, mempool and fee rate in one SQLite file."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from arknode.devnet.chain.blocks import GENESIS, Block
from arknode.devnet.chain.errors import ChainError
from arknode.devnet.chain.ledger import TxRecord
from arknode.devnet.chain.standard import MIN_RELAY_FEE_RATE
from arknode.protocol.tx import Tx

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
BEGIN;
CREATE TABLE IF NOT EXISTS blocks (height INTEGER PRIMARY KEY, header BLOB, txs TEXT);
CREATE TABLE IF NOT EXISTS pool (position INTEGER PRIMARY KEY, tx BLOB);
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value);
COMMIT;
"""


@dataclass(slots=True)
class Saved:
    blocks: list[Block] = field(default_factory=list)  # From height 1.
    pool: list[Tx] = field(default_factory=list)
    fee_rate: float = MIN_RELAY_FEE_RATE


class Store:
    """Each `save` writes, in one commit, whatever differs from the last one that succeeded."""

    def __init__(self, directory: Path | None) -> None:
        self._db: sqlite3.Connection | None = None
        self._hashes = [GENESIS.hash]
        self._pool: dict[int, Tx] = {}
        self._fee_rate = MIN_RELAY_FEE_RATE
        if directory is not None:
            self._path = directory / "chain.sqlite"
            with self._failing_to("open"):
                directory.mkdir(parents=True, exist_ok=True)
                self._db = sqlite3.connect(self._path, timeout=0, check_same_thread=False)

    def load(self) -> Saved:
        saved = Saved()
        if self._db is None:
            return saved
        with self._failing_to("open"):
            self._db.executescript(_SCHEMA)
            block = GENESIS
            for header, txs in self._db.execute("SELECT header, txs FROM blocks ORDER BY height"):
                parsed = [Tx.from_hex(tx) for tx in txs.split()]
                block = Block.after(block, header, parsed)
                saved.blocks.append(block)
                self._hashes.append(block.hash)
            for position, raw in self._db.execute("SELECT * FROM pool ORDER BY position"):
                saved.pool.append(Tx.parse(raw))
                self._pool[position] = saved.pool[-1]
            for (rate,) in self._db.execute("SELECT value FROM settings WHERE name = 'fee_rate'"):
                saved.fee_rate = self._fee_rate = rate
        return saved

    def save(self, blocks: Sequence[Block], pool: Iterable[TxRecord], fee_rate: float) -> None:
        """`blocks` starts with the genesis block."""
        if self._db is None:
            return
        same = min(len(blocks), len(self._hashes))
        while blocks[same - 1].hash != self._hashes[same - 1]:
            same -= 1
        rows = [
            (block.height, block.header, " ".join(tx.hex() for tx in block.txs))
            for block in blocks[same:]
        ]
        txs = {record.position: record.tx for record in pool}
        gone = [(position,) for position in self._pool if position not in txs]
        new = [(at, tx.serialize()) for at, tx in txs.items() if self._pool.get(at) is not tx]
        with self._failing_to("write"), self._db as db:
            db.execute("DELETE FROM blocks WHERE height >= ?", (same,))
            db.executemany("INSERT INTO blocks VALUES (?, ?, ?)", rows)
            db.executemany("DELETE FROM pool WHERE position = ?", gone)
            db.executemany("REPLACE INTO pool VALUES (?, ?)", new)
            if fee_rate != self._fee_rate:
                db.execute("REPLACE INTO settings VALUES ('fee_rate', ?)", (fee_rate,))
        self._hashes[same:] = [block.hash for block in blocks[same:]]
        self._pool = txs
        self._fee_rate = fee_rate

    def close(self) -> None:
        if self._db is not None:
            self._db.close()

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, ValueError) as error:
            raise ChainError(f"cannot {verb} the chain in {self._path}: {error}") from error
