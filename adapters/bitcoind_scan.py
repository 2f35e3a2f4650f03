"""The two questions that Core has no index for: a script's coins, and who spent an output.

What is remembered here is only a head start. It is tied to a block, dropped if that block leaves
the best chain, and rebuilt after a restart.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from arknode.adapters import relay
from arknode.adapters.bitcoind_rpc import Rpc, header_of, sats
from arknode.adapters.fields import MAX_UINT32, Value
from arknode.messages.chain import Block, Sighting, Unspent
from arknode.protocol.outpoint import Outpoint

BLOCKS_PER_CALL = 25
MAX_CATCH_UP = 500
"""Further behind than this, one pass over the UTXO set is quicker than reading the blocks."""
MAX_SEARCH = 1_000
"""The blocks that one call reads in search of a spend. The next call goes on from there."""
_SCAN_SECONDS = 1_800
_ATTEMPTS = 5
_MAX_EVENTS = 200_000
_MAX_SEARCHES = 10_000
MOVING = "the chain kept changing while it was read"

Coins = dict[Outpoint, Unspent]


def _descriptors(scripts: Iterable[bytes]) -> list[str]:
    return [f"raw({script.hex()})" for script in scripts]


def _activity(
    rpc: Rpc, hashes: Sequence[str], scripts: Iterable[bytes], *, mempool: bool = False
) -> tuple[list[Value], list[Value]]:
    """What pays the scripts, and what spends from them."""
    reply = rpc.call("getdescriptoractivity", hashes, _descriptors(scripts), mempool)
    events = reply["activity"].items(_MAX_EVENTS)
    paid = [event for event in events if event["type"].text() == "receive"]
    return paid, [event for event in events if event["type"].text() == "spend"]


def _spent(event: Value) -> Outpoint:
    return Outpoint.of(event["prevout_txid"].txid(), event["prevout_vout"].integer(0, MAX_UINT32))


def _blocks_of(rpc: Rpc, items: Sequence[Value]) -> list[Block | None]:
    hashes = ["" if item["blockhash"].is_null else item["blockhash"].txid() for item in items]
    blocks = rpc.blocks(list(dict.fromkeys(filter(None, hashes))))
    return [blocks.get(each) for each in hashes]


@dataclass(frozen=True, slots=True)
class _Snapshot:
    block: Block
    coins: tuple[Unspent, ...]


class CoinFinder:
    """Scans the UTXO set once for a script, then follows it through each new block."""

    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc
        self._known: dict[bytes, _Snapshot] = {}
        self._scanning = threading.Lock()  # Core runs one scan at a time.

    def unspent(self, scripts: Collection[bytes]) -> tuple[Unspent, ...]:
        for _ in range(_ATTEMPTS):
            self._scan(self._without_snapshot(scripts))
            tip = header_of(self._rpc.call("getblockheader", self._rpc.tip_hash())).block
            coins = self._confirmed(scripts, tip)
            if coins is None:
                continue
            self._apply(coins, *_activity(self._rpc, [], scripts, mempool=True))
            # A block that came meanwhile took transactions out of the mempool unseen.
            if self._rpc.tip_hash() == tip.hash:
                return tuple(coins.values())
        raise relay.unreachable(MOVING)

    def _without_snapshot(self, scripts: Collection[bytes]) -> list[bytes]:
        return [script for script in scripts if script not in self._known]

    def _scan(self, scripts: Collection[bytes]) -> None:
        if not scripts:
            return
        with self._scanning:
            if not (scripts := self._without_snapshot(scripts)):
                return
            reply = self._rpc.call(
                "scantxoutset", "start", _descriptors(scripts), extra_seconds=_SCAN_SECONDS
            )
            if not reply["success"].flag():
                raise relay.unreachable("bitcoind's scan of the UTXO set was aborted")
            found = reply["unspents"].items(_MAX_EVENTS)
            coins = (
                Unspent(coin.outpoint(), sats(coin["amount"]), coin["scriptPubKey"].hex(), block)
                for coin, block in zip(found, _blocks_of(self._rpc, found), strict=True)
            )
            at = header_of(self._rpc.call("getblockheader", reply["bestblock"].txid())).block
            self._remember(scripts, at, coins)

    def _confirmed(self, scripts: Collection[bytes], tip: Block) -> Coins | None:
        """The coins as of `tip`, or None if some script must be scanned afresh."""
        groups: dict[Block, dict[bytes, _Snapshot]] = {}
        for script in scripts:
            if (known := self._known.get(script)) is None:
                return None
            groups.setdefault(known.block, {})[script] = known
        parts = [self._catch_up(group, since, tip) for since, group in groups.items()]
        if any(part is None for part in parts):
            return None
        return {outpoint: coin for part in parts for outpoint, coin in (part or {}).items()}

    def _catch_up(self, group: dict[bytes, _Snapshot], since: Block, tip: Block) -> Coins | None:
        coins = {coin.outpoint: coin for known in group.values() for coin in known.coins}
        if since == tip:
            return coins
        near = since.height < tip.height <= since.height + MAX_CATCH_UP
        # One batch, so that the hashes show whether the old block leads to the tip.
        hashes = self._rpc.hashes(range(since.height, tip.height + 1)) if near else []
        if hashes[:1] != [since.hash]:
            for script in group:
                self._known.pop(script, None)
            return None
        if hashes[-1] != tip.hash:
            return None
        for start in range(1, len(hashes), BLOCKS_PER_CALL):
            self._apply(coins, *_activity(self._rpc, hashes[start:][:BLOCKS_PER_CALL], group))
        self._remember(group, tip, coins.values())
        return coins

    def _apply(self, coins: Coins, paid: list[Value], spends: list[Value]) -> None:
        for event, block in zip(paid, _blocks_of(self._rpc, paid), strict=True):
            outpoint, script = event.outpoint(), event["output_spk"]["hex"].hex()
            coins[outpoint] = Unspent(outpoint, sats(event["amount"]), script, block)
        for event in spends:
            coins.pop(_spent(event), None)

    def _remember(self, scripts: Iterable[bytes], block: Block, coins: Iterable[Unspent]) -> None:
        held: dict[bytes, list[Unspent]] = {script: [] for script in scripts}
        for coin in coins:
            held.get(coin.script, []).append(coin)
        self._known |= {script: _Snapshot(block, tuple(each)) for script, each in held.items()}


@dataclass(frozen=True, slots=True)
class _Search:
    """While `top` is on the best chain, the spend is `found`, or else at or below `height`."""

    top: str
    height: int
    found: Sighting | None = None


class SpendFinder:
    """Reads blocks from the tip backwards, since the spends that we ask about are mostly new."""

    def __init__(self, rpc: Rpc) -> None:
        self._rpc = rpc
        self._searches: dict[Outpoint, _Search] = {}

    def find(self, outpoint: Outpoint, script: bytes, made_in: Block) -> Sighting:
        """The mined spend of an output that is no longer in the UTXO set."""
        search = self._searches.pop(outpoint, None)
        if search is None or self._rpc.best_header(search.top) is None:
            tip = header_of(self._rpc.call("getblockheader", self._rpc.tip_hash())).block
            search = _Search(tip.hash, tip.height)
        floor = max(made_in.height, search.height - MAX_SEARCH + 1)
        try:
            while search.found is None and search.height >= floor:
                search = self._step(search, outpoint, script, floor)
        finally:
            if len(self._searches) >= _MAX_SEARCHES:
                self._searches.clear()
            if search.height >= made_in.height:
                self._searches[outpoint] = search
        if search.found is not None:
            return search.found
        if search.height < made_in.height:
            raise relay.unreachable(MOVING)
        raise relay.unreachable(
            f"still reading blocks for the spend of {outpoint}, now at height {search.height}"
        )

    def _step(self, search: _Search, outpoint: Outpoint, script: bytes, floor: int) -> _Search:
        low = max(floor, search.height - BLOCKS_PER_CALL + 1)
        _, spends = _activity(self._rpc, self._rpc.hashes(range(low, search.height + 1)), [script])
        ours = [event for event in spends if _spent(event) == outpoint]
        for event, block in zip(ours, _blocks_of(self._rpc, ours), strict=True):
            if block is not None:
                return _Search(
                    block.hash, block.height, Sighting(event["spend_txid"].txid(), block)
                )
        return _Search(search.top, low - 1)
