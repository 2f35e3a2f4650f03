"""Whether a wallet needs attention. The cost does not grow with the number of its VTXOs.

Each module here is a family of alerts: one function from a `Subject`, listed in `_FAMILIES`.
"""

from __future__ import annotations

from dataclasses import dataclass

from arknode.actors.policy import Custody, Policy
from arknode.actors.rules.custody import under
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.api.health import (
    addresses,
    clock,
    delegate_server,
    delegation,
    expiry,
    fees,
    holds,
    mirror,
    process,
    sample,
    servers,
    signer,
    webhooks,
    work,
)
from arknode.api.health.alert import Alert, Level, Subject
from arknode.api.views import Json, as_json
from arknode.engine.link import Link
from arknode.home import config
from arknode.home.key_file import is_watch_only
from arknode.messages.errors import ArknodeError
from arknode.storage.absence import off_until
from arknode.storage.actions import OPEN
from arknode.storage.balance import Balance, expiry_time, read_balance
from arknode.storage.runtime import DEAD
from arknode.storage.wallet import TIP

__all__ = ["Alert", "Health", "Level", "examine"]

_FAMILIES = (
    process.alerts,
    mirror.alerts,
    servers.alerts,
    signer.alerts,
    clock.alerts,
    holds.alerts,
    addresses.alerts,
    work.alerts,
    webhooks.alerts,
    delegate_server.alerts,
    delegation.alerts,
    expiry.alerts,
    fees.alerts,
)


@dataclass(frozen=True, slots=True)
class Health:
    alerts: tuple[Alert, ...]
    """The gravest first."""
    running: bool
    """A node runs, and is not frozen."""
    balance: Balance
    pending: int
    dead_letters: int
    height: int
    next_expiry: int | None
    at: int
    off_until: int | None = None
    """When the node must run again for its coins' sake, counting on any delegate."""

    @property
    def level(self) -> Level:
        return self.alerts[0].level if self.alerts else Level.OK

    @property
    def ok(self) -> bool:
        """Nothing is critical. There may be warnings."""
        return self.level is not Level.CRITICAL

    def as_json(self) -> Json:
        summary = {"ok": self.ok, "level": self.level.value}
        return {**summary, **as_json(self), "balance": self.balance.as_json()}


def examine(link: Link) -> Health:
    pulse, now = link.pulse() if link.is_running() else None, link.now()
    policy, alerts = _policy(link)
    link.store.damage()  # Learnt within the read, another process's finding would fail it.
    with link.store.read() as view:
        balance, time = read_balance(view, now), expiry_time(view, now)
        coins = [
            vtxo
            for vtxo in sample.coins(view, policy)
            if urgency(vtxo, time, policy) < Urgency.EXPIRED
        ]
        subject = Subject(link, view, policy, pulse, now, time, balance, coins)
        alerts += [alert for family in _FAMILIES for alert in family(subject)]
        pending, dead = OPEN.count(view), DEAD.count(view)
        until = off_until(view, now)
        height = TIP.need(view).header.block.height
    alerts.sort(key=lambda alert: -list(Level).index(alert.level))
    first = min((vtxo.expires_at for vtxo in coins if vtxo.expires_at > time), default=None)
    return Health(
        tuple(alerts), subject.running, balance, pending, dead, height, first, int(now), until
    )


def _policy(link: Link) -> tuple[Policy, list[Alert]]:
    if inside := link.inside():
        return inside[1], []
    try:
        settings = config.load(link.directory)
        keyless = is_watch_only(link.directory) and not settings.signer_url
        return under(Custody.NONE, settings.policy) if keyless else settings.policy, []
    except ArknodeError as error:
        return Policy(), [Alert(Level.CRITICAL, error.code, error.message)]
