"""The JSON that Esplora, and Bitcoin Core behind it, give for the chain's values."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from arknode.devnet.chain import Accepted, Block, Coin, PackageResult, Rejected, TxRecord
from arknode.devnet.chain.blocks import HEADER
from arknode.devnet.chain.kinship import fee_of, vsize_of
from arknode.devnet.chain.standard import script_type
from arknode.protocol.address import onchain_address
from arknode.protocol.amounts import SATS_PER_BTC
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.tx import Tx, TxIn, TxOut, total

Json = dict[str, object]

_REGTEST_DIFFICULTY = 4.6565423739069247e-10


def block(block: Block) -> Json:
    version, previous, merkle_root, time, bits, nonce = HEADER.unpack(block.header)
    return {
        "id": block.hash,
        "height": block.height,
        "version": version,
        "timestamp": time,
        "tx_count": len(block.txs),
        "size": len(block.raw),
        "weight": block.weight,
        "merkle_root": merkle_root[::-1].hex(),
        "previousblockhash": previous[::-1].hex() if block.height else None,
        "mediantime": block.median_time,
        "nonce": nonce,
        "bits": bits,
        "difficulty": _REGTEST_DIFFICULTY,
    }


def status(block: Block | None) -> Json:
    if block is None:
        return {"confirmed": False}
    return {
        "confirmed": True,
        "block_height": block.height,
        "block_hash": block.hash,
        "block_time": block.time,
    }


def transaction(record: TxRecord) -> Json:
    tx = record.tx
    prevouts: Sequence[TxOut | None] = record.prevouts or [None]
    return {
        "txid": tx.txid,
        "version": tx.version,
        "locktime": tx.locktime,
        "vin": list(map(_input, tx.inputs, prevouts)),
        "vout": list(map(_output, tx.outputs)),
        "size": len(tx.serialize()),
        "weight": tx.weight,
        "fee": record.fee,
        "status": status(record.block),
    }


def utxo(coin: Coin) -> Json:
    return {
        "txid": coin.outpoint.txid,
        "vout": coin.outpoint.vout,
        "status": status(coin.block),
        "value": coin.output.amount,
    }


def stats(script: bytes | None, records: Sequence[TxRecord]) -> Json:
    funded = [out for record in records for out in record.tx.outputs if out.script == script]
    spent = [out for record in records for out in record.prevouts if out.script == script]
    return {
        "funded_txo_count": len(funded),
        "funded_txo_sum": total(funded),
        "spent_txo_count": len(spent),
        "spent_txo_sum": total(spent),
        "tx_count": len(records),
    }


def package(txs: Sequence[Tx], result: PackageResult) -> Json:
    accepted = [each for each in result.results.values() if isinstance(each, Accepted)]
    return {
        "package_msg": result.message,
        "tx-results": {tx.wtxid: _outcome(tx, result.results[tx.txid]) for tx in txs},
        "replaced-transactions": sorted({txid for each in accepted for txid in each.replaced}),
    }


def _outcome(tx: Tx, outcome: Accepted | Rejected) -> Json:
    if isinstance(outcome, Rejected):
        return {"txid": tx.txid, "error": str(outcome)}
    if outcome.record.tx != tx:
        return {"txid": tx.txid, "other-wtxid": outcome.record.tx.wtxid}
    fees: Json = {"base": outcome.record.fee / SATS_PER_BTC}
    if group := outcome.judged_with:
        fees["effective-feerate"] = 1000 * fee_of(group) // vsize_of(group) / SATS_PER_BTC
        fees["effective-includes"] = [record.tx.wtxid for record in group]
    return {"txid": tx.txid, "vsize": outcome.record.vsize, "fees": fees}


def _input(txin: TxIn, prevout: TxOut | None) -> Json:
    return {
        "txid": txin.outpoint.txid,
        "vout": txin.outpoint.vout,
        "prevout": prevout and _output(prevout),
        "scriptsig": txin.script_sig.hex(),
        **({"witness": [item.hex() for item in txin.witness]} if txin.witness else {}),
        "is_coinbase": prevout is None,
        "sequence": txin.sequence,
    }


def _output(out: TxOut) -> Json:
    shape: Json = {"scriptpubkey": out.script.hex(), "scriptpubkey_type": script_type(out.script)}
    with suppress(ProtocolError):  # Not every script has an address.
        shape["scriptpubkey_address"] = onchain_address(out.script, Network.REGTEST)
    return shape | {"value": out.amount}
