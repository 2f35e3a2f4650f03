"""Making, cancelling and refunding invoices."""

from __future__ import annotations

import contextlib
import json
import logging
import re
from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from arknode.api import inputs, payees
from arknode.api.guard import guarded
from arknode.api.inputs import Amount
from arknode.api.invoice_reader import InvoiceReader
from arknode.api.invoice_views import Invoice
from arknode.api.lightning import Lightning
from arknode.api.operation import Operation
from arknode.api.routing import Routing
from arknode.engine.link import Link
from arknode.messages.codec import Record
from arknode.messages.errors import ArknodeError, InvalidInput, Refused, Unreachable
from arknode.messages.invoices import (
    INVOICES,
    CancelInvoice,
    CreateInvoice,
    RefundInvoice,
    SetMetadata,
    invoice_address,
)
from arknode.messages.invoices import Invoice as Stored
from arknode.messages.lightning import Receive
from arknode.messages.pay import Planned
from arknode.messages.wallet import Submit
from arknode.protocol import bolt11
from arknode.protocol.text import shown
from arknode.protocol.uri import lightning_way, parse_destination
from arknode.storage.lightning import SOLVERS

log = logging.getLogger("arknode")

MAX_METADATA_BYTES = 4_096
MAX_METADATA_DEPTH = 16
_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3_600, "d": 86_400}
KEYS_UNKNOWN = ("reconciling", "scan_incomplete")
"""Refusals that a scan under way will end."""
_LONGEST = 3_650 * _SECONDS["d"]


