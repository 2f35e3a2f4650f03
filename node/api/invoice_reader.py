"""Reading invoices, which needs no running node."""

from __future__ import annotations

import builtins
import heapq
import re
from itertools import islice

from arknode.api import inputs
from arknode.api.guard import guarded
from arknode.api.invoice_views import Invoice
from arknode.api.namespace import Namespace
from arknode.messages.errors import InvalidInput, NotFound, Timeout
from arknode.messages.invoices import Invoice as Stored
from arknode.messages.invoices import InvoiceStatus
from arknode.protocol.text import shown
from arknode.storage.invoices import BY_STATUS, INVOICE_KEYS, find_invoice, need_invoice
from arknode.storage.txn import View, ordinal


class InvoiceReader(Namespace):
    @guarded
    def get(self, id: str | None = None, *, key: str | None = None) -> Invoice:
        """By its id, or by the key that it was created under."""
        if (id is None) == (key is None):
            raise InvalidInput("name an invoice by its id or by its key")
        now = self._unattended_time()
        with self._link.store.read() as view:
            if key is not None and not (id := INVOICE_KEYS.get(view, inputs.key(key))):
                raise NotFound(f"no invoice has the key {shown(key, 80)}")
            return _seen(view, _named(view, id), now)

    @guarded
    def list(
        self,
        *,
        status: InvoiceStatus | str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> builtins.list[Invoice]:
        """Newest first. For the next page, pass the last invoice's `cursor` as `before`."""
        if status not in (None, *InvoiceStatus):
            choices = ", ".join(InvoiceStatus)
            raise InvalidInput(f"{shown(status)} is no status; use one of: {choices}")
        if (limit is not None and limit < 0) or (before is not None and before < 0):
            raise InvalidInput("limit and before cannot be negative")
        now, start = self._unattended_time(), "" if before is None else ordinal(before)
        may_lapse = bool(now) and status == InvoiceStatus.EXPIRED
        stored = (s for s in InvoiceStatus if status in (None, s) or (may_lapse and s.is_waiting))
        with self._link.store.read() as view:
            indexes = (BY_STATUS.items(view, f"{each} ", start, reverse=True) for each in stored)
            rows = heapq.merge(*indexes, key=lambda row: row[0].partition(" ")[2], reverse=True)
            found = (_seen(view, need_invoice(view, id), now) for _, id in rows)
            return [*islice((each for each in found if status in (None, each.status)), limit)]

    @guarded
    def wait(self, id: str, timeout: float | None = None, *, settled: bool = False) -> Invoice:
        """Until it is paid in full, expired or cancelled. Raises `Timeout`.

        With `settled`, one that is paid is waited for until its amount is settled too.
        """
        it = self.get(id)

        def has_ended(view: View) -> bool:
            nonlocal it
            it = Invoice.of(view, _named(view, id))
            is_unsettled = settled and it.status.is_paid and it.settled < it.amount
            return not (it.status.is_waiting or is_unsettled)

        if not self._link.wait(has_ended, timeout):
            unsettled = ", and not settled" if it.status.is_paid else ""
            raise Timeout(f"invoice {id} is still {it.status}{unsettled}")
        return it

    def _unattended_time(self) -> float:
        """The time, if no node is there to expire invoices. One that is asks the servers first."""
        return 0 if self._link.is_running() else self._link.now()


def _named(view: View, id: object) -> Stored:
    is_id = isinstance(id, str) and re.fullmatch("[0-9a-f]{16}", id)
    if (invoice := find_invoice(view, str(id)) if is_id else None) is None:
        raise NotFound(f"no invoice has the id {shown(id, 80)}")
    return invoice


def _seen(view: View, it: Stored, now: float) -> Invoice:
    return Invoice.of(view, it, overdue=it.expires_at is not None and int(now) > it.expires_at)
