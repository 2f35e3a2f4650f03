"""Counting crashes, and the root of the supervision tree."""

from __future__ import annotations

import logging
from dataclasses import replace

from arknode.actors.runtime.actor import DurableActor, Unexpected
from arknode.actors.runtime.turn import Batch, Turn, actor_at
from arknode.messages.codec import Record
from arknode.messages.errors import NotFound
from arknode.messages.runtime import (
    ROOT,
    ChildFailed,
    DeadLetter,
    DropDeadLetter,
    Health,
    Problem,
    ReplayDeadLetter,
    Started,
)
from arknode.storage import runtime as tables
from arknode.storage.txn import ordinal

log = logging.getLogger("arknode.runtime")

MAX_RESTARTS = 3
WINDOW_SECONDS = 600


def count_crash(batch: Batch, address: str, error: Exception) -> None:
    """Note one restart, and tell the supervisor once they come too often."""
    actor = actor_at(batch.actors, address)
    try:
        actor.on_failure(type(error), error, error.__traceback__)
    except Exception:
        log.exception("%s crashed in on_failure", address)
    health = tables.HEALTH.get(batch.txn, address) or Health()
    recent = (*(at for at in health.recent if 0 <= batch.now - at < WINDOW_SECONDS), batch.now)
    reason = Problem.of(error).message
    health = replace(health, restarts=health.restarts + 1, recent=recent, last_error=reason)
    if len(recent) >= MAX_RESTARTS and address != ROOT:
        health = replace(health, escalations=health.escalations + 1, recent=())
        batch.post(actor.supervisor, ChildFailed(address, reason), sender=address)
    tables.HEALTH.put(batch.txn, address, health)


class Root(DurableActor):
    """The last supervisor, and keeper of the dead letters."""

    kind = ROOT
    supervisor = ""
    singleton = True

    def receive(self, turn: Turn, message: Record) -> None:
        match message:
            case Started():
                pass
            case ChildFailed(address, reason):
                self.escalated(turn, address, reason)
            case ReplayDeadLetter(seq):
                turn.resend(_take_dead_letter(turn, seq).mail)
            case DropDeadLetter(seq):
                _take_dead_letter(turn, seq)
            case _:
                raise Unexpected(message)

    def escalated(self, turn: Turn, address: str, reason: str) -> None:
        """Stopping the node would strand every other coin, so the root only raises the alarm."""
        log.error("%s keeps crashing: %s", address, reason)


def _take_dead_letter(turn: Turn, seq: int) -> DeadLetter:
    letter = tables.DEAD.get(turn.txn, ordinal(seq))
    if letter is None:
        raise NotFound(f"no dead letter {seq}")
    tables.DEAD.delete(turn.txn, ordinal(seq))
    return letter
