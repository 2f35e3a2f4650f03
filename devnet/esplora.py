"""The chain behind Esplora's HTTP API, with its shapes, its paging and its errors.

It speaks either of two dialects: that of electrs, or that of mempool's Node backend.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from itertools import accumulate
from typing import Literal

from arknode.devnet import esplora_json as shapes
from arknode.devnet import esplora_mempool as mempool_backend
from arknode.devnet.chain import Block, Chain, Rejected, TxRecord
from arknode.devnet.chain.mempool import MAX_PACKAGE, MISSING_INPUTS
from arknode.devnet.chain.standard import check_burn
from arknode.devnet.wire import Request, Response
from arknode.protocol.address import onchain_script
from arknode.protocol.amounts import SATS_PER_BTC
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx

Dialect = Literal["electrs", "mempool"]

BLOCKS_PAGE = 10
CHAIN_PAGE = 25
MEMPOOL_PAGE = 50
UTXO_LIMIT = 500
_NUMBER, _HASH = re.compile("[0-9]{1,10}"), re.compile("[0-9a-fA-F]{64}")
_TARGETS = tuple(map(str, (*range(1, 26), 144, 504, 1008)))
_RPC_ERRORS = {  # Other refusals have code -26 and the reject string itself.
    MISSING_INPUTS: (-25, MISSING_INPUTS),
    "max-fee-exceeded": (
        -25,
        "Fee exceeds maximum configured by user (e.g. -maxtxfee, maxfeerate)",
    ),
    "max-burn": (-25, "Unspendable output exceeds maximum configured by user (maxburnamount)"),
    "txn-already-known": (-27, "Transaction outputs already in utxo set"),
    "decode": (-22, "TX decode failed. Make sure the tx has at least one input."),
    "package-not-child-with-parents": (
        -25,
        "package topology disallowed. not child-with-parents or parents depend on each other.",
    ),
}


class _Refusal(Exception):
    def __init__(self, status: int, text: str) -> None:
        self.response = Response.text(text, status)


class Esplora:
    def __init__(self, chain: Chain, dialect: Dialect = "electrs") -> None:
        self._chain = chain
        self.dialect = dialect

    def handle(self, request: Request) -> Response:
        """Answer a request whose path is relative to the API's root."""
        if self.dialect == "mempool":
            return mempool_backend.handle(self._chain, request, self._as_electrs)
        return self._as_electrs(request)

    def _as_electrs(self, request: Request) -> Response:
        try:
            answer = self._route(request.method, request.path.strip("/").split("/"), request)
        except _Refusal as refusal:
            return refusal.response
        if answer is None:
            return Response.text(f'endpoint does not exist "{request.path}"', 404)
        if isinstance(answer, bytes):
            return Response(200, answer, "application/octet-stream")
        return Response.text(answer) if isinstance(answer, str) else Response.json(answer)

    def _route(self, method: str, path: list[str], request: Request) -> object:
        match method, path:
            case "POST", ["tx"]:
                with _rpc("sendrawtransaction"):
                    return self._chain.broadcast(_relayable(request.body.decode("latin-1")))
            case "POST", ["txs", "package"]:
                with _rpc("submitpackage"):
                    max_burn = _sats(dict(request.query).get("maxburnamount", "0"))
                    txs = [_relayable(text, max_burn) for text in _package(request.body)]
                    return shapes.package(txs, self._chain.submit_package(txs))
            case "GET", ["fee-estimates"]:
                return dict.fromkeys(_TARGETS, self._chain.fee_rate)
            case "GET", ["mempool", "txids"]:
                return [record.tx.txid for record in self._chain.mempool()]
            case "GET", ["blocks", *rest]:
                return self._blocks(rest)
            case "GET", ["block-height", height]:
                return _found(self._chain.block_at(_number(height))).hash
            case "GET", ["block", block_hash, *rest]:
                return self._block(self._chain.block(_hash(block_hash)), rest)
            case "GET", ["tx", txid, *rest]:
                return self._tx(_hash(txid), rest)
            case "GET", ["address", address, *rest]:
                return self._script({"address": address}, _script_of(address), rest)
            case "GET", ["scripthash", digest, *rest]:
                wanted = bytes.fromhex(_hash(digest, "Invalid scripthash"))
                script = self._chain.script_with_hash(wanted)
                return self._script({"scripthash": digest}, script, rest)
        return None

    def _blocks(self, path: list[str]) -> object:
        match path:
            case ["tip", "height"]:
                return str(self._chain.height)
            case ["tip", "hash"]:
                return self._chain.tip.hash
            case [] | [_]:
                top = _number(path[0]) if path else self._chain.height
                heights = range(top, max(-1, top - BLOCKS_PAGE), -1)
                return [shapes.block(_found(self._chain.block_at(at))) for at in heights]
        return None

    def _block(self, block: Block | None, path: list[str]) -> object:
        match path:
            case []:
                return shapes.block(_found(block))
            case ["header"]:
                return _found(block).header.hex()
            case ["raw"]:
                return _found(block).raw
            case ["txids"]:
                return [tx.txid for tx in _found(block).txs]
            case ["status"] if block is None or self._chain.block_at(block.height) != block:
                return {"in_best_chain": False, "height": None, "next_best": None}
            case ["status"] if block is not None:
                after = self._chain.block_at(block.height + 1)
                next_best = after and after.hash
                return {"in_best_chain": True, "height": block.height, "next_best": next_best}
        return None

    def _tx(self, txid: str, path: list[str]) -> object:
        record = self._chain.transaction(txid)
        match path:
            # Esplora gives no 404 on these two: an unknown txid reads as unconfirmed and unspent.
            case ["status"]:
                return shapes.status(record.block if record else None)
            case ["outspend", vout]:
                return self._outspend(Outpoint.of(txid, _number(vout)))
            case [] | ["hex"] | ["outspends"] if record is None:
                raise _Refusal(404, "Transaction not found")
            case [] if record:
                return shapes.transaction(record)
            case ["hex"] if record:
                return record.tx.hex()
            case ["outspends"] if record:
                return [self._outspend(Outpoint.of(txid, n)) for n in range(len(record.tx.outputs))]
        return None

    def _outspend(self, outpoint: Outpoint) -> shapes.Json:
        spend = self._chain.outspend(outpoint)
        if spend is None or (spender := self._chain.transaction(spend.txid)) is None:
            return {"spent": False}
        status = shapes.status(spender.block)
        return {"spent": True, "txid": spend.txid, "vin": spend.vin, "status": status}

    def _script(self, name: shapes.Json, script: bytes | None, path: list[str]) -> object:
        if path == ["utxo"]:
            if script is not None and _most_coins(script, self._chain.history(script)) > UTXO_LIMIT:
                raise _Refusal(400, f"Too many unspent transaction outputs (>{UTXO_LIMIT}).")
            return [] if script is None else list(map(shapes.utxo, self._chain.utxos(script)))
        newest_first = [] if script is None else self._chain.history(script)[::-1]
        mined = [record for record in newest_first if record.block]
        waiting = [record for record in newest_first if not record.block]
        match path:
            case []:
                chain, mempool = shapes.stats(script, mined), shapes.stats(script, waiting)
                return name | {"chain_stats": chain, "mempool_stats": mempool}
            case ["txs"]:
                page = waiting[:MEMPOOL_PAGE] + mined[:CHAIN_PAGE]
            case ["txs", "mempool"]:
                page = waiting[:MEMPOOL_PAGE]
            case ["txs", "chain"]:
                page = mined[:CHAIN_PAGE]
            case ["txs", "chain", last_seen]:
                page = _after(mined, _hash(last_seen))[:CHAIN_PAGE]
            case _:
                return None
        return [shapes.transaction(record) for record in page]


