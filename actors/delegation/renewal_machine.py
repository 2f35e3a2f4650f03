"""Every transition of a renewal that the delegate made, from its booking until it is final."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace

from arknode.actors.machine import Machine, Step
from arknode.messages.actions import Resume
from arknode.messages.delegation import Booked, Ended, Renewal, Reorged, TryAgain
from arknode.messages.scanner import Fate, TxNews


class Do(enum.Enum):
    BOOK = enum.auto()
    """The old coins go, the new ones come and history has its entry, in one commit."""
    UNDO = enum.auto()
    GIVE_UP = enum.auto()
    LOOK_LATER = enum.auto()


@dataclass(frozen=True, slots=True)
class Facts:
    can_undo: bool = False
    """The new coins have just been withdrawn. If one is in use, the renewal has to stand."""
    has_coins: bool = True
    """An old coin is still in the wallet, and has not expired."""


Next = Step[Renewal, Do]

MACHINE = Machine[Renewal, Facts, Do](
    "ark.renewal",
    "Renewal by a delegate",
    {
        Booked: ("booked", "its commitment is in a block"),
        Reorged: ("reorged", "the old coins are back, and wait for it to confirm again"),
        Ended: ("ended", "it is final, or void"),
    },
    starts=Booked,
    ends=Ended,
    phase_of=lambda renewal: renewal.phase,
)
on = MACHINE.on


@on(Booked, TxNews, to={Reorged: "reorg", Ended: "its commitment is final, or dead"})
def _booked(renewal: Renewal, news: TxNews, facts: Facts) -> Next:
    if news.fate is Fate.FINAL:
        return Step(replace(renewal, phase=Ended()))
    if news.fate is Fate.DEAD:
        return Step(replace(renewal, phase=Ended()), (Do.UNDO, Do.GIVE_UP))
    if news.block or not facts.can_undo:
        return Step(renewal)
    return Step(replace(renewal, phase=Reorged()), (Do.UNDO, Do.LOOK_LATER))


@on(Reorged, TxNews, to={Booked: "confirmed again", Ended: "its commitment is final, or dead"})
def _reorged(renewal: Renewal, news: TxNews, facts: Facts) -> Next:
    if news.fate is Fate.DEAD:
        return Step(replace(renewal, phase=Ended()), (Do.GIVE_UP,))
    if news.block is None:
        return Step(renewal)
    phase = Ended() if news.fate is Fate.FINAL else Booked()
    return Step(replace(renewal, phase=phase), (Do.BOOK,))


@on(Reorged, TryAgain, to={Ended: "the old coins have exited or expired"})
def _look(renewal: Renewal, _: TryAgain, facts: Facts) -> Next:
    if facts.has_coins:
        return Step(renewal, (Do.LOOK_LATER,))
    return Step(replace(renewal, phase=Ended()), (Do.GIVE_UP,))


MACHINE.ignore(TryAgain | Resume)