class Invoices(InvoiceReader):
    """Each change is on disk before its call returns, and is an event."""

    _wallet: Routing

    @guarded
    def create(
        self,
        amount: Amount,
        *,
        key: str | None = None,
        label: str | None = None,
        expires: int | float | str | timedelta | None = None,
        metadata: Mapping[str, Any] | None = None,
        onchain: bool | None = None,
        lightning: bool | None = None,
    ) -> Invoice:
        """Ask for an amount. A repeat under one `key` gives the same invoice, as it stands.

        `expires` is seconds from now, or text such as "15m". The payer sees `label`, and never
        `metadata`. Unless `onchain` says, it offers an on-chain address if a restore would find it.
        Unless `lightning` says, it offers that if a solver gives an invoice; a repeat renews one.
        """
        request = creation(amount, key, label, expires, metadata, onchain)
        try:
            made = self._ask(INVOICES, request)
        except ArknodeError as error:
            if error.code not in KEYS_UNKNOWN:
                raise
            self._wallet._need_keys_scanned()
            made = self._ask(INVOICES, request)
        if seeks_lightning(self._link, lightning):
            return self._with_lightning(made, bool(lightning))
        return made

    @guarded
    def renew_lightning(self, id: str) -> Invoice:
        """Offer Lightning for what is due. A Lightning invoice lasts about half an hour."""
        return self._with_lightning(self.get(id), required=True)

    def _with_lightning(self, invoice: Invoice, required: bool) -> Invoice:
        if not invoice.due:
            return invoice
        request = Receive(invoice.due, label=invoice.label, address=invoice.address)
        try:
            Lightning(self._wallet)._quoted(request)
        except (Refused, Unreachable) as error:
            if required:
                raise
            log.warning("invoice %s offers no Lightning: %s", invoice.id, error.message)
        return self.get(invoice.id)

    @guarded
    def cancel(self, id: str) -> Invoice:
        """Withdraw one that is not paid in full. Whatever it is paid can still be refunded."""
        return self._ask(self._actor(id), CancelInvoice())

    @guarded
    def set_metadata(self, id: str, metadata: Mapping[str, Any]) -> Invoice:
        """Replace its metadata."""
        return self._ask(self._actor(id), SetMetadata(_json(metadata)))

    @guarded
    def refund(
        self,
        id: str,
        to: str,
        amount: Amount | None = None,
        *,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Pay back an amount, or all that is `refundable`, to any address or URI, as `pay` does.

        A repeat under one `key` pays nothing. The default is `refund-ID`, so a second refund of
        the same invoice needs a key of its own.
        """
        invoice, key = self.get(id), refund_key(id) if key is None else key
        actor = invoice_address(invoice.id)
        whole = amount is None and not self._names_amount(to)
        if whole:  # The invoice has the last word, but a swap must be quoted for the right amount.
            earlier = (each.amount for each in reversed(invoice.refunds) if each.key == key)
            amount = next(earlier, invoice.refundable) or 1

        def send(submit: Submit) -> Planned:
            return self._wallet._ask(actor, RefundInvoice(submit, whole), Planned)

        return self._wallet._pay(to, amount, key, label, max_fee, dry_run, send)

    def _names_amount(self, to: str) -> bool:
        with inputs.parsing():
            way = lightning_way(to) if isinstance(to, str) else None
        if way:
            return way.amount is not None or ("@" not in way.text and bolt11.is_invoice(way.text))
        with self._link.store.read() as view:
            found = payees.parsed(view, self._link.now(view), partial(parse_destination, to))
        return found.amount is not None

    def _actor(self, id: str) -> str:
        return invoice_address(self.get(id).id)

    def _ask(self, to: str, message: Record) -> Invoice:
        stored = self._wallet._ask(to, message, Stored)
        with self._link.store.read() as view:
            return Invoice.of(view, stored)


def creation(
    amount: Amount,
    key: str | None,
    label: str | None,
    expires: int | float | str | timedelta | None,
    metadata: Mapping[str, Any] | None,
    onchain: bool | None,
) -> CreateInvoice:
    key, label = inputs.key(key), inputs.text(label, "a label")
    lifetime = None if expires is None else _lifetime(expires)
    text = "{}" if metadata is None else _json(metadata)
    offered = None if onchain is None else bool(onchain)
    return CreateInvoice(inputs.sats(amount), key, label, lifetime, text, offered)


def seeks_lightning(link: Link, wanted: bool | None) -> bool:
    """Unless the caller says, it does if there is a solver to ask."""
    return not link.holds(SOLVERS.is_empty) if wanted is None else bool(wanted)


def refund_key(id: str) -> str:
    return f"refund-{id}"


def _lifetime(expires: object) -> int:
    seconds = 0.0
    if isinstance(expires, timedelta):
        seconds = expires.total_seconds()
    elif isinstance(expires, int | float) and not isinstance(expires, bool):
        seconds = expires
    elif isinstance(expires, str) and (
        found := re.fullmatch("([0-9]{1,12}) ?([smhd]?)", expires.strip().lower())
    ):
        seconds = int(found[1]) * _SECONDS[found[2]]
    if not 1 <= seconds <= _LONGEST:
        message = "an invoice expires after 1 second to 10 years, written as 900, 15m, 2h or 7d"
        raise InvalidInput(f"{message}, not {shown(expires)}")
    return int(seconds)


def _json(metadata: object) -> str:
    """Its one spelling. What would not read back as it was given is refused."""
    with contextlib.suppress(TypeError, ValueError, RecursionError):
        if isinstance(metadata, Mapping):
            text = json.dumps(
                dict(metadata),
                ensure_ascii=False,
                allow_nan=False,
                sort_keys=True,
                separators=(",", ":"),
            )
            if len(text.encode()) <= MAX_METADATA_BYTES and _is_plain(metadata, MAX_METADATA_DEPTH):
                return text
    limits = f"{MAX_METADATA_BYTES} bytes and {MAX_METADATA_DEPTH} levels"
    raise InvalidInput(f"metadata is a JSON object with text keys, of at most {limits}")


def _is_plain(value: object, depth: int) -> bool:
    if isinstance(value, Mapping):
        return all(isinstance(key, str) for key in value) and _is_plain([*value.values()], depth)
    if isinstance(value, list | tuple):
        return depth > 0 and all(_is_plain(item, depth - 1) for item in value)
    return True
