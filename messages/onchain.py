"""Spending on-chain coins: what is asked for, what is stored, and the work done outside."""

from __future__ import annotations

import enum
from dataclasses import dataclass, replace

from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.chain import Unspent
from arknode.messages.codec import Record, record
from arknode.messages.coins import KeyRef, Utxo
from arknode.messages.errands import Query
from arknode.messages.runtime import Effect, Lane, LiveEffect, Problem, Retry
from arknode.messages.wallet import Request
from arknode.protocol.outpoint import Outpoint

ONCHAIN = "onchain"
FOREIGN = KeyRef(-1, 0, 0)
"""Marks a coin under an imported key, which only the transaction stored with it can spend."""
AWAITS_PSBT = "the signed PSBT"
NEEDED_FOR_EXIT = "needed_for_exit"
BUMP_FAILED = "bump_failed"
"""The problem of an operation whose replacement came to nothing, and that goes on as before."""


class Broadcast(enum.StrEnum):
    NOW = "now"
    LATER = "later"  # By the submission loop.
    NEVER = "never"  # The user takes the signed transaction.


@dataclass(frozen=True, slots=True)
class Order:
    """One transaction to be made."""

    payments: tuple[Payment, ...] = ()
    """Exact amounts, which become its first outputs, in this order."""
    coins: tuple[Outpoint, ...] = ()
    """All of them are spent. With none named, the wallet selects."""
    rest: Payment | None = None
    """Takes all that the coins hold, less the fee, in place of `payments` and change."""
    fee_rate: float | None = None
    """sat/vB; without one, the chain source's estimate."""
    broadcast: Broadcast = Broadcast.NOW
    external: bool = False
    """Stage a PSBT, and wait for somebody else to sign it."""
    use_reserve: bool = False
    """It may take the sats that are kept for the fees of an exit."""
    lifts: str = ""
    """It pays nobody, and only adds a fee to this unconfirmed parent."""


@record("onchain.transact")
class Transact(Record):
    """From another actor: carry out an order under this action. Answered with the `Action`."""

    action: Action
    order: Order
    batched: tuple[str, ...] = ()
    """Stored actions that each book some of the payments, and share the transaction's fate."""
    notify: str = ""
    """Told `Transacted`."""


@record("onchain.transacted")
class Transacted(Record):
    """The last word on a `Transact`: its transaction is final, or with a problem, given up."""

    action: str
    problem: Problem | None = None


@record("onchain.spend")
class SpendOnchain(Request):
    KIND = Kind.SPEND_ONCHAIN
    PLANNER = ONCHAIN

    order: Order
    estimate: float | None = None
    """The chain source's fee rate, for an order that names none."""

    @property
    def needs_key(self) -> bool:
        return not self.order.external

    def canonical(self) -> Request:
        order = self.order
        payments = sorted((paid.script, paid.amount) for paid in order.payments)
        bare = replace(
            order,
            payments=tuple(Payment("", *paid) for paid in payments),
            coins=tuple(sorted(order.coins)),
            rest=order.rest and Payment("", order.rest.script, 0),
            fee_rate=None,
            use_reserve=False,
        )
        return type(self)(bare)


@record("onchain.sweep")
class Sweep(SpendOnchain):
    """Also takes deposits past their timelock. With no `rest`, those alone, to our own key."""

    KIND = Kind.SWEEP


@record("onchain.import_coins")
class ImportCoins(Request):
    """Coins under a foreign key, and the signed transaction that brings them to ours."""

    KIND = Kind.IMPORT
    PLANNER = ONCHAIN

    coins: tuple[Unspent, ...]
    raw: bytes
    fee_rate: float | None = None
    """The rate that it pays, if the user named it."""


class Phase(enum.StrEnum):
    PRICING = "pricing"  # Waits for a fee rate.
    SIGNING = "signing"
    STAGED = "staged"  # Waits for an external signer.
    QUEUED = "queued"  # Signed, and never tried.
    TRIED = "tried"  # Sent, or sent and since evicted; not known to be in the mempool.
    INTERNAL = "internal"  # Signed, and left to the user to broadcast.
    ACCEPTED = "accepted"
    PROVEN = "proven"  # In a block that is not final yet.
    DROPPED = "dropped"  # Given up, but watched, as somebody may hold a signed copy.


