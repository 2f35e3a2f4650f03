"""From a request to locked coins and a fixed fee, or else to a round."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from arknode.actors import scripts
from arknode.actors.books import addresses, ledger, transfers
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import Policy
from arknode.actors.rules import selection, weights
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Action
from arknode.messages.codec import Record
from arknode.messages.coins import Purpose, Vtxo
from arknode.messages.errors import (
    Cause,
    FeeTooHigh,
    FundsLocked,
    InsufficientFunds,
    InvalidInput,
    Refused,
)
from arknode.messages.offboard import (
    OFFBOARDS,
    Checkpoint,
    Offboard,
    Phase,
    Preparing,
    SendOnchain,
    Splitting,
    offboard_address,
)
from arknode.messages.round import Input, Output
from arknode.messages.runtime import Problem
from arknode.messages.transfer import Session, Submitting
from arknode.messages.vtxo import ReserveForfeit
from arknode.messages.wallet import WALLET, Begin, Instead, Leave, Route, Send
from arknode.protocol import offboard
from arknode.protocol.address import dust_limit
from arknode.protocol.offboard import Offer, Order, PricedInput
from arknode.protocol.offchain import MAX_CHECKPOINTS
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import TxOut
from arknode.storage import coins
from arknode.storage.balance import BALANCE, Category, expiry_time
from arknode.storage.wallet import TERMS

IN_ROUND = "the operator has no offboard extension, so this goes through a round"
EXPIRY_DOUBT_BLOCKS = 6
"""The operator dates expiry by its clock and we by the chain, and it refuses a short fee."""
_NOT_FREE = {
    Category.HELD: "it is unconfirmed or disputed",
    Category.ASKING: "it is about to be refreshed",
    Category.RESERVED: "another operation holds it",
    Category.RECOVERABLE: "it has expired, so only a round can take it: use leave",
    Category.ASSETS: "it carries assets",
}


class Planner(PolicyActor):
    kind = OFFBOARDS
    rank = Rank.PLANNER
    supervisor = WALLET

    def receive(self, turn: Turn, message: Record) -> Action | Instead:
        request = message.action.request if isinstance(message, Begin) else None
        if not isinstance(message, Begin) or not isinstance(request, Offboard | SendOnchain):
            raise Unexpected(message)
        if len(set(request.vtxos)) != len(request.vtxos):
            raise InvalidInput("the same VTXO is named twice", "duplicate_input")
        offer = TERMS.need(turn.txn).offboard
        if offer is None:
            return Instead(_in_round(request), IN_ROUND)
        with ledger.refusing():
            start = _Start(turn, message.action, request, offer, self._policy)
            return start.whole() if isinstance(request, Offboard) else start.exact()


def _in_round(request: Offboard | SendOnchain) -> Leave | Send:
    if isinstance(request, Offboard):
        return Leave(request.destination, request.vtxos, merge=True)
    return Send((request.destination,), Route.IN_ROUND, request.vtxos, onchain=True)


class _Start:
    def __init__(
        self,
        turn: Turn,
        action: Action,
        request: Offboard | SendOnchain,
        offer: Offer,
        policy: Policy,
    ) -> None:
        self.turn, self.action, self.offer, self.policy = turn, action, offer, policy
        self.destination, self.named = request.destination, request.vtxos
        self.terms = TERMS.need(turn.txn)
        self.limit = min(policy.max_inputs, offboard.MAX_INPUTS)

    def whole(self) -> Action:
        turn = self.turn
        everything = islice(selection.spendable(turn.txn, turn.now), self.limit + 1)
        vtxos = self._named() or list(everything)
        if not vtxos:
            raise self._explained(InsufficientFunds("the wallet has nothing spendable"), 1)
        self._check_count(len(vtxos), self.limit)
        if not self.named:
            self.action = replace(self.action, skipped=_left_behind(turn))
        fee = self._fee(vtxos, None)
        amount = sum(vtxo.amount for vtxo in vtxos) - fee
        self._check_payout(amount, f" (after a fee of {fee})")
        return self._lock(vtxos, self._priced(amount, fee))

    def exact(self) -> Action:
        amount = self.destination.amount
        self._check_payout(amount)
        chosen = self._select(amount)
        action = self._priced(amount, chosen.fee)
        if not chosen.change:
            return self._lock(chosen.coins, action)
        script = addresses.give_out(self.turn, Purpose.VTXO).lock.script
        lock = addresses.give_out(self.turn, Purpose.VTXO, fresh=True).lock
        paying = self._pieces(amount + chosen.fee)
        change = offboard.change_pieces(chosen.change, amount, chosen.fee, self.terms.least_vtxo)
        outputs = (
            *(Output(part, lock.script) for part in paying),
            *(Output(part, script) for piece in change for part in self._pieces(piece)),
        )
        self._check_split(len(chosen.coins), outputs)
        plan = transfers.plan_for(self.turn.txn, chosen.coins, outputs, self.policy)
        session = Session(action.id, plan, Submitting(), parent=offboard_address(action.id))
        opened = transfers.open_transfer(self.turn, action, session)
        inputs = [Input(at, part, lock) for at, part in zip(opened.outputs, paying, strict=False)]
        action = replace(opened, amount=action.amount, change=chosen.change)
        return self._open(action, Splitting(opened.outputs[len(paying) :]), inputs)

    def _lock(self, vtxos: Sequence[Vtxo], action: Action) -> Action:
        inputs = offboard.sort_inputs(vtxo.outpoint for vtxo in vtxos)
        ledger.relay(self.turn, inputs, ReserveForfeit(action.id))
        action = replace(action, owner=offboard_address(action.id), inputs=inputs)
        return self._open(action, Preparing(), [*map(scripts.input_of, vtxos)])

    def _open(self, action: Action, phase: Phase, inputs: Sequence[Input]) -> Action:
        by_outpoint = {coin.outpoint: coin for coin in inputs}
        ordered, payment = offboard.sort_inputs(by_outpoint), action.payments[0]
        whole = isinstance(action.request, Offboard)
        order = Order(ordered, TxOut(payment.amount, payment.script), self.offer.rate, whole)
        state = Checkpoint(action.id, phase, order, tuple(map(by_outpoint.__getitem__, ordered)))
        action = ledger.record(self.turn, action)
        self.turn.call(offboard_address(action.id), state)
        return action

    def _named(self) -> list[Vtxo]:
        self._check_count(len(self.named), self.limit)
        return selection.named(self.turn, self.action.id, self.named)

    def _select(self, amount: int) -> selection.Selection:
        def fee(vtxos: Sequence[Vtxo], change: int) -> int:
            return self._fee(vtxos, min(amount, sum(vtxo.amount for vtxo in vtxos)))

        least, limit = self.terms.least_vtxo, min(self.limit, MAX_CHECKPOINTS)
        self._check_count(len(self.named), limit)
        named, txn = self._named(), self.turn.txn
        try:
            if not named:
                return selection.choose(txn, self.turn.now, amount, least, limit, fee, self.policy)
            if covered := selection.cover(named, amount, least, fee):
                return covered
            raise selection.shortfall(named, amount, least, fee)
        except Refused as short:
            if short.code == Cause.CHANGE_TOO_SMALL:
                how = "`offboard --vtxo`" if named else "`offboard --all`"
                raise Refused(f"{short.message}; {how} sends everything", short.code) from None
            if named or not isinstance(short, InsufficientFunds):
                raise
            raise self._explained(short, amount - BALANCE.get(txn, "spendable")) from None

    def _explained(self, short: InsufficientFunds, missing: int) -> Refused:
        pending = BALANCE.get(self.turn.txn, "pending")
        if pending >= max(1, missing):
            return FundsLocked(f"{short.message}; {pending} sat is pending")
        return short

    def _fee(self, vtxos: Sequence[Vtxo], amount: int | None) -> int:
        now = expiry_time(self.turn.txn, self.turn.now)
        left = ((vtxo.expires_at - now) // offboard.BLOCK_SECONDS for vtxo in vtxos)
        priced = [
            PricedInput(vtxo.amount, blocks + EXPIRY_DOUBT_BLOCKS)
            for vtxo, blocks in zip(vtxos, left, strict=True)
        ]
        return self.offer.schedule.fee(priced, self.destination.script, self.offer.rate, amount)

    def _priced(self, amount: int, fee: int) -> Action:
        action = self.action
        cap = self.policy.fee_cap(amount + fee) if action.max_fee is None else action.max_fee
        if fee > cap:
            rate = f"at {self.offer.rate:g} sat/vB"
            raise FeeTooHigh(f"{rate} the fee would be {fee} sat, over the cap of {cap}")
        if action.max_fee is None and self.offer.rate > (most := self.policy.max_fee_rate):
            raise FeeTooHigh(f"the operator quotes {self.offer.rate:g} sat/vB, over {most:g}")
        payment = replace(self.destination, amount=amount)
        return replace(action, amount=-amount - fee, fee=fee, payments=(payment,))

    def _pieces(self, amount: int) -> list[int]:
        """The fewest near-equal VTXOs that the operator's maximum allows."""
        count = -(-amount // (self.terms.max_vtxo or amount))
        self._check_count(count, self.limit)
        return [(amount + index) // count for index in range(count)]

    def _check_count(self, count: int, limit: int) -> None:
        if count > limit:
            message = f"this takes at most {limit} coins: name fewer, or merge some with a refresh"
            raise Refused(message, "too_many_inputs")

    def _check_payout(self, amount: int, after: str = "") -> None:
        least, most = dust_limit(self.destination.script), self.terms.max_utxo
        if amount < least:
            message = f"{max(0, amount)} sat{after} is below this address's dust limit, {least} sat"
            raise InvalidInput(message, "amount_too_low")
        if most is not None and amount > most:
            message = f"{amount} sat{after} is above the operator's limit of {most} sat"
            raise InvalidInput(message, "amount_too_high")

    def _check_split(self, inputs: int, outputs: Sequence[Output]) -> None:
        terms, smallest = self.terms, min(output.amount for output in outputs)
        if smallest < terms.least_vtxo:
            message = f"it needs a VTXO of {smallest} sat, and the least is {terms.least_vtxo}"
            raise InvalidInput(message, "amount_too_low")
        if not weights.fits(inputs, outputs, terms.max_weight):
            raise Refused(f"splitting {inputs} coins is too much at once: pay less", "too_large")


def _left_behind(turn: Turn) -> dict[Outpoint, Problem]:
    return {
        outpoint: Problem("funds_locked", f"VTXO {outpoint} stays: {reason}")
        for category, reason in _NOT_FREE.items()
        for outpoint in coins.outpoints_in(turn.txn, category)
    }
