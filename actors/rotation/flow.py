"""What the scheduler brings to a node."""

from __future__ import annotations

from collections.abc import Iterator

from arknode.actors.books.findings import Finding
from arknode.actors.books.holdings import value_after_fee
from arknode.actors.flow import Flow
from arknode.actors.rotation.actor import Scheduler
from arknode.actors.rotation.forwarder import Forwarder
from arknode.messages.actions import Action, Kind
from arknode.messages.rotation import SCHEDULER, DeriveKey, KeyDerived
from arknode.storage import rotation
from arknode.storage.actions import OPEN
from arknode.storage.txn import View, ordinal


def _knows(view: View, action: Action) -> bool:
    queued = rotation.PAYOUTS.has(view, f"{ordinal(action.seq)} {action.id}")
    return queued or rotation.RETURNS.has(view, action.id)


def _returning(view: View, action: Action) -> int:
    return value_after_fee(view, action) if action.kind is Kind.FORWARD else 0


def check_queues(view: View) -> Iterator[Finding]:
    for index in (rotation.PAYOUTS, rotation.RETURNS):
        for key in index.keys(view):
            if OPEN.get(view, key.rpartition(" ")[2]) != SCHEDULER:
                yield Finding("index_mismatch", f"{index.name} {key}", "nothing is queued for it")


FLOW = Flow(
    actors=lambda policy: [Scheduler(policy), Forwarder(policy)],
    handlers=lambda env: {
        DeriveKey: lambda effect, emit: KeyDerived(effect.epoch, env.signer.xpub(effect.epoch))
    },
    knows={SCHEDULER: _knows},
    returning=_returning,
    checks=(check_queues,),
)
