"""An explorer's answers about one script: by hash or by address, listed or from its history."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from arknode.adapters import relay
from arknode.adapters.esplora_http import BadStatus, Explorer, NoRoute
from arknode.adapters.fields import MAX_UINT32, Value, load
from arknode.messages.chain import Block, Sighting, Unspent
from arknode.protocol.address import onchain_address
from arknode.protocol.encoding import sha256
from arknode.protocol.errors import ProtocolError
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import ANCHOR

T = TypeVar("T")

_MAX_ITEMS = 200_000
_MAX_PAGES = 2_000
_SEARCHED = 1_000
"""Transactions read in search of a spender, newest first."""
_SEARCHED_FOR_ANCHOR = 20
"""All anchors share one script, so only a very recent spend can be found there."""
_TOO_MANY = (400, 413)


@dataclass(frozen=True, slots=True)
class _Entry:
    """A transaction in a script's history."""

    seen: Sighting
    paid: tuple[Unspent, ...]
    spent: frozenset[Outpoint]


class ScriptIndex:
    def __init__(self, explorer: Explorer, network: Callable[[], Network]) -> None:
        self._explorer, self._network = explorer, network
        self._histories: dict[bytes, dict[str, _Entry]] = {}
        """Of the scripts whose coins the server will not list, so that each is paged once."""

    def transaction_count(self, script: bytes) -> int:
        return self._ask(script, lambda root: self._explorer.get(root, _count))

    def unspent(self, script: bytes) -> list[Unspent]:
        def coins(body: bytes) -> list[Unspent]:
            return [
                Unspent(coin.outpoint(), coin["value"].amount(), script, block_of(coin["status"]))
                for coin in load(body).items(_MAX_ITEMS)
            ]

        def listed() -> list[Unspent]:
            return self._ask(script, lambda root: self._explorer.get(f"{root}/utxo", coins))

        if script not in self._histories:
            try:
                return self._explorer.either("coins", listed, lambda: self._replay(script, False))
            except BadStatus as error:
                if error.status not in _TOO_MANY:
                    raise
        return self._replay(script, True)

    def spender(self, outpoint: Outpoint, script: bytes) -> Sighting | None:
        """None if the search did not find it, which does not make the output unspent."""
        limit = _SEARCHED_FOR_ANCHOR if script == ANCHOR.script else _SEARCHED
        entries = islice(self._newest_first(script), limit)
        return next((entry.seen for entry in entries if outpoint in entry.spent), None)

    def _replay(self, script: bytes, keep: bool) -> list[Unspent]:
        """The coins that its whole history leaves. The server's count proves it whole."""
        count, old = self.transaction_count(script), self._histories.get(script, {})
        history: dict[str, _Entry] = {}
        for entry in self._newest_first(script) if count else ():
            history[entry.seen.txid] = entry
            if (block := entry.seen.block) and old.get(entry.seen.txid) == entry:
                history = _mined_by(old, block.height) | history  # The same chain up to there.
            if len(history) >= count:
                break
        if len(history) != count or self.transaction_count(script) != count:
            raise relay.unreachable(f"it showed {len(history)} of a script's {count} transactions")
        if keep:
            self._histories[script] = history
        spent = {outpoint for entry in history.values() for outpoint in entry.spent}
        paid = (coin for entry in history.values() for coin in entry.paid)
        return [coin for coin in paid if coin.outpoint not in spent]

    def _newest_first(self, script: bytes) -> Iterator[_Entry]:
        seen, last = set[str](), ""
        for _ in range(_MAX_PAGES):
            page = [entry for entry in self._page(script, last) if entry.seen.txid not in seen]
            if not page:
                return
            yield from page
            seen.update(entry.seen.txid for entry in page)
            last = page[-1].seen.txid

    def _page(self, script: bytes, last: str) -> list[_Entry]:
        explorer = self._explorer

        def entries(body: bytes) -> list[_Entry]:
            return [_entry(tx, script) for tx in load(body).items()]

        def page(root: str) -> list[_Entry]:
            if not last:
                return explorer.get(f"{root}/txs", entries)
            return explorer.either(
                "next page",
                lambda: explorer.get(f"{root}/txs/chain/{last}", entries),
                lambda: explorer.get(f"{root}/txs", entries, (("after_txid", last),)),
            )

        return self._ask(script, page)

    def _ask(self, script: bytes, ask: Callable[[str], T]) -> T:
        return self._explorer.either(
            "script",
            lambda: ask(f"/scripthash/{sha256(script).hex()}"),
            lambda: ask(f"/address/{self._address(script)}"),
        )

    def _address(self, script: bytes) -> str:
        try:
            return onchain_address(script, self._network())
        except ProtocolError as error:
            raise NoRoute(str(error), 404) from error


def block_of(status: Value) -> Block | None:
    if not status["confirmed"].flag():
        return None
    height, time = (status[name].integer(0, MAX_UINT32) for name in ("block_height", "block_time"))
    return Block(height, status["block_hash"].txid(), time)


def _count(body: bytes) -> int:
    stats = load(body)
    return sum(stats[f"{part}_stats"]["tx_count"].integer() for part in ("chain", "mempool"))


def _entry(tx: Value, script: bytes) -> _Entry:
    txid, block, wanted = tx["txid"].txid(), block_of(tx["status"]), script.hex()
    paid = tuple(
        Unspent(Outpoint.of(txid, vout), output["value"].amount(), script, block)
        for vout, output in enumerate(tx["vout"].items(_MAX_ITEMS))
        if output["scriptpubkey"].text() == wanted
    )
    inputs = (
        each for each in tx["vin"].items(_MAX_ITEMS) if not each["is_coinbase"].or_(False).flag()
    )
    return _Entry(Sighting(txid, block), paid, frozenset(each.outpoint() for each in inputs))


def _mined_by(history: dict[str, _Entry], height: int) -> dict[str, _Entry]:
    return {
        txid: entry
        for txid, entry in history.items()
        if entry.seen.block and entry.seen.block.height <= height
    }
