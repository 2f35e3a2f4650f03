"""Which coins share a request, when it falls due, and what it pays for them. All pure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from arknode.actors.policy import BLOCK, Policy
from arknode.actors.rules import weights
from arknode.actors.rules.expiry import Deadlines, deadlines
from arknode.actors.rules.listing import fee_input
from arknode.actors.rules.selection import least_fee
from arknode.actors.scripts import input_of, spend_of
from arknode.messages.coins import Vtxo
from arknode.messages.delegation import Delegate, Mandate
from arknode.messages.errors import Cause, FeeTooHigh, Refused
from arknode.messages.operator import Terms
from arknode.messages.round import Output, intent_outputs
from arknode.protocol.delegation import DelegateInfo, Request, build_request
from arknode.protocol.errors import ProtocolError
from arknode.protocol.fees import FeeOutput
from arknode.protocol.tx import TxOut
from arknode.storage.rotation import cutoff_of

GRACE = 36 * BLOCK
"""How long the delegate has before a running wallet refreshes the coin itself."""
MAX_COINS = 32
"""A payment voids the whole request of its coin, so this bounds what is signed again."""
LEAD = 60
"""For the request to arrive, and for clocks that differ."""
_SPREAD = 60


@dataclass(frozen=True, slots=True)
class Composer:
    delegate: Delegate
    terms: Terms
    policy: Policy
    now: int
    gap: int = 0
    """The most that a coin may have left to join a batch, if the operator has named a limit."""

    def can_delegate(self, vtxo: Vtxo) -> bool:
        """There is time for it, and the operator will then take the coin."""
        times = deadlines(vtxo, self.policy)
        if times is None or vtxo.dispute or vtxo.unconfirmed or vtxo.called_swept:
            return False
        cutoff = cutoff_of(self.terms, vtxo.lock.signer) or times.critical_at
        return self.due_at(vtxo) < min(times.critical_at, cutoff)

    def due_at(self, vtxo: Vtxo) -> int:
        """As late as leaves the delegate its grace, since a later renewal lasts longer."""
        refresh_at = self._times(vtxo).refresh_at
        at = refresh_at - min(GRACE, vtxo.lifetime // 8)
        if (schedule := self.terms.schedule) and schedule.start(at) >= refresh_at:
            at = schedule.start(at) - schedule.period
        return max(at, self._ripe_at(vtxo), self.now + LEAD + _SPREAD)

    def groups(self, vtxos: Sequence[Vtxo]) -> Iterator[list[Vtxo]]:
        """Coins that fall due within a seventh of their life share one request, and so one fee."""
        group: list[Vtxo] = []
        for vtxo in sorted(vtxos, key=self.due_at):
            if group and not self.can_share([*group, vtxo]):
                yield group
                group = []
            group.append(vtxo)
        if group:
            yield group

    def can_share(self, vtxos: Sequence[Vtxo]) -> bool:
        times = [self.due_at(vtxo) for vtxo in vtxos]
        window = min(vtxo.lifetime for vtxo in vtxos) // 7
        return max(times) - min(times) <= window and self._fits(vtxos)

    def can_ride(self, riders: Sequence[Vtxo], hosts: Sequence[Vtxo]) -> bool:
        """Coins that cannot pay for a request of their own are renewed early, with others.

        They may be a stranger's, so they never bring the others forward, nor risk a refusal of
        them all by an operator that takes no young coins.
        """
        at = min(map(self.due_at, hosts))
        grown = all(v.expires_at - v.lifetime * 3 // 4 <= at <= self.due_at(v) for v in riders)
        return grown and self._fits([*hosts, *riders])

    def _fits(self, vtxos: Sequence[Vtxo]) -> bool:
        if max(map(self._ripe_at, vtxos)) > min(map(self.due_at, vtxos)):
            return False
        outputs = [Output(0, vtxo.lock.script, assets=vtxo.assets) for vtxo in vtxos if vtxo.assets]
        outputs += [Output(0, vtxos[0].lock.script)] * 2
        value = sum(vtxo.amount for vtxo in vtxos)
        is_light = weights.fits(
            len(vtxos), outputs, self.terms.max_weight, weights.THREE_LEAF_INPUT
        )
        return is_light and len(vtxos) <= MAX_COINS and value <= (self.terms.max_vtxo or value)

    def mandate(self, id: str, vtxos: Sequence[Vtxo], script: bytes, serial: int) -> Mandate:
        """`serial` varies its time, or one signed again for new terms would pass for a repeat."""
        valid_at = min(map(self.due_at, vtxos)) - serial % _SPREAD
        return Mandate(
            id,
            self.delegate,
            tuple(map(input_of, vtxos)),
            self._outputs(vtxos, script, valid_at),
            self.now,
            valid_at,
            min(self._times(vtxo).refresh_at for vtxo in vtxos),
            min(vtxo.lifetime for vtxo in vtxos),
            self.terms.forfeit_script,
            self.terms.dust,
        )

    def still_holds(self, mandate: Mandate, vtxos: Sequence[Vtxo]) -> bool:
        """Whether the delegate and the operator would take it as it was signed, and in time."""
        terms = self.terms
        if (mandate.forfeit_script, mandate.dust) != (terms.forfeit_script, terms.dust):
            return False
        if mandate.delegate != self.delegate:
            return False
        carried = {output.replaces[0]: output.assets for output in mandate.outputs if output.assets}
        for vtxo in vtxos:
            times = deadlines(vtxo, self.policy)
            if times is None or vtxo.dispute or vtxo.assets != carried.get(vtxo.outpoint, ()):
                return False
            cutoff = cutoff_of(terms, vtxo.lock.signer) or times.critical_at
            if mandate.valid_at >= min(times.critical_at, cutoff):
                return False
        amounts = [output.amount for output in mandate.outputs]
        if min(amounts) < terms.least_vtxo or max(amounts) > (terms.max_vtxo or max(amounts)):
            return False
        try:
            asked = self._operator_fee(vtxos, mandate.outputs, mandate.valid_at)
        except ProtocolError:
            return False
        return asked <= mandate.fee - mandate.delegate.fee

    def _outputs(self, vtxos: Sequence[Vtxo], script: bytes, at: int) -> tuple[Output, ...]:
        """The delegate's fee, a coin for each one's assets, and one for all the other sats."""
        least, value = self.terms.least_vtxo, sum(vtxo.amount for vtxo in vtxos)
        to_delegate = fee_output(self.delegate, self.terms)
        paid = [Output(to_delegate.amount, to_delegate.script, payment=True)] if to_delegate else []
        carriers = [
            Output(least, script, replaces=(vtxo.outpoint,), assets=vtxo.assets)
            for vtxo in vtxos
            if vtxo.assets
        ]
        spare = value - self.delegate.fee - least * len(carriers)

        def outputs(fee: int) -> tuple[Output, ...]:
            left = max(0, spare - fee)
            if carriers and left < least:
                return (*paid, replace(carriers[0], amount=least + left), *carriers[1:])
            return (*paid, *carriers, Output(left, script))

        fee = least_fee(lambda offered: self._operator_fee(vtxos, outputs(offered), at))
        both = fee + self.delegate.fee
        # Anybody can send us small coins, and they are not renewed at over half their worth.
        if spare - fee < (0 if carriers else least) or 2 * both > value:
            message = f"coins of {value} sat are too small for fees of {both} sat"
            raise Refused(message, Cause.AMOUNT_TOO_LOW)
        if fee > (cap := self.policy.fee_cap(value)):
            raise FeeTooHigh(f"the operator's fee would be {fee} sat, over the cap of {cap}")
        return outputs(fee)

    def _operator_fee(self, vtxos: Sequence[Vtxo], outputs: Sequence[Output], at: int) -> int:
        """The delegate registers a moment after `at`, and a fee may be rising."""
        inputs = [fee_input(vtxo) for vtxo in vtxos]
        paid = [FeeOutput(output.amount, output.script) for output in outputs]
        times = (at, at + LEAD)
        return max(self.terms.fees.registration_fee(inputs, (), paid, now=now) for now in times)

    def _ripe_at(self, vtxo: Vtxo) -> int:
        return fee_input(vtxo).expires_at - self.gap + LEAD + _SPREAD if self.gap else 0

    def _times(self, vtxo: Vtxo) -> Deadlines:
        times = deadlines(vtxo, self.policy)
        assert times, "only a coin with a known expiry is delegated"
        return times


def fee_output(delegate: Delegate, terms: Terms) -> TxOut | None:
    """Raises unless the operator would make it."""
    info = DelegateInfo(delegate.key, delegate.fee, delegate.address)
    return info.fee_output(terms.network, (terms.signer,), terms.least_vtxo)


def unsigned_request(mandate: Mandate) -> Request:
    """It never expires, so that a late delegate can still recover the coins."""
    return build_request(
        [spend_of(coin) for coin in mandate.coins],
        intent_outputs(mandate.coins, mandate.outputs),
        mandate.delegate.key,
        mandate.valid_at,
        mandate.forfeit_script,
        mandate.dust,
    )
