"""Paying any destination, or a list of them, by whichever route fits."""

from __future__ import annotations

from dataclasses import dataclass, replace

from arknode.messages.actions import Action, Kind, Payment
from arknode.messages.codec import Record, record
from arknode.messages.runtime import Problem
from arknode.messages.wallet import Request

PAYER = "ark.payer"
PAY_LIST = "ark.pay_list"
ALREADY_PAID = "already_paid"
"""A route that refuses with this code refuses for all the others too."""


def list_address(id: str) -> str:
    return f"{PAY_LIST}/{id}"


@dataclass(frozen=True, slots=True)
class Payee:
    """One amount, and each way in which its recipient takes it."""

    ark: Payment | None
    onchain: Payment | None
    ark_lapsed: bool = False
    """The operator no longer pays that Ark address. It still tells this request from others."""
    row: int = 0
    lightning: Payment | None = None
    """Its script is the payment hash, or the hash of the address that will give an invoice."""

    def bare(self) -> Payee:
        ways = (self.ark, self.onchain, self.lightning)
        ark, onchain, lightning = (way and way.bare() for way in ways)
        # A shop may renew the invoice in a URI, and it is still the same request.
        return Payee(ark, onchain, lightning=None if ark or onchain else lightning)


@dataclass(frozen=True, slots=True)
class Quotes:
    """What the servers have just said, without which no route that ends on chain is priced."""

    fee_rate: float | None = None
    """The chain source's estimate, if the on-chain wallet holds anything to pay with."""
    operator_answers: bool = True
    swap: str = ""
    """The swap that holds a quote for the payee's invoice."""


@record("ark.pay.pay")
class Pay(Request):
    """Submitted to the payer. Its key stands for whom it pays, and never for the route."""

    KIND = Kind.SEND

    payees: tuple[Payee, ...]
    is_list: bool = False
    quotes: Quotes | None = None

    def canonical(self) -> Request:
        return replace(
            self, payees=tuple(sorted(map(Payee.bare, self.payees), key=_order)), quotes=None
        )


def _order(payee: Payee) -> list[tuple[bytes, int]]:
    return [(way.script, way.amount) if way else (b"", 0) for way in (payee.ark, payee.onchain)]


@record("ark.pay.planned")
class Planned(Record):
    """The payer's answer: stored, or for a dry run, as they would be."""

    action: Action
    parts: tuple[Action, ...] = ()


@record("ark.pay.list")
class PayList(Record):
    """An unfinished list. Its rows are in its parts, each an operation of its own."""

    id: str
    parts: tuple[str, ...]
    """Those that have not ended. Only the first can be under way."""
    quotes: Quotes | None
    fee_left: int | None
    rows: int
    unpaid: int = 0
    problem: Problem | None = None
    """Of the first part that was not paid."""
    waited: float = 0
    """Seconds for which no part could start."""


@record("ark.pay.start_part")
class StartPart(Record):
    """To the payer. Harmless to repeat, since a part that has started is no longer its list's."""

    part: str
    quotes: Quotes | None
    max_fee: int | None


@record("ark.pay.part_split")
class PartSplit(Record):
    """Half of the first part's rows have become this part."""

    part: str


@record("ark.pay.part_blocked")
class PartBlocked(Record):
    problem: Problem


@record("ark.pay.wait_over")
class TryPartAgain(Record):
    after: float
    set_at: float | None = None
    """A timer rings late if the host slept or was down, and that time was waited too."""
