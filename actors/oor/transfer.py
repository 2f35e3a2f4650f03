"""One out-of-round transfer: the actor that reads its machine's facts, and does what it says."""

from __future__ import annotations

from typing import assert_never

from arknode.actors.books import holdings, ledger
from arknode.actors.books.ancestry import put_provenance
from arknode.actors.books.stranded import is_tiny
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.oor import commands as do
from arknode.actors.oor import plans, publishing
from arknode.actors.oor.machine import MACHINE
from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import exits_for_expiry, is_wanted_back
from arknode.actors.rules.selection import note_refusal
from arknode.actors.rules.worth import at_stake
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.coins import UnilateralExit
from arknode.messages.errors import KeyConflict
from arknode.messages.frozen import replace
from arknode.messages.recovery import RECOVERY, MarkSpent
from arknode.messages.runtime import Effect, Problem
from arknode.messages.transfer import (
    Completed,
    Failed,
    Finalizing,
    Outcome,
    RetryNow,
    Session,
    Signed,
    Watched,
)
from arknode.messages.vtxo import SpendCompleted
from arknode.messages.wallet import WALLET
from arknode.protocol.errors import ProtocolError
from arknode.protocol.outpoint import Outpoint
from arknode.storage.backup import INHERITED
from arknode.storage.coins import VTXOS
from arknode.storage.exits import JOBS, has_exited
from arknode.storage.transfers import ENDED_TRANSFERS
from arknode.storage.wallet import TERMS

_RETRY = "retry"


class TransferActor(PolicyActor):
    kind = "transfer"
    rank = Rank.TRANSFER
    supervisor = WALLET

    @classmethod
    def label(cls, state: Record | None) -> str:
        return MACHINE.label(state) if isinstance(state, Session) else "-"

    def receive(self, turn: Turn, message: Record) -> None:
        session = turn.state_as(Session)
        if isinstance(message, Session):
            _open(turn, session, message, self._policy)
        elif session is None:
            return  # It has ended, and this comes late.
        elif isinstance(message, Signed | Outcome):
            try:
                with turn.atomic():
                    _step(turn, session, message, self._policy)
            except ProtocolError as error:
                _step(turn, session, do.AncestryRefused(Problem.of(error)), self._policy)
        else:
            with ledger.refusing():
                _step(turn, session, message, self._policy)


def _open(turn: Turn, known: Session | None, new: Session, policy: Policy) -> None:
    if known and known.action != new.action:
        raise KeyConflict(f"transfer {turn.key} already belongs to operation {known.action}")
    if not known:
        ENDED_TRANSFERS.delete(turn.txn, turn.key)
        ledger.claim(turn, _outputs(turn, new))
        _step(turn, new, do.Opened(), policy)


def _step(turn: Turn, session: Session, event: object, policy: Policy) -> None:
    step = MACHINE.advance(session, event, _facts(turn, session, policy))
    for command in step.commands:
        _carry_out(turn, session, command, policy)
    if isinstance(step.state.phase, Completed | Failed):
        ledger.unclaim(turn, _outputs(turn, session))
        if isinstance(session.phase, Finalizing) and session.phase.retries:
            publishing.unwatch(turn, session.plan)
        turn.retire(step.state)
        ENDED_TRANSFERS.put(turn.txn, turn.key, step.state)
    elif step.state != turn.state:
        turn.become(step.state)


