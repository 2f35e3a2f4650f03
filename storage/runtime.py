"""Where the runtime keeps states, mail, timers, effects and its own bookkeeping."""

from __future__ import annotations

from arknode.messages.codec import Record
from arknode.messages.runtime import DeadLetter, Health, Job, Mail, Post, Seen, Timer, Trace
from arknode.storage.txn import Index, Table, Txn, View, ordinal

STATES = Table("state", Record)  # By address.
MAIL = Table("mail", Mail)  # By sequence number, which keeps appends on few pages.
OUTBOX = Table("outbox", Job)
DEAD = Table("dead", DeadLetter)
HEALTH = Table("health", Health)  # By address; only actors that have crashed.
POSTS = Table("post", Post)
TRACES = Table("trace", Trace)
TIMERS = Table("timer", Timer)  # By "address name".
DUE = Index("due")  # "milliseconds address name", for timers that have not fired.
SEEN = Table("seen", Seen)
SEEN_SINCE = Index("seen_since")

REMEMBER_SECONDS = 24 * 3600


def set_timer(txn: Txn, address: str, name: str, timer: Timer) -> None:
    cancel_timer(txn, address, name)
    TIMERS.put(txn, f"{address} {name}", timer)
    DUE.put(txn, _due_key(timer, address, name))


def cancel_timer(txn: Txn, address: str, name: str) -> None:
    if timer := TIMERS.get(txn, f"{address} {name}"):
        TIMERS.delete(txn, f"{address} {name}")
        DUE.delete(txn, _due_key(timer, address, name))


def next_timer(view: View) -> tuple[float, str] | None:
    """When the earliest timer is due, and its key in `DUE`."""
    key = next(DUE.keys(view), None)
    return None if key is None else (int(key[:16], 16) / 1000, key)


def mark_seen(txn: Txn, id: str, now: float) -> None:
    """Remember an id, and forget a few old ones so that the marks never pile up."""
    SEEN.put(txn, id, Seen())
    SEEN_SINCE.put(txn, ordinal(now) + id)
    for key, _ in zip(SEEN_SINCE.keys(txn), range(2), strict=False):
        if key >= ordinal(now - REMEMBER_SECONDS):
            break
        SEEN_SINCE.delete(txn, key)
        SEEN.delete(txn, key[16:])


def _due_key(timer: Timer, address: str, name: str) -> str:
    return f"{ordinal(timer.due * 1000)} {address} {name}"
