"""The fraud watch: what it stores of each ancestor, and how it reads the chain."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.chain import Block, Sighting
from arknode.messages.codec import Record, record
from arknode.messages.exit import ChainWork
from arknode.messages.progress import Progress
from arknode.messages.runtime import Problem
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint

FRAUD = "fraud"


@record("fraud.watched")
class Watched(Record):
    """An ancestor of a watched coin. It is kept for as long as anything below refers to it."""

    parents: tuple[str, ...]
    in_tree: bool
    spends: Outpoint
    lifetime: Delay | None
    confirmed: bool = False
    """It has been seen in a block, so the watch has gone on below it."""
    block: Block | None = None
    """Where it was at the last look. The delays on its outputs run from there."""


@record("fraud.patrol")
class Patrol(Record):
    """Look at the paths that have not been looked at since the last block. Gives a `Ticket`."""


@record("fraud.follow")
class Follow(Record):
    """Go on with a patrol that had more changed coins than one turn takes."""


@record("fraud.guard")
class Guard(Record):
    """Watch a coin that has no VTXO actor, and tell `owner` of danger. With no owner, stop."""

    outpoint: Outpoint
    owner: str = ""


@record("fraud.endangered")
class Endangered(Record):
    """To a guarded coin's owner, once: an ancestor is on chain, or has been spent by a rival."""

    outpoint: Outpoint
    txid: str
    lost: bool = False
    """No exit is possible any more."""


@record("fraud.sift")
class Sift(ChainWork):
    """Read the blocks after `last`, up to `tip`, for the tops whose inputs they spend."""

    last: Block
    tip: Block


@record("fraud.sifted")
class Sifted(Record):
    tip: Block
    touched: tuple[str, ...] | None
    """None if the blocks could not be read, so that any top may have moved."""


@record("fraud.inspect")
class Inspect(ChainWork):
    tops: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Moved:
    """The output that a watched transaction spends has been spent: by it, or by a rival."""

    txid: str
    spender: Sighting
    swept: bool = False


@record("fraud.inspected")
class Inspected(Record):
    tip: Block
    quiet: tuple[str, ...]
    moved: tuple[Moved, ...]
    """Parents first."""
    problem: Problem | None = None
    """Why some tops are in neither list."""


@record("fraud.state")
class Watching(Record):
    progress: Progress
    tip: Block | None = None
    """The block that the allowance was last topped up for."""
    allowance: int = 0
    """How many more tops may be inspected before the next block."""
    round: int = 0
    read_to: Block | None = None
    """The last block that was sifted, or passed unread."""
    unread_round: int = 0
    """The last round whose blocks were not read. A top last inspected before it is due."""
    unsettled: tuple[str, ...] = ()
    """Tops that are due at the next block whatever it holds."""