def _facts(turn: Turn, session: Session, policy: Policy) -> do.Facts:
    txn, plan = turn.txn, session.plan
    request = ledger.get(txn, session.action).request
    amounts = {coin.outpoint: coin.amount for coin in plan.inputs}
    amounts |= {coin.outpoint: coin.amount for coin in plan.leaves}
    held = [coin for each in plan.inputs if (coin := VTXOS.get(txn, each.outpoint))]
    leaving = [isinstance(coin.state, UnilateralExit) for coin in held]
    overdue = [coin for coin in held if is_wanted_back(coin, int(turn.now), policy)]
    return do.Facts(
        turn.key,
        TERMS.need(txn),
        request.watcher(turn.key) if isinstance(request, Watched) else session.watcher,
        inherited=INHERITED.has(txn, session.action),
        retry_set=turn.has_timer(_RETRY),
        held=tuple(coin.vtxo.outpoint for coin in held),
        exited=tuple(at for at in amounts if has_exited(txn, at)),
        exiting=any(JOBS.has(txn, at) for at in amounts),
        tiny=all(is_tiny(txn, amount) for amount in amounts.values()),
        overdue=bool(overdue),
        deserted=any(leaving) and (not all(leaving) or any(map(exits_for_expiry, held))),
        lapsing=any(coin.exit_barred and at_stake(txn, coin.vtxo, policy) for coin in overdue),
        too_late=0 < session.not_after < turn.now,
    )


def _carry_out(turn: Turn, session: Session, command: do.Command, policy: Policy) -> None:
    txn, id = turn.txn, session.action
    match command:
        case Effect():
            turn.effect(command)
        case do.Tell(to, message):
            turn.tell(to, message)
        case do.Ask(to, message):
            turn.ask(to, message, id)
        case do.TellCoins(outpoints, event, whole):
            ledger.relay(turn, outpoints, event, whole)
        case do.NoteRefusal(outpoints):
            note_refusal(turn, outpoints)
        case do.SetRetry(delay):
            if delay is None:
                turn.cancel_timer(_RETRY)
            else:
                turn.set_timer(_RETRY, delay, RetryNow())
        case do.StoreTransactions(ark_tx, checkpoints):
            put_provenance(txn, plans.provenance(txn, session.plan, ark_tx, checkpoints))
        case do.StoreProvenance(provenance):
            put_provenance(txn, provenance)
        case do.Advance(stage):
            ledger.advance(turn, id, stage)
        case do.Park(waiting_for, problem):
            ledger.park(turn, id, waiting_for, problem)
        case do.Settle(finish):
            gained = _settle(turn, session)
            if finish:
                ledger.finish(turn, replace(ledger.get(txn, id), amount=gained))
        case do.Fail(problem, void):
            ledger.fail(turn, ledger.get(txn, id), problem, signatures_void=void)
        case do.WatchChain(checkpoints):
            publishing.watch(turn, session.plan, checkpoints)
        case do.PublishPayment():
            publishing.publish(turn, session.plan, id, policy)
        case do.WarnUnpublished(why):
            publishing.warn_unpublished(turn, why)
        case do.HandBack():
            ledger.hand_back(turn, id)
        case do.HandOver(owner):
            ledger.record(turn, replace(ledger.get(txn, id), owner=owner))
        case _:
            assert_never(command)


def _settle(turn: Turn, session: Session) -> int:
    """Returns what the balance has gained, less any receipt, which is booked by itself."""
    plan = session.plan
    # An input that an exit swept meanwhile is in the books already.
    gained = -sum(coin.amount for coin in plan.inputs if VTXOS.has(turn.txn, coin.outpoint))
    ledger.relay(turn, (coin.outpoint for coin in plan.inputs), SpendCompleted(turn.key))
    for coin in plan.leaves:
        turn.call(RECOVERY, MarkSpent(coin.outpoint, turn.key))
    for outpoint, output in zip(_outputs(turn, session), plan.outputs, strict=True):
        # We may hear of a payment to ourselves days after it went through.
        paid_at = ledger.get(turn.txn, session.action).created_at if output.payment else 0
        if holdings.take(turn, outpoint, output, paid_at=paid_at) and not output.payment:
            gained += output.amount
    return gained


def _outputs(turn: Turn, session: Session) -> list[Outpoint]:
    return [Outpoint.of(turn.key, vout) for vout in range(len(session.plan.outputs))]
