"""What must wait for the mirror, in a node whose payments do."""

from __future__ import annotations

import enum

from arknode.actors.rules.kinds import PAYS_NOBODY
from arknode.messages.mirror import MIRROR_BEHIND
from arknode.messages.runtime import Problem
from arknode.storage.actions import ACTIONS
from arknode.storage.mirror import has_all_until, mirror_problem, payments_wait
from arknode.storage.txn import View

RETRY_SECONDS = 5


class Stake(enum.Enum):
    """What an effect would give away, were the store lost just after it."""

    PAYMENT = enum.auto()
    """It waits for the mirror. If that takes long it fails unsent, as if told to slow down."""
    FORFEIT = enum.auto()
    """A batch is waiting for it, so it gives the mirror a moment and then goes regardless."""


def pays(view: View, action: str) -> bool:
    return ACTIONS.need(view, action).kind not in PAYS_NOBODY


def has_key(view: View, action: str) -> bool:
    """Whether the mirror has heard of the operation. Its time is kept in whole seconds."""
    return has_all_until(view, ACTIONS.need(view, action).created_at + 1)


def behind(cause: Problem) -> Problem:
    return Problem(MIRROR_BEHIND, f"payments wait for the mirror: {cause.message}", RETRY_SECONDS)


def holds_payments(view: View, now: float) -> Problem | None:
    cause = mirror_problem(view, now) if payments_wait(view) else None
    return behind(cause) if cause else None
