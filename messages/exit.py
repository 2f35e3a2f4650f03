"""Unilateral exits: what is asked, what is stored for each coin and ancestor, and the effects."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import Any

from arknode.messages.actions import Kind, Payment
from arknode.messages.chain import Block, Header, Sighting
from arknode.messages.codec import Record, record
from arknode.messages.coins import ExitTrigger, KeyRef, Lock, Utxo
from arknode.messages.onchain import Hasten
from arknode.messages.plain import AsJson
from arknode.messages.progress import Progress
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.messages.wallet import Request
from arknode.protocol.exit import Paid
from arknode.protocol.onchain import Draft
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.rejections import Rejection

EXIT = "exit"
CONFIRM_WITHIN = 2
"""Blocks. Each step waits for the one before, so a slow one costs the whole path."""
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
    abandon_assets: bool = False
    """As if every coin that carries assets were named."""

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
class ExitQuote(Record, AsJson):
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


@dataclass(frozen=True, slots=True)
class Refusal:
    """The chain source's no to a broadcast."""

    problem: Problem
    reason: Rejection


def _with_reason(problem: list[Any] | None) -> list[Any] | None:
    """A raw `Refusal`, from the raw `Problem` that version 1 stored in its place."""
    return problem and [problem, Rejection.of(problem[3]).value]


@record("exit.step", version=2)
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
    refusal: Refusal | None = None
    offered_at: int = 0
    """The tip when its present child came into the mempool."""

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        return [*fields[:5], *map(_with_reason, fields[5:6]), *fields[6:]]

    def child(self, txid: str) -> Child | None:
        return next((child for child in self.children if child.spend.txid == txid), None)

    @property
    def own_child(self) -> Child | None:
        """The child of ours that the chain source knows."""
        return self.child(self.standing.child.txid) if self.standing.child else None


class Phase(enum.StrEnum):
    """The label of each type in `JobState`."""

    PENDING = "pending"
    PUBLISHING = "publishing"
    DELAY = "waiting_for_delay"
    SWEEP_STORED = "sweep_stored"
    SWEEP_BROADCAST = "sweep_broadcast"
    COMPLETED = "completed"
    FAILED = "failed"


@record("exit.pending")
class Pending(Record):
    LABEL = Phase.PENDING

    vetted: bool = True
    """False until an automatic exit has been found affordable."""


@record("exit.publishing")
class Publishing(Record):
    LABEL = Phase.PUBLISHING


@record("exit.waiting_for_delay")
class WaitingForDelay(Record):
    LABEL = Phase.DELAY


@record("exit.sweep_stored")
class SweepStored(Record):
    LABEL = Phase.SWEEP_STORED


@record("exit.sweep_broadcast")
class SweepBroadcast(Record):
    LABEL = Phase.SWEEP_BROADCAST


@record("exit.completed")
class Completed(Record):
    LABEL = Phase.COMPLETED

    raw: bytes
    """The final spend that confirmed."""


@record("exit.failed")
class Failed(Record):
    LABEL = Phase.FAILED

    problem: Problem
    retriable: bool
    """Its coin can have a new job."""


JobState = (
    Pending | Publishing | WaitingForDelay | SweepStored | SweepBroadcast | Completed | Failed
)


@record("exit.job", version=2)
class ExitJob(Record):
    """A reorg can take it back to any phase, so what it has paid and signed is outside them."""

    target: Target
    amount: int
    action: str
    trigger: ExitTrigger
    in_balance: bool
    """It is a VTXO of the wallet, with an actor."""
    state: JobState
    destination: bytes = b""
    max_fee: int | None = None
    fee_rate: float | None = None
    """The caller's, in place of the estimate."""
    presigned: bytes = b""
    paid: int = 0
    """Fees of the confirmed children that it has paid for."""
    moved: int = 0
    """What those children did to the total balance."""
    sweeps: tuple[Spend, ...] = ()
    spender: Sighting | None = None
    refusal: Problem | None = None
    """Of its final spend."""
    funds: int = 0
    """The sats that the wallet had for fees when this automatic exit was priced."""
    outspent_at: int = 0
    """The height at which it began to wait for a flow to book another's final spend."""

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        """Version 1 had a label for its phase, and the data of all phases side by side."""
        defaults = b"", None, "pending", True, 0, 0, list[Any](), b"", None, None, None, False, None
        rest: list[Any] = [*fields[5:], *defaults[len(fields) - 5 :]]
        to, max_fee, label, vetted, paid, moved, sweeps, final, spender, refusal = rest[:10]
        problem, retriable, rate = rest[10:]
        data = {"pending": [vetted], "completed": [final], "failed": [problem, retriable]}
        state, presigned = [f"exit.{label}", 1, *data.get(label, [])], b"" if sweeps else final
        limits = to, max_fee, rate
        return [*fields[:5], state, *limits, presigned, paid, moved, sweeps, spender, refusal]

    @property
    def outpoint(self) -> Outpoint:
        return self.target.outpoint

    @property
    def phase(self) -> Phase:
        return self.state.LABEL

    @property
    def vetted(self) -> bool:
        return not isinstance(self.state, Pending) or self.state.vetted

    @property
    def final(self) -> bytes:
        """A pre-signed final spend, or once it has completed, the one that confirmed."""
        return self.state.raw if isinstance(self.state, Completed) else self.presigned

    @property
    def problem(self) -> Problem | None:
        return self.state.problem if isinstance(self.state, Failed) else None

    @property
    def retriable(self) -> bool:
        return isinstance(self.state, Failed) and self.state.retriable


@dataclass(frozen=True, slots=True)
class Shortage:
    """Exits have lacked confirmed fee coins from that height on, and last asked for this."""

    since: int
    height: int
    wanted: Hasten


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
    guess: float = 0.0
    """What urgent work pays while there is no estimate."""
    shortage: Shortage | None = None


@record("exit.reserve")
class Reserve(Record):
    """The fee coins that an exit of every coin needed at that rate."""

    sats: int
    rate: float
    events: int
    """How many there had been, which tells whether the coins may have changed."""
    good_until: int


@record("exit.measure_reserve")
class MeasureReserve(LiveEffect):
    """Answered with a `Reserve`. It only reads the store, and must not delay the chain's lane."""

    LANE = Lane.INDEXER


@record("exit.reserve_stale")
class ReserveStale(Record):
    pass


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


@record("exit.sent", version=2)
class Sent(Record):
    refusals: dict[str, Refusal | None]

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        return [{subject: _with_reason(problem) for subject, problem in fields[0].items()}]
