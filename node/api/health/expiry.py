"""Coins near their deadline, or past it."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.rules.expiry import Urgency, urgency
from arknode.actors.rules.worth import is_negligible
from arknode.api.health.alert import Alert, Level, Subject


def alerts(subject: Subject) -> Iterator[Alert]:
    coins, balance, now, policy = subject.coins, subject.balance, subject.time, subject.policy
    due = [v for v in coins if urgency(v, now, policy) > Urgency.FINE]
    if due:
        worthy = (vtxo for vtxo in due if not is_negligible(subject.view, vtxo, policy))
        critical = any(urgency(vtxo, now, policy) is Urgency.CRITICAL for vtxo in worthy)
        hours = (min(vtxo.expires_at for vtxo in due) - now) / 3600
        text = f"coins are due for a refresh, and the first expires in {hours:.1f} h"
        level = Level.CRITICAL if critical else Level.WARNING
        yield Alert(level, "near_expiry", f"{text}: run `arknode refresh`")
    if balance.recoverable:
        text = f"{balance.recoverable} sat are expired, swept or below dust"
        yield Alert(Level.WARNING, "recoverable", f"{text}: `arknode refresh` recovers them")
