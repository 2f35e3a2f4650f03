"""The actions that would count as abandoned if they stood still, and the timer that they need."""

from __future__ import annotations

from arknode.messages.reaper import INTERVAL, REAPER, TIMER, Scan
from arknode.messages.runtime import Timer
from arknode.storage import runtime as tables
from arknode.storage.txn import Index, Txn

REAPABLE = Index("action_reapable")  # Action id to the second at which it last changed.


def note(txn: Txn, action: str, reapable: bool, now: float) -> None:
    """The timer is set from here, as mail to the reaper would cost every payment a turn."""
    if reapable:
        REAPABLE.put(txn, action, str(int(now)))
        if not tables.TIMERS.has(txn, f"{REAPER} {TIMER}"):
            tables.set_timer(txn, REAPER, TIMER, Timer(0, now + INTERVAL, Scan()))
    elif REAPABLE.has(txn, action):
        REAPABLE.delete(txn, action)
        if REAPABLE.is_empty(txn):
            tables.cancel_timer(txn, REAPER, TIMER)


def restart_future(txn: Txn, now: float) -> None:
    """One that changed under a clock since set back has stood still from now."""
    for action in [id for id, since in REAPABLE.items(txn) if int(since) > now]:
        REAPABLE.put(txn, action, str(int(now)))
