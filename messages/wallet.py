"""What the wallet is asked to do."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from typing import ClassVar

from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.codec import Record, record
from arknode.messages.coins import Lock, OwnScript, Purpose
from arknode.messages.frozen import replace
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.progress import Progress
from arknode.messages.round import Refusal
from arknode.messages.runtime import Lane, LiveEffect, Problem, Retry
from arknode.protocol.outpoint import Outpoint

WALLET = "wallet"


class Request(Record):
    """Something that moves money."""

    __slots__ = ()
    KIND: ClassVar[Kind]
    PLANNER: ClassVar[str] = WALLET
    """The actor that turns it into an operation. Any but the wallet is called with `Begin`."""

    @property
    def needs_key(self) -> bool:
        return self.KIND is not Kind.IMPORT

    def canonical(self) -> Request:
        """The form in which two requests under one key are compared."""
        return self


@record("wallet.board")
class Board(Request):
    KIND = Kind.BOARD

    deposits: tuple[Outpoint, ...] = ()
    """With none named, every deposit that is ready."""

    def canonical(self) -> Request:
        return replace(self, deposits=tuple(sorted(self.deposits)))


@record("wallet.board_amount")
class BoardAmount(Request):
    """Deposit this much from the on-chain wallet, and board it."""

    KIND = Kind.BOARD

    amount: int
    fee_rate: float | None = None
    estimate: float | None = None

    def canonical(self) -> Request:
        return BoardAmount(self.amount)


@record("wallet.refresh")
class Refresh(Request):
    KIND = Kind.REFRESH

    vtxos: tuple[Outpoint, ...] = ()
    """With none named, those that are due."""
    everything: bool = False
    merge: bool = False
    urgent: bool = False
    """Though nobody asked for it, it does not wait for a lower fee."""

    def canonical(self) -> Request:
        return replace(self, vtxos=tuple(sorted(self.vtxos)))


@record("wallet.leave")
class Leave(Request):
    KIND = Kind.LEAVE

    destination: Payment
    vtxos: tuple[Outpoint, ...] = ()
    """With none named, all."""
    overrides: tuple[tuple[Outpoint, Payment], ...] = ()
    merge: bool = False
    """One output for each destination, and not for each VTXO."""

    def canonical(self) -> Request:
        pairs = sorted(self.overrides, key=lambda pair: pair[0])
        overrides = tuple((outpoint, payment.bare()) for outpoint, payment in pairs)
        return Leave(self.destination.bare(), tuple(sorted(self.vtxos)), overrides, self.merge)


@record("wallet.claim")
class Claim(Request):
    """Swap a payment whose ancestry cannot be verified for a new coin, whose branch can."""

    KIND = Kind.RECEIVE

    vtxo: IndexedVtxo
    lock: Lock | None = None
    """For an expired coin under a flow's script, whose `custom` names the leaf to spend."""
    to: bytes = b""
    """By default, where our change goes."""


class Route(enum.StrEnum):
    DIRECT = "direct"
    PREPARED = "prepared"
    IN_ROUND = "in_round"


@dataclass(frozen=True, slots=True)
class Funds:
    """Makes a payment one step of another actor's operation: it funds that actor's contract."""

    owner: str
    """It is told `TransferEnded`, and must then end the operation and free its coins."""
    fee: int
    """Locked on top of the payment."""
    not_after: int
    lasts_until: int
    """Coins that expire after this are preferred."""


@record("wallet.send")
class Send(Request):
    KIND = Kind.SEND

    payments: tuple[Payment, ...]
    route: Route = Route.DIRECT
    vtxos: tuple[Outpoint, ...] = ()
    """With none named, the wallet selects."""
    everything: bool = False
    """The one payment takes all the value of the coins."""
    onchain: bool = False
    """The payments are on-chain outputs, which only a round can make."""
    funds: Funds | None = None

    @property
    def outlay(self) -> int:
        return sum(self.amounts)

    @property
    def amounts(self) -> list[int]:
        """Of each payment's output. A contract, which is the first, also locks its fee."""
        fee = self.funds.fee if self.funds else 0
        return [paid.amount + (0 if index else fee) for index, paid in enumerate(self.payments)]

    @property
    def parent(self) -> str:
        """The actor whose operation it is one step of, if any."""
        return self.funds.owner if self.funds else ""

    @property
    def not_after(self) -> int:
        """Zero if it may go out at any time."""
        return self.funds.not_after if self.funds else 0

    def is_late(self, now: float) -> bool:
        return self.funds is not None and now > self.funds.not_after

    def shown_in(self, action: Action) -> Action:
        fee = self.funds.fee if self.funds else action.fee
        return replace(action, payments=self.payments, fee=fee)

    def shortfall(self, missing: int) -> str:
        """What to add to a refusal for want of coins, which counts a fee as part of the amount."""
        fee = self.funds.fee if self.funds else None
        return "" if fee is None else f": with its fee of {fee} sat, {missing} sat is missing"

    def canonical(self) -> Request:
        bare = tuple(
            sorted(map(Payment.bare, self.payments), key=lambda paid: (paid.script, paid.amount))
        )
        return Send(bare, self.route, tuple(sorted(self.vtxos)), self.everything, self.onchain)


