"""Lightning swaps: what is stored of each, and its talk with solvers and the indexer."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.actions import Kind
from arknode.messages.codec import Record, record
from arknode.messages.coins import Lock, Preimage, Provenance
from arknode.messages.errands import Query
from arknode.messages.operator import IndexedVtxo
from arknode.messages.runtime import Effect, Lane, Problem, Retry
from arknode.messages.wallet import Request
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.vhtlc import Contract

LIGHTNING = "ark.lightning"
PAYING = "ark.lightning_pay"
RECEIVING = "ark.lightning_receive"
LOCKUP = "swap_lockup"
"""The template of a swap's coins, and their exit policy."""
REFUNDED = "swap_refunded"


@record("ark.lightning.solver")
class Solver(Record):
    """Sent to `LIGHTNING`, it is stored. Its card has been verified."""

    key: str
    name: str
    card: str


@dataclass(frozen=True, slots=True)
class Ask:
    """Our request to one solver."""

    solver: Solver
    rfq_id: str
    open_until: int
    """Until then the solver may hold a quote for it, and refuse any other for that invoice."""


@dataclass(frozen=True, slots=True)
class Offer:
    """A verified quote. Its lockup is spent by these leaves, whatever the terms are by then."""

    ask: Ask
    from_amount: int
    to_amount: int
    expires_at: int
    """The earlier of the quote's end and the invoice's."""
    contract: Contract
    leaves: tuple[bytes, ...]
    script: bytes
    invoice: str

    def fee_of(self, locked: int) -> int:
        """The share of the fee that goes with that much of the lockup."""
        return self.fee * min(locked, self.to_amount) // self.to_amount

    def gross_of(self, locked: int) -> int:
        """What the payer sent for that much of the lockup, and never more than the invoice."""
        return min(locked, self.to_amount) + self.fee_of(locked)

    @property
    def fee(self) -> int:
        return self.from_amount - self.to_amount


@dataclass(frozen=True, slots=True)
class Lockup:
    """A verified coin on a swap's script."""

    outpoint: Outpoint
    amount: int
    listed: IndexedVtxo | None = None
    settled_into: Outpoint | None = None
    """A coin of ours, of about its amount, in the batch that the indexer says took it. Or the
    one that it became out of round, if a lost store has spent that."""
    at_risk: bool = False
    attempt: str = ""
    """The latest operation that was to bring it home with the operator's help."""
    tries: int = 0
    first_try_at: int = 0
    retry_at: int = 0
    exit_at: int = 0
    """No exit is asked for again before then."""


# Phases


@record("ark.lightning.phase.quoting")
class Quoting(Record):
    waiting: tuple[str, ...]
    """The keys of the solvers that have yet to answer."""
    problems: tuple[Problem, ...] = ()


@record("ark.lightning.phase.quoted")
class Quoted(Record):
    pass


@record("ark.lightning.phase.funding")
class Funding(Record):
    pass


@record("ark.lightning.phase.locked")
class Locked(Record):
    coin: Outpoint
    since: int


@record("ark.lightning.phase.paid")
class Paid(Record):
    pass


@record("ark.lightning.phase.invoiced")
class Invoiced(Record):
    pass


@record("ark.lightning.phase.claiming")
class Claiming(Record):
    """From here on the preimage counts as public."""


@record("ark.lightning.phase.received")
class Received(Record):
    pass


@record("ark.lightning.phase.failed")
class Failed(Record):
    problem: Problem


Phase = Quoting | Quoted | Funding | Locked | Paid | Invoiced | Claiming | Received | Failed


@record("ark.lightning.quote_pay")
class QuotePay(Record):
    """Get quotes for paying an invoice. Answered with its `Swap`."""

    invoice: str


@record("ark.lightning.receive")
class Receive(Record):
    """Get an invoice. Answered with its `Swap`. Two under one key must be equal."""

    amount: int
    payer_pays_fee: bool = False
    key: str = ""
    label: str = ""
    max_fee: int | None = None
    address: str = ""
    """The address of ours that it pays, if that belongs to a shop's invoice."""


