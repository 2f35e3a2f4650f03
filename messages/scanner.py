"""What the chain scanner is told, stores and reports."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.messages.chain import Block, Header, Sighting, Unspent
from arknode.messages.codec import Record, record
from arknode.messages.runtime import Effect, Lane, Retry
from arknode.messages.wallet import Progress
from arknode.protocol.outpoint import Outpoint

SCANNER = "scanner"


class Fate(enum.StrEnum):
    UNSEEN = "unseen"
    MEMPOOL = "mempool"
    CONFIRMED = "confirmed"
    FINAL = "final"
    DEAD = "dead"  # A final transaction spends one of its inputs.


@record("scanner.eventuality")
class Eventuality(Record):
    """A transaction that an actor expects. Sent to the scanner, it is filed."""

    txid: str
    owner: str
    inputs: tuple[Outpoint, ...] = ()
    """Watched for a rival spend while the transaction is unseen."""
    cause: str = ""
    fate: Fate = Fate.UNSEEN
    block: Block | None = None


@record("scanner.forget")
class Forget(Record):
    txid: str
    owner: str


@record("scanner.news")
class TxNews(Record):
    """Sent on each change. Until it is final or dead, a reorg can take any news back."""

    txid: str
    fate: Fate
    block: Block | None = None
    rival: str = ""


@record("scanner.look_now")
class LookNow(Record):
    """Answered with a `Ticket`."""

    eager: bool = False
    """Something was just broadcast, so look a few more times soon."""


@record("scanner.poll")
class Poll(Record):
    """Time for a routine look."""


@record("scanner.look")
class Look(Effect):
    LANE = Lane.CHAIN
    RETRY = Retry.ONCE
    LIVE = True

    scripts: tuple[bytes, ...]
    held: tuple[Outpoint, ...]
    expected: tuple[Eventuality, ...]


@dataclass(frozen=True, slots=True)
class Finding:
    txid: str
    sighting: Sighting | None
    rival: Sighting | None = None


@dataclass(frozen=True, slots=True)
class Departure:
    """An output of ours that is no longer listed: spent, or else gone with its transaction."""

    outpoint: Outpoint
    spender: Sighting | None


@record("scanner.looked")
class Looked(Record):
    tip: Header
    unspent: tuple[Unspent, ...]
    departed: tuple[Departure, ...]
    findings: tuple[Finding, ...]
    clock_offset: float = 0.0


@record("scanner.tip")
class Tip(Record):
    """The best block as last seen. Also tells the manager that the chain has moved."""

    header: Header
    clock_offset: float = 0.0
    """How far a development network's clock is from the system's."""


@record("scanner.outputs")
class OutputsSeen(Record):
    unspent: tuple[Unspent, ...]
    departed: tuple[Departure, ...]


@record("scanner.state")
class Scanning(Record):
    progress: Progress
    eager_looks: int = 0
