"""The chain port over Esplora's HTTP API, as electrs serves it or as mempool's backend does.

Deployments mix the two, so each route is found by itself and no dialect is ever assumed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache

from arknode.actors.ports import ChainRejected
from arknode.adapters import probing, relay
from arknode.adapters.esplora_http import BadStatus, Explorer, NoRoute, complaint, read, text
from arknode.adapters.esplora_scripts import ScriptIndex, block_of
from arknode.adapters.fields import MAX_UINT32, Value, load
from arknode.adapters.transport import Query, Request, Transport
from arknode.messages.chain import Block, Header, Lack, Sighting, Unspent
from arknode.protocol.block import GENESIS, BlockContents
from arknode.protocol.errors import DecodeError
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint, parse_txid
from arknode.protocol.script import is_op_return
from arknode.protocol.tx import Tx

# Esplora passes on Core's verdict as text. -28 is a Core that is still starting.
_VERDICT = re.compile(r'RPC error(?! -28\b|.*"code": ?-28\b)')
_RECOMMENDED = {1: "fastestFee", 3: "halfHourFee", 6: "hourFee", 144: "economyFee"}
_KEPT_HEADERS = 64
_KEPT_TXIDS = 256
_MAX_OUTPUTS = 200_000


class EsploraChain:
    def __init__(self, transport: Transport) -> None:
        self._explorer = Explorer(transport)
        self._scripts = ScriptIndex(self._explorer, cache(self._network))
        self._has_clock = True
        # What a hash names never changes.
        self._header = lru_cache(_KEPT_HEADERS)(self._fetch_header)
        self._contents = lru_cache(relay.KEPT_BLOCKS)(self._fetch_contents)
        self._unmined: set[str] = set()
        """Txids last seen in no block. This only chooses the route that is asked about them."""

    def tip(self) -> Header:
        return self._header(self._explorer.get("/blocks/tip/hash", _hash))

    def header(self, height: int) -> Header | None:
        block_hash = self._hash_at(height) if height >= 0 else None
        if block_hash is None:
            return None
        header = self._header(block_hash)
        if header.block.height != height:
            raise relay.unreachable(f"it gave block {header.block.height} in place of {height}")
        return header

    def _hash_at(self, height: int) -> str | None:
        try:
            return self._explorer.find(f"/block-height/{height}", _hash)
        except BadStatus as error:  # To mempool's backend, a block yet to come is a failure.
            if error.status == 500 and height > self.tip().block.height:
                return None
            raise

    def _fetch_header(self, block_hash: str) -> Header:
        path = f"/block/{block_hash}"
        return self._explorer.get(path, lambda body: _header(load(body), block_hash))

    def contents(self, block_hash: str) -> BlockContents:
        return self._contents(block_hash)

    def _fetch_contents(self, block_hash: str) -> BlockContents:
        request = Request("GET", f"/block/{block_hash}/raw", extra_seconds=relay.BLOCK_SECONDS)
        reply = self._explorer.send(request)
        return read(request.path, reply, lambda raw: BlockContents.parse(raw, block_hash))

    def _network(self) -> Network:
        """Networks that share a first block share their addresses too."""
        first = self._hash_at(0)
        for network, genesis in GENESIS.items():
            if genesis == first:
                return network
        raise relay.unreachable("it is on no network that we know")

    def sighting(self, txid: str) -> Sighting | None:
        find = self._explorer.find
        if txid not in self._unmined:
            status = find(f"/tx/{txid}/status", lambda body: Sighting(txid, block_of(load(body))))
            if status is None or status.block is not None:
                return status
        # To electrs, an unknown txid has the status "unconfirmed" too.
        seen = find(f"/tx/{txid}", lambda body: Sighting(txid, block_of(load(body)["status"])))
        if len(self._unmined) >= _KEPT_TXIDS:
            self._unmined.clear()
        if seen and seen.block:
            self._unmined.discard(txid)
        else:
            self._unmined.add(txid)
        return seen

    def transaction(self, txid: str) -> Tx | None:
        path = f"/tx/{txid}/hex"
        return self._explorer.find(path, lambda body: relay.checked_tx(text(body), txid))

    def spender(self, outpoint: Outpoint) -> Sighting | None:
        path = f"/tx/{outpoint.txid}/outspend/{outpoint.vout}"
        spend = self._explorer.either(
            "spender",
            lambda: self._explorer.find(path, lambda body: _spend(load(body))),
            lambda: self._among_outspends(outpoint),
        )
        return self._search_spender(outpoint) if spend is True else spend or None

    def _among_outspends(self, outpoint: Outpoint) -> Sighting | bool | None:
        def pick(body: bytes) -> Sighting | bool:
            spends = load(body).items(_MAX_OUTPUTS)
            if outpoint.vout < len(spends):
                return _spend(spends[outpoint.vout])
            return True  # No such output, or a short list: the transaction itself will tell.

        try:
            return self._explorer.find(f"/tx/{outpoint.txid}/outspends", pick)
        except BadStatus as error:  # To mempool's backend, an unknown txid is a failure.
            if error.status == 500 and self.sighting(outpoint.txid) is None:
                return None
            raise

    def _search_spender(self, outpoint: Outpoint) -> Sighting | None:
        """The server knows only that the output is not in the UTXO set."""
        tx = self.transaction(outpoint.txid)
        if tx is None or outpoint.vout >= len(tx.outputs):
            return None
        if is_op_return(script := tx.outputs[outpoint.vout].script):
            return None
        if found := self._scripts.spender(outpoint, script):
            return found
        raise relay.unreachable(f"it says that {outpoint} is spent, and cannot show by what")

    def asks_in_bulk(self) -> bool:
        return False

    def unspent(self, scripts: Sequence[bytes]) -> tuple[Unspent, ...]:
        lists = map(self._scripts.unspent, dict.fromkeys(scripts))
        return tuple({coin.outpoint: coin for coins in lists for coin in coins}.values())

    def used(self, scripts: Sequence[bytes]) -> frozenset[bytes]:
        return frozenset(filter(self._scripts.transaction_count, dict.fromkeys(scripts)))

    def fee_rates(self, *targets: int) -> tuple[float, ...]:
        try:
            rates = self._explorer.either(
                "fee rates",
                lambda: self._explorer.get("/fee-estimates", _estimates),
                lambda: self._explorer.get("/v1/fees/recommended", _recommended),
            )
        except NoRoute:
            reason = "it serves neither /fee-estimates nor /v1/fees/recommended"
            raise relay.no_estimate(reason) from None
        if not (rates := {target: rate for target, rate in rates.items() if rate}):
            raise relay.no_estimate("its list of estimates is empty")
        # With no estimate for the target, a nearer one errs on the side of confirming in time.
        nearest = (max((at for at in rates if at <= each), default=min(rates)) for each in targets)
        return tuple(max(relay.MIN_FEE_RATE, rates[target]) for target in nearest)

    def broadcast(self, txs: Sequence[Tx]) -> None:
        relay.broadcast(txs, self._submit, self.sighting)

    def _submit(self, txs: Sequence[Tx]) -> None:
        burn = relay.max_burn(txs)
        if len(txs) == 1 and not burn:  # Only the route for packages takes `maxburnamount`.
            if _hash_or_none(self._post("/tx", txs[0].hex(), "text/plain")) == txs[0].txid:
                return
            if self.sighting(txs[0].txid) is None:
                raise relay.unreachable("it answered a broadcast without its txid")
            return
        query = (("maxburnamount", burn),) if burn else ()
        try:
            result = self._post_package([tx.hex() for tx in txs], query)
        except NoRoute:
            message = "the Esplora server does not relay packages (POST /txs/package); use another"
            raise ChainRejected(message, relay.NO_PACKAGES) from None
        try:
            relay.check_package(load(result))
        except DecodeError as error:
            if not all(self.sighting(tx.txid) for tx in txs):
                raise relay.unreachable(f"its verdict on a package is unclear: {error}") from error

    def _post_package(self, raws: Sequence[str], query: Query = ()) -> bytes:
        def to(path: str) -> Callable[[], bytes]:
            return lambda: self._post(path, json.dumps(raws), "application/json", query)

        return self._explorer.either("package", to("/txs/package"), to("/v1/txs/package"))

    def _post(self, path: str, body: str, kind: str, query: Query = ()) -> bytes:
        request = Request("POST", path, query, {"content-type": kind}, body.encode())
        reply = self._explorer.send(request)
        if reply.status == 400 and _VERDICT.search(said := complaint(reply)):
            raise relay.rejected(_reason(said))
        return read(path, reply, bytes)

    def lacks(self) -> tuple[Lack, ...]:
        return probing.of_explorer(self, self._try_packages)

    def _try_packages(self) -> None:
        """An empty package relays nothing, and only a server that has the route faults it."""
        try:
            self._post_package([])
        except ChainRejected:
            pass
        except BadStatus as error:
            if error.status != 400:
                raise

    def clock(self) -> float | None:
        if not self._has_clock:
            return None
        reply = self._explorer.send(Request("GET", "/devnet/clock", from_root=True))
        if reply.status >= 500 and reply.status != 501:
            raise relay.unreachable(f"HTTP {reply.status}")
        if reply.status == 200:
            with suppress(DecodeError):
                return float(load(reply.body)["now"].decimal(MAX_UINT32))
        self._has_clock = False
        return None


def _reason(verdict: str) -> str:
    with suppress(DecodeError):
        return load(verdict[verdict.find("{") :].encode())["message"].text()
    return verdict


def _hash(body: bytes) -> str:
    return parse_txid(text(body))


def _hash_or_none(body: bytes) -> str | None:
    with suppress(DecodeError):
        return _hash(body)
    return None


def _header(block: Value, block_hash: str) -> Header:
    if block["id"].txid() != block_hash:
        raise block["id"].wrong("the block that was asked for")
    height, time, median_time = (
        block[name].integer(0, MAX_UINT32) for name in ("height", "timestamp", "mediantime")
    )
    return Header(Block(height, block_hash, time), median_time)


def _spend(spend: Value) -> Sighting | bool:
    """The spender if the server names it; else whether there is one."""
    if not spend["spent"].flag():
        return False
    if not spend["txid"].raw or spend["status"].is_null:
        return True
    return Sighting(spend["txid"].txid(), block_of(spend["status"]))


@lru_cache(maxsize=4)  # The list changes less often than it is read.
def _estimates(body: bytes) -> dict[int, float]:
    return {target.integer(): _rate(rate) for target, rate in load(body).pairs()}


@lru_cache(maxsize=4)
def _recommended(body: bytes) -> dict[int, float]:
    rates = load(body)
    return {target: _rate(rates[name]) for target, name in _RECOMMENDED.items()}


def _rate(rate: Value) -> float:
    return float(rate.decimal(relay.MAX_FEE_RATE))
