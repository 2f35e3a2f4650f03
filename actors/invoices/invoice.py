"""The actor around one invoice. It owns the invoice's addresses, so it hears of their receipts."""

from __future__ import annotations

from arknode.actors.books import addresses, ledger
from arknode.actors.flow import Rank
from arknode.actors.invoices.machine import MACHINE, Announce, check_refund
from arknode.actors.rules.invoicing import tally
from arknode.actors.runtime.actor import DurableActor
from arknode.actors.runtime.turn import Turn
from arknode.messages.actions import Event, OperationEnded, Status
from arknode.messages.codec import Record
from arknode.messages.errors import KeyConflict, NotFound
from arknode.messages.frozen import replace
from arknode.messages.invoices import INVOICE, Invoice, Refund, RefundInvoice
from arknode.messages.pay import PAYER, Pay, Planned
from arknode.storage.actions import KEYS
from arknode.storage.invoices import BY_STATUS, refunds_of, status_key


class InvoiceActor(DurableActor):
    kind = INVOICE
    rank = Rank.ACCOUNT

    @classmethod
    def label(cls, state: Record | None) -> str:
        return MACHINE.label(state) if isinstance(state, Invoice) else "-"

    def receive(self, turn: Turn, message: Record) -> Record:
        if isinstance(message, Invoice):
            for address in filter(None, (message.address, message.onchain_address)):
                addresses.take_ownership(turn, address)
            return _store(turn, None, message, (Announce("created"),))
        if (invoice := turn.state_as(Invoice)) is None:
            raise NotFound(f"no invoice has the id {turn.key!r}")
        if isinstance(message, RefundInvoice):
            return _refund(turn, invoice, message)
        return _advance(turn, invoice, message, _refunded(turn, invoice))


def _advance(turn: Turn, invoice: Invoice, event: object, refunded: int) -> Invoice:
    step = MACHINE.advance(invoice, event, refunded)
    return _store(turn, invoice, step.state, step.commands)


def _refunded(turn: Turn, invoice: Invoice) -> int:
    return sum(refund.amount for refund, _ in refunds_of(turn.txn, invoice))


def _store(turn: Turn, old: Invoice | None, new: Invoice, news: tuple[Announce, ...]) -> Invoice:
    if new != old:
        turn.become(new)
        if old:
            BY_STATUS.delete(turn.txn, status_key(old))
        BY_STATUS.put(turn.txn, status_key(new), new.id)
    sums, asked = tally(new), new.request
    for each in news:
        amount = sums.paid if each.amount is None else each.amount
        event = Event(0, f"invoice_{each.change}", 0, each.operation, amount, asked.label)
        event = replace(event, key=asked.key, address=new.address, invoice=new.id)
        ledger.emit(turn, replace(event, paid_at=sums.paid_at or 0))
    return new


def _refund(turn: Turn, invoice: Invoice, message: RefundInvoice) -> Planned:
    """The payment and its note in the invoice are one commit, so no two can pass the limit."""
    submit, refunded = message.submit, _refunded(turn, invoice)
    pay = submit.request
    assert isinstance(pay, Pay)
    (payee,) = pay.payees
    earlier = next((it for it in reversed(invoice.refunds) if it.key == submit.key), None)
    if message.whole:
        amount = earlier.amount if earlier and earlier.whole else tally(invoice).paid - refunded
    else:
        amount = next(way.amount for way in (payee.ark, payee.onchain, payee.lightning) if way)
    ark, onchain = (way and replace(way, amount=amount) for way in (payee.ark, payee.onchain))
    # A swap is quoted for the amount that came with it, and for no other.
    lightning = payee.lightning if payee.lightning and payee.lightning.amount == amount else None
    pay = replace(pay, payees=(replace(payee, ark=ark, onchain=onchain, lightning=lightning),))
    binding = KEYS.get(turn.txn, submit.key)
    if binding and not (
        earlier and (earlier.operation, earlier.whole) == (binding.action, message.whole)
    ):
        owner = f"a different request, operation {binding.action}"
        raise KeyConflict(f"the key {submit.key!r} belongs to {owner}")
    if known := ledger.bound_to(turn.txn, submit.key, pay):
        return Planned(known)
    check_refund(invoice, amount, refunded)
    submit = replace(submit, request=pay, label=submit.label or invoice.request.label)
    planned = turn.call_for(PAYER, submit, Planned)
    if not submit.dry_run:
        action = planned.action
        _advance(turn, invoice, Refund(submit.key, action.id, amount, message.whole), refunded)
        if action.status is Status.PENDING:
            ledger.notify_at_end(turn, action.id)
        else:
            turn.tell(turn.address, OperationEnded.of(action))
    return planned