@record("wallet.submit")
class Submit(Record):
    """Answered with the `Action`: stored, or for a dry run, as it would be."""

    request: Request
    key: str = ""
    max_fee: int | None = None
    dry_run: bool = False
    label: str = ""
    under: Action | None = None
    """The blank action to carry it out under, from an actor that keeps its key and its cap."""
    token: str = ""


@record("wallet.begin")
class Begin(Record):
    """Lock coins for a blank action, save it and answer with it; or refuse, and nothing stays."""

    action: Action


@record("wallet.instead")
class Instead(Record):
    """A planner's answer to `Begin`: carry the action out as this request."""

    request: Request
    note: str


@record("wallet.commit")
class Commit(Record):
    action: str


@record("wallet.cancel")
class Cancel(Record):
    action: str


@record("wallet.new_address")
class NewAddress(Record):
    """Answered with an `OwnScript`."""

    purpose: Purpose
    fresh: bool = False
    label: str = ""
    amount: int | None = None


@record("wallet.new_addresses")
class NewAddresses(Record):
    """A fresh one for each label. Answered with `Issued`."""

    purpose: Purpose
    labels: tuple[str, ...]


@record("wallet.issued")
class Issued(Record):
    scripts: tuple[OwnScript, ...]


@record("wallet.returned")
class Returned(Record):
    """A round or transfer failed with no signature out, and hands its action back."""

    action: str
    problem: Problem | None
    """None if it was only waiting, and can now go on."""
    retry: bool = False
    """Whether another try could fare better. Whatever the number, the wallet sets the pause."""
    terms: Terms | None = None
    refusal: Refusal | None = None
    """Set if the operator turned its intent down, perhaps for the sake of one coin."""


@record("wallet.wait_over")
class WaitOver(Record):
    """Time to compose a postponed action again."""

    action: str


@record("wallet.session_opens")
class SessionOpens(Record):
    """One of the operator's scheduled sessions begins."""


@record("wallet.gathered")
class Gathered(Record):
    """Time to refresh together the VTXOs that have asked for it."""


@record("wallet.ping_operator")
class PingOperator(LiveEffect):
    """Is an operator that could not be reached there again? Answered with `OperatorIsBack`."""

    LANE = Lane.OPERATOR


@record("wallet.operator_is_back")
class OperatorIsBack(Record):
    pass


@record("wallet.closing")
class Closing(Record):
    """The node is about to stop, so nothing more is to be started unasked."""


@record("wallet.funds_moved")
class FundsMoved(Record):
    """Time to look again at the payments that wait for change."""


@record("wallet.queue_stalled")
class QueueStalled(Record):
    pass


@record("wallet.check_terms")
class CheckTerms(Record):
    """Answered with a `Ticket`."""


@record("wallet.fetch_terms")
class FetchTerms(LiveEffect):
    LANE = Lane.OPERATOR
    RETRY = Retry.WHEN_TOLD


@record("wallet.terms_fetched")
class TermsFetched(Record):
    terms: Terms


@record("wallet.trust_signer")
class TrustSigner(Record):
    """The user's word that the operator's new key is genuine."""

    key: bytes


@record("wallet.demand")
class Demand(Record):
    """How much the wallet has been paying of late."""

    payments: float
    """Each counts half as much after a day."""
    typical: int
    at: int


@record("wallet.state")
class WalletState(Record):
    terms_check: Progress
    offered: Terms | None = None
    """Terms under a key that we have no reason to trust."""