@record("ark.lightning.swap")
class Swap(Record):
    """Sent to its own address, it opens the swap."""

    id: str
    request: QuotePay | Receive
    created_at: int
    own: Lock
    """Our key in the contract, and where its coins come home to."""
    address: str
    asks: tuple[Ask, ...]
    phase: Phase
    salt: bytes = b""
    offer: Offer | None = None
    operation: str = ""
    """The payment, or the receipt."""
    lockups: tuple[Lockup, ...] = ()
    preimage: bytes = b""
    """A payment's receipt. Our own is stored once it is public: for an exit, or from a spend."""
    trouble: Problem | None = None

    @property
    def is_pay(self) -> bool:
        return isinstance(self.request, QuotePay)

    @property
    def actor(self) -> str:
        return f"{PAYING if self.is_pay else RECEIVING}/{self.id}"

    @property
    def deal(self) -> Offer:
        assert self.offer, "the swap has a quote by now"
        return self.offer

    @property
    def secret(self) -> Preimage:
        return Preimage(self.own.key, self.salt)


@record("ark.lightning.drop_solver")
class DropSolver(Record):
    """Answered with the `Solver`."""

    key: str


@record("ark.lightning.pay")
class PayQuoted(Request):
    """Fund the lockup of a quoted swap."""

    KIND = Kind.SEND
    PLANNER = LIGHTNING

    swap: str


@record("ark.lightning.homing")
class Homing(Record):
    """The request of an operation that claims or refunds a swap's coins."""

    swap: str


@record("ark.lightning.wake")
class Wake(Record):
    pass


@record("ark.lightning.at_risk")
class AtRisk(Record):
    outpoint: Outpoint


@record("ark.lightning.review")
class Review(Record):
    """Something that the swap's next step depends on may have changed."""


# With the world


class SolverEffect(Effect):
    """On a lane of its own, so that a silent solver delays no claim and no refund."""

    __slots__ = ()
    LANE = Lane.SERVICE


@record("ark.lightning.get_quote")
class GetQuote(SolverEffect):
    """Answered with `QuoteAnswered`."""

    swap: str
    ask: Ask


@record("ark.lightning.quote_answered")
class QuoteAnswered(Record):
    ask: Ask
    offer: Offer | None = None
    problem: Problem | None = None


@record("ark.lightning.get_status")
class GetStatus(SolverEffect):
    """Answered with `Learnt`, if the solver shows the preimage."""

    RETRY = Retry.ONCE

    ask: Ask
    contract: Contract


@record("ark.lightning.fetch_preimage")
class FetchPreimage(Effect):
    """Answered with `Learnt`."""

    secret: Preimage


@record("ark.lightning.learnt")
class Learnt(Record):
    preimage: bytes


@record("ark.lightning.look")
class Look(Effect):
    """Read and verify what is on a swap's script. Answered with `Looked`."""

    LANE = Lane.INDEXER
    RETRY = Retry.ONCE

    swap: str


@record("ark.lightning.looked")
class Looked(Record):
    listed: tuple[IndexedVtxo, ...] = ()
    verified: tuple[tuple[Outpoint, Provenance], ...] = ()
    """The coins that are new to us."""
    settled_into: tuple[tuple[Outpoint, Outpoint], ...] = ()
    preimage: bytes = b""
    trouble: Problem | None = None


class ServiceQuery(Query):
    __slots__ = ()
    LANE = Lane.SERVICE
    RETRY = Retry.ONCE


@record("ark.lightning.fetch_card")
class FetchCard(ServiceQuery):
    """Answered with `Fetched`."""

    url: str


@record("ark.lightning.fetch_invoice")
class FetchInvoice(ServiceQuery):
    """From a Lightning address or an LNURL. Answered with `Fetched`."""

    destination: str
    amount: int


@record("ark.lightning.fetched")
class Fetched(Record):
    text: str
