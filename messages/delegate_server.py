"""Being a delegate: its settings, the requests that it holds, and its turns in batches."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.messages.codec import Record, record
from arknode.messages.errors import InvalidInput
from arknode.messages.operator import BatchStarted, IndexedVtxo, Terms
from arknode.messages.plain import AsJson
from arknode.messages.round import ForfeitsWanted
from arknode.messages.round_state import Tree
from arknode.messages.runtime import Effect, Lane, LiveEffect, Problem, Retry
from arknode.protocol.branch import Branch
from arknode.protocol.delay import Delay
from arknode.protocol.delegation import MAX_COINS, Request
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.psbt import Psbt
from arknode.protocol.tx import MAX_MONEY, Tx, TxOut

DELEGATE = "ark.delegate"
"""The actor's address, and the name under which the signer derives the delegate's key."""


@dataclass(frozen=True, slots=True)
class DelegateSettings(AsJson):
    fee: int = 0
    """Sats for each request. It arrives as a coin, so it is zero or at least the least coin."""
    max_requests: int = 50_000
    """Held at one time."""
    max_coins: int = 100
    """In one request."""
    max_batch: int = 32
    """Requests that are registered together. Each costs two calls to the operator."""
    keep_days: int = 7
    """For which a finished request can be looked up, counted from its new coin's expiry."""

    def __post_init__(self) -> None:
        for name, (least, most) in {
            "fee": (0, MAX_MONEY),
            "max_requests": (1, 10_000_000),
            "max_coins": (1, MAX_COINS),
            "max_batch": (1, 512),
            "keep_days": (0, 3_650),
        }.items():
            if type(value := getattr(self, name)) is not int or not least <= value <= most:
                raise InvalidInput(f"a delegate's {name} is a whole number from {least} to {most}")


class RenewalStatus(enum.StrEnum):
    WAITING = "waiting"
    QUEUED = "queued"
    """The operator has its intent."""
    SIGNED = "signed"
    """Its forfeits have left, and the batch's end is not known."""
    RENEWED = "renewed"
    CANCELLED = "cancelled"
    """One of its coins went elsewhere, or to a newer request."""
    FAILED = "failed"

    @property
    def is_open(self) -> bool:
        return self in (RenewalStatus.WAITING, RenewalStatus.QUEUED, RenewalStatus.SIGNED)


@record("ark.delegate.renewal")
class Renewal(Record):
    """One owner's request, less its signed transactions."""

    id: str
    coins: tuple[Outpoint, ...]
    unforfeited: tuple[Outpoint, ...]
    """Those that had expired when it came, and so have no forfeit."""
    leaf: tuple[TxOut, ...]
    """What its leaf of the tree must pay, before the anchor."""
    fee: int
    forfeit_script: bytes
    dust: int
    received_at: int
    valid_at: int
    give_up_at: int
    due_at: int
    """When it is next tried or, once it has ended, forgotten."""
    status: RenewalStatus = RenewalStatus.WAITING
    tries: int = 0
    intent: str = ""
    attempts: tuple[str, ...] = ()
    """The commitments for which its forfeits were completed."""
    expires_at: int = 0
    """Of the last coin that one of those would make."""
    commitment: str = ""
    problem: Problem | None = None
    scripts: tuple[bytes, ...] = ()
    """Of its coins, each once."""


@record("ark.delegate.signed_request")
class SignedRequest(Record):
    request: Request


@record("ark.delegate.commitment")
class SignedFor(Record):
    commitment: Tx


@record("ark.delegate.branch")
class OwnersBranch(Record):
    """From one commitment to an owner's leaf and to its connectors, parents first."""

    lifetime: Delay
    nodes: tuple[Psbt, ...]
    connectors: tuple[Psbt, ...]


@dataclass(frozen=True, slots=True)
class Verdict:
    """Takes a request out of the wave. With an open status it is tried again later."""

    id: str
    status: RenewalStatus
    problem: Problem | None = None
    commitment: str = ""


class Phase(Record):
    __slots__ = ()


@record("ark.delegate.phase.idle")
class Idle(Phase):
    pass


@record("ark.delegate.phase.opening")
class Opening(Phase):
    pass


