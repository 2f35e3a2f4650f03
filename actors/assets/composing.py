"""The coins, outputs and packet of a transfer of assets. It only reads the store."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from arknode.actors.books import transfers
from arknode.actors.policy import Policy
from arknode.actors.rules import selection, weights
from arknode.messages.coins import Coin, Vtxo
from arknode.messages.errors import Cause, FundsLocked, InsufficientFunds, Refused
from arknode.messages.round import Output
from arknode.messages.transfer import Plan
from arknode.protocol.assets import MAX_ASSET_AMOUNT, most_per_coin, moving_output
from arknode.protocol.offchain import MAX_CHECKPOINTS
from arknode.storage.assets import coins_from, richest_coins
from arknode.storage.txn import View
from arknode.storage.wallet import TERMS

_NEAREST = 8
"""How many of the smallest coins that could pay alone are read."""
_RELAYED_WEIGHT = 40_000
"""Nodes relay no heavier Ark transaction, so no output of one could exit."""


class LacksSats(InsufficientFunds):
    """The assets are there, and the sats to carry them are not."""

    def __init__(self, missing: int, each: int) -> None:
        why = f"each recipient, and the assets' change, takes {each} sat"
        super().__init__(f"{why}: the wallet needs {missing} sat more to spend")
        self.missing = missing


@dataclass(frozen=True, slots=True)
class Composer:
    view: View
    now: float
    policy: Policy
    paid: Sequence[tuple[bytes, str, int]]
    """Each recipient's script, asset and units."""
    burnt: Mapping[str, int]
    change_script: bytes

    @property
    def wanted(self) -> Counter[str]:
        wanted = Counter(self.burnt)
        for _, asset, units in self.paid:
            wanted[asset] += units
        return wanted

    def plan(self) -> Plan:
        """With no other sats, more coins of the same assets are merged in for theirs."""
        carriers = self._carriers()
        try:
            return self._with_sats(carriers)
        except LacksSats:
            others = (c for asset in self.wanted for c in self._usable(self._smallest(asset)))
            for other in others:
                if other not in carriers and len(carriers) < self._limit:
                    carriers.append(other)
                    with contextlib.suppress(LacksSats):
                        return self._with_sats(carriers)
            raise

    @property
    def _limit(self) -> int:
        return min(self.policy.max_inputs, MAX_CHECKPOINTS)

    def _usable(self, coins: Iterator[Coin]) -> Iterator[Vtxo]:
        return selection.spendable(self.view, self.now, coins)

    def _smallest(self, asset: str) -> Iterator[Coin]:
        return islice(coins_from(self.view, asset, 0), self._limit)

    def _carriers(self) -> list[Vtxo]:
        """For each asset the smallest coin that is enough, or else the largest ones."""
        taken = list[Vtxo]()
        for asset, units in self.wanted.items():
            missing = units - _carried(taken)[asset]
            nearest = islice(coins_from(self.view, asset, missing), _NEAREST)
            richest = islice(richest_coins(self.view, asset), selection.SHORTLIST)
            for vtxo in (each for coins in (nearest, richest) for each in self._usable(coins)):
                if missing <= 0:
                    break
                if vtxo not in taken:
                    taken.append(vtxo)
                    missing -= dict(vtxo.assets)[asset]
                if len(taken) > self._limit:
                    message = f"it would take more than {self._limit} coins"
                    remedy = "merge some, by sending less to an address of this wallet"
                    raise Refused(f"{message}: {remedy}", "too_many_inputs")
            if missing > 0:
                message = f"coins with {missing} of asset {asset} must be refreshed first"
                raise FundsLocked(f"{message}, with `arknode refresh`")
        return taken

    def _with_sats(self, carriers: Sequence[Vtxo]) -> Plan:
        terms = TERMS.need(self.view)
        least, kept = terms.least_vtxo, _carried(carriers) - self.wanted
        shares = _shared_out(kept, most_per_coin(terms.max_weight))
        outputs = [Output(least, script, payment=True) for script, _, _ in self.paid]
        outputs += [Output(least, self.change_script) for _ in shares]
        left = sum(coin.amount for coin in carriers) - least * len(outputs)
        coins = [*carriers, *self._funding(left, least, bool(shares), len(carriers))]
        left = sum(coin.amount for coin in coins) - least * len(outputs)
        if left >= least:
            outputs += _pieces(Output(left, self.change_script), terms.max_vtxo)
        else:  # Too little for a coin. With no change of ours to join, the last recipient has it.
            outputs[-1] = replace(outputs[-1], amount=least + left)
        given = [*({asset: units} for _, asset, units in self.paid), *shares]
        packet = moving_output([dict(coin.assets) for coin in coins], given, self.burnt).script
        heaviest, each = min(terms.max_weight, _RELAYED_WEIGHT), weights.heaviest_input(self.view)
        if not weights.fits(len(coins), [*outputs, Output(0, packet)], heaviest, each):
            message = f"{len(coins)} coins, {len(outputs)} outputs and their assets are too many"
            raise Refused(f"{message} at once: split the payment", "too_large")
        return replace(transfers.plan_for(self.view, coins, outputs, self.policy), packet=packet)

    def _funding(self, left: int, least: int, keeps: bool, taken: int) -> Sequence[Vtxo]:
        """Plain coins, to make up for what is missing, or to make what is left worth a coin."""
        if left >= least or left == 0 or (left > 0 and keeps):
            return ()
        missing, room = -left if left < 0 else least - left, max(1, self._limit - taken)
        for change in (least, 1) if left < 0 else (1,):
            try:
                return selection.choose(
                    self.view, self.now, missing, change, room, selection.no_fee, self.policy
                ).coins
            except Refused as refusal:
                if refusal.code not in (Cause.INSUFFICIENT_FUNDS, Cause.CHANGE_TOO_SMALL):
                    raise
        if left > 0 and self.paid:
            return ()
        raise LacksSats(missing - selection.spendable_amount(self.view, self.now), least)


def _carried(coins: Sequence[Vtxo]) -> Counter[str]:
    return sum((Counter(dict(coin.assets)) for coin in coins), Counter())


def _shared_out(kept: Mapping[str, int], most: int) -> list[dict[str, int]]:
    """One coin takes it all, unless that passes a coin's limit on assets or on an amount."""
    shares = list[dict[str, int]]()
    for asset, units in sorted(kept.items()):
        while units:
            share = next((it for it in shares if len(it) < most and asset not in it), None)
            if share is None:
                shares.append(share := {})
            share[asset] = min(units, MAX_ASSET_AMOUNT)
            units -= share[asset]
    return shares


def _pieces(whole: Output, most: int | None) -> list[Output]:
    count = -(-whole.amount // most) if most else 1
    size, extra = divmod(whole.amount, count)
    return [replace(whole, amount=size + (index < extra)) for index in range(count)]
