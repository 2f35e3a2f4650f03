"""Composing intent packages: which outputs replace which coins, and at what fee. All pure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from arknode.actors import weights
from arknode.actors.selection import least_fee
from arknode.actors.surcharge import least_output
from arknode.messages.coins import Utxo, Vtxo
from arknode.messages.errors import Refused
from arknode.messages.operator import Terms
from arknode.messages.round import Output
from arknode.protocol.fees import FeeInput, FeeOutput

QUOTE_SECONDS = 60
"""A fee may depend on the time, and must still do when the intent reaches the operator."""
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


@dataclass(frozen=True, slots=True)
class Composer:
    terms: Terms
    now: int

    def fee(self, coins: Sequence[Source], outputs: Sequence[Output]) -> int:
        programs = self.terms.fees
        if programs.is_free:
            return 0
        vtxos = [self._priced(coin) for coin in coins if isinstance(coin, Vtxo)]
        deposits = [coin.amount for coin in coins if isinstance(coin, Utxo)]
        paid = [FeeOutput(output.amount, output.script, output.onchain) for output in outputs]
        times = (self.now, self.now + QUOTE_SECONDS)
        return max(programs.registration_fee(vtxos, deposits, paid, now=at) for at in times)

    def limits(self, script: bytes, onchain: bool) -> tuple[int, int | None]:
        """The least and the most that the operator lets one output hold."""
        most = self.terms.max_utxo if onchain else self.terms.max_vtxo
        return least_output(self.terms, script, onchain), most

    def pieces(self, whole: Output) -> tuple[Output, ...]:
        """An output as the fewest near-equal ones that are each within the operator's maximum."""
        least, most = self.limits(whole.script, whole.onchain)
        if most == 0:
            raise Refused("the operator makes no on-chain outputs", "amount_too_high")
        count = max(1, -(-whole.amount // most)) if most else 1
        if count * weights.weight(0, [whole]) > self.terms.max_weight - 2 * weights.OVERHEAD:
            message = f"{whole.amount} sat is too much for outputs of at most {most}"
            raise Refused(message, "amount_too_high")
        size, extra = divmod(whole.amount, count)
        if count > 1 and size < least:
            message = f"{whole.amount} sat cannot be cut into outputs of {least} to {most} sat"
            raise Refused(message, "amount_too_high")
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
            raise Refused(message, "amount_too_low")
        if not weights.fits(len(coins), outputs(fee), self.terms.max_weight):
            raise Refused("the intent would pass the operator's weight limit", "too_heavy")
        return Swap(tuple(coins), outputs(fee))

    def max_inputs(self) -> int:
        return max(1, (self.terms.max_weight - 2 * weights.OVERHEAD) // weights.INPUT)

    def intents(self, swaps: Sequence[Swap]) -> Iterator[list[Swap]]:
        """Share the swaps out among as few intents as the weight limit allows."""
        part: list[Swap] = []
        used = weights.OVERHEAD
        for swap in swaps:
            size = weights.weight(len(swap.coins), swap.outputs)
            if part and used + size > self.terms.max_weight:
                yield part
                part, used = [], weights.OVERHEAD
            part.append(swap)
            used += size
        if part:
            yield part

    def _priced(self, vtxo: Vtxo) -> FeeInput:
        swept = vtxo.swept or vtxo.called_swept
        return FeeInput(
            vtxo.amount, vtxo.expires_at, vtxo.created_at, "recoverable" if swept else "vtxo"
        )
