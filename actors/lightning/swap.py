"""The shell around a swap's machine: it takes the news in, and carries the commands out."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, assert_never

from arknode.actors.books import contracts, holdings, ledger
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.lightning import booking, paying, quotes, receiving
from arknode.actors.lightning import steps as do
from arknode.actors.lightning.standing import facts_of
from arknode.actors.machine import Machine
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Abandon, Action, Payment, Resume
from arknode.messages.codec import Record
from arknode.messages.errors import Cause, Refused
from arknode.messages.lightning import (
    LOCKUP,
    PAYING,
    RECEIVING,
    AtRisk,
    GetQuote,
    Learnt,
    Lockup,
    Look,
    Looked,
    QuoteAnswered,
    Quoting,
    Review,
    Swap,
    Wake,
)
from arknode.messages.receiver import RECEIVER, CatchUp, ScriptMoved
from arknode.messages.recovery import RECOVERY, Keep, RecoveryVtxo
from arknode.messages.runtime import Answer, Effect, EffectFailed, Problem
from arknode.messages.transfer import Outspent, PublishNow
from arknode.messages.wallet import Begin, Funds, Instead, Send
from arknode.protocol.errors import ProtocolError
from arknode.storage.coins import need_custom
from arknode.storage.lightning import (
    CLOSED_SWAPS,
    LOOKING,
    REFUND_TIMES,
    SWAP_NAMES,
    by_hash,
    by_script,
    refund_key,
)

_WAKE = "wake"


class SwapActor(PolicyActor):
    rank = Rank.OPERATION
    machine: ClassVar[Machine[Swap, do.Facts, do.Command]]

    @classmethod
    def label(cls, state: Record | None) -> str:
        return cls.machine.label(state) if isinstance(state, Swap) else "-"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        if isinstance(message, Swap):
            return self._open(turn, message)
        answered = message.effect if isinstance(message, EffectFailed) else message
        if isinstance(answered, Look | Looked):
            LOOKING.delete(turn.txn, turn.key)
        if (swap := turn.state_as(Swap)) is None:
            return None  # It has closed, and this comes late.
        turn.cause = swap.operation or turn.cause
        match message:
            case Begin(action):
                return self._fund(turn, swap, action)
            case EffectFailed(GetQuote(_, ask), problem):
                self._step(turn, swap, QuoteAnswered(ask, problem=problem))
            case ScriptMoved(row):
                if _is_news(turn, swap, row.outpoint, row):
                    self._carry_out(turn, swap, Look(swap.id))
            case Resume():
                if swap.lockups:
                    self._step(turn, swap, Wake())
            case Looked() | Learnt() | AtRisk() | Answer() | EffectFailed() | Abandon():
                self._step(turn, self._noted(turn, swap, message), Review())
            case _:
                self._step(turn, swap, message)
        return None

    def _open(self, turn: Turn, swap: Swap) -> Swap:
        if isinstance(swap.phase, Quoting):
            return self._step(turn, swap, do.Opened())
        if known := turn.state_as(Swap):  # A package has brought one more of its coins.
            noted = {each.outpoint for each in known.lockups}
            more = (each for each in swap.lockups if each.outpoint not in noted)
            swap = replace(known, lockups=(*known.lockups, *more))
        CLOSED_SWAPS.delete(turn.txn, swap.id)
        turn.become(swap)
        self._carry_out(turn, swap, do.WatchScript())
        turn.set_timer(_WAKE, 0, Wake())
        return swap

    def _fund(self, turn: Turn, swap: Swap, action: Action) -> Instead:
        offer = self._step(turn, swap, do.Fund(action.id, action.max_fee)).deal
        ledger.notify_at_end(turn, action.id)
        label = action.payments[0].label if action.payments else ""
        paid = Payment(offer.invoice, offer.script, offer.to_amount, label)
        funds = Funds(turn.address, offer.fee, quotes.last_funding(offer), offer.contract.locktime)
        return Instead(Send((paid,), funds=funds), "")

    def _noted(self, turn: Turn, swap: Swap, news: Record) -> Swap:
        match news:
            case Looked():
                return self._take_in(turn, swap, news)
            case Learnt(preimage):
                lockups = tuple(replace(each, exit_at=0) for each in swap.lockups)
                return replace(swap, preimage=preimage, lockups=lockups)
            case AtRisk(outpoint):
                return _amended(swap, "outpoint", outpoint, at_risk=True)
            case EffectFailed(Look(), problem):
                return replace(swap, trouble=problem)
            case Answer(subject, _, Problem(code, why)):
                message = f"the lockup of Lightning swap {swap.id} cannot leave yet: {why}"
                ledger.warn(turn, Problem(code, message), (swap.lockups[0].outpoint,))
                return _amended(swap, "attempt", subject, attempt="")
            case Answer(_, Action(id=id, status="pending")):
                ledger.notify_at_end(turn, id)
        return swap

    def _take_in(self, turn: Turn, swap: Swap, looked: Looked) -> Swap:
        lockups, trouble = {each.outpoint: each for each in swap.lockups}, looked.trouble
        for outpoint, provenance in looked.verified:
            try:
                with turn.atomic():
                    holdings.keep_provenance(turn, provenance, self._policy)
                    keep = Keep(outpoint, swap.deal.leaves, template=LOCKUP)
                    kept = turn.call_for(RECOVERY, keep, RecoveryVtxo)
                lockups.setdefault(outpoint, Lockup(outpoint, kept.amount))
            except (ProtocolError, Refused) as error:
                trouble = Problem.of(error)
        settled = dict(looked.settled_into)
        for row in looked.listed:
            if (old := lockups.get(row.outpoint)) is None:
                continue
            lockups[row.outpoint] = replace(old, listed=row, settled_into=settled.get(row.outpoint))
            is_unexplained = not ((swap.is_pay and looked.preimage) or swap.preimage or old.attempt)
            if row.spent and row != old.listed and is_unexplained:
                turn.tell(RECEIVER, CatchUp())  # It may have been pushed to us.
        preimage = swap.preimage or looked.preimage
        return replace(swap, lockups=(*lockups.values(),), preimage=preimage, trouble=trouble)

    def _step(self, turn: Turn, swap: Swap, event: object) -> Swap:
        facts = facts_of(turn.txn, swap, turn.now, self._policy)
        step = self.machine.advance(swap, event, facts)
        if swap.offer and facts.median_time >= swap.offer.contract.locktime:
            REFUND_TIMES.delete(turn.txn, refund_key(swap))
        if step.state != turn.state:
            turn.become(step.state)
        for command in step.commands:
            self._carry_out(turn, step.state, command)
        return step.state

    def _carry_out(self, turn: Turn, swap: Swap, command: do.Command) -> None:
        match command:
            case Look():
                LOOKING.put(turn.txn, swap.id)
                turn.effect(command)
            case Effect():
                turn.effect(command)
            case do.WatchScript():
                contracts.watch(turn, swap.deal.script, is_ours=swap.is_pay)
                SWAP_NAMES.put(turn.txn, by_script(swap.deal.script), swap.id)
                name = by_hash(swap.deal.contract.payment_hash, swap.is_pay)
                SWAP_NAMES.put(turn.txn, name, swap.id)
                if swap.is_pay:
                    REFUND_TIMES.put(turn.txn, refund_key(swap), turn.address)
            case do.SetWake(delay):
                turn.set_timer(_WAKE, delay, Wake())
            case do.KeepFunded(coin):
                booking.keep_funded(turn, swap, coin)
            case do.SpendHome(id, coins):
                booking.spend_home(turn, swap, id, coins, self._policy)
            case do.RecoverInRound(id, lockup):
                booking.recover(turn, swap, id, lockup)
            case do.StartExit(coin):
                booking.start_exit(turn, swap, coin)
            case do.PublishSpend(transfer):
                turn.tell(transfer, PublishNow())
            case do.CallOff(transfer):
                turn.tell(transfer, Outspent(Problem(Cause.INPUTS_GONE, "its lockup is spent")))
            case do.Forget(lockup):
                booking.forget(turn, swap, lockup)
            case do.Park(waiting_for):
                ledger.park(turn, swap.operation, waiting_for, swap.trouble)
            case do.Succeed():
                booking.succeed(turn, swap)
            case do.Fail(problem, refund):
                booking.fail(turn, swap, problem, refund)
            case do.Credit(id, gross):
                booking.credit(turn, swap, id, gross)
            case do.Warn(problem):
                ledger.warn(turn, problem, tuple(each.outpoint for each in swap.lockups))
            case do.Close():
                if swap.offer:
                    contracts.unwatch(turn, swap.offer.script)
                    REFUND_TIMES.delete(turn.txn, refund_key(swap))
                turn.retire(swap)
                CLOSED_SWAPS.put(turn.txn, swap.id, swap)
            case _:
                assert_never(command)


class Paying(SwapActor):
    kind = PAYING
    machine = paying.MACHINE


class Receiving(SwapActor):
    kind = RECEIVING
    machine = receiving.MACHINE


def _is_news(turn: Turn, swap: Swap, outpoint: str, row: object) -> bool:
    """The receiver repeats its news at each poll."""
    known = next((each for each in swap.lockups if each.outpoint == outpoint), None)
    return not (known and (known.listed == row or need_custom(turn.txn, known.outpoint).spent_by))


def _amended(swap: Swap, field: str, value: str, /, **changes: Any) -> Swap:
    lockups = (replace(it, **changes) if getattr(it, field) == value else it for it in swap.lockups)
    return replace(swap, lockups=tuple(lockups))
