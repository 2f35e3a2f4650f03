"""Operations and their history, as stored and as the host program sees them."""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from arknode.messages.codec import Record, record
from arknode.messages.plain import AsJson, Units
from arknode.messages.runtime import Problem
from arknode.protocol.outpoint import Outpoint


class Status(enum.StrEnum):
    PENDING = "pending"
    SUCCESSFUL = "successful"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Stage(enum.StrEnum):
    """How far an action got, which decides who may end it."""

    QUEUED = "queued"  # Holds no coins yet.
    LOCKED = "locked"
    PREPARED = "prepared"  # Built, unsigned, and waiting for the user's word.
    SUBMITTED = "submitted"  # Another party may have heard of it.
    COMMITTED = "committed"  # Another party may hold a signature that spends its inputs.


class Finality(enum.StrEnum):
    """How safe a receipt is to credit."""

    NONE = ""  # It is no receipt.
    UNCONFIRMED = "unconfirmed"  # Its transaction, or a commitment under it, is in no block.
    CONFIRMED = "confirmed"  # On chain, in a block that is not final yet.
    PRECONFIRMED = "preconfirmed"  # Paid out of round, so it rests on the operator's word.
    EXPIRED = "expired"  # Its batch has lapsed, so only the operator can give it back.
    SETTLED = "settled"
    LOST = "lost"


class PayRoute(enum.StrEnum):
    """How `pay` chose to move the money."""

    NONE = ""  # Another call made it.
    OUT_OF_ROUND = "out_of_round"
    ROUND = "round"
    OFFBOARD = "offboard"
    ONCHAIN = "onchain"  # From the on-chain wallet.
    LIGHTNING = "lightning"
    MIXED = "mixed"  # A list whose rows take more than one.


class Kind(enum.StrEnum):
    DEPOSIT = "deposit"
    BOARD = "board"
    REFRESH = "refresh"
    LEAVE = "leave"
    SEND = "send"
    RECEIVE = "receive"
    SPENT_ELSEWHERE = "spent_elsewhere"
    EXIT = "exit"
    OFFBOARD = "offboard"
    SEND_ONCHAIN = "send_onchain"
    SPEND_ONCHAIN = "spend_onchain"
    SWEEP = "sweep"
    IMPORT = "import"
    PAYOUT = "payout"
    RETURN = "return"
    FORWARD = "forward"
    CHANNEL = "channel"
    PAY_LIST = "pay_list"
    REFUND = "refund"
    BURN = "burn"

    @property
    def success_event(self) -> str:
        return _SUCCESS_EVENTS.get(self, self.value)


_SUCCESS_EVENTS = {
    Kind.DEPOSIT: "deposited",
    Kind.BOARD: "boarded",
    Kind.REFRESH: "refreshed",
    Kind.LEAVE: "left",
    Kind.SEND: "sent",
    Kind.RECEIVE: "received",
    Kind.EXIT: "exited",
    Kind.OFFBOARD: "offboarded",
    Kind.SEND_ONCHAIN: "sent_onchain",
    Kind.SPEND_ONCHAIN: "spent_onchain",
    Kind.SWEEP: "swept",
    Kind.IMPORT: "imported",
    Kind.PAYOUT: "paid_out",
    Kind.RETURN: "returned",
    Kind.FORWARD: "forwarded",
    Kind.PAY_LIST: "paid_list",
    Kind.REFUND: "refunded",
    Kind.BURN: "burned",
}


@dataclass(frozen=True, slots=True)
class Payment(AsJson):
    address: str
    script: bytes
    amount: int
    label: str = ""

    def bare(self) -> Payment:
        """Less what does not tell two requests apart: the address's spelling, and the label."""
        return Payment("", self.script, self.amount)


@dataclass(frozen=True, slots=True)
class AssetMove(AsJson):
    asset: str
    amount: Units
    """What it adds to that asset's balance once successful, in the smallest units."""
    address: str = ""
    """The payee's, if it is paid to one."""


def netted(
    earlier: Iterable[AssetMove],
    came: Iterable[tuple[str, int]] = (),
    went: Iterable[tuple[str, int]] = (),
) -> tuple[AssetMove, ...]:
    """One move for each asset whose balance changes."""
    net = Counter[str]()
    for asset, units in (*((m.asset, m.amount) for m in earlier), *came):
        net[asset] += units
    for asset, units in went:
        net[asset] -= units
    return tuple(AssetMove(asset, Units(units)) for asset, units in sorted(net.items()) if units)


@dataclass(frozen=True, slots=True)
class ChangeOutlook:
    """What the change of a payment out of round inherits, beside its largest input."""

    expires_at: int
    depth: int
    coins: int
    """How many coins it is cut into."""
    shortened_by: str
    """The input that expires first, if that is not the largest."""
    seconds_lost: int
    deepened_by: str
    """The input with the longest exit path, if that is not the largest."""
    depth_added: int
    preconfirmed_inputs: tuple[str, ...]
    """The other inputs that were paid out of round, on whose payers it comes to depend."""


