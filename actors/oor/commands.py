"""What the transfer's machine is told of the store, and what it has its actor do."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.actors.commands import Tell as Tell
from arknode.actors.commands import TellCoins as TellCoins
from arknode.messages.actions import Stage
from arknode.messages.codec import Record
from arknode.messages.coins import Provenance
from arknode.messages.operator import Terms
from arknode.messages.runtime import Effect, Problem
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.tx import Tx


@dataclass(frozen=True, slots=True)
class Facts:
    txid: str
    terms: Terms
    watcher: str = ""
    inherited: bool = False
    """It came with a backup, so another copy of the wallet may have gone on with it."""
    retry_set: bool = False
    """No effect is in flight."""
    held: tuple[Outpoint, ...] = ()
    """The inputs that are still VTXOs of the wallet."""
    exited: tuple[Outpoint, ...] = ()
    exiting: bool = False
    tiny: bool = False
    """No input is worth an exit."""
    overdue: bool = False
    """It has held a coin for too long, and that coin is about to exit."""
    deserted: bool = False
    """An input has begun to exit, and not because the user is taking them all back."""
    lapsing: bool = False
    """An input is at its deadline and cannot exit alone, and the payment is worth publishing."""
    too_late: bool = False


@dataclass(frozen=True, slots=True)
class Opened:
    """The event with which every transfer begins."""


@dataclass(frozen=True, slots=True)
class AncestryRefused:
    """The event that takes the place of one whose ancestry could not be stored."""

    problem: Problem


@dataclass(frozen=True, slots=True)
class Ask:
    """An `Answer` comes back as mail."""

    to: str
    message: Record


@dataclass(frozen=True, slots=True)
class NoteRefusal:
    outpoints: tuple[Outpoint, ...]


@dataclass(frozen=True, slots=True)
class SetRetry:
    delay: float | None
    """None cancels it."""


@dataclass(frozen=True, slots=True)
class StoreTransactions:
    """Fully signed, as the ancestry of the outputs."""

    ark_tx: Tx
    checkpoints: tuple[Tx, ...]


@dataclass(frozen=True, slots=True)
class StoreProvenance:
    provenance: Provenance


@dataclass(frozen=True, slots=True)
class Advance:
    stage: Stage


@dataclass(frozen=True, slots=True)
class Park:
    waiting_for: str
    problem: Problem | None


@dataclass(frozen=True, slots=True)
class Settle:
    """Spend the inputs and admit our outputs. With `finish`, the operation ends with that."""

    finish: bool


@dataclass(frozen=True, slots=True)
class Fail:
    problem: Problem
    signatures_void: bool


@dataclass(frozen=True, slots=True)
class WatchChain:
    """Hear if its Ark transaction confirms, and with `checkpoints` if one of those does."""

    checkpoints: bool


@dataclass(frozen=True, slots=True)
class WarnUnpublished:
    why: str


@dataclass(frozen=True, slots=True)
class PublishPayment:
    """Have the exit bring the checkpoints and the Ark transaction on chain, unless it is at it."""


@dataclass(frozen=True, slots=True)
class HandBack:
    """The operation is the wallet's again."""


@dataclass(frozen=True, slots=True)
class HandOver:
    owner: str


Command = (
    Effect
    | Tell
    | Ask
    | TellCoins
    | NoteRefusal
    | SetRetry
    | StoreTransactions
    | StoreProvenance
    | Advance
    | Park
    | Settle
    | Fail
    | WatchChain
    | WarnUnpublished
    | PublishPayment
    | HandBack
    | HandOver
)
