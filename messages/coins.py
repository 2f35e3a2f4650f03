"""The coins that the wallet holds: VTXOs with their lifecycle states, and on-chain outputs."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.messages.chain import Block
from arknode.messages.codec import Record, record
from arknode.messages.disputes import NO_DISPUTE, Dispute
from arknode.protocol.ancestry import Ancestor
from arknode.protocol.delay import Delay
from arknode.protocol.network import Network
from arknode.protocol.outpoint import Outpoint

AUTO = "auto"
"""Holds a VTXO that has asked for its own refresh, until an operation takes it over."""


Assets = tuple[tuple[str, int], ...]
"""Each asset's id and amount, by id."""


@record("wallet.identity")
class Identity(Record):
    network: Network
    xpubs: tuple[str, ...]
    """One account for each key epoch; the last is in use."""
    created_at: int
    created_height: int


@dataclass(frozen=True, slots=True)
class KeyRef:
    """Names a key to the signer, and is no secret."""

    epoch: int
    branch: int
    index: int


NO_KEY = KeyRef(-1, -1, -1)
"""In the lock of a coin outside the balance, whose keys its flow knows."""


class Purpose(enum.StrEnum):
    VTXO = "vtxo"
    BOARDING = "boarding"
    ONCHAIN = "onchain"


@record("wallet.preimage")
class Preimage(Record):
    """Names to the signer a preimage that it derives, and is no secret."""

    key: KeyRef
    salt: bytes


@dataclass(frozen=True, slots=True)
class CustomScript:
    """A script template and its parameters. A process that lacks the template can read it."""

    template: str
    leaves: tuple[bytes, ...]
    in_balance: bool
    leaf: bytes = b""
    """The one that is spent with the operator, if that is not the first that it cosigns."""
    preimage: Preimage | None = None
    """What meets that leaf's condition."""


@dataclass(frozen=True, slots=True)
class Lock:
    """A coin's script, with the terms that it was made under."""

    purpose: Purpose
    script: bytes
    key: KeyRef
    owner: bytes
    signer: bytes = b""
    delay: Delay | None = None
    """The least that an exit waits, once the coin is on chain, before its final spend."""
    custom: CustomScript | None = None
    """None for the default template, whose parameters are `owner`, `signer` and `delay`."""
    delegate: bytes = b""
    """The x-only key in a third leaf, by which a delegate can renew it. Empty for two leaves."""

    @property
    def in_balance(self) -> bool:
        return self.custom is None or self.custom.in_balance


@record("wallet.address")
class OwnScript(Record):
    lock: Lock
    label: str = ""
    amount: int | None = None
    """What the payer was asked for."""


@dataclass(frozen=True, slots=True)
class Vtxo:
    outpoint: Outpoint
    amount: int
    lock: Lock
    created_at: int
    expires_at: int
    lifetime: int
    """Seconds from its batch to expiry."""
    depth: int
    """Transactions on its longest exit path."""
    commitments: tuple[str, ...]
    preconfirmed: bool = False
    unconfirmed: bool = False
    """One of its commitments is not in a block."""
    swept: bool = False
    """Swept or below dust: only a round can use it."""
    dispute: Dispute = NO_DISPUTE
    """Why no payment may use it, though it is not proven spent."""
    called_swept: bool = False
    """The indexer says so. That sets its price in a round, and proves nothing."""
    listed_birth: int = 0
    listed_expiry: int = 0
    """The indexer's dates, by which the operator prices it. Zero until they are known."""
    assets: Assets = ()
    """It is kept out of payments while it carries any, as they would burn them."""
    refusals: int = 0
    """Requests with it that the operator has refused, perhaps because of it."""
    counts_blocks: bool = False
    """It expires at a height, so `expires_at` moves as blocks come fast or slowly."""


@record("vtxo.live")
class Live(Record):
    pass


@record("vtxo.pending_forfeit")
class PendingForfeit(Record):
    holder: str
    since: int
    engaged: bool = False
    """A batch that we acknowledged is running."""


@record("vtxo.forfeiting")
class Forfeiting(Record):
    holder: str
    round: str
    forfeits: tuple[str, ...]
    """The txid of each forfeit that may have been signed."""
    since: int = 0


@record("vtxo.spending")
class Spending(Record):
    holder: str
    since: int
    engaged: bool = False
    """The transfer has been submitted."""


class ExitTrigger(enum.StrEnum):
    MANUAL = "manual"
    EXPIRY = "expiry"
    FRAUD = "fraud"


@record("vtxo.unilateral_exit")
class UnilateralExit(Record):
    trigger: ExitTrigger
    earlier: PendingForfeit | Forfeiting | Spending | None = None
    """The claim that the exit overrode, while its holder may still have a signature out."""


@record("vtxo.expired")
class Expired(Record):
    pass


@record("vtxo.forfeited")
class Forfeited(Record):
    commitment: str
    earlier: PendingForfeit | Forfeiting | UnilateralExit
    """What a reorg takes it back to."""


@record("vtxo.spent")
class Spent(Record):
    by: str


@record("vtxo.failed")
class Failed(Record):
    reason: str


State = Live | PendingForfeit | Forfeiting | Spending | UnilateralExit | Expired
Hold = PendingForfeit | Forfeiting | Spending
Terminal = Forfeited | Spent | Failed


@record("vtxo.coin")
class Coin(Record):
    """All that a VTXO actor remembers."""

    vtxo: Vtxo
    state: State | Terminal
    refresh_failures: int = 0
    refresh_failed_at: int = 0
    exit_barred: bool = False
    """An automatic exit could not start, so expiry asks for refreshes alone until one could."""
    refresh_after: int = 0
    """When to ask again, if its last refresh was put off to a known time."""
    unserved_since: int = 0
    """It has asked for a refresh in vain ever since."""
    reminded_left: int | None = None
    """Outside the balance: the seconds that it had left when it last told of its expiry."""
    critical_since: int = 0
    """A running node has known ever since that it, or a coin that it is change of, is critical."""
    back_at: int = 0
    """When the node came back from an absence, and found it critical and held."""

    @property
    def holder(self) -> str:
        state = self.state.earlier if isinstance(self.state, UnilateralExit) else self.state
        return state.holder if isinstance(state, Hold) else ""


@record("wallet.utxo")
class Utxo(Record):
    """A deposit, or a coin of the on-chain wallet."""

    outpoint: Outpoint
    amount: int
    lock: Lock
    block: Block | None
    holder: str = ""
    arrival: str = ""
    """The movement that booked it, if it came from outside."""


@record("ancestry.tx")
class Verified(Record):
    ancestor: Ancestor
    size: int = 0
    """It and its ancestors, counting a shared one for each way to it, up to the limit on them."""


@record("ancestry.commitment")
class Commitment(Record):
    raw: bytes
    started_at: int
    """When its batch began to age: its block's time, or when we saw it if that was earlier."""
    block: Block | None = None


@dataclass(frozen=True, slots=True)
class Provenance:
    """Verified ancestors, parents first, and their commitments, ready to be stored."""

    ancestors: dict[str, Ancestor]
    commitments: dict[str, Commitment]
    delegated: tuple[str, ...] = ()
    """The leaves among them that pay us, and that a delegate of ours cosigned."""
