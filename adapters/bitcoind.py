"""The chain port over Bitcoin Core's JSON-RPC, with no use of Core's wallet.

It needs Core 29 or later, fully synced, with `txindex=1` (so not pruned). The first question
about a script costs a pass over the UTXO set, which takes minutes on mainnet; so does a reorg.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from arknode.adapters import probing, relay
from arknode.adapters.bitcoind_rpc import NOT_FOUND, OUT_OF_RANGE, Rpc, RpcError, header_of, sats
from arknode.adapters.bitcoind_scan import MOVING, CoinFinder, SpendFinder
from arknode.adapters.transport import Transport
from arknode.messages.chain import Header, Lack, Sighting, Unspent
from arknode.protocol.block import BlockContents
from arknode.protocol.encoding import from_hex
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.script import is_op_return
from arknode.protocol.tx import Tx

MIN_VERSION = 290_000
_VERDICTS = (-22, -25, -26, -27)  # Undecodable, invalid, against policy, mined already.
_LONGEST_TARGET = 1008


@contextmanager
def _typed() -> Iterator[None]:
    try:
        yield
    except ProtocolError as error:
        raise relay.unreachable(f"bitcoind's reply is malformed: {error}") from error


class BitcoindChain:
    """Give a cookie file, or a user and password, or a transport whose URL holds them."""

    def __init__(
        self,
        transport: Transport,
        *,
        cookie: Path | None = None,
        user: str | None = None,
        password: str | None = None,
    ) -> None:
        self._rpc = Rpc(transport, cookie, user, password)
        self._coins = CoinFinder(self._rpc)
        self._spends = SpendFinder(self._rpc)
        self._checked = False
        self._contents = lru_cache(relay.KEPT_BLOCKS)(self._fetch_contents)

    @_typed()
    def tip(self) -> Header:
        if not self._checked:
            if self._rpc.call("getnetworkinfo")["version"].integer() < MIN_VERSION:
                raise relay.unreachable("Bitcoin Core 29 or later is needed")
            self._require_index()
            self._checked = True
        return header_of(self._rpc.call("getblockheader", self._require_synced()))

    def _require_synced(self) -> str:
        """The tip's hash. A node that is behind would call recent transactions unknown."""
        info = self._rpc.call("getblockchaininfo")
        # Regtest is "downloading" whenever its last block is a day old.
        if info["initialblockdownload"].flag() and info["chain"].text() != "regtest":
            height = info["blocks"].integer()
            raise relay.unreachable(f"bitcoind is still downloading blocks, now at height {height}")
        return info["bestblockhash"].txid()

    def _require_index(self) -> None:
        index = self._rpc.call("getindexinfo", "txindex")["txindex"]
        if index.is_null:
            raise relay.unreachable("bitcoind must run with txindex=1")
        if not index["synced"].flag():
            raise relay.unreachable("bitcoind is still building its transaction index")

    @_typed()
    def header(self, height: int) -> Header | None:
        try:
            block_hash = self._rpc.call("getblockhash", height).txid()
        except RpcError as error:
            if error.number != OUT_OF_RANGE:
                raise
            self._require_synced()
            return None
        return header_of(self._rpc.call("getblockheader", block_hash))

    def contents(self, block_hash: str) -> BlockContents:
        return self._contents(block_hash)

    @_typed()
    def _fetch_contents(self, block_hash: str) -> BlockContents:
        raw = self._rpc.call("getblock", block_hash, 0, extra_seconds=relay.BLOCK_SECONDS)
        return BlockContents.parse(from_hex(raw.text(), "the block"), block_hash)

    def sighting(self, txid: str) -> Sighting | None:
        found = self._find(txid)
        return found and found[0]

    def transaction(self, txid: str) -> Tx | None:
        found = self._find(txid)
        return found and found[1]

    @_typed()
    def _find(self, txid: str) -> tuple[Sighting, Tx] | None:
        if found := self._look_up(txid):
            return found
        self._require_index()
        self._require_synced()
        # For a moment, one that is being mined or unmined is in neither mempool nor index.
        return self._look_up(txid)

    def _look_up(self, txid: str) -> tuple[Sighting, Tx] | None:
        try:
            reply = self._rpc.call("getrawtransaction", txid, 1)
        except RpcError as error:
            if error.number != NOT_FOUND:
                raise
            return None
        tx = relay.checked_tx(reply["hex"].text(), txid)
        if reply["blockhash"].is_null:
            return Sighting(txid), tx
        # The index goes on pointing at a block that a reorg replaced.
        header = self._rpc.best_header(reply["blockhash"].txid())
        return None if header is None else (Sighting(txid, header.block), tx)

    @_typed()
    def spender(self, outpoint: Outpoint) -> Sighting | None:
        if waiting := self._mempool_spender(outpoint):
            return waiting
        if not self._rpc.call("gettxout", outpoint.txid, outpoint.vout, True).is_null:
            return None
        if waiting := self._mempool_spender(outpoint):  # It may have come just now.
            return waiting
        found = self._find(outpoint.txid)
        if found is None or outpoint.vout >= len(found[1].outputs):
            return None
        made_in, script = found[0].block, found[1].outputs[outpoint.vout].script
        if is_op_return(script):
            return None
        if made_in is None:
            raise relay.unreachable(MOVING)
        return self._spends.find(outpoint, script, made_in)

    def _mempool_spender(self, outpoint: Outpoint) -> Sighting | None:
        asked = [{"txid": outpoint.txid, "vout": outpoint.vout}]
        for spend in self._rpc.call("gettxspendingprevout", asked).items(1):
            if not spend["spendingtxid"].is_null:
                # A Core with a spender index answers for mined spends too.
                return self.sighting(spend["spendingtxid"].txid())
        return None

    def asks_in_bulk(self) -> bool:
        return True

    @_typed()
    def unspent(self, scripts: Sequence[bytes]) -> tuple[Unspent, ...]:
        if not scripts:
            return ()
        self._require_synced()
        return self._coins.unspent(dict.fromkeys(scripts))

    def used(self, scripts: Sequence[bytes]) -> frozenset[bytes]:
        """Core keeps no history by script."""
        return frozenset(coin.script for coin in self.unspent(scripts))

    @_typed()
    def fee_rates(self, *targets: int) -> tuple[float, ...]:
        asked = (min(max(blocks, 1), _LONGEST_TARGET) for blocks in targets)
        estimates = [self._rpc.call("estimatesmartfee", target)["feerate"] for target in asked]
        known = [sats(estimate) for estimate in estimates if not estimate.is_null]
        if not known:  # The mempool's floor says what is relayed, and not what is mined.
            raise relay.no_estimate("bitcoind has not yet seen enough transactions confirm")
        floor = sats(self._rpc.call("getmempoolinfo")["mempoolminfee"])
        rates = (max(known) if each.is_null else sats(each) for each in estimates)
        return tuple(max(relay.MIN_FEE_RATE, rate / 1000, floor / 1000) for rate in rates)

    def broadcast(self, txs: Sequence[Tx]) -> None:
        relay.broadcast(txs, self._submit, self.sighting)

    @_typed()
    def _submit(self, txs: Sequence[Tx]) -> None:
        raws, burn = [tx.hex() for tx in txs], relay.max_burn(txs)
        limits = (None, burn) if burn else ()  # The first is `maxfeerate`, left at its default.
        try:
            if len(txs) == 1:
                self._rpc.call("sendrawtransaction", raws[0], *limits).txid()
            else:
                relay.check_package(self._rpc.call("submitpackage", raws, *limits))
        except RpcError as error:
            if error.number not in _VERDICTS:
                raise
            raise relay.rejected(error.reason) from None

    def lacks(self) -> tuple[Lack, ...]:
        """A Core that gives its tip has the version and the index that all the rest needs."""
        self.tip()
        return probing.of_fees(self)

    def clock(self) -> float | None:
        return None
