"""What a signature would cost the wallet, and the limits that it is held to."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from arknode.messages.coins import KeyRef
from arknode.messages.errors import SignerRefused


class What(enum.StrEnum):
    TRANSFER = "transfer"
    TRADE = "batch"
    ONCHAIN = "onchain"
    STATEMENT = "statement"
    SEAL = "seal"
    DELEGATION = "delegation"


@dataclass(frozen=True, slots=True, order=True)
class Paid:
    """Sats that go to a script which the signer cannot derive."""

    address: str
    amount: int
    script: str
    """In hex, after "ark " or "onchain "."""


@dataclass(frozen=True, slots=True)
class Outlay:
    what: What
    rivals: frozenset[str]
    """Of all the outlays that share one of these, at most one can take effect."""
    payments: tuple[Paid, ...] = ()
    fee: int = 0
    doubt: str = ""
    """What the signer could not understand. Only a person can let that pass."""
    kept: tuple[KeyRef, ...] = ()
    """The keys of the wallet's own outputs."""

    @property
    def paid(self) -> int:
        return sum(payment.amount for payment in self.payments)

    @property
    def is_free(self) -> bool:
        return not (self.payments or self.fee or self.doubt)


@dataclass(frozen=True, slots=True)
class Limits:
    """What is signed with nobody watching. A day is the last 24 hours, and amounts are sats."""

    max_payment: int = 0
    max_per_day: int = 0
    destinations: tuple[str, ...] = ()
    """The only addresses that are paid unattended; with none, any is."""
    fees_per_day: int = 50_000
    max_key_index: int = 100_000
    max_epoch: int = 100
    """Change under a key beyond these would be as good as lost, so it counts as a payment."""
    seal_exports: bool = False
    """A seal vouches for the operator's terms in an export, which the signer is not shown."""
    delegates: tuple[str, ...] = ()
    """The x-only keys, in hex, that the wallet's scripts may name. The words do not hold such a
    key, so a node that could choose it could hide the coins from their owner."""
    max_delegate_fee: int = 2_000
    """For each request. It counts as a fee, since the signer cannot tell whose address it is."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Of the last day, leaving out what a person approved."""

    paid: int
    fees: int


def _check_delegation(outlay: Outlay, limits: Limits, used: Usage) -> None:
    """Most requests are replaced and never paid, so they must leave room for a real refresh."""
    if outlay.what is What.DELEGATION and used.fees + outlay.fee > limits.fees_per_day // 2:
        spent = f"with {used.fees} sat of fees signed for, a request's {outlay.fee}"
        raise SignerRefused(f"{spent} passes half of fees_per_day of {limits.fees_per_day}")


def objection(outlay: Outlay, limits: Limits, listed: frozenset[str], used: Usage) -> str:
    """Why it needs approval, if it does. `listed` has the scripts of the destinations."""
    _check_delegation(outlay, limits, used)
    if outlay.doubt:
        return outlay.doubt
    if outlay.payments:
        if not (limits.max_payment and limits.max_per_day):
            return "the signer makes no payment unattended"
        for payment in outlay.payments:
            if listed and payment.script not in listed:
                return f"{payment.address} is not among the signer's destinations"
            if not 0 < payment.amount <= limits.max_payment:
                return f"{payment.amount} sat is outside max_payment of {limits.max_payment}"
        if used.paid + outlay.paid > limits.max_per_day:
            return f"with {used.paid} sat paid, it passes max_per_day of {limits.max_per_day}"
    if outlay.fee and used.fees + outlay.fee > limits.fees_per_day:
        spent = f"with {used.fees} sat of fees paid, its fee of {outlay.fee}"
        return f"{spent} passes fees_per_day of {limits.fees_per_day}"
    return ""
