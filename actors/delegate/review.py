"""Whether a request that was sound when it came can still go into a batch."""

from __future__ import annotations

from collections.abc import Iterable

from arknode.messages.delegate_server import Renewal, Verdict
from arknode.messages.delegate_server import RenewalStatus as Status
from arknode.messages.operator import IndexedVtxo, Terms
from arknode.messages.runtime import Problem

CLOCK_MARGIN = 120
"""Seconds by which the operator's clock may differ from ours on whether a coin has expired."""
MAX_ATTEMPTS = 64
"""A branch is kept for each, since any of them could confirm."""


def review(
    renewals: Iterable[Renewal], terms: Terms, vtxos: Iterable[IndexedVtxo], now: float
) -> tuple[Verdict, ...]:
    """A verdict on each that cannot."""
    listed = {vtxo.outpoint: vtxo for vtxo in vtxos}
    verdicts = (
        _verdict(renewal, terms, [listed[at] for at in renewal.coins if at in listed], now)
        for renewal in renewals
    )
    return tuple(filter(None, verdicts))


def _verdict(
    renewal: Renewal, terms: Terms, coins: list[IndexedVtxo], now: float
) -> Verdict | None:
    def verdict(status: Status, code: str, message: str) -> Verdict:
        return Verdict(renewal.id, status, Problem(code, message))

    for coin in coins:
        if coin.settled_by in renewal.attempts:
            return Verdict(renewal.id, Status.RENEWED, commitment=coin.settled_by)
        if coin.spent:
            return verdict(Status.CANCELLED, "coin_spent", f"{coin.outpoint} is spent")
        if coin.unrolled:
            return verdict(Status.CANCELLED, "coin_unrolled", f"{coin.outpoint} is on chain")
    if now > renewal.give_up_at or len(renewal.attempts) >= MAX_ATTEMPTS:
        cause = f": {renewal.problem.message}" if renewal.problem else ""
        return verdict(Status.FAILED, "gave_up", f"no batch renewed it in time{cause}")
    if len(coins) < len(renewal.coins):
        return verdict(Status.WAITING, "coin_unknown", "the indexer does not list all its coins")
    live = {c.outpoint for c in coins if not c.swept and now < c.expires_at + CLOCK_MARGIN}
    if not live.isdisjoint(renewal.unforfeited):
        message = "the operator may want the forfeit of a coin that came without one"
        return verdict(Status.WAITING, "forfeit_missing", message)
    if live and (renewal.forfeit_script, renewal.dust) != (terms.forfeit_script, terms.dust):
        message = "the operator's forfeit address or dust has changed, so it must be signed anew"
        return verdict(Status.FAILED, "terms_changed", message)
    return None
