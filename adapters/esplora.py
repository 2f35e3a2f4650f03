"""The chain port over Esplora's HTTP API. It asks about transactions and never fetches a block."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from arknode.actors.ports import ChainRejected
from arknode.adapters import relay
from arknode.adapters.fields import MAX_UINT32, Value, load, one_line
from arknode.adapters.throttle import Throttle
from arknode.adapters.transport import Reply, Request, Transport
from arknode.messages.chain import Block, Header, Sighting, Unspent
from arknode.protocol.encoding import sha256
from arknode.protocol.errors import DecodeError, ProtocolError
from arknode.protocol.outpoint import Outpoint, parse_txid
from arknode.protocol.tx import Tx

T = TypeVar("T")

_MAX_UNSPENT = 200_000
# Esplora passes on Core's verdict as text. -28 is a Core that is still starting.
_VERDICT = re.compile(r'RPC error(?! -28\b|.*"code": ?-28\b)')
_NO_SUCH_ITEM = re.compile(rb"(transaction|block) not found|no such|out of range", re.IGNORECASE)


class EsploraChain:
    def __init__(self, transport: Transport) -> None:
        self._server = Throttle(transport, relay.unreachable)
        self._last: Header | None = None
        self._has_clock = True

    def tip(self) -> Header:
        self._last = self._header(self._get("/blocks/tip/hash", _hash))
        return self._last

    def header(self, height: int) -> Header | None:
        block_hash = self._find(f"/block-height/{height}", _hash) if height >= 0 else None
        if block_hash is None:
            return None
        header = self._header(block_hash)
        if header.block.height != height:
            raise relay.unreachable(f"it gave block {header.block.height} in place of {height}")
        return header

    def _header(self, block_hash: str) -> Header:
        last = self._last
        if last is not None and last.block.hash == block_hash:
            return last
        return self._get(f"/block/{block_hash}", lambda body: _header(load(body), block_hash))

    def sighting(self, txid: str) -> Sighting | None:
        status = self._find(f"/tx/{txid}/status", lambda body: Sighting(txid, _block(load(body))))
        if status is None or status.block is not None:
            return status
        # An unknown txid has the status "unconfirmed" too.
        return self._find(f"/tx/{txid}", lambda body: Sighting(txid, _block(load(body)["status"])))

    def transaction(self, txid: str) -> Tx | None:
        return self._find(f"/tx/{txid}/hex", lambda body: relay.checked_tx(_text(body), txid))

    def spender(self, outpoint: Outpoint) -> Sighting | None:
        return self._find(f"/tx/{outpoint.txid}/outspend/{outpoint.vout}", _spender)

    def unspent(self, scripts: Sequence[bytes]) -> tuple[Unspent, ...]:
        coins = (coin for script in dict.fromkeys(scripts) for coin in self._unspent(script))
        return tuple({coin.outpoint: coin for coin in coins}.values())

    def _unspent(self, script: bytes) -> list[Unspent]:
        def read(body: bytes) -> list[Unspent]:
            return [
                Unspent(coin.outpoint(), coin["value"].amount(), script, _block(coin["status"]))
                for coin in load(body).items(_MAX_UNSPENT)
            ]

        return self._get(f"/scripthash/{sha256(script).hex()}/utxo", read)

    def used(self, scripts: Sequence[bytes]) -> frozenset[bytes]:
        def count(body: bytes) -> int:
            stats = load(body)
            return sum(
                stats[f"{part}_stats"]["tx_count"].integer() for part in ("chain", "mempool")
            )

        paths = {script: f"/scripthash/{sha256(script).hex()}" for script in scripts}
        return frozenset(script for script, path in paths.items() if self._get(path, count))

    def fee_rate(self, blocks: int) -> float:
        reply = self._send(Request("GET", "/fee-estimates"))
        rates = {} if reply.status == 404 else _read(reply, _fee_rates)
        # With no estimate for the target, a nearer one errs on the side of confirming in time.
        target = max((each for each in rates if each <= blocks), default=min(rates, default=0))
        return max(relay.MIN_FEE_RATE, rates.get(target, 0))

    def broadcast(self, txs: Sequence[Tx]) -> None:
        relay.broadcast(txs, self._submit, self.sighting)

    def _submit(self, txs: Sequence[Tx]) -> None:
        if len(txs) == 1:
            if _read(self._post("/tx", txs[0].hex(), "text/plain"), _hash) != txs[0].txid:
                raise relay.unreachable("it answered a broadcast with another txid")
            return
        package = json.dumps([tx.hex() for tx in txs])
        reply = self._post("/txs/package", package, "application/json")
        if reply.status in (404, 405):
            message = "the Esplora server does not relay packages (POST /txs/package); use another"
            raise ChainRejected(message, "packages_unsupported")
        _read(reply, lambda body: relay.check_package(load(body)))

    def _post(self, path: str, body: str, kind: str) -> Reply:
        reply = self._send(Request("POST", path, (), {"content-type": kind}, body.encode()))
        if reply.status == 400 and _VERDICT.search(text := _text(reply.body[:1000])):
            raise relay.rejected(_reason(text))
        return reply

    def clock(self) -> float | None:
        if not self._has_clock:
            return None
        reply = self._send(Request("GET", "/devnet/clock", from_root=True))
        if reply.status >= 500 and reply.status != 501:
            raise _unexpected(reply)
        if reply.status == 200:
            with suppress(DecodeError):
                return float(load(reply.body)["now"].decimal(MAX_UINT32))
        self._has_clock = False
        return None

    def _send(self, request: Request) -> Reply:
        return self._server.request(request)

    def _get(self, path: str, read: Callable[[bytes], T]) -> T:
        return _read(self._send(Request("GET", path)), read)

    def _find(self, path: str, read: Callable[[bytes], T]) -> T | None:
        """None only on Esplora's own word: a proxy's 404 must not read as a vanished deposit."""
        reply = self._send(Request("GET", path))
        if reply.status == 404 and _NO_SUCH_ITEM.search(reply.body[:200]):
            return None
        return _read(reply, read)


def _read(reply: Reply, read: Callable[[bytes], T]) -> T:
    if reply.status != 200:
        raise _unexpected(reply)
    try:
        return read(reply.body)
    except ProtocolError as error:
        raise relay.unreachable(str(error)) from error


def _unexpected(reply: Reply) -> Exception:
    return relay.unreachable(f"HTTP {reply.status} {one_line(_text(reply.body), 120)}".strip())


def _text(body: bytes) -> str:
    return body.decode(errors="replace").strip()


def _reason(verdict: str) -> str:
    with suppress(DecodeError):
        return load(verdict[verdict.find("{") :].encode())["message"].text()
    return verdict


def _hash(body: bytes) -> str:
    return parse_txid(_text(body))


def _header(block: Value, block_hash: str) -> Header:
    if block["id"].txid() != block_hash:
        raise block["id"].wrong("the block that was asked for")
    height, time, median_time = (
        block[name].integer(0, MAX_UINT32) for name in ("height", "timestamp", "mediantime")
    )
    return Header(Block(height, block_hash, time), median_time)


def _block(status: Value) -> Block | None:
    if not status["confirmed"].flag():
        return None
    height, time = (status[name].integer(0, MAX_UINT32) for name in ("block_height", "block_time"))
    return Block(height, status["block_hash"].txid(), time)


def _spender(body: bytes) -> Sighting | None:
    spend = load(body)
    return (
        Sighting(spend["txid"].txid(), _block(spend["status"])) if spend["spent"].flag() else None
    )


def _fee_rates(body: bytes) -> dict[int, float]:
    pairs = load(body).pairs()
    return {target.integer(): float(rate.decimal(relay.MAX_FEE_RATE)) for target, rate in pairs}