@record("ark.delegate.phase.registering")
class Registering(Phase):
    early: BatchStarted | None = None
    """A batch that began before every intent had its id."""


@record("ark.delegate.phase.queued")
class Queued(Phase):
    pass


class InBatch(Phase):
    __slots__ = ()

    batch: str
    members: tuple[str, ...]
    """The requests that the batch calls on."""


@record("ark.delegate.phase.acked")
class Acked(InBatch):
    batch: str
    members: tuple[str, ...]
    lifetime: Delay


@record("ark.delegate.phase.nonces_sent")
class NoncesSent(InBatch):
    batch: str
    members: tuple[str, ...]
    tree: Tree


@record("ark.delegate.phase.tree_signed")
class TreeSigned(InBatch):
    batch: str
    members: tuple[str, ...]
    tree: Tree


@record("ark.delegate.phase.forfeits_sent")
class ForfeitsSent(InBatch):
    batch: str
    members: tuple[str, ...]
    commitment: str


@record("ark.delegate.phase.resting")
class Resting(Phase):
    pass


@record("ark.delegate.state")
class Delegate(Record):
    settings: DelegateSettings
    key: bytes
    terms: Terms
    """As the operator last gave them."""
    phase: Phase
    serving: bool = False
    """Only then does it start a wave: a node that runs for a moment would leave batches."""
    session: int = 0
    wave: tuple[str, ...] = ()
    """The requests that this connection to the operator is for."""
    problem: Problem | None = None


@record("ark.delegate.serve")
class Serve(Record):
    settings: DelegateSettings
    key: bytes


@record("ark.delegate.stop")
class StopServing(Record):
    """A batch that it is in is seen through."""


@record("ark.delegate.accept")
class Accept(Record):
    """A request that has passed every check."""

    renewal: Renewal
    request: Request


@record("ark.delegate.wake")
class Wake(Record):
    pass


@record("ark.delegate.patrol_due")
class PatrolDue(Record):
    after: str = ""
    """The last request of the page before."""


@record("ark.delegate.patrol")
class Patrol(LiveEffect):
    """Ask about the coins of a page of open requests. Answered with `Patrolled`."""

    LANE = Lane.INDEXER
    RETRY = Retry.WHEN_TOLD

    ids: tuple[str, ...]


@record("ark.delegate.patrolled")
class Patrolled(Record):
    ids: tuple[str, ...]
    terms: Terms
    vtxos: tuple[IndexedVtxo, ...]


class WaveEffect(LiveEffect):
    """A step of one connection to the operator."""

    __slots__ = ()
    LANE = Lane.BATCH

    session: int


@record("ark.delegate.listen")
class Listen(WaveEffect):
    session: int
    coins: tuple[Outpoint, ...]


@record("ark.delegate.register")
class Register(WaveEffect):
    """Review the requests, and register those that are fit. It ends with `AllOffered`."""

    session: int
    ids: tuple[str, ...]


@record("ark.delegate.ack")
class Ack(WaveEffect):
    """Review them once more, and acknowledge those that are fit."""

    session: int
    ids: tuple[str, ...]


@record("ark.delegate.send_nonces")
class SendNonces(WaveEffect):
    session: int
    batch: str
    branch: Branch


@record("ark.delegate.sign_tree")
class SignTree(WaveEffect):
    session: int
    batch: str
    nonces: dict[str, dict[bytes, bytes]]


@record("ark.delegate.check_unseen")
class CheckUnseen(WaveEffect):
    """Answered with `wanted`, if the chain has never heard of the commitment."""

    RETRY = Retry.FOREVER  # For as long as its session lasts.

    session: int
    txid: str
    wanted: ForfeitsWanted


@record("ark.delegate.hang_up")
class HangUp(WaveEffect):
    session: int


@record("ark.delegate.send_forfeits")
class SendForfeits(Effect):
    """Stored, so that a restart in time still saves the batch. Only our signatures are missing."""

    LANE = Lane.BATCH

    forfeits: tuple[Psbt, ...]


@record("ark.delegate.reviewed")
class Reviewed(Record):
    verdicts: tuple[Verdict, ...]
    terms: Terms | None = None


@record("ark.delegate.registered")
class Registered(Record):
    id: str
    intent: str


@record("ark.delegate.all_offered")
class AllOffered(Record):
    pass
