"""The commands that pay and get paid off chain."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from typing import Any

from arknode.api import inputs, payees
from arknode.api.core import Core
from arknode.api.inputs import Amount
from arknode.api.operation import Operation
from arknode.home import files
from arknode.home.layout import Directory
from arknode.messages.actions import Payment
from arknode.messages.errors import InvalidInput, Refused
from arknode.messages.wallet import Commit, NewAddress, Route, Send
from arknode.protocol.recipients import MAX_FILE_SIZE, parse_recipients
from arknode.storage.actions import KEYS
from arknode.storage.wallet import TERMS

Recipients = Iterable[tuple[str, Amount | None] | tuple[str, Amount | None, str]]
"""Each an address or URI, an amount, and perhaps a label."""
_OUTPUT_WEIGHT = 4 * (8 + 1 + 34)


class Payments(Core):
    def receive(
        self,
        label: str = "",
        amount: Amount | None = None,
        *,
        boarding: bool = False,
        onchain: bool = False,
    ) -> str:
        """A fresh address. Events and history carry the label of each payment to it."""
        asked = None if amount is None else inputs.sats(amount)
        purpose = inputs.purpose(boarding, onchain)
        return self._address(NewAddress(purpose, True, inputs.text(label, "a label"), asked))

    def send(
        self,
        to: str | Recipients,
        amount: Amount | None = None,
        *,
        all: bool = False,
        vtxos: Iterable[str] | None = None,
        in_round: bool = False,
        key: str | None = None,
        label: str | None = None,
        max_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Pay an address, a URI or several recipients. A repeat under one `key` pays nothing."""
        route = Route.IN_ROUND if in_round else Route.DIRECT
        request = Send(self._payments(to, amount, all, key), route, inputs.outpoints(vtxos), all)
        return self._submit(request, key, max_fee, dry_run, label)

    def prepare(
        self,
        to: str | Recipients,
        amount: Amount | None = None,
        *,
        all: bool = False,
        vtxos: Iterable[str] | None = None,
        key: str | None = None,
        label: str | None = None,
        dry_run: bool = False,
    ) -> Operation:
        """Reserve coins and fix a payment's `outputs`. Nothing is signed until `commit`."""
        payments = self._payments(to, amount, all, key)
        request = Send(payments, Route.PREPARED, inputs.outpoints(vtxos), all)
        return self._submit(request, key, None, dry_run, label)

    def commit(self, operation: Operation | str) -> Operation:
        return self._operation(Commit(self._id(operation)))

    def abort(self, operation: Operation | str) -> Operation:
        """Free the coins of a prepared payment."""
        return self.cancel(operation)

    def read_recipients(self, path: Directory) -> list[tuple[str, int, str]]:
        """The rows of a CSV file, for `send`. One bad row refuses the whole file."""
        data = files.read(path, MAX_FILE_SIZE)
        with self._link.store.read() as view:
            rows = payees.parsed(view, self._link.now(view), partial(parse_recipients, data))
        return [(row.destination.text, row.amount, row.label) for row in rows]

    def _payments(
        self, to: str | Recipients, amount: Amount | None, everything: bool, key: str | None = None
    ) -> tuple[Payment, ...]:
        rows: list[Any] = [(to, amount)]
        if not isinstance(to, str):
            if amount is not None or everything:
                raise InvalidInput("with several recipients, each has its own amount")
            rows = list(to) if isinstance(to, Iterable) else [to]
        if not all(isinstance(row, tuple | list) and len(row) in (2, 3) for row in rows):
            raise InvalidInput("each recipient is an (address, amount) pair")
        with self._link.store.read() as view:
            # Before each address is read. A repeat is answered even if the limit has since shrunk.
            most = max(1, TERMS.need(view).max_weight // _OUTPUT_WEIGHT)
            if len(rows) > most and not (key and KEYS.has(view, inputs.key(key))):
                message = f"{len(rows)} recipients are too many at once: split the payment"
                raise Refused(f"{message} into parts of under {most}, as `pay` does", "too_large")
            to_payee = partial(payees.payment_to, view, self._link.now(view), everything=everything)
            return tuple(to_payee(*row) for row in rows)
