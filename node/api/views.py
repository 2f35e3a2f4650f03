"""What the public API hands out, and its JSON form. These names and keys never change."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

from arknode.api.rows import Row, rows_of
from arknode.messages.actions import (
    Action,
    AssetMove,
    ChangeOutlook,
    Finality,
    Kind,
    Payment,
    PayRoute,
    Status,
)
from arknode.messages.coins import Coin, Expired, Live, Lock, Utxo
from arknode.messages.plain import AsJson
from arknode.messages.plain import Json as Json
from arknode.messages.plain import as_json as as_json
from arknode.messages.plain import plain as plain
from arknode.messages.runtime import Problem
from arknode.protocol.outpoint import Outpoint
from arknode.storage.actions import ACTIONS
from arknode.storage.delegation import rests_on_delegate
from arknode.storage.txn import View
from arknode.storage.wallet import IDENTITY


@dataclass(frozen=True, slots=True)
class Movement:
    """One entry of history. `amount` is what it adds to the total balance, fee included."""

    id: str
    kind: Kind
    status: Status
    amount: int
    fee: int
    created_at: int
    updated_at: int
    txid: str
    key: str
    label: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    payments: tuple[Payment, ...]
    change: int
    automatic: bool
    stage: str
    waiting_for: str
    problem: Problem | None
    """Why it failed; or while it is pending, the last trouble that it met."""
    skipped: dict[str, Problem]
    """Each coin that it was asked to take and could not."""
    note: str
    origin: str
    raw_tx: bytes
    cursor: int
    """Give it to `history(before=)` for the next page."""
    address: str = ""
    """The address that was paid: ours for a receipt, and the payee's for a payment that has one."""
    paid_at: int = 0
    """When a receipt was paid; `created_at` is when we noticed it. For the rest they are equal."""
    finality: Finality = Finality.NONE
    """How safe a receipt is to credit."""
    change_outlook: ChangeOutlook | None = None
    """The expiry and depth of its change. None without change, or if a batch makes it afresh."""
    state: str = ""
    """`preview` for a dry run, its `stage` while it is pending, and then its `status`."""
    route: PayRoute = PayRoute.NONE
    part_of: str = ""
    """The list some of whose rows it pays."""
    rows: tuple[Row, ...] = ()
    """Those rows; or for the operation of a whole list, all of them."""
    token: str = ""
    """The name of the token that asked for it over HTTP."""
    preimage: bytes = b""
    """Of a payment over Lightning that has succeeded: the proof that the invoice was paid."""
    assets: tuple[AssetMove, ...] = ()
    """The assets that it moves. `amount` is only the sats that carry them."""

    @classmethod
    def of(cls, action: Action, parts: Sequence[Action] = ()) -> Movement:
        own = {"waiting_for": action.parked, "cursor": action.seq, "skipped": dict(action.skipped)}
        own |= {"address": action.paid_address, "paid_at": action.paid_at or action.created_at}
        own |= {"rows": rows_of([action, *parts]) if action.route else ()}
        names = (field.name for field in dataclasses.fields(cls) if field.name not in own)
        return cls(**{name: getattr(action, name) for name in names}, **own)  # type: ignore[arg-type]

    @property
    def outcome(self) -> str:
        """`complete` if it took every coin or row asked, `partial` if some, `failed` if none."""
        if unpaid := sum(row.status in (Status.FAILED, Status.CANCELLED) for row in self.rows):
            return "failed" if unpaid == len(self.rows) else "partial"
        if self.status is Status.FAILED:
            return "failed"
        return "partial" if self.skipped else "complete"

    def as_json(self) -> Json:
        payments = [
            {"address": paid.address, "amount": paid.amount, "label": paid.label}
            for paid in self.payments
        ]
        return {**as_json(self), "payments": payments, "outcome": self.outcome}


@dataclass(frozen=True, slots=True)
class VtxoInfo:
    outpoint: str
    amount: int
    state: str
    expires_at: int
    created_at: int
    finality: str
    """`unconfirmed` (held as pending), `preconfirmed` (paid out of round) or `settled`."""
    depth: int
    """Transactions that an exit must publish, on its longest path."""
    holder: str
    """The operation that has reserved it."""
    dispute: str
    assets: dict[str, int] = dataclasses.field(default_factory=dict, hash=False)
    """The amount of each asset that it carries, by id. Payments of sats leave it alone."""
    address: str = ""
    label: str = ""
    paid_at: int = 0
    """When it was paid or made; `created_at` is when we noticed it."""
    on_trust: bool = False
    """It comes from a delegate's renewal, which that and the operator could undo together."""

    @classmethod
    def of(cls, view: View, coin: Coin, now: int) -> VtxoInfo:
        from arknode.storage.assets import proven  # Most readers do without.

        vtxo = coin.vtxo
        lapsed = isinstance(coin.state, Live) and 0 < vtxo.expires_at <= now
        name = type(Expired() if lapsed else coin.state).__name__
        settled = "preconfirmed" if vtxo.preconfirmed else "settled"
        return cls(
            vtxo.outpoint,
            vtxo.amount,
            re.sub("(?<=.)([A-Z])", r"_\1", name).lower(),
            vtxo.expires_at,
            vtxo.created_at,
            "unconfirmed" if vtxo.unconfirmed else settled,
            vtxo.depth,
            coin.holder,
            str(vtxo.dispute),
            dict(proven(view, vtxo)),
            *_address_and_label(view, vtxo.lock),
            _times(view, vtxo.outpoint, min(vtxo.listed_birth or now, vtxo.created_at))[0],
            rests_on_delegate(view, vtxo),
        )

    def as_json(self) -> Json:
        return as_json(self)


@dataclass(frozen=True, slots=True)
class OnchainInfo:
    """A deposit, or a coin of the on-chain wallet."""

    outpoint: str
    amount: int
    purpose: str
    state: str
    """`unconfirmed`, `confirmed`, `reserved`, or for a deposit past its timelock `expired`."""
    expires_at: int | None
    address: str = ""
    label: str = ""
    paid_at: int = 0
    created_at: int = 0
    """When we noticed it. For our own change both times are its block's, or zero until then."""

    @classmethod
    def of(cls, view: View, utxo: Utxo, expiry: int | None, now: int) -> OnchainInfo:
        state = "unconfirmed" if utxo.block is None else "confirmed"
        state = "expired" if expiry is not None and expiry <= now else state
        return cls(
            utxo.outpoint,
            utxo.amount,
            utxo.lock.purpose,
            "reserved" if utxo.holder else state,
            expiry,
            *_address_and_label(view, utxo.lock),
            *_times(view, utxo.outpoint, utxo.block.time if utxo.block else 0),
        )

    def as_json(self) -> Json:
        return as_json(self)


def _address_and_label(view: View, lock: Lock) -> tuple[str, str]:
    from arknode.actors.scripts import address_of, find_own  # Most readers do without.

    own = find_own(view, lock.script)
    return address_of(lock, IDENTITY.need(view).network), own.label if own else ""


def _times(view: View, outpoint: Outpoint, otherwise: int) -> tuple[int, int]:
    """When a coin was paid, and when we noticed it."""
    from arknode.actors.books.holdings import receipt_id

    receipt = ACTIONS.get(view, receipt_id(outpoint))
    if receipt is None:
        return otherwise, otherwise
    return receipt.paid_at or receipt.created_at, receipt.created_at


@dataclass(frozen=True, slots=True)
class RecoveryInfo(AsJson):
    outpoint: str
    amount: int
    leaves: tuple[bytes, ...]
    expires_at: int
    delay: int | None
    spent_by: str
