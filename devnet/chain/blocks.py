"""Regtest blocks: the value, and mining one."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from arknode.protocol.encoding import compact_size, sha256
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import push, push_number
from arknode.protocol.tx import Tx, TxIn, TxOut

VERSION = 0x2000_0000
BITS = 0x207F_FFFF
_TARGET = 0x7F_FFFF << 8 * 29
HEADER = struct.Struct("<I32s32sIII")
_NOWHERE = Outpoint.of("00" * 32, 0xFFFF_FFFF)
_WITNESS_COMMITMENT = bytes.fromhex("6a24aa21a9ed")


@dataclass(frozen=True, slots=True)
class Block:
    hash: str
    height: int
    header: bytes = field(repr=False)
    txs: tuple[Tx, ...] = field(repr=False)  # The coinbase first.
    times: tuple[int, ...] = field(repr=False)  # Of the last 11 blocks, ending with this one.

    @classmethod
    def after(cls, parent: Block | None, header: bytes, txs: Sequence[Tx]) -> Block:
        height, times = (parent.height + 1, parent.times[-10:]) if parent else (0, ())
        time = HEADER.unpack(header)[3]
        return cls(_hash(header)[::-1].hex(), height, header, tuple(txs), (*times, time))

    @property
    def time(self) -> int:
        return self.times[-1]

    @property
    def median_time(self) -> int:
        return sorted(self.times)[len(self.times) // 2]

    @property
    def raw(self) -> bytes:
        count = compact_size(len(self.txs))
        return b"".join([self.header, count, *(tx.serialize() for tx in self.txs)])

    @property
    def weight(self) -> int:
        frame = len(self.header) + len(compact_size(len(self.txs)))
        return 4 * frame + sum(tx.weight for tx in self.txs)


def is_coinbase(tx: Tx) -> bool:
    return len(tx.inputs) == 1 and tx.inputs[0].outpoint == _NOWHERE


def build_block(
    parent: Block, txs: Sequence[Tx], time: int, reward: Sequence[TxOut], tag: bytes
) -> Block:
    """Mine a block on `parent`, dated `time` or as soon after as consensus allows."""
    reserved = bytes(32)
    witness_root = _merkle_root(["00" * 32, *(tx.wtxid for tx in txs)])
    commitment = TxOut(0, _WITNESS_COMMITMENT + _hash(witness_root + reserved))
    script = push_number(parent.height + 1) + push(tag)
    source = TxIn(_NOWHERE, script_sig=script, witness=(reserved,))
    txs = [Tx(version=2, inputs=(source,), outputs=(*reward, commitment)), *txs]
    previous, root = bytes.fromhex(parent.hash)[::-1], _merkle_root([tx.txid for tx in txs])
    time = max(time, parent.median_time + 1)
    headers = (HEADER.pack(VERSION, previous, root, time, BITS, n) for n in itertools.count())
    header = next(h for h in headers if int.from_bytes(_hash(h), "little") <= _TARGET)
    return Block.after(parent, header, txs)


def _hash(data: bytes) -> bytes:
    return sha256(sha256(data))


def _merkle_root(ids: Sequence[str]) -> bytes:
    level = [bytes.fromhex(each)[::-1] for each in ids]
    while len(level) > 1:
        pairs = itertools.zip_longest(level[::2], level[1::2], fillvalue=level[-1])
        level = [_hash(left + right) for left, right in pairs]
    return level[0]


_GENESIS_TX = Tx.parse(
    bytes.fromhex(
        "01000000010000000000000000000000000000000000000000000000000000000000000000ffffffff4d04ffff"
        "001d0104455468652054696d65732030332f4a616e2f32303039204368616e63656c6c6f72206f6e206272696e"
        "6b206f66207365636f6e64206261696c6f757420666f722062616e6b73ffffffff0100f2052a01000000434104"
        "678afdb0fe5548271967f1a67130b7105cd6a828e03909a67962e0ea1f61deb649f6bc3f4cef38c4f35504e51e"
        "c112de5c384df7ba0b8d578a4c702b6bf11d5fac00000000"
    )
)
GENESIS = Block.after(
    None,
    HEADER.pack(1, bytes(32), _merkle_root([_GENESIS_TX.txid]), 1_296_688_602, BITS, 2),
    [_GENESIS_TX],
)
