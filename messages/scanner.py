"""What the chain scanner is told, stores and reports."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field

from arknode.messages.chain import Block, Header, Sighting, Unspent
from arknode.messages.codec import Record, record
from arknode.messages.progress import Progress
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.messages.timing import Timing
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
    rival: str = ""
    filing: int = 0
    """Its place among all that were ever filed, which tells whether a look knew of it."""
    is_attempt: bool = False
    """One of its owner's tries at the same thing, of which an operator can leave any number."""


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
    """Time for a routine look, which asks about new blocks and new filings, and little else."""


class Depth(enum.IntEnum):
    """How much a look asks while the tip stands still."""

    TIP = 0  # Only what is owed.
    MEMPOOL = 1  # Also whatever is in no block.
    FULL = 2  # Also those in a block that were filed since the last look.


@record("scanner.script")
class ScriptState(Record):
    """What the source last said of a script that holds coins, or that changed lately."""

    listed: tuple[Outpoint, ...] = ()
    waiting: bool = False
    """One of those is in the mempool."""
    until: int = 0
    """It is asked about at each new tip until this height is final, since a reorg can undo the
    change and a server's index can lag behind its blocks."""


@dataclass(frozen=True, slots=True)
class Reading:
    """How far a look got with our scripts."""

    read_to: Block
    """Whatever the blocks up to here did to a script is answered, or owed."""
    answered: tuple[bytes, ...] = ()
    changed: dict[bytes, ScriptState] = field(default_factory=dict)
    owed: tuple[bytes, ...] = ()
    failed: tuple[bytes, ...] = ()
    has_more: bool = False
    """It stopped only to store its work, so the next look follows at once."""


@record("scanner.look")
class Look(LiveEffect):
    LANE = Lane.CHAIN

    scripts: tuple[bytes, ...]
    """Asked about even if no block points to them, as a payment may wait in the mempool."""
    held: tuple[Outpoint, ...]
    expected: tuple[Eventuality, ...]
    filings: int = 0
    last_final: Block | None = None
    wants_rate: bool = False
    depth: Depth = Depth.FULL
    """The least that it asks. At a new tip it asks in full."""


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
    block: Block | None = None
    """That of the transaction that made it."""


@record("scanner.looked")
class Looked(Record):
    tip: Header
    unspent: tuple[Unspent, ...]
    departed: tuple[Departure, ...]
    findings: tuple[Finding, ...]
    clock_offset: float = 0.0
    filings: int = 0
    final: Block | None = None
    """The highest block with enough confirmations."""
    replaced: Block | None = None
    """A block that was final, and is no longer in the chain."""
    fee_rate: float | None = None
    reading: Reading | None = None
    unlearnt: dict[str, Problem | None] = field(default_factory=dict)
    """For each topic that it asked about, why an answer is missing, if one is."""
    problem: Problem | None = None
    """The source answered for no script at all."""
    exit_rate: float | None = None
    """The estimate for the nearer target that exits pay."""
    timing: Timing | None = None


@record("scanner.tip")
class Tip(Record):
    """The best block as last seen. Also tells the manager that the chain has moved."""

    header: Header
    clock_offset: float = 0.0
    """How far the node's clock is ahead of the host's."""


@record("scanner.outputs")
class OutputsSeen(Record):
    unspent: tuple[Unspent, ...]
    departed: tuple[Departure, ...]


@record("scanner.state")
class Scanning(Record):
    progress: Progress
    eager_looks: int = 0
    asked: bool = False
    """Somebody wants the next look, so it is no routine one."""
    polls: int = 0
    """Routine looks since one asked about the mempool."""
    rotation: str = ""
    """The script that a routine look last asked about."""
    timing: Timing | None = None
    """As the last look of this run found it."""


@record("scanner.cursors")
class Cursors(Record):
    next_to_scan: int
    next_to_check: int
    final: Block | None = None
    """The highest block that a look has found final. Neither cursor moves beyond the next."""
    filings_seen: int = 0
    """How many eventualities had been filed when the last look began."""
    filings_awaited: int | None = 0
    """Checking waits for a look that knows of this many. None until the last block's news is in."""
    read_to: Block | None = None
    """See `Reading`. With none, every script is owed."""


@record("scanner.notable")
class Notable(Record):
    """A final block that concerns us. Sent to the wallet, it is answered with `Acknowledged`."""

    height: int
    outputs: tuple[Unspent, ...] = ()
    resolved: tuple[TxNews, ...] = ()
    acknowledged: bool = False


@record("scanner.acknowledged")
class Acknowledged(Record):
    height: int


@record("scanner.advance")
class Advance(Record):
    """Move the cursors as far as they can go, but over one notable block at most."""

    start: int
    """Where checking stood. If it has moved on, a later one follows that block's news."""


@record("scanner.halt")
class Halt(Record):
    """A reorg replaced a final block, and nothing is spent until the user says so."""

    replaced: Block
    doubted: tuple[str, ...] = ()
    """Transactions that were declared final, and have not been found final since."""


@record("scanner.accept_reorg")
class AcceptReorg(Record):
    force: bool = False
