"""The books: what the wallet held at any time, and what moved in any period."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from arknode.api import periods
from arknode.api.guard import guarded
from arknode.api.periods import When
from arknode.api.statements import Statement, StatementLine
from arknode.engine.link import Link
from arknode.messages.actions import Action
from arknode.messages.journal import Entry
from arknode.storage import journal
from arknode.storage.actions import ACTIONS
from arknode.storage.balance import read_balance, scan_problem


class Books:
    """A movement is booked when it succeeds. Each call costs time for what was booked since."""

    def __init__(self, link: Link) -> None:
        self._link = link

    @guarded
    def balance_at(self, when: When) -> int:
        """The booked total in sats at that moment, or at the end of that day or month."""
        with self._link.store.read() as view:
            balance, later = journal.read(view, periods.just_after(when))
            return balance - sum(entry.amount for entry in later)

    @guarded
    def statement(self, since: When | None = None, until: When | None = None) -> Statement:
        """From `since` up to `until`. A day or a month is included whole, a moment is not."""
        start, end = periods.period(since, until)
        with self._link.store.read() as view:
            now, (booked, later) = int(self._link.now(view)), journal.read(view, start)
            opening, entries = booked, []
            for entry in later:
                opening -= entry.amount
                if end is None or entry.at < end:
                    entries.append(entry)
            balance, lines = opening, []
            for entry in entries:
                action = ACTIONS.need(view, entry.action)
                key = ACTIONS.need(view, action.part_of).key if action.part_of else action.key
                for line in _lines(entry, action, key):
                    balance += line.amount - line.fee
                    lines.append(replace(line, balance=balance))
            if end is None:
                end = max(start, now, *(entry.at for entry in entries[-1:])) + 1
            unbooked = read_balance(view, now).total - booked if start <= now < end else 0
            closed = end <= now and not scan_problem(view)
        received = sum(line.amount for line in lines if line.incoming)
        sent = -sum(line.amount for line in lines if not line.incoming)
        fees = sum(line.fee for line in lines)
        figures = (opening, received, sent, fees, balance, unbooked)
        return Statement(start, end, closed, *figures, tuple(lines))


def _lines(entry: Entry, action: Action, key: str) -> Iterator[StatementLine]:
    """One for each recipient, where they account for all of it. The first bears the fee."""
    amount, paid = entry.amount + entry.fee, action.payments
    reversal = (amount < 0 if entry.incoming else amount > 0) or entry.fee < 0
    line = StatementLine(
        entry.at,
        entry.action,
        entry.kind,
        amount,
        entry.fee,
        0,
        entry.incoming,
        reversal,
        action.restored,
        entry.txid,
        key,
        action.label,
        action.paid_address,
    )
    if not amount or sum(each.amount for each in paid) != abs(amount):
        yield line
        return
    for each in paid:
        own = each.label if action.part_of or len(paid) > 1 else line.label
        share = each.amount if amount > 0 else -each.amount
        yield replace(
            line, amount=share, label=own or each.label or line.label, address=each.address
        )
        line = replace(line, fee=0)