@dataclass(frozen=True, slots=True)
class Version:
    """Another transaction for the same order, which may yet be the one to confirm."""

    txid: str
    coins: tuple[Utxo, ...]
    raw: bytes
    own: tuple[Utxo, ...]
    cancels: bool = False


@record("onchain.spending")
class Spend(Record):
    """An on-chain transaction of ours, from its order until it is final."""

    action: str
    order: Order
    phase: Phase
    coins: tuple[Utxo, ...] = ()
    raw: bytes = b""
    """Unsigned until the phase says otherwise."""
    txid: str = ""
    own: tuple[Utxo, ...] = ()
    """Its outputs to us, which join the wallet when it is promoted."""
    promoted: bool = False
    psbt: bytes = b""
    tries: int = 0
    refusal: Problem | None = None
    """Why the chain source would not take it at the last try."""
    batched: tuple[str, ...] = ()
    notify: str = ""
    versions: tuple[Version, ...] = ()
    """Those that are not on the books. The last one was, before this one."""
    cancels: bool = False
    """The version on the books pays nobody: it takes the coins back, for the fees of an exit."""

    @property
    def broadcast(self) -> Broadcast:
        return Broadcast.NOW if self.cancels else self.order.broadcast

    @property
    def txids(self) -> list[str]:
        return [txid for txid in (self.txid, *(each.txid for each in self.versions)) if txid]

    def version(self, txid: str) -> Version | None:
        return next((each for each in self.versions if each.txid == txid), None)


@record("onchain.hasten")
class Hasten(Record):
    """From an exit, which can pay only with confirmed coins: get that many more sats confirmed."""

    missing: int
    rate: float
    budget: int
    """The most that this may cost."""


@record("ark.onchain.reclaim")
class Reclaim(Record):
    """From an urgent exit that is short of fees: take a spend's coins, if it waits for its user."""

    action: str
    rate: float = 1.0
    """For the transaction that takes them, if that spend is signed."""


@record("onchain.signed_psbt")
class SignedPsbt(Record):
    """Answered with the `Action`."""

    psbt: bytes


@record("onchain.reject")
class Reject(Record):
    """Give up a transaction that the chain source refuses. Answered with the `Action`."""

    action: str


@record("onchain.move_imported")
class MoveImported(Record):
    action: str


@record("onchain.loop")
class LoopDue(Record):
    """Time to look after the spends that are in this phase."""

    phase: Phase


@record("onchain.estimate_fee")
class EstimateFee(Query):
    """Answered with `FeeEstimated`."""


@record("onchain.fee_estimated")
class FeeEstimated(Record):
    rate: float


@record("onchain.find_coins")
class FindCoins(Query):
    """Answered with `CoinsFound`, each checked against the transaction that made it."""

    scripts: tuple[bytes, ...]


@record("onchain.coins_found")
class CoinsFound(Record):
    coins: tuple[Unspent, ...]


@record("onchain.sign_again")
class SignAgain(Record):
    action: str
    txid: str


@record("onchain.sign")
class Sign(Effect):
    """Answered with `Signed`, or for an external signer with `Staged`."""

    RETRY = Retry.ONCE

    spend: Spend


@record("onchain.signed")
class Signed(Record):
    action: str
    raw: bytes


@record("onchain.staged")
class Staged(Record):
    action: str
    psbt: bytes


class ChainEffect(LiveEffect):
    """Never replayed, so that each send is counted before it is made."""

    __slots__ = ()
    LANE = Lane.CHAIN


@record("onchain.send")
class SendAll(ChainEffect):
    """Parents first. Each is answered with a `Verdict`."""

    txs: tuple[bytes, ...]


@record("onchain.verdict")
class Verdict(Record):
    txid: str
    problem: Problem | None = None
    refused: bool = False
    """The source said no. Any other problem leaves open whether it took the transaction."""


@record("onchain.prove")
class Prove(ChainEffect):
    """Answered with `Proved`."""

    txids: tuple[str, ...]


@record("onchain.proved")
class Proved(Record):
    mined: tuple[str, ...]
    missing: tuple[str, ...]
