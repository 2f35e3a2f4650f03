"""Solvers and swaps as callers see them."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.messages.lightning import Failed, Receive, Solver, Swap
from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem
from arknode.protocol.solver_card import Card
from arknode.storage.coins import COINS
from arknode.storage.txn import View


@dataclass(frozen=True, slots=True)
class SolverInfo(AsJson):
    """What its card advertises. Only a quote binds it."""

    name: str
    key: str
    fee_bps: int
    fee_flat: int
    min_pay: int
    max_pay: int
    min_receive: int
    max_receive: int
    url: str
    relays: tuple[str, ...]

    @classmethod
    def of(cls, solver: Solver) -> SolverInfo:
        card = Card.parse(solver.card)
        it = card.market
        limits = it.min_pay, it.max_pay, it.min_receive, it.max_receive
        reach = card.url or "", card.relays
        return cls(solver.name, solver.key, it.fee_bps, it.fee_flat, *limits, *reach)


@dataclass(frozen=True, slots=True)
class SwapInfo(AsJson):
    id: str
    direction: str
    """`pay` or `receive`."""
    status: str
    """It ends as `paid`, `received` or `failed`."""
    invoice: str
    payment_hash: str
    amount: int
    """What the invoice asks."""
    fee: int
    lockup_amount: int
    """What we lock to pay it, or what we get when it is paid."""
    solver: str
    created_at: int
    expires_at: int
    """The invoice is not to be paid after this."""
    refund_at: int
    """From then on the lockup's sender can take it back."""
    operation: str
    """Its entry in history, once it has one."""
    preimage: str
    """Of an invoice that we have paid."""
    lockups: tuple[str, ...]
    """The coins on its contract that are not spent."""
    problem: Problem | None
    """Why it failed, or what holds it up."""
    key: str
    label: str

    @property
    def has_ended(self) -> bool:
        return self.status in ("paid", "received", "failed")

    @classmethod
    def of(cls, view: View, swap: Swap) -> SwapInfo:
        offer, phase = swap.deal, swap.phase
        asked = swap.request if isinstance(swap.request, Receive) else None
        return cls(
            id=swap.id,
            direction="receive" if asked else "pay",
            status=type(phase).__name__.lower(),
            invoice=offer.invoice,
            payment_hash=offer.contract.payment_hash.hex(),
            amount=offer.from_amount if asked else offer.to_amount,
            fee=offer.fee,
            lockup_amount=offer.to_amount if asked else offer.from_amount,
            solver=offer.ask.solver.name,
            created_at=swap.created_at,
            expires_at=offer.expires_at,
            refund_at=offer.contract.locktime,
            operation=swap.operation,
            preimage="" if asked else swap.preimage.hex(),
            lockups=tuple(it.outpoint for it in swap.lockups if COINS.has(view, it.outpoint)),
            problem=phase.problem if isinstance(phase, Failed) else swap.trouble,
            key=asked.key if asked else "",
            label=asked.label if asked else "",
        )
