"""What an exit job's machine is told, and what it asks for. None of it is stored."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.chain import Block, Sighting
from arknode.messages.coins import Coin
from arknode.messages.runtime import Problem
from arknode.messages.vtxo import VtxoEvent
from arknode.protocol.delay import Delay
from arknode.protocol.tx import Tx


@dataclass(frozen=True, slots=True)
class Looked:
    """A survey has covered it, and found this spend of its coin."""

    spender: Sighting | None


@dataclass(frozen=True, slots=True)
class Affordable:
    fee: int


@dataclass(frozen=True, slots=True)
class Declined:
    problem: Problem
    on_chain: bool


@dataclass(frozen=True, slots=True)
class Cancelled:
    why: str = ""
    """Empty if its operation was cancelled."""


@dataclass(frozen=True, slots=True)
class Overtaken:
    """The operation that held its coin before has spent it."""

    coin: Coin


@dataclass(frozen=True, slots=True)
class PathUnconfirmed:
    pass


@dataclass(frozen=True, slots=True)
class AncestorConflicted:
    """A rival in a block has spent an input of that ancestor."""

    txid: str
    rival: str
    swept: bool
    final: bool
    published: bool
    """Something of the path is out on our account, or may be."""


@dataclass(frozen=True, slots=True)
class CoinConfirmed:
    """Its coin is in a block, and no spend of it is."""

    delay: Delay
    mature: bool


@dataclass(frozen=True, slots=True)
class SpendConfirmed:
    """A spend of its coin, ours or not, is in a block."""

    txid: str
    block: Block
    final: bool
    final_depth: int
    coin: Coin | None
    """If it is in the balance."""
    height: int = 0
    """Of the tip."""
    may_be_booked: bool = False
    """By a flow, as more than a loss."""


Event = (
    Looked
    | Affordable
    | Declined
    | Cancelled
    | Overtaken
    | PathUnconfirmed
    | AncestorConflicted
    | CoinConfirmed
    | SpendConfirmed
)


@dataclass(frozen=True, slots=True)
class Wait:
    reason: str
    problem: Problem | None = None


@dataclass(frozen=True, slots=True)
class PublishPath:
    pass


@dataclass(frozen=True, slots=True)
class SendFinalSpend:
    out: str
    """The txid of the one that is in the mempool, if one is."""


Work = Wait | PublishPath | SendFinalSpend
"""For the pass, which shares ancestors and fee coins among all jobs."""


@dataclass(frozen=True, slots=True)
class ExpectFee:
    fee: int


@dataclass(frozen=True, slots=True)
class MarkSubmitted:
    """Its coin is on chain, so it can no longer be cancelled."""


@dataclass(frozen=True, slots=True)
class Warn:
    problem: Problem


@dataclass(frozen=True, slots=True)
class TellCoin:
    event: VtxoEvent
    whole: bool = True
    """Its refusal is raised."""


@dataclass(frozen=True, slots=True)
class EndCustomCoin:
    """If the job is for an application's coin."""

    spender: str


@dataclass(frozen=True, slots=True)
class BookSpentElsewhere:
    spender: str


@dataclass(frozen=True, slots=True)
class Succeed:
    tx: Tx
    block: Block


@dataclass(frozen=True, slots=True)
class Fail:
    problem: Problem


@dataclass(frozen=True, slots=True)
class Close:
    """Move the job among the ended ones, and tell its resolver."""


Booking = (
    ExpectFee
    | MarkSubmitted
    | Warn
    | TellCoin
    | EndCustomCoin
    | BookSpentElsewhere
    | Succeed
    | Fail
    | Close
)
Command = Work | Booking
