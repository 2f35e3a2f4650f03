"""Whether an exit could pay its way."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.exit import reserve
from arknode.actors.scripts import address_of, current_lock
from arknode.api.health.alert import Alert, Level, Subject
from arknode.messages.coins import Purpose
from arknode.protocol.address import dust_limit
from arknode.protocol.onchain import fee_at
from arknode.storage.actions import ACTIONS
from arknode.storage.onchain import fee_funds, left_to_user
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY

_INPUT_VSIZE = 58


def alerts(subject: Subject) -> Iterator[Alert]:
    view = subject.view
    needed, rate = reserve.needed(view, subject.policy)
    held = sum(utxo.amount for utxo in fee_funds(view)) if needed else 0
    if held < needed:
        lock = current_lock(view, Purpose.ONCHAIN)
        # A second coin is one more input to pay for, and nobody can send less than dust.
        more = max(
            needed - held + fee_at(rate, _INPUT_VSIZE if held else 0), dust_limit(lock.script)
        )
        address = address_of(lock, IDENTITY.need(view).network)
        yield Alert(
            Level.WARNING,
            "no_fee_coin",
            f"an exit of every coin takes {needed} sat on chain at {rate:g} sat/vB, and the wallet "
            f"has {held}: pay {more} sat or more to {address}{_held_up(view)}",
        )


def _held_up(view: View) -> str:
    if not (spends := [spend for spend in left_to_user(view) if spend.own]):
        return ""
    first = ACTIONS.need(view, max(spends, key=lambda s: sum(u.amount for u in s.own)).action)
    return f" (the change of operation {first.id} does not count while it waits for {first.parked})"
