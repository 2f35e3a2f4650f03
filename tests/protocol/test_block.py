import random

import pytest

from arknode.devnet.chain.blocks import GENESIS, build_block
from arknode.protocol.block import MAX_BLOCK_BYTES, BlockContents
from arknode.protocol.errors import DecodeError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx, TxIn, TxOut


def payment(number, witness=(bytes(64),)):
    name = number.to_bytes(32, "big")
    spent = TxIn(Outpoint.of(name.hex(), number % 3), witness=witness)
    return Tx(2, (spent,), (TxOut(number, b"\x51\x20" + name),))


def block_of(*txs):
    return build_block(GENESIS, txs, GENESIS.time + 600, [TxOut(50, b"\x51")], b"tag")


def test_a_block_of_nearly_four_megabytes_is_read_whole():
    txs = [payment(n) for n in range(1, 2_000)] + [
        payment(2_000, ()),
        payment(2_001, (bytes(3_600_000),)),
    ]
    block = block_of(*txs)
    assert 3_900_000 < len(block.raw) <= MAX_BLOCK_BYTES
    contents = BlockContents.parse(block.raw, block.hash)
    assert (contents.previous, contents.coinbase) == (GENESIS.hash, block.txs[0].txid)
    assert contents.paid == {out.script for tx in block.txs for out in tx.outputs}
    assert all(contents.spends(tx.inputs[0].outpoint) for tx in txs)
    assert not contents.spends(txs[0].outpoint(0))


def test_a_block_that_hides_or_changes_a_transaction_is_refused():
    block, other = block_of(payment(1), payment(2)), block_of(payment(1))
    spoilt = {
        "another block": other.raw,
        "not those of block": block.header + other.raw[80:],
        "cut short": block.raw[:-1],
        "stray bytes": block.raw + b"\0",
        "larger than any": block.raw + bytes(MAX_BLOCK_BYTES),
    }
    for cause, raw in spoilt.items():
        with pytest.raises(DecodeError, match=cause):
            BlockContents.parse(raw, block.hash)


def test_no_damage_changes_what_a_block_is_read_to_hold():
    block, rng, refused = block_of(payment(1), payment(2, ())), random.Random(1), 0
    whole = BlockContents.parse(block.raw, block.hash)
    for at in range(len(block.raw)):
        raw = bytearray(block.raw)
        raw[at] ^= rng.randrange(1, 256)
        try:
            assert BlockContents.parse(bytes(raw), block.hash) == whole
        except DecodeError:
            refused += 1
    assert refused == len(block.raw) - 64 - 32  # All but the bytes of the two witnesses.