def _most_coins(script: bytes, history: Sequence[TxRecord]) -> int:
    """electrs replays the mined history, so a script that was ever over its limit stays refused."""
    changes = (
        sum(out.script == script for out in record.tx.outputs)
        - sum(out.script == script for out in record.prevouts)
        for record in history
        if record.block
    )
    return max(accumulate(changes), default=0)


def _after(records: Sequence[TxRecord], txid: str) -> list[TxRecord]:
    """What follows `txid`; nothing if it is not there, as after a reorg."""
    txids = [record.tx.txid for record in records]
    return list(records[txids.index(txid) + 1 :]) if txid in txids else []


def _found(block: Block | None) -> Block:
    if block is None:
        raise _Refusal(404, "Block not found")
    return block


def _number(text: str) -> int:
    if not _NUMBER.fullmatch(text) or int(text) >= 1 << 32:
        raise _Refusal(400, "Invalid number")
    return int(text)


def _hash(text: str, complaint: str = "Invalid hex string") -> str:
    if not _HASH.fullmatch(text):
        raise _Refusal(400, complaint)
    return text.lower()


def _script_of(address: str) -> bytes:
    try:
        return onchain_script(address, Network.REGTEST)
    except ProtocolError as error:
        foreign = error.code == "wrong_network"
        complaint = "Address on invalid network" if foreign else "Invalid Bitcoin address"
        raise _Refusal(400, complaint) from error


def _package(body: bytes) -> list[str]:
    try:
        texts = json.loads(body)
    except (ValueError, RecursionError):
        texts = None
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise _Refusal(400, "The body must be a JSON array of transactions in hex")
    if not 1 <= len(texts) <= MAX_PACKAGE:
        raise _Refusal(400, f"Array must contain between 1 and {MAX_PACKAGE} transactions.")
    return texts


def _sats(btc: str) -> int:
    try:
        return int(Decimal(btc) * SATS_PER_BTC)
    except (ArithmeticError, ValueError):
        raise _Refusal(400, "Invalid maxburnamount") from None


def _relayable(text: str, max_burn: int = 0) -> Tx:
    """The guards of Core's RPC, which come before its mempool."""
    try:
        tx = Tx.from_hex(text.strip())
    except ProtocolError as error:
        raise Rejected("decode") from error
    check_burn(tx, max_burn)
    return tx


@contextmanager
def _rpc(method: str) -> Iterator[None]:
    try:
        yield
    except Rejected as refusal:
        code, message = _RPC_ERRORS.get(refusal.reason, (-26, str(refusal)))
        error = json.dumps({"code": code, "message": message}, separators=(",", ":"))
        raise _Refusal(400, f"{method} RPC error: {error}") from refusal
