"""Whether history adds up to the balance."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding
from arknode.messages.actions import Action, Kind, Status
from arknode.messages.coins import Forfeited
from arknode.messages.exit import EXIT
from arknode.protocol.outpoint import Outpoint
from arknode.storage import journal
from arknode.storage.actions import ACTIONS
from arknode.storage.balance import BALANCE, BUCKETS
from arknode.storage.coins import ENDED_UTXOS, ENDED_VTXOS, UTXOS, VTXOS
from arknode.storage.exits import JOBS
from arknode.storage.txn import View


def check_history(view: View) -> Iterator[Finding]:
    actions = list(ACTIONS.values(view))
    overtaken = {
        outpoint
        for action in actions
        if action.status is Status.SUCCESSFUL
        for outpoint in action.inputs
        if action.kind in (Kind.EXIT, Kind.SPENT_ELSEWHERE) or _forfeited(view, outpoint, action)
    }
    booked = sum(_booked(view, action, overtaken) for action in actions)
    held = sum(BALANCE.get(view, bucket) for bucket in BUCKETS)
    if booked != held:
        message = f"history sums to {booked} sat, and the balance to {held}"
        yield Finding("history_mismatch", "history", message)
    total, entries = journal.read(view)
    done = sum(action.amount for action in actions if action.status is Status.SUCCESSFUL)
    entered = sum(entry.amount for entry in entries)
    if not total == done == entered:
        message = f"the journal sums to {entered} sat, its total is {total}, and history's {done}"
        yield Finding("journal_mismatch", "journal", message)


def _forfeited(view: View, outpoint: Outpoint, by: Action) -> bool:
    coin = ENDED_VTXOS.get(view, outpoint)
    return bool(coin and isinstance(coin.state, Forfeited) and coin.state.commitment == by.txid)


def _booked(view: View, action: Action, overtaken: set[Outpoint]) -> int:
    """What a movement has added to the total so far. `overtaken` coins went another way."""
    if action.status is not Status.PENDING:
        return action.amount if action.status is Status.SUCCESSFUL else 0
    if action.owner == EXIT:  # Its fee children leave the balance one by one, as they confirm.
        job = JOBS.get(view, action.inputs[0]) if action.inputs else None
        return job.moved if job else action.amount
    made = sum(_held(view, outpoint) or _ended(view, outpoint) for outpoint in action.outputs)
    taken = (outpoint for outpoint in action.inputs if outpoint not in overtaken)
    return made - sum(_ended(view, outpoint, by=action) for outpoint in taken)


def _held(view: View, outpoint: Outpoint) -> int:
    coin, utxo = VTXOS.get(view, outpoint), UTXOS.get(view, outpoint)
    return coin.vtxo.amount if coin else utxo.amount if utxo else 0


def _ended(view: View, outpoint: Outpoint, by: Action | None = None) -> int:
    coin, utxo = ENDED_VTXOS.get(view, outpoint), ENDED_UTXOS.get(view, outpoint)
    if utxo:
        return utxo.amount if by is None or utxo.holder in ("", by.id) else 0
    return coin.vtxo.amount if coin else 0
