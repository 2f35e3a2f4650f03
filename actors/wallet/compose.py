"""Composing intent packages: which outputs replace which coins, and at what fee. All pure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from arknode.actors.rules import weights
from arknode.actors.rules.listing import fee_input
from arknode.actors.rules.selection import least_fee
from arknode.actors.rules.surcharge import least_output
from arknode.messages.coins import Utxo, Vtxo
from arknode.messages.errors import Cause, Refused
from arknode.messages.operator import Terms
from arknode.messages.round import Output
from arknode.protocol.fees import FeeOutput

QUOTE_SECONDS = 60
"""How far ahead a fee is priced once the operator has found it short, as it may be rising."""
Source = Vtxo | Utxo


@dataclass(frozen=True, slots=True)
class Swap:
    """Coins, and the outputs that take their place."""

    coins: tuple[Source, ...]
    outputs: tuple[Output, ...]

    @property
    def value(self) -> int:
        return sum(coin.amount for coin in self.coins)

    @property
    def fee(self) -> int:
        return self.value - sum(output.amount for output in self.outputs)

    @property
    def carries_assets(self) -> bool:
        return any(output.assets for output in self.outputs)

    @property
    def was_refused(self) -> bool:
        return any(isinstance(coin, Vtxo) and coin.refusals for coin in self.coins)


@dataclass(frozen=True, slots=True)
class Composer:
    terms: Terms
    now: int
    ahead: int = 0
    input_weight: int = weights.INPUT

    def fee(self, coins: Sequence[Source], outputs: Sequence[Output]) -> int:
        programs = self.terms.fees
        if programs.is_free:
            return 0
        vtxos = [fee_input(coin) for coin in coins if isinstance(coin, Vtxo)]
        deposits = [coin.amount for coin in coins if isinstance(coin, Utxo)]
        paid = [FeeOutput(output.amount, output.script, output.onchain) for output in outputs]
        times = {self.now, self.now + self.ahead}
        return max(programs.registration_fee(vtxos, deposits, paid, now=at) for at in times)

    def limits(self, script: bytes, onchain: bool) -> tuple[int, int | None]:
        """The least and the most that the operator lets one output hold."""
        most = self.terms.max_utxo if onchain else self.terms.max_vtxo
        return least_output(self.terms, script, onchain), most

    def pieces(self, whole: Output) -> tuple[Output, ...]:
        """An output as the fewest near-equal ones that are each within the operator's maximum."""
        least, most = self.limits(whole.script, whole.onchain)
        if most == 0:
            raise Refused("the operator makes no on-chain outputs", Cause.AMOUNT_TOO_HIGH)
        count = max(1, -(-whole.amount // most)) if most else 1
        if count * weights.weight(0, [whole]) > self.terms.max_weight - 2 * weights.OVERHEAD:
            message = f"{whole.amount} sat is too much for outputs of at most {most}"
            raise Refused(message, Cause.AMOUNT_TOO_HIGH)
        size, extra = divmod(whole.amount, count)
        if count > 1 and size < least:
            message = f"{whole.amount} sat cannot be cut into outputs of {least} to {most} sat"
            raise Refused(message, Cause.AMOUNT_TOO_HIGH)
        return tuple(
            replace(whole, amount=size + (index < extra), piece=whole.piece + index)
            for index in range(count)
        )

    def swap(
        self, coins: Sequence[Source], script: bytes, onchain: bool = False, payment: bool = False
    ) -> Swap:
        """All of the coins, less the fee, to one script."""
        value, least = sum(coin.amount for coin in coins), self.limits(script, onchain)[0]
        replaces = tuple(coin.outpoint for coin in coins)

        def outputs(fee: int) -> tuple[Output, ...]:
            amount = max(value - fee, least)
            return self.pieces(Output(amount, script, onchain, replaces, payment=payment))

        fee = least_fee(lambda offered: self.fee(coins, outputs(offered)))
        if value - fee < least:
            after = f" after a fee of {fee}" if fee else ""
            message = f"{value} sat{after} is below the smallest output allowed, {least} sat"
            raise Refused(message, Cause.AMOUNT_TOO_LOW)
        return self._fitting(coins, outputs(fee))

    def carry(self, coins: Sequence[Source], script: bytes, spare: int) -> Swap:
        """A new coin for each one's assets. Coins without any pay the fee.

        What is left goes into a coin of its own if it reaches `spare`, so that it can be spent.
        """
        least, value = self.terms.least_vtxo, sum(coin.amount for coin in coins)
        first, *others = (
            Output(least, script, replaces=(coin.outpoint,), assets=coin.assets)
            for coin in coins
            if isinstance(coin, Vtxo) and coin.assets
        )
        count = 1 + len(others)
        most = least if count < len(coins) else max(least, spare)

        def outputs(fee: int) -> tuple[Output, ...]:
            left = max(0, value - count * least - fee)
            if left < most:
                return (replace(first, amount=least + left), *others)
            replaces = tuple(coin.outpoint for coin in coins)
            return (first, *others, *self.pieces(Output(left, script, False, replaces, piece=1)))

        fee = least_fee(lambda offered: self.fee(coins, outputs(offered)))
        if value - fee < count * least:
            message = f"{value} sat cannot both carry assets and pay a fee of {fee}"
            raise Refused(
                f"{message}: the wallet needs another coin for that", Cause.AMOUNT_TOO_LOW
            )
        return self._fitting(coins, outputs(fee))

    def fits(self, inputs: int, outputs: Sequence[Output]) -> bool:
        return weights.fits(inputs, outputs, self.terms.max_weight, self.input_weight)

    def _fitting(self, coins: Sequence[Source], outputs: tuple[Output, ...]) -> Swap:
        if not self.fits(len(coins), outputs):
            raise Refused("the intent would pass the operator's weight limit", Cause.TOO_HEAVY)
        return Swap(tuple(coins), outputs)

    def exact(self, swaps: list[Swap]) -> list[Swap]:
        """Each swap's fee is rounded up, but the operator rounds once, and keeps any excess."""
        if len(swaps) == 1:
            return swaps
        coins, paid = [coin for swap in swaps for coin in swap.coins], sum(s.fee for s in swaps)

        def needed(candidate: list[Swap]) -> int:
            return self.fee(coins, [output for swap in candidate for output in swap.outputs])

        *others, last = swaps
        *fixed, output = last.outputs
        excess, most = paid - needed(swaps), self.limits(output.script, output.onchain)[1]
        grown = replace(output, amount=output.amount + excess)
        refunded = [*others, replace(last, outputs=(*fixed, grown))]
        fits = excess > 0 and grown.amount <= (most or grown.amount)
        return refunded if fits and needed(refunded) <= paid - excess else swaps

    def max_inputs(self) -> int:
        return max(1, (self.terms.max_weight - 2 * weights.OVERHEAD) // self.input_weight)

    def intents(self, swaps: Sequence[Swap]) -> Iterator[list[Swap]]:
        """Share the swaps out among as few intents as the weight limit allows."""
        part: list[Swap] = []
        used = weights.OVERHEAD
        for swap in swaps:
            size = weights.weight(len(swap.coins), swap.outputs, self.input_weight)
            if part and used + size > self.terms.max_weight:
                yield self.exact(part)
                part, used = [], weights.OVERHEAD
            part.append(swap)
            used += size
        if part:
            yield self.exact(part)
