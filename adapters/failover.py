"""Several chain sources as one: each question goes to the first that answers it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from arknode.actors.ports import Chain, ChainRejected, NoFeeEstimate
from arknode.adapters import relay
from arknode.messages.chain import Header, Lack, Sighting, Unspent
from arknode.messages.errors import ArknodeError, RateLimited, Unreachable
from arknode.protocol.block import BlockContents
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx

T = TypeVar("T")

log = logging.getLogger("arknode.chain")

REST_SECONDS = 300
"""How long a source that has failed is asked last."""
STILL_SECONDS = 1800
"""A source whose tip stands for this long may be frozen, so the others are asked for theirs."""
MAX_SINGLY = 25
"""A question about more scripts was meant for a source that takes them in bulk."""


class FailoverChain:
    """`sources` are by name, in order of preference.

    Without `genesis`, the hash of the wallet's first block, they need only agree on it.
    """

    def __init__(
        self, sources: Mapping[str, Chain], now: Callable[[], float], genesis: str | None = None
    ) -> None:
        self._sources, self._now, self._genesis = dict(sources), now, genesis
        self._resting: dict[str, float] = {}
        self._on_network: set[str] = set()
        self._height, self._compare_at = 0, 0.0
        self._level: frozenset[str] = frozenset()
        """Those that are known to have reached the last tip that we gave out."""

    def tip(self) -> Header:
        name, tip = self._first(self._admit)
        if tip.block.height != self._height:
            self._compare_at = self._now() + STILL_SECONDS
        elif self._now() >= self._compare_at:
            name, tip = self._highest(name, tip)
        if tip.block.height != self._height:
            self._height, self._level = tip.block.height, frozenset([name])
        return tip

    def header(self, height: int) -> Header | None:
        return self._ask(lambda source: source.header(height))

    def contents(self, block_hash: str) -> BlockContents:
        return self._ask(lambda source: source.contents(block_hash))

    def sighting(self, txid: str) -> Sighting | None:
        return self._ask(lambda source: source.sighting(txid))

    def transaction(self, txid: str) -> Tx | None:
        return self._ask(lambda source: source.transaction(txid))

    def spender(self, outpoint: Outpoint) -> Sighting | None:
        return self._ask(lambda source: source.spender(outpoint))

    def asks_in_bulk(self) -> bool:
        return self._sources[self._in_order()[0]].asks_in_bulk()

    def unspent(self, scripts: Sequence[bytes]) -> tuple[Unspent, ...]:
        return self._ask(lambda source: source.unspent(scripts), len(scripts) > MAX_SINGLY)

    def used(self, scripts: Sequence[bytes]) -> frozenset[bytes]:
        return self._ask(lambda source: source.used(scripts), len(scripts) > MAX_SINGLY)

    def fee_rates(self, *targets: int) -> tuple[float, ...]:
        return self._ask(lambda source: source.fee_rates(*targets))

    def broadcast(self, txs: Sequence[Tx]) -> None:
        lost: list[Unreachable] = []

        def send(source: Chain) -> None:
            try:
                source.broadcast(txs)
            except Unreachable as error:
                lost.append(error)
                raise

        try:
            self._ask(send)
        except ChainRejected:
            if lost:  # That source may have relayed it, and a refusal would say that none did.
                raise lost[0] from None
            raise

    def lacks(self) -> tuple[Lack, ...]:
        found: list[Lack] = []
        for name, source in self._sources.items():
            try:
                self._check_network(name)
                own = source.lacks()
            except Unreachable as error:
                own = (Lack(error.message, essential=True),)
            found += (replace(lack, message=f"{name}: {lack.message}") for lack in own)
        return tuple(found)

    def clock(self) -> float | None:
        return self._first(lambda name: self._sources[name].clock())[1]

    def _highest(self, name: str, tip: Header) -> tuple[str, Header]:
        self._compare_at = self._now() + STILL_SECONDS
        for other in self._in_order():
            with contextlib.suppress(Unreachable):
                if other != name and (theirs := self._admit(other)).block.height > tip.block.height:
                    self._rest(name, relay.unreachable(f"it stands at block {tip.block.height}"))
                    return other, theirs
        return name, tip

    def _ask(self, question: Callable[[Chain], T], bulk_only: bool = False) -> T:
        def put(name: str) -> T:
            if name not in self._level:
                self._admit(name)
            return question(self._sources[name])

        return self._first(put, bulk_only)[1]

    def _first(self, put: Callable[[str], T], bulk_only: bool = False) -> tuple[str, T]:
        errors: dict[str, ArknodeError] = {}
        names = self._in_order()
        able = [name for name in names if not bulk_only or self._sources[name].asks_in_bulk()]
        for name in able or names:
            try:
                answer = put(name)
            except (NoFeeEstimate, ChainRejected) as error:
                if isinstance(error, ChainRejected) and error.code != relay.NO_PACKAGES:
                    raise
                errors[name] = error
            except Unreachable as error:
                errors[name] = error
                self._rest(name, error)
            else:
                return name, answer
        raise _summary(errors)

    def _in_order(self) -> list[str]:
        """Of those that rest, the one that failed last is asked last."""
        now = self._now()
        return sorted(self._sources, key=lambda name: max(now, self._resting.get(name, now)))

    def _rest(self, name: str, error: Unreachable) -> None:
        now = self._now()
        if self._resting.get(name, now) <= now:
            log.warning("%s is passed over for now: %s", name, error.message)
        wait = error.retry_after if isinstance(error, RateLimited) else REST_SECONDS
        self._resting[name] = now + wait

    def _admit(self, name: str) -> Header:
        """One that lags would call a mined transaction unknown, and a spent output unspent."""
        self._check_network(name)
        height = self._height
        tip = self._sources[name].tip()
        if tip.block.height < height and name not in self._level:
            raise relay.unreachable(f"it is behind, at block {tip.block.height} of {height}")
        self._level |= {name}
        return tip

    def _check_network(self, name: str) -> None:
        if name not in self._on_network:
            first = self._sources[name].header(0)
            if first is None or self._genesis not in (None, first.block.hash):
                raise relay.unreachable("it is on another network")
            self._genesis = first.block.hash
            self._on_network.add(name)


def _summary(errors: Mapping[str, ArknodeError]) -> ArknodeError:
    message = "; ".join(f"{name}: {error.message}" for name, error in errors.items())
    if limited := [error for error in errors.values() if isinstance(error, RateLimited)]:
        return RateLimited(message, limited[0].code, min(each.retry_after for each in limited))
    refusals = [error for error in errors.values() if not isinstance(error, Unreachable)]
    if refusals:
        return type(refusals[0])(message, refusals[0].code)
    return Unreachable(message, "chain_unreachable")
