"""What the offboard's machine is given, and what it asks of its actor."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.actors.commands import FreeExpired as FreeExpired
from arknode.actors.commands import Tell as Tell
from arknode.actors.commands import TellCoins as TellCoins
from arknode.messages.actions import Action
from arknode.messages.codec import Record
from arknode.messages.coins import Coin
from arknode.messages.offboard import Attempt, StepEffect
from arknode.messages.runtime import Problem
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt


@dataclass(frozen=True, slots=True, kw_only=True)
class Facts:
    now: float
    action: Action
    held: tuple[Coin, ...]
    """The inputs that the balance still counts."""
    height: int | None
    depth: int
    """The confirmations at which it settles. Zero is the mempool."""
    has_timer: bool = False
    inherited: bool = False
    """It came out of a backup, whose original may have gone on with it."""
    answers_another: bool = False
    """The transaction in this `Prepared` is another offboard's."""
    only_dust: bool = False
    """By this `Rejected`, all that is held is dust, either on chain or expired and free."""
    may_return: bool = False
    """A batch that is not final has taken an input, so a reorg would revive its forfeits."""


@dataclass(frozen=True, slots=True)
class Continue:
    """Advance by this event next, in the same turn and with fresh facts."""

    event: Record | RefreshAnswered


@dataclass(frozen=True, slots=True)
class RecordForfeits:
    """Have every input record its forfeit, or none. One of the next two events follows."""

    attempt: Attempt


@dataclass(frozen=True, slots=True)
class ForfeitsRecorded:
    attempt: Attempt
    unsigned: tuple[Psbt, ...]


@dataclass(frozen=True, slots=True)
class ForfeitsRefused:
    """An input is exiting, or gone."""

    problem: Problem


@dataclass(frozen=True, slots=True)
class FundsMoved:
    pass


@dataclass(frozen=True, slots=True)
class WakeIn:
    seconds: float


@dataclass(frozen=True, slots=True)
class Park:
    """Let callers stop waiting. With no reason, the operation is moving again."""

    waiting_for: str = ""
    problem: Problem | None = None


@dataclass(frozen=True, slots=True)
class Warn:
    problem: Problem


@dataclass(frozen=True, slots=True)
class TakeOverSplit:
    """The split paid nobody and is over, so until a forfeit is signed this can be cancelled."""


@dataclass(frozen=True, slots=True)
class FailSplit:
    problem: Problem


@dataclass(frozen=True, slots=True)
class RefreshCoins:
    """Ask the wallet to refresh these inputs. An `Answer` follows."""

    outpoints: tuple[Outpoint, ...]


@dataclass(frozen=True, slots=True)
class RefreshAnswered:
    """Each of them is in a refresh by now, or free."""


@dataclass(frozen=True, slots=True)
class AwaitEnd:
    """Be told `OperationEnded` of each of these."""

    actions: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Watch:
    """Follow an attempt until it is final or dead, and let it answer no other offboard."""

    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Revive:
    """The operation had failed, and its transaction is out after all: correct history."""

    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Commit:
    """Make the attempt the operation's own transaction."""

    attempt: Attempt


@dataclass(frozen=True, slots=True)
class Succeed:
    cost: int


@dataclass(frozen=True, slots=True)
class Reopen:
    waiting_for: str


@dataclass(frozen=True, slots=True)
class Fail:
    problem: Problem


@dataclass(frozen=True, slots=True)
class Retire:
    """It was cancelled before any forfeit was signed, so there is nothing to watch."""


Command = (
    StepEffect
    | Continue
    | RecordForfeits
    | Tell
    | TellCoins
    | FreeExpired
    | FundsMoved
    | WakeIn
    | Park
    | Warn
    | TakeOverSplit
    | FailSplit
    | RefreshCoins
    | AwaitEnd
    | Watch
    | Revive
    | Commit
    | Succeed
    | Reopen
    | Fail
    | Retire
)