RESTORED = "restored from the operator's records"


@record("action", version=2)
class Action(Record):
    """One operation, and its one entry in history."""

    id: str
    kind: Kind
    created_at: int
    owner: str = ""
    """The actor that must finish it or reclaim it."""
    status: Status = Status.PENDING
    stage: Stage = Stage.LOCKED
    amount: int = 0
    """What it adds to the total balance once successful, fee included."""
    fee: int = 0
    inputs: tuple[Outpoint, ...] = ()
    outputs: tuple[Outpoint, ...] = ()
    payments: tuple[Payment, ...] = ()
    change: int = 0
    txid: str = ""
    key: str = ""
    label: str = ""
    automatic: bool = False
    request: Record | None = None
    max_fee: int | None = None
    skipped: Mapping[Outpoint, Problem] = field(default_factory=dict)
    parts: tuple[str, ...] = ()
    """Further actions that the same call started, where one intent could not hold it all."""
    tries: int = 0
    parked: str = ""
    """What it waits for, once that is no longer a matter of moments."""
    problem: Problem | None = None
    updated_at: int = 0
    seq: int = 0
    reorged: bool = False
    note: str = ""
    """What the user should know about how it was carried out."""
    restored: bool = False
    """It was pieced together from the indexer, so its kind and its time are estimates."""
    origin: str = ""
    """For coins moved from one of our keys to another, the movement that first brought them."""
    raw_tx: bytes = b""
    """Its signed on-chain transaction, if it has one of its own."""
    least_fee: int = 0
    """What the operator asked for, where that was more than its fee programs gave here."""
    not_before: int = 0
    """When its last postponement ends."""
    address: str = ""
    """The address of ours that a receipt paid."""
    paid_at: int = 0
    """When a receipt was paid, which may be long before we noticed it at `created_at`."""
    finality: Finality = Finality.NONE
    change_outlook: ChangeOutlook | None = None
    listed_under: str = ""
    """The action whose line of history it shares, for as long as their statuses agree."""
    settled_at: int = 0
    """When a receipt was first settled. A reorg does not take that back, so it is told once."""
    route: PayRoute = PayRoute.NONE
    part_of: str = ""
    """The list some of whose rows it pays."""
    rows: tuple[int, ...] = ()
    """Their numbers, one for each of its payments."""
    token: str = ""
    """The name of the token that asked for it."""
    preimage: bytes = b""
    """The payee's proof that it was paid."""
    gross: int = 0
    """What the payer of a receipt sent, where others took a fee on the way."""
    assets: tuple[AssetMove, ...] = ()
    sequels: tuple[str, ...] = ()
    """Operations of their own that it started, for those of its coins that had to wait."""

    @property
    def state(self) -> str:
        """In one word: `preview` if it is not stored, its stage while pending, then its status."""
        if self.status is not Status.PENDING:
            return self.status.value
        return self.stage.value if self.id else "preview"

    @property
    def is_receipt(self) -> bool:
        return self.kind in (Kind.RECEIVE, Kind.DEPOSIT)

    @property
    def paid_address(self) -> str:
        """Ours for a receipt, and the payee's for a payment that has one."""
        payees = {paid.address for paid in self.payments}
        return self.address or (payees.pop() if len(payees) == 1 else "")

    @classmethod
    def upgrade(cls, version: int, fields: list[Any]) -> list[Any]:
        at = cls.__match_args__.index("restored")
        return [*fields[:at], fields[at - 1] == RESTORED, *fields[at:]]


@record("action.key")
class KeyBinding(Record):
    action: str
    fingerprint: bytes


@record("event")
class Event(Record, AsJson):
    """One entry of the stream that host programs read. Resume after its `cursor`."""

    cursor: int
    kind: str
    at: int
    operation: str = ""
    amount: int = 0
    label: str = ""
    key: str = ""
    outpoints: tuple[Outpoint, ...] = ()
    code: str = ""
    message: str = ""
    return_address: str = ""
    """On `forward_final`, what was saved for the movement that first brought the coins."""
    address: str = ""
    paid_at: int = 0
    """When its operation was paid or made. `at` is when we noticed."""
    finality: Finality = Finality.NONE
    invoice: str = ""
    assets: tuple[AssetMove, ...] = ()
    """Those of its operation. `amount` is only the sats that carry them."""


@record("event.came")
class EventCame(Record):
    """Tells an actor that had read every event that there is another."""


@record("action.ended")
class OperationEnded(Record):
    """Tells a host's actor how a payment that it started has ended."""

    id: str
    key: str
    status: Status
    problem: Problem | None

    @classmethod
    def of(cls, action: Action) -> OperationEnded:
        return cls(action.id, action.key, action.status, action.problem)


@record("action.resume")
class Resume(Record):
    """Tells an open action's owner to go on now, and not at its next timer."""

    restarted: bool = True
    """The process has restarted, so its live effects are gone. Otherwise the user asked."""


@record("action.abandon")
class Abandon(Record):
    """Tells an owner to forget an action that is being cancelled before its submission."""

    action: str
