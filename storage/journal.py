"""The journal: each change of what history has booked, under the time at which it was booked.

History shows how each movement stands now, and a reorg can rewrite that. Here the same reorg is
a new entry, so a period that has ended stays as it was.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import dropwhile

from arknode.messages.actions import Action, Kind, Status
from arknode.messages.journal import Entry, Totals
from arknode.storage.actions import ACTIONS
from arknode.storage.balance import expiry_time
from arknode.storage.txn import Table, Txn, View, ordinal

JOURNAL = Table("journal", Entry)  # Under its time, then its movement's place in history.
TOTALS = Table("journal_totals", Totals)
_CLOCK_DOUBT = 86_400


def note(txn: Txn, old: Action | None, new: Action | None, now: float) -> None:
    """Book the difference between two versions of a movement, before the new one is stored."""
    if not TOTALS.has(txn, ""):
        _begin(txn)
    was, becomes = _booked(old), _booked(new)
    if (latest := becomes or was) is None:
        return
    totals = TOTALS.need(txn)
    amount = (becomes.amount if becomes else 0) - (was.amount if was else 0)
    fee = (becomes.fee if becomes else 0) - (was.fee if was else 0)
    if latest.restored and not totals.last_at:  # No book of our own exists that this could upset.
        if was:
            _add(txn, was, was.created_at, -was.amount, -was.fee)
        if becomes:
            _add(txn, becomes, becomes.created_at, becomes.amount, becomes.fee)
    elif amount or fee:
        totals = replace(totals, last_at=_time(txn, totals, now))
        _add(txn, latest, totals.last_at, amount, fee)
    else:
        return
    TOTALS.put(txn, "", replace(totals, balance=totals.balance + amount))


def read(view: View, since: int = 0) -> tuple[int, Iterator[Entry]]:
    """The booked balance now, and the entries from that time on, oldest first."""
    if totals := TOTALS.get(view):
        return totals.balance, (entry for _, entry in JOURNAL.items(view, start=ordinal(since)))
    entries = [entry for _, entry in sorted(_from_history(view))]
    return sum(each.amount for each in entries), dropwhile(lambda each: each.at < since, entries)


def _booked(action: Action | None) -> Action | None:
    return action if action and action.status is Status.SUCCESSFUL else None


def _time(view: View, totals: Totals, now: float) -> int:
    """A clock that steps back reopens no period, and one that ran far ahead is not followed."""
    behind = now < totals.last_at <= expiry_time(view, now) + _CLOCK_DOUBT
    return totals.last_at if behind else int(now)


def _entry(action: Action, at: int, amount: int, fee: int) -> tuple[str, Entry]:
    incoming = action.amount + action.fee > 0 and action.kind is not Kind.REFUND
    entry = Entry(at, action.id, action.kind, amount, fee, action.txid, incoming)
    return f"{ordinal(at)} {ordinal(action.seq)}", entry


def _add(txn: Txn, action: Action, at: int, amount: int, fee: int) -> None:
    key, entry = _entry(action, at, amount, fee)
    if earlier := JOURNAL.get(txn, key):
        entry = replace(entry, amount=earlier.amount + amount, fee=earlier.fee + fee)
    if entry.amount or entry.fee:
        JOURNAL.put(txn, key, entry)
    else:
        JOURNAL.delete(txn, key)


def _from_history(view: View) -> Iterator[tuple[str, Entry]]:
    """For a store that an earlier release wrote, which kept no journal."""
    for action in filter(_booked, ACTIONS.values(view)):
        if action.amount or action.fee:
            at = action.created_at if action.restored else action.updated_at
            yield _entry(action, at, action.amount, action.fee)


def _begin(txn: Txn) -> None:
    balance = last_at = 0
    for key, entry in _from_history(txn):
        JOURNAL.put(txn, key, entry)
        balance += entry.amount
        if not ACTIONS.need(txn, entry.action).restored:
            last_at = max(last_at, entry.at)
    TOTALS.put(txn, "", Totals(balance, last_at))
