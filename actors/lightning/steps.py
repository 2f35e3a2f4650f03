"""What both machines of a swap are told of the store, and what they have their actor do."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.actors.machine import Step
from arknode.actors.policy import Policy
from arknode.messages.actions import Action, Status
from arknode.messages.lightning import Lockup, Swap
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.outpoint import Outpoint


@dataclass(frozen=True, slots=True)
class Standing:
    """How one lockup stands in the books."""

    lockup: Lockup
    expires_at: int
    unconfirmed: bool = False
    ended: bool = False
    """It has been marked spent."""
    home: str = ""
    """The successful operation that has brought it to our script."""
    may_reorg: bool = False
    attempt: Action | None = None
    signed: bool = False
    """A fully signed spend of it is stored."""
    exiting: bool = False

    @property
    def is_open(self) -> bool:
        return not (self.ended or self.home)

    @property
    def is_busy(self) -> bool:
        """An attempt that the wallet has yet to record counts too."""
        pending = self.attempt is None or self.attempt.status is Status.PENDING
        return bool(self.lockup.attempt) and pending


@dataclass(frozen=True, slots=True)
class Facts:
    now: int
    median_time: int
    policy: Policy
    coins: tuple[Standing, ...] = ()
    obstacle: Problem | None = None
    """Why a claim could not go through now."""
    unwanted: bool = False
    """The shop's invoice that it pays has been paid in another way, or withdrawn."""
    restoring: bool = False
    """The books may yet learn of coins that a lost store brought home."""


@dataclass(frozen=True, slots=True)
class Opened:
    """The event with which every swap begins."""


@dataclass(frozen=True, slots=True)
class Fund:
    operation: str
    max_fee: int | None


@dataclass(frozen=True, slots=True)
class WatchScript:
    pass


@dataclass(frozen=True, slots=True)
class SetWake:
    delay: float


@dataclass(frozen=True, slots=True)
class KeepFunded:
    """Keep the lockup that we have paid, and free the change."""

    coin: Outpoint


@dataclass(frozen=True, slots=True)
class SpendHome:
    operation: str
    coins: tuple[Lockup, ...]


@dataclass(frozen=True, slots=True)
class RecoverInRound:
    operation: str
    coin: Lockup


@dataclass(frozen=True, slots=True)
class StartExit:
    coin: Outpoint


@dataclass(frozen=True, slots=True)
class PublishSpend:
    """Finish on chain what the operator has signed, and does not finalize."""

    transfer: str


@dataclass(frozen=True, slots=True)
class CallOff:
    """Its coin has gone another way, so it need not wait for an operator that may be gone."""

    transfer: str


@dataclass(frozen=True, slots=True)
class Forget:
    """The coin needs no more watching."""

    coin: Lockup


@dataclass(frozen=True, slots=True)
class Park:
    waiting_for: str


@dataclass(frozen=True, slots=True)
class Succeed:
    pass


@dataclass(frozen=True, slots=True)
class Fail:
    problem: Problem
    refund: str = ""
    """The operation that has brought the lockup back, if one was funded."""


@dataclass(frozen=True, slots=True)
class Credit:
    """Tell whoever owns the address what the payer sent, however the coin came."""

    operation: str
    gross: int
    """The share of the payer's amount that its lockups stand for."""


@dataclass(frozen=True, slots=True)
class Warn:
    problem: Problem


@dataclass(frozen=True, slots=True)
class Close:
    """Nothing more can come of it."""


Command = (
    Effect
    | WatchScript
    | SetWake
    | KeepFunded
    | SpendHome
    | RecoverInRound
    | StartExit
    | PublishSpend
    | CallOff
    | Forget
    | Park
    | Succeed
    | Fail
    | Credit
    | Warn
    | Close
)
Next = Step[Swap, Command]


def first(*commands: Command, then: Next) -> Next:
    return Step(then.state, (*commands, *then.commands))
