"""Channel VTXOs: what is stored, and what peers tell each other."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.actions import Kind
from arknode.messages.chain import Sighting
from arknode.messages.codec import Record, record
from arknode.messages.coins import KeyRef, Provenance
from arknode.messages.errands import Query
from arknode.messages.runtime import Lane, LiveEffect
from arknode.messages.transfer import Signed, Watched
from arknode.messages.wallet import Send
from arknode.protocol.channel import ChannelPolicy
from arknode.protocol.delay import Delay
from arknode.protocol.outpoint import Outpoint
from arknode.protocol.package import Entry
from arknode.protocol.tx import TxOut

CHANNELS = "channels"
CHANNEL = "channel"
FINAL_SPEND, REFUND = "channel_final_spend", "channel_refund"
"""Exit policy kinds. The reference of each is the channel's id."""


def channel_address(id: str) -> str:
    return f"{CHANNEL}/{id}"


# Between the peers. The host program carries these, as text.


@record("channel.keys")
class ChannelKeys(Record):
    cooperative: bytes
    """A funder's refund goes by this key too."""
    channel: bytes


@record("channel.offer")
class Offer(Record):
    """The funder's template of a channel whose funding is prepared."""

    outpoint: Outpoint
    amount: int
    funder: ChannelKeys
    funder_is_hub: bool
    invited: bytes
    """The cooperative key that the receiver of the offer gave out."""
    leaves: tuple[bytes, ...]
    script: bytes
    lookup: tuple[bytes, ...]
    """The funder's signatures on the proof for which a guarded indexer shows the ancestry."""


@record("channel.signatures")
class Signatures(Record):
    values: tuple[bytes, ...]


@record("channel.proposal")
class Proposal(Record):
    """One side's consent to a close. Nothing in it can spend the coin."""

    ark_tx: bytes
    lookup: tuple[bytes, ...]
    """On the proof for which the operator repeats its answer to the submit."""


@record("channel.cosigned")
class Cosigned(Record):
    ark_tx: tuple[bytes, bytes, bytes]
    """By the client, the hub and the operator."""
    checkpoint: bytes
    """By the operator."""


@record("channel.acceptance")
class Acceptance(Record):
    cosigned: Cosigned
    checkpoint: bytes
    """By the side that submitted the close."""


# Channels


@record("channel.own_keys")
class OwnKeys(Record):
    cooperative: KeyRef
    channel: KeyRef
    public: ChannelKeys


@dataclass(frozen=True, slots=True)
class Close:
    """A cooperative close. Other payouts may replace it until it is cosigned."""

    outputs: tuple[TxOut, ...]
    checkpoint_script: bytes
    proposal: Proposal | None = None
    """The peer's, on the side that submits."""
    cosigned: Cosigned | None = None
    action: str = ""
    """Its movement, from when it is cosigned. A transfer carries it on from there."""
    peer_checkpoint: bytes = b""
    signed: Signed | None = None
    tries: int = 0
    """These three are set only in a close that 0.1.0 began."""


@record("channel.state")
class Channel(Record):
    outpoint: Outpoint
    amount: int
    policy: ChannelPolicy
    keys: OwnKeys
    funding: str = ""
    """The funder's movement."""
    sources: tuple[Outpoint, ...] = ()
    """The coins that the funder spends."""
    lookup: tuple[bytes, ...] = ()
    final: bytes = b""
    """The latest final spend that both have signed."""
    close: Close | None = None
    at_risk: bool = False
    """An ancestor is on chain or expiry is near, so it must go on chain."""

    @property
    def id(self) -> str:
        """That of the transfer which funds it."""
        return self.outpoint.txid

    @property
    def is_funder(self) -> bool:
        return self.policy.funder == self.keys.public.cooperative

    @property
    def peer(self) -> ChannelKeys:
        policy = self.policy
        if policy.client == self.keys.public.cooperative:
            return ChannelKeys(policy.hub, policy.hub_channel)
        return ChannelKeys(policy.client, policy.client_channel)


@record("channels.new_keys")
class NewKeys(Record):
    """Answered with `ChannelKeys`."""


@dataclass(frozen=True, slots=True)
class Delays:
    """None takes the shortest that is allowed."""

    channel: Delay | None = None
    funder: Delay | None = None


@record("channels.open")
class Open(Record):
    """Answered, like `Accept`, with the `Channel`."""

    peer: ChannelKeys
    amount: int
    as_hub: bool
    delays: Delays
    key: str = ""
    label: str = ""


@record("channels.accept")
class Accept(Record):
    offer: Offer
    delays: Delays


@record("channels.reinstate")
class Reinstate(Record):
    """Take in the channel of an entry of our own package, unless it is known."""

    entry: Entry


@record("channels.fund")
class Fund(Send, Watched):
    KIND = Kind.CHANNEL

    def watcher(self, txid: str) -> str:
        return channel_address(txid)


@record("channel.store_final")
class StoreFinal(Record):
    outputs: tuple[TxOut, ...]
    ours: Signatures
    theirs: Signatures


@record("channel.agree")
class Agree(Record):
    """Store a close: as our own proposal, or with the peer's, to be submitted."""

    outputs: tuple[TxOut, ...]
    proposal: Proposal | None = None


@record("channel.attend")
class CheckCoin(Record):
    """Its coin or its exit has changed, or it is time for another look at the chain."""


@record("channel.at_risk")
class AtRisk(Record):
    lost: bool = False
    """No exit is possible any more."""


class Signing(Query):
    """Names a channel and never a digest: what is signed is built from the store."""

    __slots__ = ()
    LANE = Lane.HOST


@record("channel.sign_offer")
class SignOffer(Signing):
    channel: str


@record("channel.sign_final")
class SignFinal(Signing):
    channel: str
    outputs: tuple[TxOut, ...]


@record("channel.sign_proposal")
class SignProposal(Signing):
    channel: str
    outputs: tuple[TxOut, ...]


@record("channel.sign_checkpoint")
class SignCheckpoint(Signing):
    channel: str


@record("channel.submit_close")
class SubmitClose(Query):
    """Answered with `Cosigned`, also if the operator took the close earlier."""

    LANE = Lane.OPERATOR

    channel: str


@record("channel.find_spender")
class FindSpender(LiveEffect):
    LANE = Lane.CHAIN

    outpoint: Outpoint


@record("channel.spender")
class Spender(Record):
    sighting: Sighting
    raw: bytes
    is_final: bool


# Never sent, but the mail and timers of a close that 0.1.0 began may hold them.


@record("channel.pursue")
class RetryClose(Record):
    pass


@record("channel.ask_outcome")
class AskCloseOutcome(LiveEffect):
    channel: str


@record("channel.outcome")
class CloseOutcome(Record):
    provenance: Provenance | None
