"""Turning due timers into mail, and telling a current firing from a stale one."""

from __future__ import annotations

from arknode.actors.runtime.absent import is_absent
from arknode.actors.runtime.turn import Batch
from arknode.messages.codec import encode
from arknode.messages.frozen import replace
from arknode.messages.runtime import Mail, Timer
from arknode.storage import runtime as tables
from arknode.storage.txn import Txn

SENDER = "timer"


def fire(batch: Batch, urgent: bool, limit: int) -> None:
    """Fire at most `limit` timers. The rest stay on disk, where they cost no memory."""
    txn = batch.txn
    for _ in range(limit):
        earliest = tables.earliest_timer(txn, urgent)
        if earliest is None or earliest[0] > batch.now:
            return
        tables.DUE.delete(txn, earliest[1])
        _, address, name = earliest[1].split(" ", 2)
        if is_absent(batch, address):
            tables.DUE_ASIDE.put(txn, earliest[1])
            continue
        key = f"{address} {name}"
        timer = tables.readable_timer(txn, key)
        if timer is None:
            if wreck := txn.get(tables.TIMERS.prefix + key.encode()):  # Becomes a dead letter.
                tables.TIMERS.delete(txn, key)
                batch.letters.append((Mail(batch.next_seq(), address, wreck, sender=SENDER), None))
        elif timer.due <= batch.now:
            # The timer takes the number of its firing, which is how a stale firing is told.
            timer = replace(timer, seq=batch.next_seq())
            tables.TIMERS.put(txn, key, timer)
            mail = Mail(timer.seq, address, encode(timer.message), timer.cause, SENDER, timer=name)
            batch.letters.append((mail, timer.message))


def claim(txn: Txn, mail: Mail) -> Timer | None:
    """Take the timer that fired this mail; None if it was set again or cancelled since."""
    key = f"{mail.to} {mail.timer}"
    timer = tables.readable_timer(txn, key)
    if timer is not None and timer.seq != mail.seq:
        return None
    tables.TIMERS.delete(txn, key)
    return timer


def give_back(txn: Txn, mail: Mail, timer: Timer) -> None:
    """While its firing waits for another attempt, a timer can still be replaced or cancelled."""
    tables.TIMERS.put(txn, f"{mail.to} {mail.timer}", timer)
