"""One invoice, as a pure machine. No phase is an end: money can always come, or be taken back."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.actors.machine import Machine, Step
from arknode.actors.rules.invoicing import status_of, tally
from arknode.messages.actions import Finality, OperationEnded, Status
from arknode.messages.errors import Refused
from arknode.messages.frozen import replace
from arknode.messages.invoices import (
    INVOICE,
    CancelInvoice,
    DeadlinePassed,
    Invoice,
    InvoiceStatus,
    Refund,
    SeenInTime,
    SetMetadata,
)
from arknode.messages.receipts import ReceiptChanged


class Waiting:
    pass


class Paid:
    pass


class Expired:
    pass


class Cancelled:
    pass


@dataclass(frozen=True, slots=True)
class Announce:
    """Emit the event `invoice_CHANGE`."""

    change: str
    operation: str = ""
    amount: int | None = None
    """A refund's. Any other event has what is paid so far."""


def _phase_of(invoice: Invoice) -> object:
    if invoice.status.is_waiting:
        return Waiting()
    if invoice.status.is_paid:
        return Paid()
    return Expired() if invoice.status is InvoiceStatus.EXPIRED else Cancelled()


Next = Step[Invoice, Announce]
MACHINE = Machine[Invoice, int, Announce](
    INVOICE,
    "Invoice",
    {
        Waiting: ("waiting", "It is open or underpaid"),
        Paid: ("paid", "It is paid, overpaid or paid late"),
        Expired: ("expired", "Too little was paid by its deadline"),
        Cancelled: ("cancelled", "It was withdrawn. What is paid to it can be refunded"),
    },
    starts=Waiting,
    ends=Cancelled,
    phase_of=_phase_of,
)
"""Its one fact is the sum of the refunds that have paid, or still may."""
_ANY = Waiting | Paid | Expired | Cancelled
_TAKEN_BACK = "a payment is taken back"


@MACHINE.on(Waiting, ReceiptChanged, to={Paid: "paid in full", Expired: _TAKEN_BACK})
@MACHINE.on(Paid, ReceiptChanged, to={Waiting: _TAKEN_BACK, Expired: _TAKEN_BACK})
@MACHINE.on(Expired, ReceiptChanged, to={Paid: "paid in full", Waiting: "a timely payment is seen"})
@MACHINE.on(Cancelled, ReceiptChanged)
def _receipt_changed(invoice: Invoice, receipt: ReceiptChanged, refunded: int) -> Next:
    receipts = {each.id: each for each in invoice.receipts} | {receipt.id: receipt}
    if receipt.finality is Finality.LOST or receipt.status in (Status.FAILED, Status.CANCELLED):
        del receipts[receipt.id]
    return _judged(invoice, replace(invoice, receipts=tuple(receipts.values())), receipt.id)


@MACHINE.on(Waiting, DeadlinePassed, to={Expired: "its deadline"})
@MACHINE.on(Paid | Expired | Cancelled, DeadlinePassed)
def _deadline_passed(invoice: Invoice, _: DeadlinePassed, refunded: int) -> Next:
    return _judged(invoice, replace(invoice, overdue=True))


@MACHINE.on(Waiting | Paid | Cancelled, SeenInTime)
def _seen_in_time(invoice: Invoice, seen: SeenInTime, refunded: int) -> Next:
    in_time = tuple(dict.fromkeys((*invoice.in_time, seen.receipt)))
    return _judged(invoice, replace(invoice, in_time=in_time), seen.receipt)


MACHINE.ignore(SeenInTime)


@MACHINE.on(Waiting | Expired, CancelInvoice, to={Cancelled: "cancelled"})
@MACHINE.on(Cancelled, CancelInvoice)
def _cancel(invoice: Invoice, _: CancelInvoice, refunded: int) -> Next:
    return _judged(invoice, replace(invoice, status=InvoiceStatus.CANCELLED))


@MACHINE.on(Paid, CancelInvoice)
def _too_late(invoice: Invoice, _: CancelInvoice, refunded: int) -> Next:
    raise Refused(f"invoice {invoice.id} is paid, too late to cancel: refund it", "too_late")


@MACHINE.on(_ANY, SetMetadata)
def _set_metadata(invoice: Invoice, message: SetMetadata, refunded: int) -> Next:
    changed = replace(invoice, metadata=message.metadata)
    return Step(changed, () if changed == invoice else (Announce("updated"),))


@MACHINE.on(_ANY, Refund)
def _refund(invoice: Invoice, refund: Refund, refunded: int) -> Next:
    check_refund(invoice, refund.amount, refunded)
    started = Announce("refunding", refund.operation, -refund.amount)
    return Step(replace(invoice, refunds=(*invoice.refunds, refund)), (started,))


@MACHINE.on(_ANY, OperationEnded)
def _refund_ended(invoice: Invoice, ended: OperationEnded, refunded: int) -> Next:
    change = "refunded" if ended.status is Status.SUCCESSFUL else "refund_failed"
    amount = sum(each.amount for each in invoice.refunds if each.operation == ended.id)
    return Step(invoice, (Announce(change, ended.id, -amount),))


def check_refund(invoice: Invoice, amount: int, refunded: int) -> None:
    paid = tally(invoice).paid
    if not 0 < amount <= paid - refunded:
        left = f"at most {paid - refunded} sat" if paid > refunded else "nothing"
        message = f"invoice {invoice.id} was paid {paid} sat, and {refunded} sat went back"
        raise Refused(f"{message}: {left} can be refunded", "refund_too_large")


def _judged(old: Invoice, new: Invoice, receipt: str = "") -> Next:
    new = replace(new, status=status_of(new))
    before, after, changes = tally(old), tally(new), []
    settles = new.status.is_paid and before.settled < new.request.amount <= after.settled
    if new.status is not old.status:
        changes.append(new.status.value)
    if settles:
        changes.append("settled")
    if before != after and not changes:
        changes.append("updated")
    return Step(new, tuple(Announce(change, receipt) for change in changes))
