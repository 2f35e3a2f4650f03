"""Makes invoices, and tells each when its deadline has passed. One timer serves them all."""

from __future__ import annotations

from itertools import islice, takewhile

from arknode.actors.books import addresses
from arknode.actors.books.holdings import receipt_id
from arknode.actors.flow import PolicyActor, Rank
from arknode.actors.policy import Policy
from arknode.actors.runtime.actor import Unexpected
from arknode.actors.runtime.retry import backoff
from arknode.actors.runtime.turn import Turn
from arknode.messages.codec import Record
from arknode.messages.coins import Purpose
from arknode.messages.errors import InvalidInput, KeyConflict
from arknode.messages.invoices import (
    INVOICES,
    CreateInvoice,
    DeadlinePassed,
    DeadlinesDue,
    Expiring,
    Invoice,
    LastLook,
    LastLooked,
    SeenInTime,
    invoice_address,
)
from arknode.messages.receiver import RECEIVER, CatchUp
from arknode.messages.runtime import EffectFailed, Started
from arknode.messages.scanner import SCANNER, LookNow
from arknode.storage.actions import next_number
from arknode.storage.invoices import DEADLINES, INVOICE_KEYS, deadline_key, need_invoice
from arknode.storage.scanner import owe
from arknode.storage.txn import View, ordinal
from arknode.storage.wallet import TERMS

PER_LOOK = 100
RETRY = backoff(0.25, 30)
PATIENCE = 16
"""Looks, over five minutes or so. An invoice then expires, and a timely payment still pays it."""
QUICK_TRIES = 3
_TIMER = "deadline"


class Registry(PolicyActor):
    kind = INVOICES
    rank = Rank.REGISTRY
    singleton = True

    @classmethod
    def label(cls, state: Record | None) -> str:
        return "Idle" if state in (None, Expiring()) else "Looking"

    def receive(self, turn: Turn, message: Record) -> Record | None:
        state = turn.state_as(Expiring) or Expiring()
        match message:
            case CreateInvoice():
                return _create(turn, state, message, self._policy)
            case DeadlinesDue():
                if not state.looking:  # A sync can ask just as the timer does.
                    _look(turn, state.tries)
            case LastLooked():
                _looked(turn, state, message)
            case EffectFailed(LastLook(ids)):
                _looked(turn, state, LastLooked(ids, ids), answered=False)
            case Started():
                pass
            case _:
                raise Unexpected(message)
        return None


def is_quiet(state: Record | None) -> bool:
    return not (isinstance(state, Expiring) and (state.looking or 0 < state.tries <= QUICK_TRIES))


def _create(turn: Turn, state: Expiring, request: CreateInvoice, policy: Policy) -> Invoice:
    txn, key = turn.txn, request.key
    if known := key and INVOICE_KEYS.get(txn, key):
        if (invoice := need_invoice(txn, known)).request != request:
            raise KeyConflict(f"the key {key!r} belongs to a different invoice, {known}")
        return invoice
    purpose = _onchain_purpose(txn, request, policy)
    ark = addresses.issue(turn, Purpose.VTXO, request.label, request.amount)
    onchain = addresses.issue(turn, purpose, request.label, request.amount) if purpose else ""
    id, seq = turn.fresh_id(), next_number(txn, "invoice")
    invoice = Invoice(id, seq, request, int(turn.now), ark, onchain, request.metadata)
    if key:
        INVOICE_KEYS.put(txn, key, id)
    if invoice.expires_at:
        DEADLINES.put(txn, deadline := deadline_key(invoice), id)
        is_timed = turn.has_timer(_TIMER) and DEADLINES.first_key(txn) != deadline
        if state == Expiring() and not is_timed:
            _await_next(turn)
    return turn.call_for(invoice_address(id), invoice, Invoice)


def _onchain_purpose(view: View, request: CreateInvoice, policy: Policy) -> Purpose | None:
    """A restore asks the explorer about only so many unpaid addresses, and none is ever reused."""
    terms = TERMS.need(view)
    if request.onchain and request.amount < terms.dust:
        message = f"under {terms.dust} sat cannot be paid on chain"
        raise InvalidInput(message, "invalid_amount")
    if request.onchain is False or request.amount < terms.dust:
        return None
    fits = terms.min_utxo <= request.amount and (
        terms.max_utxo is None or request.amount <= terms.max_utxo
    )
    purpose = Purpose.BOARDING if policy.auto_board and fits else Purpose.ONCHAIN
    is_found = addresses.next_gap(view, purpose) <= policy.noted_gap
    return purpose if request.onchain or is_found else None


def _await_next(turn: Turn) -> None:
    if first := DEADLINES.first_key(turn.txn):
        last_second = int(first.partition(" ")[0], 16)
        turn.set_timer(_TIMER, max(0, last_second + 1 - turn.now), DeadlinesDue())


def _look(turn: Turn, tries: int) -> None:
    """A node that has been off or deaf must not call an invoice expired that was paid."""
    due = takewhile(lambda row: row[0] < ordinal(turn.now), DEADLINES.items(turn.txn))
    if ids := tuple(id for _, id in islice(due, PER_LOOK)):
        turn.become(Expiring(looking=True, tries=tries))
        turn.effect(LastLook(ids))
    else:
        turn.become(Expiring())
        _await_next(turn)


def _looked(turn: Turn, state: Expiring, found: LastLooked, answered: bool = True) -> None:
    for id, output in found.unbooked:
        turn.tell(invoice_address(id), SeenInTime(receipt_id(output.outpoint)))
        owe(turn.txn, [output.script])
    in_doubt = found.in_doubt if state.tries < PATIENCE else ()
    for id in found.ids:
        if id not in in_doubt:
            DEADLINES.delete(turn.txn, deadline_key(need_invoice(turn.txn, id)))
            # By mail, so that it comes after the news of any receipt that the look found booked.
            turn.tell(invoice_address(id), DeadlinePassed())
    if not in_doubt:
        _look(turn, state.tries if found.in_doubt else 0)
        return
    # At the first try, the news is most likely on its way. Each later one may have found more.
    if answered and state.tries:
        turn.tell(RECEIVER, CatchUp())
        turn.tell(SCANNER, LookNow())
    turn.become(Expiring(tries=state.tries + 1))
    turn.set_timer(_TIMER, RETRY.delay(state.tries + 1), DeadlinesDue())
