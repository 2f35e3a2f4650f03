"""What a payment out of round passes on: the earliest expiry and all the ancestry of its inputs."""

from __future__ import annotations

from collections.abc import Sequence

from arknode.actors.policy import Policy
from arknode.actors.rules.expiry import Urgency, urgency
from arknode.messages.actions import ChangeOutlook
from arknode.messages.coins import Vtxo
from arknode.messages.frozen import replace
from arknode.protocol.ancestry import MAX_ANCESTORS
from arknode.protocol.delay import DAY
from arknode.protocol.outpoint import Outpoint
from arknode.storage.ancestry import ANCESTORS, is_within
from arknode.storage.txn import View

HOP = 2
"""Transactions that a payment adds to a path: a checkpoint, and the payment itself."""
_TRANSACTION = 3600
"""The life that one more transaction in an exit is worth. A coin falls due that much earlier."""
_UNSETTLED_PAYER = DAY
"""The life that it is worth not to depend on one more payer, who could conflict or unroll."""


def is_verifiable(view: View, inputs: Sequence[Outpoint]) -> bool:
    """Whether a payee would take a payment with the ancestry of all these."""
    return is_within(view, {each.txid for each in inputs}, MAX_ANCESTORS - len(inputs) - 1)


def has_room(view: View, inputs: Sequence[Outpoint]) -> bool:
    """Whether they leave a payment half of that for other coins."""
    return is_within(view, {each.txid for each in inputs}, MAX_ANCESTORS // 2)


def is_due(coins: Sequence[Vtxo], at: int, policy: Policy) -> bool:
    """Whether their change would have asked for a refresh by then."""
    soonest = min(coins, key=lambda coin: coin.expires_at)
    change = replace(soonest, depth=max(coin.depth for coin in coins) + HOP, preconfirmed=True)
    return urgency(change, at, policy) is not Urgency.FINE


def wear(view: View, coins: Sequence[Vtxo], change: int) -> int:
    """What a payment takes out of these coins, in sats times seconds of life.

    It is for comparing ways to pay one amount. Paying with sats that expire soon costs least, and
    each sat that is joined to another coin's ancestry, or is pushed deeper, costs more.
    """
    soonest = min(coin.expires_at for coin in coins)
    life = sum(coin.amount * coin.expires_at for coin in coins) - change * soonest
    burdens = {coin.outpoint.txid: _burden(view, coin) for coin in coins}
    whole = sum(burdens.values()) + (len(coins) + 1) * _TRANSACTION
    return life + sum(coin.amount * (whole - burdens[coin.outpoint.txid]) for coin in coins)


def _burden(view: View, coin: Vtxo) -> int:
    transactions = max(coin.depth, ANCESTORS.need(view, coin.outpoint.txid).size)
    return transactions * _TRANSACTION + coin.preconfirmed * _UNSETTLED_PAYER


def outlook(coins: Sequence[Vtxo], pieces: int) -> ChangeOutlook:
    """Set beside the largest input, since that is what the user thinks of as paying."""
    largest = max(coins, key=lambda coin: (coin.amount, coin.expires_at))
    soonest = min((largest, *coins), key=lambda coin: coin.expires_at)
    deepest = max((largest, *coins), key=lambda coin: coin.depth)
    return ChangeOutlook(
        expires_at=soonest.expires_at,
        depth=deepest.depth + HOP,
        coins=pieces,
        shortened_by="" if soonest is largest else soonest.outpoint,
        seconds_lost=largest.expires_at - soonest.expires_at,
        deepened_by="" if deepest is largest else deepest.outpoint,
        depth_added=deepest.depth - largest.depth,
        preconfirmed_inputs=tuple(
            coin.outpoint
            for coin in coins
            if coin.preconfirmed and coin.outpoint.txid != largest.outpoint.txid
        ),
    )
