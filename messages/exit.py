"""Unilateral exits: what is asked, what is stored for each coin and ancestor, and the effects."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.messages.actions import Kind, Payment
from arknode.messages.chain import Block, Header, Sighting
from arknode.messages.codec import Record, record
from arknode.messages.coins import ExitTrigger, KeyRef, Lock, Utxo
from arknode.messages.progress import Progress
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.messages.wallet import Request
from arknode.protocol.exit import Paid
from arknode.protocol.onchain import Draft
from arknode.protocol.outpoint import Outpoint

EXIT = "exit"
STANDARD = "standard"
"""The policy kind of the wallet's own VTXOs."""


@dataclass(frozen=True, slots=True)
class Target:
    """A coin to bring on chain, and the policy by which it is spent once it is there."""

    outpoint: Outpoint
    kind: str = STANDARD
    reference: str = ""
    """Whatever the kind's resolver needs to find its own records."""


@record("exit.request")
class Exit(Request):
    KIND = Kind.EXIT
    PLANNER = EXIT

    targets: tuple[Target, ...] = ()
    """With none named, every VTXO of the wallet."""
    destination: Payment | None = None
    """With none, the on-chain wallet."""
    trial: bool = False
    """A dry run, which reports a lack of fee coins where the real thing refuses."""
    fee_rate: float | None = None
    """sat/vB, in place of the estimate."""

    def canonical(self) -> Request:
        to = self.destination and Payment("", self.destination.script, 0)
        return Exit(tuple(sorted(self.targets, key=lambda target: target.outpoint)), to)


@record("exit.appraise")
class Appraise(Record):
    """Read the fee rate and how much of these paths is on chain. Answered with a `Ticket`."""

    request: Exit


@record("exit.ask_quote")
class AskQuote(Record):
    request: Exit


@record("exit.quote")
class ExitQuote(Record):
    """What an exit would cost at the present fee rate. Shared ancestors count once."""

    vtxos: tuple[Outpoint, ...]
    amount: int
    fee_rate: float
    transactions: int
    publish_fee: int
    sweep_fee: int
    fee_coins_needed: int
    fee_coins_missing: int
    """What must still be paid to the on-chain wallet."""
    seconds: int
    skipped: dict[Outpoint, Problem]

    @property
    def fee(self) -> int:
        return self.publish_fee + self.sweep_fee


@dataclass(frozen=True, slots=True)
class Spend:
    """A transaction of our own making. Its txid is fixed, and stored, before it is signed."""

    txid: str
    draft: Draft
    keys: tuple[tuple[bytes, KeyRef], ...]
    height: int
    """The tip when it was made."""
    raw: bytes = b""


@dataclass(frozen=True, slots=True)
class Child:
    """Pays for an ancestor through its anchor."""

    spend: Spend
    coins: tuple[Utxo, ...]
    change: Lock


@dataclass(frozen=True, slots=True)
class Standing:
    """How an ancestor stood on chain when we last looked."""

    txid: str
    anchor: Outpoint
    sighting: Sighting | None = None
    since: int = 0
    """The median time from which delays on its outputs count."""
    child: Sighting | None = None
    foreign: Paid | None = None
    """What the child pays, if it waits in the mempool and is not ours."""
    rival: Sighting | None = None
    swept: bool = False
    """The rival is the operator's sweep of an expired batch."""

    @property
    def block(self) -> Block | None:
        return self.sighting.block if self.sighting else None


@record("exit.step")
class Step(Record):
    """The publication of one ancestor, for all the jobs that need it."""

    standing: Standing
    children: tuple[Child, ...] = ()
    """Every one that was made, oldest first, since any of them may be the one to confirm."""
    payer: str = ""
    booked: str = ""
    """The child whose confirmation is in the books."""
    taken: tuple[Utxo, ...] = ()
    """The coins that booking it took out of the wallet."""
    refusal: Problem | None = None
    offered_at: int = 0
    """The tip when its present child came into the mempool."""

    def child(self, txid: str) -> Child | None:
        return next((child for child in self.children if child.spend.txid == txid), None)

    @property
    def own_child(self) -> Child | None:
        """The child of ours that the chain source knows."""
        return self.child(self.standing.child.txid) if self.standing.child else None


class Phase(enum.StrEnum):
    PENDING = "pending"
    PUBLISHING = "publishing"
    DELAY = "waiting_for_delay"
    SWEEP_STORED = "sweep_stored"
    SWEEP_BROADCAST = "sweep_broadcast"
    COMPLETED = "completed"
    FAILED = "failed"


@record("exit.job")
class ExitJob(Record):
    target: Target
    amount: int
    action: str
    trigger: ExitTrigger
    in_balance: bool
    """It is a VTXO of the wallet, with an actor."""
    destination: bytes = b""
    max_fee: int | None = None
    phase: Phase = Phase.PENDING
    vetted: bool = True
    """False until an automatic exit has been found affordable."""
    paid: int = 0
    """Fees of the confirmed children that it has paid for."""
    moved: int = 0
    """What those children did to the total balance."""
    sweeps: tuple[Spend, ...] = ()
    final: bytes = b""
    """A pre-signed final spend, or once it has completed, the one that confirmed."""
    spender: Sighting | None = None
    refusal: Problem | None = None
    problem: Problem | None = None
    """Why it failed."""
    retriable: bool = False
    """It failed in a way that permits a new job."""
    fee_rate: float | None = None
    """The caller's, in place of the estimate."""

    @property
    def outpoint(self) -> Outpoint:
        return self.target.outpoint


@record("exit.state")
class Exiting(Record):
    progress: Progress
    tip: Header | None = None
    fee_rate: float = 0.0
    """Zero if the last survey got none."""
    asked: tuple[Outpoint, ...] = ()
    """Coins with no job, whose paths are surveyed for a quote."""
    sent: tuple[str, ...] = ()
    """What this pass has broadcast, and so does not send again."""
    idle_passes: int = 0
    unlearnt: Problem | None = None
    """Why the last survey left something as it stood before."""


@record("exit.recheck")
class Recheck(Record):
    """Time has passed, or something has happened to a coin that is exiting."""


@record("exit.doubt")
class Doubt(Record):
    """From the scanner: blocks that were final, from that height on, may have been replaced."""

    since: int


class ChainWork(LiveEffect):
    """Every pass starts from what the chain shows, so none of its effects is worth replaying."""

    __slots__ = ()
    LANE = Lane.CHAIN


@record("exit.survey")
class Survey(ChainWork):
    pass


@record("exit.surveyed")
class Surveyed(Record):
    tip: Header
    fee_rate: float
    """Zero if there is none."""
    standings: tuple[Standing, ...]
    spenders: dict[Outpoint, Sighting | None]
    """For each job that was looked at."""
    unlearnt: Problem | None = None


@record("exit.sign")
class Sign(ChainWork):
    spends: tuple[Spend, ...]


@record("exit.signed")
class Signed(Record):
    raws: dict[str, bytes]


@record("exit.broadcast")
class Broadcast(ChainWork):
    packages: dict[str, tuple[bytes, ...]]
    """By the step's txid, or for a final spend, the job's outpoint."""


@record("exit.sent")
class Sent(Record):
    refusals: dict[str, Problem | None]
