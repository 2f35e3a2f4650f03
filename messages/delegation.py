"""Having a delegate renew our coins: the delegate, our requests to it, and its renewals."""

from __future__ import annotations

from dataclasses import dataclass, field

from arknode.messages.codec import Record, record
from arknode.messages.coins import Provenance
from arknode.messages.errands import Query
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.round import Input, Output
from arknode.messages.runtime import Lane, LiveEffect, Problem
from arknode.protocol.outpoint import Outpoint

DELEGATION = "ark.delegation"
REQUEST = "ark.delegation_request"
RENEWAL_CHECK = "ark.renewal_check"
RENEWAL = "ark.renewal"


# The delegate.


@record("ark.delegation.delegate")
class Delegate(Record):
    """What the server at a URL says of itself."""

    url: str
    key: bytes
    """Compressed."""
    fee: int
    address: str


@record("ark.delegation.state")
class Delegating(Record):
    delegate: Delegate | None = None
    """Its key is pinned. Its fee and address follow the server, within `max_fee`."""
    max_fee: int = 0
    terms: Terms | None = None
    """The operator's, as the requests that count were last compared with them."""
    problem: Problem | None = None
    """What is wrong with the delegate itself."""
    left_out: Problem | None = None
    """Why a coin was last left without a request."""
    missed: Problem | None = None
    """It let a renewal pass, or made a wrong one, and has made none since."""
    asking: bool = False
    hurried: bool = False
    """Somebody waits, so nothing is held back to share a request."""
    passed_at: int = 0
    next_pass: int = 0
    requests: int = 0
    """How many were ever made."""
    moves: tuple[str, ...] = ()
    """Operations that take coins to the scripts in use."""


@record("ark.delegation.waiting")
class Waiting(Record):
    """A coin that has yet to be moved, or put in a request."""

    not_before: int = 0
    tries: int = 0


@record("ark.delegation.cover")
class Cover(Record):
    """How long one coin can do without the node."""

    until: int
    request: str = ""
    """The one request of its that counts, accepted or not."""


@record("ark.delegation.ask_delegate")
class AskDelegate(Query):
    """Answered with `Delegate`."""

    LANE = Lane.SERVICE

    url: str


@record("ark.delegation.check_delegate")
class CheckDelegate(LiveEffect):
    """Answered with `Delegate`."""

    LANE = Lane.SERVICE

    url: str


@record("ark.delegation.use")
class Use(Record):
    delegate: Delegate
    max_fee: int | None = None


@record("ark.delegation.stop")
class Stop(Record):
    pass


@record("ark.delegation.hurry")
class Hurry(Record):
    """Delegate now whatever waits, even after a failure."""


@record("ark.delegation.pass_due")
class PassDue(Record):
    pass


@record("ark.delegation.coin_changed")
class CoinChanged(Record):
    outpoint: Outpoint


@record("ark.delegation.terms_changed")
class TermsChanged(Record):
    pass


@record("ark.delegation.request_accepted")
class RequestAccepted(Record):
    id: str


@record("ark.delegation.request_failed")
class RequestFailed(Record):
    id: str
    problem: Problem
    for_good: bool


@record("ark.delegation.missed")
class Missed(Record):
    """The delegate has not renewed these coins as it was asked to."""

    outpoints: tuple[Outpoint, ...]
    why: str = "in time, so the wallet refreshes them itself"


@record("ark.delegation.renewed")
class Renewed(Record):
    pass


# One request.


@record("ark.delegation.unsigned")
class Unsigned(Record):
    tries: int = 0


@record("ark.delegation.sending")
class Sending(Record):
    body: str
    """The JSON that is sent, however often."""
    tries: int = 0


@record("ark.delegation.accepted")
class Accepted(Record):
    pass


@record("ark.delegation.superseded")
class Superseded(Record):
    """It is not counted on. Its signatures never lapse, so it may be carried out all the same."""


@record("ark.delegation.ended")
class Ended(Record):
    pass


