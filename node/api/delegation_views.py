"""The delegate, and our requests to it, as callers see them."""

from __future__ import annotations

from dataclasses import dataclass

from arknode.actors.delegation.request_machine import MACHINE
from arknode.messages.delegation import Accepted, Mandate
from arknode.messages.plain import AsJson
from arknode.messages.runtime import Problem
from arknode.storage.absence import off_until
from arknode.storage.balance import read_balance
from arknode.storage.coins import VTXOS
from arknode.storage.delegation import MANDATES, NAMED_IN, delegating
from arknode.storage.txn import View


@dataclass(frozen=True, slots=True)
class DelegationRequest(AsJson):
    id: str
    """The txid of its proof, once it is signed."""
    status: str
    """`unsigned`, `sending`, `accepted`, or `superseded` if it is not counted on."""
    coins: tuple[str, ...]
    amount: int
    fee: int
    """The operator's and the delegate's, paid only if it is carried out."""
    valid_at: int
    """When the delegate is to renew the coins."""

    @classmethod
    def of(cls, mandate: Mandate) -> DelegationRequest:
        amount, status = sum(coin.amount for coin in mandate.coins), MACHINE.label(mandate)
        return cls(
            mandate.proof_txid, status, mandate.outpoints, amount, mandate.fee, mandate.valid_at
        )


@dataclass(frozen=True, slots=True)
class DelegationStatus(AsJson):
    url: str
    """Empty while no delegate is in use."""
    key: str
    fee: int
    """Sats for each request that it carries out."""
    max_fee: int
    delegated: int
    """Sats in requests that it has accepted."""
    undelegated: int
    """Sats in the wallet's other unexpired coins."""
    unrevoked: int
    """After `stop`: sats in coins for which a delegate still holds our signatures."""
    off_until: int | None
    """When the node must run again, if the delegate does its part."""
    off_until_alone: int | None
    """The same, if it does nothing."""
    problem: Problem | None

    @classmethod
    def of(cls, view: View, now: float) -> DelegationStatus:
        state, held = delegating(view), read_balance(view, now)
        accepted = (each for each in MANDATES.values(view) if isinstance(each.phase, Accepted))
        delegated = sum(coin.amount for each in accepted for coin in each.coins)
        others = max(0, held.spendable + held.pending + held.assets - delegated)
        dates = off_until(view, now), off_until(view, now, alone=True)
        if it := state.delegate:
            problem = state.problem or state.missed or state.left_out
            return cls(
                it.url, it.key.hex(), it.fee, state.max_fee, delegated, others, 0, *dates, problem
            )
        named = (VTXOS.get(view, at) for at in {k.partition(" ")[0] for k in NAMED_IN.keys(view)})
        unrevoked = sum(coin.vtxo.amount for coin in named if coin)
        return cls(
            "", "", 0, 0, 0, others, unrevoked, *dates, state.left_out if unrevoked else None
        )
