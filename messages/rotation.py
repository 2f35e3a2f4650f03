"""Key epochs, and the work of the scheduler: forwards, payouts and returns."""

from __future__ import annotations

import enum
from dataclasses import field

from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.codec import Record, record
from arknode.messages.runtime import Effect, Problem, Retry
from arknode.messages.wallet import Request
from arknode.protocol.outpoint import Outpoint

SCHEDULER = "scheduler"
FORWARDER = "ark.forwarder"
UNUSED_KEYS = 2
"""How many epochs past the last used one a restore scans in full, and so how many may be opened."""


class KeyStage(enum.StrEnum):
    SCHEDULED = "scheduled"
    NOT_YET_REPORTING = "not_yet_reporting"
    ACTIVE = "active"
    NEW_KEY_FOR_CHANGE = "new_key_for_change"
    FORWARDING = "forwarding"
    FINISHING = "finishing"
    RETIRED = "retired"

    @property
    def counts(self) -> bool:
        """Whether the key is among those that the scanner works for."""
        return self not in (KeyStage.SCHEDULED, KeyStage.RETIRED)

    @property
    def reports(self) -> bool:
        return self not in (KeyStage.SCHEDULED, KeyStage.NOT_YET_REPORTING)

    @property
    def forwards(self) -> bool:
        return self in (KeyStage.FORWARDING, KeyStage.FINISHING, KeyStage.RETIRED)


@record("rotation.epoch")
class Epoch(Record):
    """The heights of one key's life. Those of a key that a restore found are all long past."""

    number: int
    activates_at: int = 0
    reports_at: int = 0
    drains_at: int = 0
    """When the key before it starts forwarding."""
    closes_at: int = 0
    """When the key before it starts finishing."""
    retires_at: int | None = None
    last_arrival: int | None = None
    """Once it is finishing: the last entry of history that can still hold it open."""

    def stage(self, successor: Epoch | None, height: int) -> KeyStage:
        if height < self.activates_at:
            return KeyStage.SCHEDULED
        if height < self.reports_at:
            return KeyStage.NOT_YET_REPORTING
        if successor is None or height < successor.reports_at:
            return KeyStage.ACTIVE
        if height < successor.drains_at:
            return KeyStage.NEW_KEY_FOR_CHANGE
        if height < successor.closes_at:
            return KeyStage.FORWARDING
        retired = self.retires_at is not None and self.retires_at <= height
        return KeyStage.RETIRED if retired else KeyStage.FINISHING


@record("rotation.rotate")
class Rotate(Record):
    """Answered with the `Epoch` that is about to open, without its heights."""


@record("rotation.derive_key")
class DeriveKey(Effect):
    RETRY = Retry.ONCE

    epoch: int


@record("rotation.key_derived")
class KeyDerived(Record):
    epoch: int
    xpub: str = field(repr=False)


@record("rotation.schedule")
class Schedule(Record):
    """A pass of the scanner begins: pay what is queued, and forward what is due."""

    asked: bool = False
    """By the user, so payouts go out even where nothing is automatic."""


@record("rotation.block_checked")
class BlockChecked(Record):
    """Part of the scanner's step over one block, or over a run of blocks that end with it."""

    height: int


@record("rotation.start_action")
class StartAction(Record):
    """To the wallet: carry out the request of this blank action. Answered with the `Action`."""

    action: Action


@record("rotation.forward")
class Forward(Record):
    """A coin under an old key: on its way to the new one, or left where it is for now."""

    source: Outpoint
    epoch: int
    origin: str
    action: str = ""
    dropped: bool = False
    """It is not worth moving, and so does not hold its key open."""
    failures: int = 0
    retry_at: int = 0
    report_at: int | None = None
    """The height at which its arrival is announced, once its transaction is final."""


@record("rotation.queue_payout")
class QueuePayout(Request):
    KIND = Kind.PAYOUT
    PLANNER = SCHEDULER

    payment: Payment

    def canonical(self) -> Request:
        return QueuePayout(self.payment.bare())


@record("rotation.return_deposit")
class ReturnDeposit(Request):
    KIND = Kind.RETURN
    PLANNER = SCHEDULER

    deposit: Outpoint
    destination: Payment

    def canonical(self) -> Request:
        return ReturnDeposit(self.deposit, Payment("", self.destination.script, 0))


@record("rotation.save_return_address")
class SaveReturnAddress(Record):
    movement: str
    address: str


@record("rotation.state")
class Scheduling(Record):
    deriving: bool = False
    problem: Problem | None = None
    """Why the last key could not be derived."""
