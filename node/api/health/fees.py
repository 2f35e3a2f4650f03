"""Whether an exit could pay its way."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.exit.schedule import unpublished
from arknode.actors.scripts import address_of, current_lock
from arknode.api.health.alert import Alert, Level, Subject
from arknode.messages.coins import Purpose
from arknode.protocol.address import dust_limit
from arknode.protocol.exit import publishing_fee
from arknode.storage.rotation import FEE_RATE
from arknode.storage.wallet import IDENTITY


def alerts(subject: Subject) -> Iterator[Alert]:
    """Judged by the deepest coin in the sample. `exit_quote` prices them all."""
    view, coins, held = subject.view, subject.coins, subject.balance.onchain
    if not coins:
        return
    vtxo, lock = max(coins, key=lambda vtxo: vtxo.depth), current_lock(view, Purpose.ONCHAIN)
    path = [step.tx for step in unpublished(view, vtxo.outpoint.txid).values()]
    stored = FEE_RATE.get(view, "")
    if stored is None:
        needed, cost = 1, "its cost is unknown, for want of a fee rate"
    else:
        needed = publishing_fee(path, float(stored)) + dust_limit(lock.script)
        cost = f"one takes {needed} sat on chain at {float(stored):g} sat/vB"
    if path and held < needed:
        yield Alert(
            Level.WARNING,
            "no_fee_coin",
            f"no fee coin could fund an exit: {cost}, "
            f"and the wallet has {held}; pay {address_of(lock, IDENTITY.need(view).network)}",
        )
