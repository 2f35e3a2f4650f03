"""The one verb that pays any destination."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from arknode.actors.effects.provenance import trusted_signers
from arknode.actors.rules.selection import payable_signers
from arknode.api import inputs, payees
from arknode.api.errands import Errands
from arknode.api.inputs import Amount
from arknode.api.lightning import Lightning, payment_by
from arknode.api.operation import Operation
from arknode.api.payments import Recipients
from arknode.home import files
from arknode.messages.actions import Payment
from arknode.messages.errors import InvalidInput, KeyConflict, Refused, Unreachable
from arknode.messages.onchain import EstimateFee, FeeEstimated
from arknode.messages.pay import ALREADY_PAID, PAYER, Pay, Payee, Planned, Quotes
from arknode.messages.scanner import SCANNER, LookNow
from arknode.messages.wallet import WALLET, CheckTerms, Submit
from arknode.protocol.recipients import MAX_FILE_SIZE, MAX_RECIPIENTS, parse_recipients
from arknode.protocol.uri import FOR_OTHER_WALLETS, Destination, lightning_way, parse_destination
from arknode.storage.actions import KEYS
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY


class Routing(Errands):
    def pay(
        self,
        to: str | Recipients | os.PathLike[str],
        amount: Amount | None = None,
        *,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Pay any address, URI or Lightning invoice, a list of addresses, or a CSV file's `Path`.

        See its `route`. A repeat under one `key` pays nothing. `max_fee` caps a whole list's fees.
        """

        def send(submit: Submit) -> Planned:
            return self._ask(PAYER, submit, Planned)

        return self._pay(to, amount, key, label, max_fee, dry_run, send)

    def _pay(
        self,
        to: str | Recipients | os.PathLike[str],
        amount: Amount | None,
        key: str | None,
        label: str | None,
        max_fee: Amount | None,
        dry_run: bool,
        send: Callable[[Submit], Planned],
    ) -> Operation:
        cap = None if max_fee is None else inputs.sats(max_fee, "a fee cap", least=0)
        key, label = inputs.key(key), inputs.text(label, "a label")
        if amount is not None and not isinstance(to, str):
            raise InvalidInput("with several recipients, each has its own amount")
        request = Pay(self._payees(to, amount), is_list=not isinstance(to, str))
        submit = Submit(request, key, cap, bool(dry_run), label)
        self._await_reconciling()
        # Quotes take requests to both servers, which neither a repeat nor an Ark payment waits for.
        known = bool(key) and self._link.holds(lambda view: KEYS.has(view, key))
        if known or all(payee.ark and not payee.ark_lapsed for payee in request.payees):
            try:
                return self._routed(send(submit))
            except Refused as refusal:
                is_final = isinstance(refusal, KeyConflict) or refusal.code == ALREADY_PAID
                if is_final or not any(p.onchain or p.lightning for p in request.payees):
                    raise
        first = request.payees[0]
        quotes = self._quotes() if first.onchain or not first.lightning else Quotes()
        if first.lightning:
            quotes = replace(quotes, swap=self._swap_for(first.lightning, first))
        return self._routed(send(replace(submit, request=replace(request, quotes=quotes))))

    def _swap_for(self, invoice: Payment, payee: Payee) -> str:
        """None is needed if there is another way to pay."""
        try:
            return Lightning(self)._quote_paying(invoice)
        except (Refused, Unreachable):
            if payee.onchain or (payee.ark and not payee.ark_lapsed):
                return ""
            raise

    def _routed(self, planned: Planned) -> Operation:
        return Operation(self._link, planned.action, planned.parts)

    def _quotes(self) -> Quotes:
        away, rate = self._catch_up(WALLET, CheckTerms()), None
        if self.balance().onchain:
            self._catch_up(SCANNER, LookNow())
            with contextlib.suppress(Unreachable, Refused):
                rate = self._query(EstimateFee(), FeeEstimated).rate
        if away and rate is None:
            raise away.error(Unreachable)
        return Quotes(rate, operator_answers=away is None)

    def _payees(
        self, to: str | Recipients | os.PathLike[str], amount: Amount | None
    ) -> tuple[Payee, ...]:
        # Outside the snapshot, since a caller's generator may itself read the wallet.
        rows = [] if isinstance(to, str) else _rows(to)
        with self._link.store.read() as view:
            reader = _PayeeReader(view, self._link.now(view))
        if isinstance(to, str):
            return (reader.alone(to, amount),)
        if isinstance(rows, bytes):
            with inputs.parsing():
                found = parse_recipients(rows, reader.network, reader.trusted)
            return tuple(reader.row(r.row, r.destination, r.amount, r.label) for r in found)
        return tuple(reader.row(number, *row) for number, row in enumerate(rows, 1))


def _rows(to: Recipients | os.PathLike[str]) -> bytes | list[Any]:
    if isinstance(to, os.PathLike):
        return files.read(to, MAX_FILE_SIZE)
    rows = inputs.listed(to, "the list", MAX_RECIPIENTS) if isinstance(to, Iterable) else [to]
    if not rows or not all(isinstance(row, tuple | list) and len(row) in (2, 3) for row in rows):
        raise InvalidInput("a list has rows of (address, amount) or (address, amount, label)")
    return rows


class _PayeeReader:
    """An address under a lapsed signer is read too, so that a repeat still finds its key."""

    def __init__(self, view: View, now: float) -> None:
        self.network, self.payable = IDENTITY.need(view).network, payable_signers(view, now)
        self.trusted = list(dict.fromkeys([*self.payable, *sorted(trusted_signers(view))]))

    def destination(self, text: object) -> Destination:
        if not isinstance(text, str):
            raise InvalidInput(f"an address is text, not {type(text).__name__}", "invalid_address")
        with inputs.parsing():
            return parse_destination(text, self.network, self.trusted)

    def alone(self, text: str, amount: Amount | None) -> Payee:
        """Of a URI's ways to pay, one that is not for this wallet gives way to the others."""
        with inputs.parsing():
            way = lightning_way(text)
        try:
            found = None if way and way.is_alone else self.destination(text)
        except InvalidInput as error:
            if not (way and error.code in FOR_OTHER_WALLETS):
                raise
            found = None
        if found is None:
            assert way, "it is one or the other"
            return Payee(None, None, lightning=payment_by(way, amount))
        invoice = None
        with contextlib.suppress(InvalidInput):
            invoice = payment_by(way, amount) if way else None
        return replace(
            self.payee(0, found, invoice.amount if invoice else amount), lightning=invoice
        )

    def row(self, row: int, to: object, amount: Amount | None, label: str | None = "") -> Payee:
        try:
            found = to if isinstance(to, Destination) else self.destination(to)
            return self.payee(row, found, amount, label)
        except InvalidInput as error:
            raise InvalidInput(f"row {row}: {error.message}", error.code) from None

    def payee(
        self, row: int, to: Destination, amount: Amount | None, label: str | None = ""
    ) -> Payee:
        label = inputs.text(label or to.label, "a label")
        paid = payees.with_amount(Payment(to.text, to.script, to.amount or 0, label), amount)
        if to.ark is None:
            return Payee(None, paid, row=row)
        other = replace(paid, address=way.text, script=way.script) if (way := to.fallback) else None
        return Payee(paid, other, to.ark.signer not in self.payable, row)