@record("ark.delegation.mandate")
class Mandate(Record):
    """One request to the delegate: these coins for those outputs, from `valid_at` on."""

    id: str
    delegate: Delegate
    coins: tuple[Input, ...]
    outputs: tuple[Output, ...]
    """The delegate's fee is the one payment."""
    created_at: int
    valid_at: int
    grace_ends: int
    """When the first of its coins asks for a refresh of its own."""
    lifetime: int
    """What the new coins are expected to have."""
    forfeit_script: bytes
    dust: int
    phase: Unsigned | Sending | Accepted | Superseded | Ended = field(default_factory=Unsigned)
    proof_txid: str = ""
    signatures: tuple[bytes, ...] = ()
    """Of its forfeits. They tell this request from one that a copy of the wallet made."""
    tries: int = 0
    """Earlier requests for its coins that failed."""

    @property
    def outpoints(self) -> tuple[Outpoint, ...]:
        return tuple(coin.outpoint for coin in self.coins)

    @property
    def fee(self) -> int:
        """The operator's and the delegate's."""
        kept = sum(output.amount for output in self.outputs if not output.payment)
        return sum(coin.amount for coin in self.coins) - kept


@record("ark.delegation.sign")
class SignRequest(LiveEffect):
    """Answered with `Signed`."""

    LANE = Lane.SERVICE

    id: str


@record("ark.delegation.signed")
class Signed(Record):
    body: str
    proof_txid: str
    signatures: tuple[bytes, ...]


@record("ark.delegation.send")
class SendRequest(LiveEffect):
    """Answered with `Accepted`."""

    LANE = Lane.SERVICE

    id: str


@record("ark.delegation.try_again")
class TryAgain(Record):
    pass


@record("ark.delegation.grace_over")
class GraceOver(Record):
    pass


@record("ark.delegation.ask_spent")
class AskSpent(LiveEffect):
    """Answered with `FoundSpent`."""

    LANE = Lane.INDEXER

    outpoints: tuple[Outpoint, ...]


@record("ark.delegation.found_spent")
class FoundSpent(Record):
    vtxos: tuple[IndexedVtxo, ...]


# What the delegate did.


@record("ark.delegation.claimed")
class Claimed(Record):
    """The indexer's word that a coin went into a batch, or came out of it."""

    vtxo: IndexedVtxo


@record("ark.delegation.inquiry")
class Inquiry(Record):
    """What is known of one batch that may hold renewals."""

    claims: dict[Outpoint, IndexedVtxo]
    """Those that are undecided."""
    heard_at: int
    """When the last of them first came."""
    unrelated: tuple[Outpoint, ...] = ()
    wrong: dict[Outpoint, Problem] = field(default_factory=dict)
    trouble: Problem | None = None
    again: bool = False
    """A claim has come that the look under way does not know of."""


@record("ark.delegation.examine")
class Examine(LiveEffect):
    """Answered with `Examined`."""

    LANE = Lane.INDEXER

    commitment: str
    claims: tuple[IndexedVtxo, ...]
    patient: bool
    """What does not add up may yet be the indexer's lag."""


@dataclass(frozen=True, slots=True)
class Exchange:
    """A verified renewal."""

    coins: tuple[Outpoint, ...]
    made: tuple[IndexedVtxo, ...]
    fee: int
    """The operator's and the delegate's."""
    delegate_fee: int


@record("ark.delegation.examined")
class Examined(Record):
    provenance: Provenance
    exchanges: tuple[Exchange, ...] = ()
    unrelated: tuple[Outpoint, ...] = ()
    wrong: dict[Outpoint, Problem] = field(default_factory=dict)
    replaced: tuple[Outpoint, ...] = ()
    """Forfeited for the leaves in `credited`, which history has already."""
    credited: tuple[str, ...] = ()


@record("ark.delegation.forget")
class Forget(Record):
    pass


@record("ark.delegation.booked")
class Booked(Record):
    pass


@record("ark.delegation.reorged")
class Reorged(Record):
    pass


@record("ark.delegation.renewal")
class Renewal(Record):
    """A renewal until its commitment is final."""

    action: str
    commitment: str
    exchange: Exchange
    provenance: Provenance
    phase: Booked | Reorged | Ended = field(default_factory=Booked)
